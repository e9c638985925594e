"""Layers, losses and the modules that hold them. Each family's file has its functions beside its layers."""

# Everything imported here is the public interface.
# ruff: noqa: F401
# mypy: implicit-reexport

from ranvier.nn import functional, init, utils
from ranvier.nn.activation import (
    ELU,
    GELU,
    SELU,
    Hardtanh,
    LeakyReLU,
    LogSigmoid,
    LogSoftmax,
    Mish,
    PReLU,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Softsign,
    Step,
    Tanh,
)
from ranvier.nn.attention import MultiheadAttention
from ranvier.nn.classification import (
    BCELoss,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    HingeEmbeddingLoss,
    HingeLoss,
    KLDivLoss,
    MultiMarginLoss,
    NLLLoss,
)
from ranvier.nn.container import ModuleDict, ModuleList, ParameterDict, ParameterList, Residual, Sequential
from ranvier.nn.convolution import Conv1d, Conv2d, ConvTranspose1d, ConvTranspose2d
from ranvier.nn.distance import CosineSimilarity, TripletMarginLoss
from ranvier.nn.dropout import Dropout, Dropout1d, Dropout2d
from ranvier.nn.embedding import Embedding
from ranvier.nn.linear import Linear
from ranvier.nn.loss import GaussianNLLLoss, HuberLoss, L1Loss, MSELoss, SmoothL1Loss
from ranvier.nn.module import Module
from ranvier.nn.normalization import BatchNorm1d, BatchNorm2d, GroupNorm, InstanceNorm2d, LayerNorm, LocalResponseNorm
from ranvier.nn.padding import ConstantPad1d, ConstantPad2d, ReflectionPad2d, ReplicationPad2d, ZeroPad2d
from ranvier.nn.parallel import DataParallel
from ranvier.nn.parameter import Parameter
from ranvier.nn.pooling import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveMaxPool1d,
    AdaptiveMaxPool2d,
    AvgPool1d,
    AvgPool2d,
    MaxPool1d,
    MaxPool2d,
    MaxUnpool2d,
)
from ranvier.nn.recurrent import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNCell
from ranvier.nn.reshaping import Flatten, Identity, Unflatten
from ranvier.nn.transformer import (
    Transformer,
    TransformerDecoder,
    TransformerDecoderLayer,
    TransformerEncoder,
    TransformerEncoderLayer,
)
from ranvier.nn.upsampling import PixelShuffle, Upsample, UpsamplingBilinear2d, UpsamplingNearest2d

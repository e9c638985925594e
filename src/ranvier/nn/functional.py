"""Layers and losses as plain functions, usually imported as `F`."""

# Everything imported here is the public interface.
# ruff: noqa: F401
# mypy: implicit-reexport

from ranvier.core.ops.arrangement import pad
from ranvier.core.ops.elementwise import sigmoid, tanh
from ranvier.core.ops.selection import one_hot
from ranvier.core.tensor import Tensor
from ranvier.nn.activation import (
    elu,
    gelu,
    hardtanh,
    leaky_relu,
    log_softmax,
    logsigmoid,
    mish,
    prelu,
    relu,
    relu6,
    selu,
    silu,
    softmax,
    softplus,
    softsign,
    step,
)
from ranvier.nn.attention import scaled_dot_product_attention
from ranvier.nn.classification import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    hinge_embedding_loss,
    hinge_loss,
    kl_div,
    multi_margin_loss,
    nll_loss,
)
from ranvier.nn.convolution import conv1d, conv2d, conv_transpose1d, conv_transpose2d
from ranvier.nn.distance import pairwise_distance, triplet_margin_loss
from ranvier.nn.dropout import dropout, dropout1d, dropout2d
from ranvier.nn.embedding import embedding
from ranvier.nn.linear import linear
from ranvier.nn.loss import gaussian_nll_loss, huber_loss, l1_loss, mse_loss, smooth_l1_loss
from ranvier.nn.normalization import (
    batch_norm,
    cosine_similarity,
    group_norm,
    layer_norm,
    local_response_norm,
    normalize,
)
from ranvier.nn.pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    avg_pool1d,
    avg_pool2d,
    max_pool1d,
    max_pool2d,
    max_unpool2d,
)
from ranvier.nn.upsampling import interpolate, pixel_shuffle

relu_, upsample = Tensor.relu_, interpolate

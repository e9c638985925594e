"""Activation functions, and each as a layer."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

from ranvier.core.dispatch import as_operand
from ranvier.core.dtypes import DType
from ranvier.core.errors import ShapeError
from ranvier.core.executor import heavy
from ranvier.core.ops import elementwise
from ranvier.core.ops.elementwise import erf, exp, expm1, log1p, sigmoid, tanh, where
from ranvier.core.tensor import Tensor
from ranvier.nn import init
from ranvier.nn.arguments import Input, check_choice, floats, written_back
from ranvier.nn.module import Module
from ranvier.nn.parameter import blank


def step(input: Input) -> Tensor:
    """The perceptron's threshold: 1 where x > 0, else 0. Its gradient is 0 everywhere."""
    return -(-floats(input).clamp(0, 1)).floor()  # Rounding up, unlike a comparison, lets NaN and backward() through.


def relu(input: Input, inplace: bool = False) -> Tensor:
    """max(x, 0), with gradient 0 at 0. NaN stays NaN."""
    return written_back(elementwise.relu(input), input, inplace)


def hardtanh(input: Input, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """x limited to a range, with gradient 0 at the limits."""
    return written_back(_hardtanh(floats(input), min_val=min_val, max_val=max_val), input, inplace)


@heavy()
def _hardtanh(x: Tensor, *, min_val: float, max_val: float) -> Tensor:
    return where(x <= min_val, min_val, where(x >= max_val, max_val, x))


def relu6(input: Input, inplace: bool = False) -> Tensor:
    """min(max(x, 0), 6)."""
    return written_back(hardtanh(input, 0.0, 6.0), input, inplace)


def leaky_relu(input: Input, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x where x > 0, else negative_slope * x. Maas et al., 2013."""
    return written_back(_leaky_relu(floats(input), negative_slope=negative_slope), input, inplace)


@heavy()
def _leaky_relu(x: Tensor, *, negative_slope: float) -> Tensor:
    return where(x > 0, x, negative_slope * x)


def prelu(input: Input, weight: Tensor) -> Tensor:
    """Leaky ReLU with one learnt slope, or one for each channel. He et al., 2015."""
    x = floats(input, weight)
    if weight.numel() != 1 and x.shape[1:2] != (weight.numel(),):
        raise ShapeError(f"prelu expects {weight.numel()} channels, but got shape {x.shape}.")
    slopes = weight.reshape(()) if weight.numel() == 1 else weight.reshape(-1, *[1] * (x.ndim - 2))
    return where(x > 0, x, slopes * x)


def elu(input: Input, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Exponential linear unit: x where x > 0, else alpha * (exp(x) - 1). Clevert et al., 2015."""
    return written_back(_elu(floats(input), alpha=alpha), input, inplace)


@heavy()
def _elu(x: Tensor, *, alpha: float) -> Tensor:
    # The clamp keeps exp from overflowing in the branch that is not taken.
    return where(x > 0, x, alpha * expm1(x.clamp(max=0)))


def selu(input: Input, inplace: bool = False) -> Tensor:
    """ELU scaled so that activations keep mean 0 and variance 1. Klambauer et al., 2017."""
    return written_back(1.0507009873554805 * elu(input, 1.6732632423543772), input, inplace)


def gelu(input: Input, approximate: str = "none") -> Tensor:
    """x Φ(x), where Φ is the normal distribution function. Hendrycks and Gimpel, 2016."""
    check_choice("approximate", approximate, ["none", "tanh"])
    return _gelu(floats(input), approximate=approximate)


@heavy()
def _gelu(x: Tensor, *, approximate: str) -> Tensor:
    if approximate == "tanh":
        return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))


def silu(input: Input, inplace: bool = False) -> Tensor:
    """x sigmoid(x), also called swish."""
    return written_back(_silu(floats(input)), input, inplace)


@heavy()
def _silu(x: Tensor) -> Tensor:
    return x * sigmoid(x)


def softplus(input: Input, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(beta x)) / beta, and x itself once beta x passes `threshold`."""
    return _softplus(floats(input), beta=beta, threshold=threshold)


@heavy()
def _softplus(x: Tensor, *, beta: float, threshold: float) -> Tensor:
    return where(beta * x > threshold, x, log1p(exp((beta * x).clamp(max=threshold))) / beta)


def logsigmoid(input: Input) -> Tensor:
    """log(sigmoid(x)), finite for every finite x."""
    x = floats(input)
    negative = x < 0
    return where(negative, x, 0) - log1p(exp(where(negative, x, -x)))


def mish(input: Input, inplace: bool = False) -> Tensor:
    """x tanh(softplus(x)). Misra, 2019."""
    x = floats(input)
    return written_back(x * tanh(softplus(x)), input, inplace)


def softsign(input: Input) -> Tensor:
    """x / (1 + |x|)."""
    x = floats(input)
    return x / (1 + abs(x))


def _class_dim(x: Tensor, dim: int | None) -> int:
    """`dim`, or PyTorch's choice for old scripts that leave it out."""
    return dim if dim is not None else 0 if x.ndim in (0, 1, 3) else 1


def softmax(input: Input, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    """exp(x) / sum(exp(x)) along `dim`."""
    x = as_operand(input) if dtype is None else as_operand(input).to(dtype)
    return x.softmax(_class_dim(x, dim))


def log_softmax(input: Input, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    """x - log(sum(exp(x))) along `dim`."""
    x = as_operand(input) if dtype is None else as_operand(input).to(dtype)
    return x.log_softmax(_class_dim(x, dim))


class _Plain(Module):
    """An activation with no settings."""

    function: ClassVar[Callable[[Input], Tensor]]

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Input) -> Tensor:
        return written_back(type(self).function(input), input, self.inplace)


class Step(_Plain):
    """1 where x > 0, else 0."""

    function = step


class Sigmoid(_Plain):
    """1 / (1 + exp(-x))."""

    function = sigmoid


class Tanh(_Plain):
    """The hyperbolic tangent: a sigmoid that is centred on zero."""

    function = tanh


class ReLU(_Plain):
    """max(x, 0)."""

    function = relu


class ReLU6(_Plain):
    """min(max(x, 0), 6)."""

    function = relu6


class SELU(_Plain):
    """ELU scaled so that activations keep mean 0 and variance 1."""

    function = selu


class SiLU(_Plain):
    """x sigmoid(x)."""

    function = silu


class Mish(_Plain):
    """x tanh(softplus(x))."""

    function = mish


class LogSigmoid(_Plain):
    """log(sigmoid(x))."""

    function = logsigmoid


class Softsign(_Plain):
    """x / (1 + |x|)."""

    function = softsign


class Hardtanh(Module):
    """x limited to a range."""

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.min_val, self.max_val, self.inplace = min_val, max_val, inplace

    def forward(self, input: Input) -> Tensor:
        return hardtanh(input, self.min_val, self.max_val, self.inplace)


class LeakyReLU(Module):
    """x where x > 0, else negative_slope * x."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__()
        self.negative_slope, self.inplace = negative_slope, inplace

    def forward(self, input: Input) -> Tensor:
        return leaky_relu(input, self.negative_slope, self.inplace)


class PReLU(Module):
    """Leaky ReLU with one learnt slope, or one for each channel."""

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: Any = None, dtype: DType | None = None
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = blank((num_parameters,), device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        init.constant_(self.weight, self.init)

    def forward(self, input: Input) -> Tensor:
        return prelu(input, self.weight)


class ELU(Module):
    """x where x > 0, else alpha * (exp(x) - 1)."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.alpha, self.inplace = alpha, inplace

    def forward(self, input: Input) -> Tensor:
        return elu(input, self.alpha, self.inplace)


class GELU(Module):
    """x Φ(x), where Φ is the normal distribution function."""

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, input: Input) -> Tensor:
        return gelu(input, self.approximate)


class Softplus(Module):
    """log(1 + exp(beta x)) / beta."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = beta, threshold

    def forward(self, input: Input) -> Tensor:
        return softplus(input, self.beta, self.threshold)


class _AlongDim(Module):
    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim


class Softmax(_AlongDim):
    """Scores as probabilities. Leave it out of a model that is trained with cross-entropy, which applies it itself."""

    def forward(self, input: Input) -> Tensor:
        return softmax(input, self.dim)


class LogSoftmax(_AlongDim):
    """Scores as log-probabilities, which is what `NLLLoss` takes."""

    def forward(self, input: Input) -> Tensor:
        return log_softmax(input, self.dim)

"""Starting values for weights. Each function fills a tensor in place, without recording a gradient, and returns it."""

import math

import numpy as np

from ranvier.core.context import no_grad
from ranvier.core.dtypes import float64
from ranvier.core.errors import ShapeError
from ranvier.core.random import Generator, rand, randn
from ranvier.core.tensor import Tensor
from ranvier.nn.arguments import Input, check_choice

_GAINS = {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4} | dict.fromkeys(
    ["linear", "sigmoid", *(f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3))], 1.0
)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on the standard deviation that makes up for an activation. `param` is leaky ReLU's slope."""
    check_choice("nonlinearity", nonlinearity, [*_GAINS, "leaky_relu"])
    slope = 0.01 if param is None else param
    return math.sqrt(2 / (1 + slope**2)) if nonlinearity == "leaky_relu" else _GAINS[nonlinearity]


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    """The number of inputs to each unit, and of units that each input reaches."""
    if tensor.ndim < 2:
        raise ShapeError(f"A weight has two or more dimensions, but got shape {tensor.shape}. Use zeros_ for a bias.")
    outputs, inputs, *kernel = tensor.shape
    return inputs * math.prod(kernel), outputs * math.prod(kernel)


@no_grad()
def _fill(tensor: Tensor, values: Input | float) -> Tensor:
    return tensor.copy_(values)


def constant_(tensor: Tensor, val: float) -> Tensor:
    return _fill(tensor, val)


def zeros_(tensor: Tensor) -> Tensor:
    return _fill(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    return _fill(tensor, 1)


def eye_(tensor: Tensor) -> Tensor:
    """The identity matrix."""
    if tensor.ndim != 2:
        raise ShapeError(f"eye_ fills a matrix, but got shape {tensor.shape}.")
    return _fill(tensor, np.eye(tensor.shape[0], tensor.shape[1]))


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None) -> Tensor:
    return _fill(tensor, a + (b - a) * rand(tensor.shape, generator=generator, dtype=tensor.dtype))


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None) -> Tensor:
    return _fill(tensor, mean + std * randn(tensor.shape, generator=generator, dtype=tensor.dtype))


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Normal values, given that they lie from `a` to `b`."""
    from scipy.special import ndtr, ndtri  # Slow to import and seldom needed.

    scale = -std if a > mean else std  # Mirrored, since the distribution function keeps its digits only below the mean.
    start, end = (ndtr((limit - mean) / scale) if std > 0 and a < b else 0 for limit in (a, b))
    if start == end:
        raise ValueError(f"A normal distribution with {mean=} and {std=} has no values from {a} to {b}.")
    quantiles = start + (end - start) * rand(tensor.shape, generator=generator, dtype=float64).numpy()
    return _fill(tensor, (mean + scale * ndtri(quantiles)).clip(a, b))


def orthogonal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Orthonormal rows or, if there are more rows than columns, orthonormal columns. Saxe et al., 2014."""
    rows, (columns, _) = len(tensor), _calculate_fan_in_and_fan_out(tensor)
    q, r = np.linalg.qr(randn(max(rows, columns), min(rows, columns), generator=generator, dtype=float64).numpy())
    q *= np.sign(np.diag(r))  # Otherwise the draw is not uniform over orthogonal matrices.
    return _fill(tensor, gain * (q.T if rows < columns else q).reshape(tensor.shape))


def variance_scaling_(
    tensor: Tensor,
    scale: float = 1.0,
    mode: str = "fan_in",
    distribution: str = "normal",
    generator: Generator | None = None,
) -> Tensor:
    """Values with mean 0 and variance scale / fan, where the fan is "fan_in", "fan_out" or their mean, "fan_avg"."""
    fan_in, fan_out = _calculate_fan_in_and_fan_out(tensor)
    fans = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}
    check_choice("mode", mode, list(fans))
    check_choice("distribution", distribution, ["normal", "uniform"])
    std = math.sqrt(scale / (fans[mode] or 1))
    if distribution == "normal":
        return normal_(tensor, 0, std, generator)
    return uniform_(tensor, -math.sqrt(3) * std, math.sqrt(3) * std, generator)


def lecun_normal_(tensor: Tensor, mode: str = "fan_in", generator: Generator | None = None) -> Tensor:
    """Variance 1 / fan_in. LeCun et al., 1998."""
    return variance_scaling_(tensor, 1, mode, "normal", generator)


def lecun_uniform_(tensor: Tensor, mode: str = "fan_in", generator: Generator | None = None) -> Tensor:
    """Variance 1 / fan_in. LeCun et al., 1998."""
    return variance_scaling_(tensor, 1, mode, "uniform", generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Variance gain² · 2 / (fan_in + fan_out). Glorot and Bengio, 2010."""
    return variance_scaling_(tensor, gain**2, "fan_avg", "normal", generator)


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Variance gain² · 2 / (fan_in + fan_out). Glorot and Bengio, 2010."""
    return variance_scaling_(tensor, gain**2, "fan_avg", "uniform", generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Variance 2 / fan_in for ReLU; `a` is the slope of a leaky one. He et al., 2015."""
    return variance_scaling_(tensor, calculate_gain(nonlinearity, a) ** 2, mode, "normal", generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Variance 2 / fan_in for ReLU; `a` is the slope of a leaky one. He et al., 2015."""
    return variance_scaling_(tensor, calculate_gain(nonlinearity, a) ** 2, mode, "uniform", generator)


glorot_normal_, glorot_uniform_ = xavier_normal_, xavier_uniform_
he_normal_, he_uniform_ = kaiming_normal_, kaiming_uniform_
# Older scripts leave out the underscore.
constant, normal, uniform, orthogonal = constant_, normal_, uniform_, orthogonal_
xavier_normal, xavier_uniform = xavier_normal_, xavier_uniform_
kaiming_normal, kaiming_uniform = kaiming_normal_, kaiming_uniform_


def reset_uniformly(fan: int, *tensors: Tensor | None) -> None:
    """The start that PyTorch gives dense, convolutional and recurrent layers: uniform within ±1 / sqrt(fan)."""
    bound = 1 / math.sqrt(fan) if fan else 0
    for tensor in tensors:
        if tensor is not None:
            uniform_(tensor, -bound, bound)

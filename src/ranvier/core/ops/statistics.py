"""Extremes, spreads, norms and softmax: short compositions of the reductions."""

from __future__ import annotations

import builtins
import math
from operator import index
from typing import TYPE_CHECKING, Any, NamedTuple

from ranvier.core.context import is_tracing, no_grad
from ranvier.core.dispatch import is_tensor
from ranvier.core.dtypes import DType
from ranvier.core.errors import ShapeError
from ranvier.core.executor import heavy
from ranvier.core.ops.elementwise import abs, cast, exp, log, maximum, minimum, sqrt, where
from ranvier.core.ops.formulas import isinf
from ranvier.core.ops.movement import cat, numpy_names, reshape
from ranvier.core.ops.reduction import Dims, amax, amin, argmax, count, first_max, mean, reversed_order, sum

if TYPE_CHECKING:
    from ranvier.core.tensor import Tensor

_MOST_DIFFERENCES = 2**23


class Chosen(NamedTuple):
    """Elements picked along a dimension, and where they were."""

    values: Tensor
    indices: Tensor


@numpy_names
def max(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """The largest element; along `dim`, values and indices; given a second tensor, the larger of each pair."""
    if is_tensor(dim):
        return maximum(input, dim)
    if dim is None:
        return amax(input)
    return Chosen(first_max(input, index(dim), keepdim), argmax(input, index(dim), keepdim))


@numpy_names
def min(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """The smallest element; along `dim`, values and indices; given a second tensor, the smaller of each pair."""
    if is_tensor(dim):
        return minimum(input, dim)
    if dim is None:
        return amin(input)
    values, indices = max(reversed_order(input), dim, keepdim)
    return Chosen(reversed_order(values), indices)


@numpy_names
def var(
    input: Tensor, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, *, correction: float | None = None
) -> Tensor:
    """The variance, divided by n - correction (1 unless told). The mean is taken first, so a large one does no harm."""
    if isinstance(dim, bool):
        return var(input, None, dim, keepdim)
    deviations = input - mean(input, dim, keepdim=True)
    freedom = count(input, dim) - (int(unbiased) if correction is None else correction)
    return sum(deviations * deviations, dim, keepdim) / builtins.max(freedom, 0)


@numpy_names
def std(
    input: Tensor, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, *, correction: float | None = None
) -> Tensor:
    """The standard deviation: the square root of `var`."""
    return _root(var(input, dim, unbiased, keepdim, correction=correction), 2)


def var_mean(input: Tensor, dim: Dims = None, *, keepdim: bool = False, **how: Any) -> tuple[Tensor, Tensor]:
    """`var` and `mean` together."""
    return var(input, dim, keepdim=keepdim, **how), mean(input, dim, keepdim)


def std_mean(input: Tensor, dim: Dims = None, *, keepdim: bool = False, **how: Any) -> tuple[Tensor, Tensor]:
    """`std` and `mean` together."""
    return std(input, dim, keepdim=keepdim, **how), mean(input, dim, keepdim)


def _root(x: Tensor, degree: float) -> Tensor:
    """x to the power 1 / degree, with gradient 0 instead of infinity at 0."""
    if not x.requires_grad:
        return sqrt(x) if degree == 2 else x ** (1 / degree)
    return where(x == 0, 0, where(x == 0, 1, x) ** (1 / degree))


@numpy_names
def norm(
    input: Tensor, p: float | str | None = "fro", dim: Dims = None, keepdim: bool = False, dtype: DType | None = None
) -> Tensor:
    """The p-norm of the elements, taken as one vector: sum(|x|^p)^(1/p). The default is the Euclidean length."""
    x = input if dtype is None else cast(input, dtype)
    if x.dtype.kind != "f":
        raise TypeError(f"norm needs a float tensor, but got {x.dtype}. Call .float() first.")
    if p is None or p in ("fro", 2):
        return _root(sum(x * x, dim, keepdim), 2)
    if isinstance(p, str):
        raise ValueError(f"p={p!r} is not supported. Give a number, math.inf or 'fro'.")
    if p in (math.inf, -math.inf):
        return (amax if p > 0 else amin)(abs(x), dim, keepdim)
    if p == 0:
        return sum(x != 0, dim, keepdim, dtype=x.dtype)
    return sum(abs(x), dim, keepdim) if p == 1 else _root(sum(abs(x) ** p, dim, keepdim), p)


def cdist(x1: Tensor, x2: Tensor, p: float = 2.0) -> Tensor:
    """The distance from each row of `x1` to each row of `x2`, in the p-norm."""
    if x1.ndim < 2 or x2.ndim < 2 or x1.shape[-1] != x2.shape[-1]:
        raise ShapeError(f"cdist needs matrices with rows of one length, but got shapes {x1.shape} and {x2.shape}.")
    if is_tracing():
        return _distances(x1, x2, p=p)
    # A few rows at a time, since the differences of all pairs may not fit in memory.
    rows = _MOST_DIFFERENCES // (math.prod(x1.shape[:-2]) * x2.numel() + 1) + 1
    return cat([_distances(part, x2, p=p) for part in x1.split(rows, -2)], -2)


@heavy()
def _distances(x1: Tensor, x2: Tensor, *, p: float) -> Tensor:
    return norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, -1)


def _peak(x: Tensor, dim: Dims) -> Tensor:
    """What to subtract so that exp cannot overflow. It cancels out of the result, so it needs no gradient."""
    with no_grad():
        return (amax if x.numel() else sum)(x, dim, keepdim=True)


@numpy_names
def softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """exp(x) / sum(exp(x)) along `dim`."""
    return _softmax(input if dtype is None else cast(input, dtype), dim=dim)


@heavy()
def _softmax(x: Tensor, *, dim: int) -> Tensor:
    weights = exp(x - _peak(x, dim))
    return weights / sum(weights, dim, keepdim=True)


@numpy_names
def log_softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """x - log(sum(exp(x))) along `dim`."""
    return _log_softmax(input if dtype is None else cast(input, dtype), dim=dim)


@heavy()
def _log_softmax(x: Tensor, *, dim: int) -> Tensor:
    shifted = x - _peak(x, dim)
    return shifted - log(sum(exp(shifted), dim, keepdim=True))


@numpy_names
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """log(sum(exp(x))), without overflow."""
    peak = _peak(input, dim)
    peak = where(isinf(peak), 0, peak)
    total = log(sum(exp(input - peak), dim, keepdim))
    return total + reshape(peak, total.shape)

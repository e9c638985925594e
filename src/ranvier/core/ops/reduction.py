"""Operations that combine the elements along some dimensions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ranvier.core.autograd import linear
from ranvier.core.dispatch import apply, as_operand
from ranvier.core.dtypes import DType, float64, int32, int64
from ranvier.core.errors import ShapeError
from ranvier.core.graph import Array, Primitive, Shape, xp
from ranvier.core.ops.creation import arange
from ranvier.core.ops.elementwise import cast, where
from ranvier.core.ops.movement import RESHAPE, as_dim, as_shape, expand, numpy_names, reshape

if TYPE_CHECKING:
    from ranvier.core.tensor import Tensor

Dims = int | Sequence[int] | None

# Past this many terms a float32 running total drifts, and NumPy adds pairwise only along contiguous memory.
_LONG_SUM = 1024


def _kept(shape: Shape, dims: tuple[int, ...]) -> Shape:
    return tuple(1 if axis in dims else size for axis, size in enumerate(shape))


def _infer_extreme(x: Any, dims: tuple[int, ...], dtype: DType | None = None, **_: Any) -> tuple[Shape, DType]:
    if 0 in (x.shape[dim] for dim in dims):
        raise ShapeError(f"There is no largest or smallest of no elements: shape {x.shape} is empty along {dims}.")
    return _kept(x.shape, dims), x.dtype if dtype is None else dtype


def _sum(x: Array, dims: tuple[int, ...]) -> Array:
    is_long = x.dtype.kind == "f" and x.size > _LONG_SUM and math.prod(x.shape[dim] for dim in dims) > _LONG_SUM
    return np.add.reduce(x, dims, float64 if is_long else x.dtype, keepdims=True).astype(x.dtype, copy=False)


def _argmax(x: Array, dims: tuple[int, ...], dtype: DType) -> Array:
    moved = xp(x).moveaxis(x, dims, range(-len(dims), 0))
    flat = moved.reshape(*moved.shape[: x.ndim - len(dims)], math.prod(x.shape[dim] for dim in dims))
    return flat.argmax(-1).astype(dtype).reshape(_kept(x.shape, dims))


def _max_gradient(_: int, g: Tensor, out: Tensor, x: Tensor, dims: tuple[int, ...], share_ties: bool) -> Tensor:
    if share_ties:
        winners = cast(x == out, g.dtype)
        return g / sum(winners, dims, keepdim=True) * winners
    window = tuple(size if axis in dims else 1 for axis, size in enumerate(x.shape))
    places = reshape(arange(math.prod(window), dtype=int32), window)
    return where(places == apply(ARGMAX, x, dims=dims, dtype=int32), g, 0)


# Each keeps the reduced dimensions, at size 1.
SUM = Primitive(
    "sum", lambda x, dims: (_kept(x.shape, dims), x.dtype), _sum, lambda _, g, out, x, dims: expand(g, x.shape)
)
MAX = Primitive("max", _infer_extreme, lambda x, dims, share_ties: x.max(dims, keepdims=True), _max_gradient)
ARGMAX = Primitive("argmax", _infer_extreme, _argmax)
linear(SUM)


def as_dims(dim: Dims, ndim: int) -> tuple[int, ...]:
    """The dimensions to reduce, in order. None, or an empty sequence, means all."""
    dims = [] if dim is None else sorted([as_dim(d, ndim) for d in as_shape(dim)])
    if len(set(dims)) != len(dims):
        raise ValueError(f"dim={dim} names a dimension twice.")
    return tuple(dims) if dims and ndim else tuple(range(ndim))


def count(x: Tensor, dim: Dims) -> int:
    """How many elements go into each result of a reduction."""
    return math.prod(x.shape[axis] for axis in as_dims(dim, x.ndim))


def widened(x: Tensor, dtype: DType | None) -> Tensor:
    """`x` in the type that its total has: the one asked for, or int64 for integers and booleans."""
    return cast(x, (x.dtype if x.dtype.kind == "f" else int64) if dtype is None else dtype)


def _reduce(primitive: Primitive, x: Tensor, dim: Dims, keepdim: bool, **attrs: Any) -> Tensor:
    dims = as_dims(dim, x.ndim)
    result = apply(primitive, x, dims=dims, **attrs)
    if keepdim:
        return result
    # Nothing else can see `result`, so this need not be tied to it as a view.
    return apply(RESHAPE, result, shape=tuple([size for axis, size in enumerate(x.shape) if axis not in dims]))


def reversed_order(x: Tensor) -> Tensor:
    """Values that sort the other way round. Doing it twice gives `x` back."""
    return -x if x.dtype.kind == "f" else ~x


@numpy_names
def sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """The total. Integers and booleans add up as int64."""
    return _reduce(SUM, widened(as_operand(input), dtype), dim, keepdim)


def sum_to_size(input: Tensor, *size: Any) -> Tensor:
    """Undo broadcasting, by adding up along the dimensions that it would stretch or add."""
    shape = as_shape(size)
    if input.shape == shape:
        return input
    padded = (1,) * (input.ndim - len(shape)) + shape
    if len(shape) > input.ndim or [size for size, own in zip(padded, input.shape) if size not in (1, own)]:
        raise ShapeError(f"Shape {shape} does not broadcast to {input.shape}, so that cannot be summed to it.")
    dims = tuple(axis for axis, size in enumerate(padded) if size != input.shape[axis])
    return reshape(apply(SUM, input, dims=dims) if dims else input, shape)


@numpy_names
def mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """The average."""
    x = as_operand(input) if dtype is None else cast(input, dtype)
    if x.dtype.kind != "f":
        raise TypeError(f"mean needs a float tensor, but got {x.dtype}. Call .float() first.")
    return sum(x, dim, keepdim) / count(x, dim)


@numpy_names
def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The largest element. NaN wins, and ties share the gradient."""
    return _reduce(MAX, input, dim, keepdim, share_ties=True)


@numpy_names
def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The smallest element. NaN wins, and ties share the gradient."""
    return reversed_order(amax(reversed_order(input), dim, keepdim))


def first_max(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The largest element, with the whole gradient going to the first of any that tie, as in max pooling."""
    return _reduce(MAX, input, dim, keepdim, share_ties=False)


@numpy_names
def argmax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The position of the first largest element."""
    return _reduce(ARGMAX, input, dim, keepdim, dtype=int64)


@numpy_names
def argmin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The position of the first smallest element."""
    return argmax(reversed_order(input), dim, keepdim)


@numpy_names
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether some element is true."""
    return sum(input.bool(), dim, keepdim, dtype=int32 if input.numel() < 2**31 else int64) > 0


@numpy_names
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether every element is true."""
    return ~any(~input.bool(), dim, keepdim)


def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """How many elements are not zero."""
    return sum(input.bool(), dim)

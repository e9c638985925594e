"""Operations whose result is a Python value, or has a shape that depends on values. None of them can be compiled."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ranvier.core.cell import peek, wrap
from ranvier.core.dtypes import float64, int64
from ranvier.core.ops.elementwise import broadcast_shapes, cast
from ranvier.core.ops.formulas import isclose

if TYPE_CHECKING:
    from ranvier.core.tensor import Tensor


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and elements."""
    return input.shape == other.shape and bool(peek(input == other, "equal").all())


def allclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    """Whether |input - other| <= atol + rtol * |other| everywhere."""
    return bool(peek(isclose(input, other, rtol, atol, equal_nan), "allclose").all())


def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The places of the non-zero elements: one a row, or as one index tensor for each dimension."""
    values = peek(input, "nonzero")
    if as_tuple:
        return tuple(wrap(positions.astype(int64)) for positions in np.atleast_1d(values).nonzero())
    return wrap(np.argwhere(values).astype(int64))


def argwhere(input: Tensor) -> Tensor:
    """The places of the non-zero elements, one a row."""
    return nonzero(input)


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """The elements at which the mask holds, as a vector."""
    if mask.dtype.kind != "b":
        raise TypeError(f"masked_select needs a boolean mask, but got {mask.dtype}. Convert it with .bool().")
    shape = broadcast_shapes(input.shape, mask.shape, (1,))
    return input.expand(shape)[mask.expand(shape)]


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements in order; on request, where each element is among them, and how often each occurs."""
    values, inverse, counts = np.unique(peek(input, "unique"), False, True, True, dim, equal_nan=False)
    places = inverse.reshape(input.shape if dim is None else -1)
    extras = [wrap(x.astype(int64)) for x, wanted in ((places, return_inverse), (counts, return_counts)) if wanted]
    return (wrap(values), *extras) if extras else wrap(values)


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2... occurs in a vector of whole numbers, or the total weight of each."""
    values = peek(input, "bincount")
    if values.ndim != 1 or values.dtype.kind not in "iu" or (values < 0).any():
        raise ValueError(f"bincount needs a vector of integers from 0 up, but got {input.dtype}{input.shape}.")
    if weights is None:
        return wrap(np.bincount(values, minlength=minlength).astype(int64))
    totals = wrap(np.bincount(values, peek(weights, "bincount"), minlength))
    return cast(totals, weights.dtype if weights.is_floating_point() else float64)


class Histogram(NamedTuple):
    hist: Tensor
    bin_edges: Tensor


def histogram(
    input: Tensor, bins: int | Tensor = 100, *, range: tuple[float, float] | None = None, density: bool = False
) -> Histogram:
    """How many elements lie in each of a number of equal bins, or between given edges."""
    counts, edges = np.histogram(peek(input, "histogram"), np.asarray(bins), range, density)
    return Histogram(cast(wrap(counts), input.dtype), cast(wrap(edges.copy()), input.dtype))


def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """The counts of `histogram`. Equal limits mean those of the elements."""
    return histogram(input, bins, range=None if min == max else (min, max)).hist

"""Sorting and searching. A compiled function hands these two primitives to NumPy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ranvier.core.dispatch import apply, require
from ranvier.core.dtypes import float32, int8, int32, int64
from ranvier.core.errors import ShapeError
from ranvier.core.graph import Array, Primitive
from ranvier.core.ops.elementwise import promoted, where
from ranvier.core.ops.formulas import isnan
from ranvier.core.ops.movement import as_dim, flatten, flip, narrow, numpy_names, reshape, squeeze
from ranvier.core.ops.selection import gather
from ranvier.core.ops.statistics import Chosen, max

if TYPE_CHECKING:
    from ranvier.core.dispatch import Operand
    from ranvier.core.tensor import Tensor


def _search(sequence: Array, values: Array, right: bool) -> Array:
    found = np.empty(values.shape, int64)
    for row in np.ndindex(sequence.shape[:-1]):
        found[row] = sequence[row].searchsorted(values[row], "right" if right else "left")
    return found


def _argsort(x: Array, dim: int) -> Array:
    if type(x) is not np.ndarray or x.dtype != float32 or x.size < 4096 or not 64 <= x.shape[dim] < 2**32:
        return x.argsort(dim, stable=True)
    # Only NumPy's unstable sort is vectorised. A value's bits above its position make a key that cannot tie.
    values = np.moveaxis(x, dim, -1)
    sizes = np.abs(np.where(np.isnan(values), np.nan, values)).view(int32)
    keys = (sizes * (1 - 2 * (values < 0).view(int8))).astype(int64, order="C")
    keys <<= 32
    keys |= np.arange(x.shape[dim])
    keys.sort()
    keys &= 2**32 - 1
    return np.moveaxis(keys, -1, dim)


ARGSORT = Primitive("argsort", lambda x, dim: (x.shape, int64), _argsort)
SEARCH = Primitive("search", lambda sequence, values, right: (values.shape, int64), _search)


@numpy_names
def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The positions that put the elements in order. NaN counts as the largest, and ties always keep their order."""
    dim = as_dim(dim, input.ndim)
    if not input.ndim:
        return input.new_zeros((), dtype=int64)
    if descending:
        return input.shape[dim] - 1 - flip(argsort(flip(input, dim), dim), dim)
    return apply(ARGSORT, input, dim=dim)


@numpy_names
def sort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Chosen:
    """The elements in order, and where they came from."""
    order = argsort(input, dim, descending)
    return Chosen(gather(input, dim, order), order)


@numpy_names
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Chosen:
    """The `k` largest (or smallest) elements, best first, and where they came from."""
    if not 0 <= k <= input.size(dim):
        raise ShapeError(f"topk cannot take {k} from dimension {dim} of shape {input.shape}.")
    if k == 1 and largest:
        return max(input, dim, keepdim=True)
    order = narrow(argsort(input, dim, descending=largest), dim, 0, k)
    return Chosen(gather(input, dim, order), order)


@numpy_names
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle element, or the lower of two; along `dim`, the values and their indices. NaN wins."""
    if dim is None:
        return median(flatten(input), 0).values
    order = argsort(input, dim)
    middle, last = narrow(order, dim, (input.size(dim) - 1) // 2, 1), narrow(order, dim, -1, 1)
    place = where(isnan(input).any(dim, keepdim=True), last, middle)
    found = gather(input, dim, place), place
    return Chosen(*(x if keepdim else squeeze(x, dim) for x in found))


def searchsorted(sorted_sequence: Tensor, input: Operand, *, right: bool = False) -> Tensor:
    """Where each value would go to keep the last dimension of `sorted_sequence` in order."""
    sequence, values = promoted(sorted_sequence, input)
    if not sequence.ndim or (sequence.ndim > 1 and sequence.shape[:-1] != values.shape[:-1]):
        raise ShapeError(f"Shapes {sequence.shape} and {values.shape} must agree in all but their last dimension.")
    rows = reshape(values, values.shape or 1)
    return reshape(apply(SEARCH, sequence, rows, right=bool(right)), values.shape)


def quantile(input: Tensor, q: Operand, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The value that a share `q` of the elements lie below, by linear interpolation. Several give a first dimension."""
    x, shares = promoted(flatten(input) if dim is None else input.movedim(dim, -1), q, floating=True)
    require((shares >= 0) & (shares <= 1), lambda: ValueError("quantile needs shares from 0 to 1."))
    places, ordered = reshape(shares, -1) * (x.shape[-1] - 1), sort(x).values
    below, above = (ordered.index_select(-1, place.long()) for place in (places.floor(), places.ceil()))
    found = where(isnan(x).any(-1, keepdim=True), np.nan, below.lerp(above, places - places.floor())).movedim(-1, 0)
    if keepdim:
        found = reshape(found, -1, *[1] * input.ndim) if dim is None else found.unsqueeze(as_dim(dim, input.ndim) + 1)
    return found if shares.ndim else found[0]

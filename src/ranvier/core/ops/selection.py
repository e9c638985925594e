"""Reading and writing elements by index tensors: compositions of `indexing`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ranvier.core.dispatch import as_operand, is_number
from ranvier.core.dtypes import int64
from ranvier.core.errors import ShapeError
from ranvier.core.ops.creation import arange
from ranvier.core.ops.elementwise import cast
from ranvier.core.ops.indexing import checked, fitted, put_at, put_rows, take_rows
from ranvier.core.ops.movement import as_dim, flatten, numpy_names, reshape, take_region, unsqueeze

if TYPE_CHECKING:
    from ranvier.core.dispatch import Operand
    from ranvier.core.tensor import Tensor


def _flat_positions(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """Where in flattened `x` each element of `index` points: its own place, but with its value along `dim`."""
    shape, dim = x.shape or (1,), as_dim(dim, x.ndim)
    if max(index.ndim, 1) != len(shape) or any(i > n for d, (i, n) in enumerate(zip(index.shape, shape)) if d != dim):
        raise ShapeError(
            f"An index of shape {index.shape} does not fit shape {x.shape} along dimension {dim}.\n"
            "It needs as many dimensions, and must be no larger in the others. Is an unsqueeze missing?"
        )
    positions = checked(index, shape[dim]) * math.prod(shape[dim + 1 :])
    for axis, size in enumerate(index.shape):
        if axis != dim and size > 1:
            offsets = arange(size) * math.prod(shape[axis + 1 :])
            positions = positions + reshape(offsets, (size,) + (1,) * (index.ndim - axis - 1))
    return positions


@numpy_names
def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """out[i, j] = input[i, index[i, j]] for dim=1, and likewise for any other."""
    return take_rows(flatten(input), _flat_positions(input, dim, as_operand(index)))


def _scatter(x: Tensor, dim: int, index: Tensor, source: Operand, accumulate: bool) -> Tensor:
    index = as_operand(index)
    if not is_number(source) and (source := as_operand(source)).ndim:
        if source.ndim != index.ndim or any(i > n for i, n in zip(index.shape, source.shape)):
            raise ShapeError(f"An index of shape {index.shape} needs a source as large, but got {source.shape}.")
        source = take_region(source, tuple(map(range, index.shape)))
    values = fitted(source, x, index.shape)
    return reshape(put_rows(flatten(x), _flat_positions(x, dim, index), values, accumulate), x.shape)


def scatter(
    input: Tensor, dim: int, index: Tensor, src: Operand | None = None, *, value: float | None = None
) -> Tensor:
    """A copy with out[i, index[i, j]] = src[i, j] for dim=1, and likewise for any other. `src` may be a number."""
    source = value if src is None else src
    if source is None or (src is not None and value is not None):
        raise TypeError("scatter needs either src or value.")
    return _scatter(input, dim, index, source, accumulate=False)


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """A copy with out[i, index[i, j]] += src[i, j] for dim=1, and likewise for any other."""
    return _scatter(input, dim, index, src, accumulate=True)


def take(input: Tensor, index: Tensor) -> Tensor:
    """Elements by their place in the flattened tensor."""
    return take_rows(flatten(input), checked(index, input.numel(), from_end=True))


def _along(x: Tensor, dim: int, index: Tensor) -> dict[int, Tensor]:
    if index.ndim > 1:
        raise ShapeError(f"The index must be a vector, but has shape {index.shape}.")
    return {as_dim(dim, x.ndim): checked(flatten(index), x.size(dim))}


def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The positions that a vector lists, along one dimension."""
    [rows] = _along(input, dim, index).values()
    return take_rows(input.movedim(dim, 0), rows).movedim(0, dim)


def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    """A copy with `source` added at the positions that a vector lists, along one dimension."""
    result = input.clone()
    put_at(result, _along(input, dim, index), source * alpha, accumulate=True)
    return result


def index_fill(input: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    """A copy with `value` at the positions that a vector lists, along one dimension."""
    result = input.clone()
    put_at(result, _along(input, dim, index), value)
    return result


def select(input: Tensor, dim: int, index: int) -> Tensor:
    """One position along a dimension, without that dimension, as a view."""
    return input[(slice(None),) * as_dim(dim, input.ndim) + (index,)]


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Class numbers as rows of zeros with a single 1, in a new last dimension. By default the largest sets its size."""
    labels = as_operand(tensor)
    if num_classes == -1:
        num_classes = int(labels.amax()) + 1
    return cast(unsqueeze(checked(labels, num_classes, "Class"), -1) == arange(num_classes), int64)

"""`x[...]` and `x[...] = y`. Integers and slices give views; tensors, arrays and lists gather copies."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ranvier.core import cell
from ranvier.core.context import context
from ranvier.core.dispatch import apply, as_operand, is_number, is_tensor, require, scalar
from ranvier.core.dtypes import bool_, int64
from ranvier.core.graph import Array, Primitive, Shape
from ranvier.core.ops.elementwise import broadcast_shapes, cast, clone, where
from ranvier.core.ops.movement import Region, as_slices, expand, permute, reshape, take_region

if TYPE_CHECKING:
    from ranvier.core.tensor import Tensor


def _put(base: Array, rows: Array, values: Array, accumulate: bool) -> Array:
    result, inside = np.array(base, order="C"), rows.clip(0, len(base) - 1)
    if accumulate:
        np.add.at(result, inside, values)
    else:
        result[inside] = values
    return result


def _put_gradient(
    position: int, g: Tensor, out: Tensor, base: Tensor, rows: Tensor, values: Tensor, accumulate: bool
) -> Tensor:
    if position:
        return take_rows(g, rows)
    return g if accumulate else put_rows(g, rows, values.new_zeros(values.shape))


# Both clamp row numbers, so that no back end strays from its memory. Callers check them first, with `checked`.
TAKE = Primitive(
    "take",
    lambda x, rows: (rows.shape + x.shape[1:], x.dtype),
    lambda x, rows: np.array(x[rows.clip(0, len(x) - 1)], copy=None if rows.ndim else True),
    lambda _, g, out, x, rows: put_rows(x.new_zeros(x.shape), rows, g, accumulate=True),
)
PUT = Primitive("put", lambda base, rows, values, accumulate: (base.shape, base.dtype), _put, _put_gradient)


def take_rows(input: Tensor, rows: Tensor) -> Tensor:
    """`input[rows]`, for int64 row numbers that are known to be in range."""
    return apply(TAKE, input, rows)


def put_rows(base: Tensor, rows: Tensor, values: Tensor, accumulate: bool = False) -> Tensor:
    """A copy of `base` with `values` written to, or added to, rows that are known to be in range."""
    return apply(PUT, base, rows, expand(values, rows.shape + base.shape[1:]), accumulate=accumulate)


def checked(index: Tensor, size: int, what: str = "Index", from_end: bool = False) -> Tensor:
    """`index` as int64 positions in `range(size)`, or an IndexError. `from_end` lets -1 mean the last."""
    if index.dtype.kind not in "iu":
        raise IndexError(f"{what} values must be integers, but got {index.dtype}. Convert them with .long().")
    index, lowest = cast(index, int64), -size if from_end else 0

    def error(values: Array) -> IndexError:
        wrong = values[(values < lowest) | (values >= size)].flat[0]
        return IndexError(f"{what} {wrong} is out of range: it must be from {lowest} to {size - 1}.")

    require(((index >= lowest) & (index < size)).all(), error, index)
    return where(index < 0, index + size, index) if from_end else index


class _Selection(NamedTuple):
    """A key taken apart: slice `region`, reshape to `shape`, then gather along the dimensions in `gathers`."""

    region: Region
    shape: Shape
    gathers: dict[int, Tensor]


def _items(key: Any) -> list[Any]:
    """The parts of a key, with lists as arrays and each mask as the positions at which it is true."""
    items: list[Any] = []
    for item in key if isinstance(key, tuple) else (key,):
        if isinstance(item, list | tuple | range):
            item = np.array(item, None if len(item) else int64)
        if isinstance(item, bool | np.bool_):
            raise IndexError("True and False cannot be used as indices. Use a boolean tensor with dimensions.")
        if (is_tensor(item) or isinstance(item, np.ndarray)) and item.dtype == bool_:
            mask = cell.peek(item, "Selecting by a mask") if is_tensor(item) else item
            items.extend(_Masked(positions, size) for positions, size in zip(np.nonzero(mask), mask.shape))
        else:
            items.append(item)
    return items


class _Masked(NamedTuple):
    positions: Array
    size: int


def _select(shape: Shape, key: Any) -> _Selection:
    items = _items(key)
    spare = len(shape) - sum(item is not None and item is not ... for item in items)
    ellipses = [place for place, item in enumerate(items) if item is ...] or [len(items)]
    if spare < 0 or len(ellipses) > 1:
        raise IndexError(f"Too many indices for a tensor of shape {shape}.")
    items[ellipses[0] : ellipses[0] + 1] = [slice(None)] * spare
    region: list[range] = []
    kept: list[int] = []
    gathers = {}
    for item in items:
        if item is None:
            kept.append(1)
            continue
        dim, size = len(region), shape[len(region)]
        if isinstance(item, _Masked):
            if item.size != size:
                raise IndexError(f"A mask of length {item.size} does not fit dimension {dim} of shape {shape}.")
            item = item.positions
        if isinstance(item, slice):
            region.append(range(size)[item])
            kept.append(len(region[-1]))
        elif is_tensor(item) or isinstance(item, np.ndarray):
            gathers[len(kept)] = checked(as_operand(item), size, from_end=True)
            region.append(range(size))
            kept.append(size)
        elif -size <= (position := operator.index(item)) < size:
            region.append(range(position % size, position % size + 1))
        else:
            raise IndexError(f"Index {position} is out of range for dimension {dim} of shape {shape}.")
    return _Selection(tuple(region), tuple(kept), gathers)


class _Table(NamedTuple):
    """A tensor with its gathered dimensions merged in front, so that any gather is a choice of rows."""

    table: Tensor
    rows: Tensor
    moved: list[int]  # The order of the tensor's dimensions in the table.
    placed: list[int]  # The order of the chosen rows' dimensions in the result.


def _as_table(x: Tensor, gathers: dict[int, Tensor]) -> _Table:
    dims, others = list(gathers), [dim for dim in range(x.ndim) if dim not in gathers]
    count = len(broadcast_shapes(*(index.shape for index in gathers.values())))
    rows = gathers[dims[0]]
    for dim in dims[1:]:
        rows = rows * x.shape[dim] + gathers[dim]
    sizes = math.prod(x.shape[dim] for dim in dims), *(x.shape[dim] for dim in others)
    # As in NumPy, neighbouring index dimensions stay in their place and separated ones go first.
    before = dims[0] if dims[-1] - dims[0] < len(dims) else 0
    placed = [*range(count, count + before), *range(count), *range(count + before, count + len(others))]
    return _Table(reshape(permute(x, dims + others), sizes), rows, dims + others, placed)


def _basic(x: Tensor, selection: _Selection) -> Tensor:
    part = take_region(x, selection.region)
    return part if part.shape == selection.shape else reshape(part, selection.shape)


def getitem(input: Tensor, key: Any) -> Tensor:
    selection = _select(input.shape, key)
    part = _basic(input, selection)
    if not selection.gathers:
        return part
    table, rows, _, placed = _as_table(part, selection.gathers)
    return permute(take_rows(table, rows), placed)


def fitted(value: Any, like: Tensor, shape: Shape) -> Tensor:
    """`value` in the type of `like`, stretched to `shape`."""
    x = scalar(value, like.dtype) if is_number(value) else cast(as_operand(value), like.dtype)
    extra = x.ndim - len(shape)
    return expand(reshape(x, x.shape[extra:]) if extra > 0 and math.prod(x.shape[:extra]) == 1 else x, shape)


def _fill_by_mask(target: Tensor, mask: Tensor, value: Any) -> None:
    """Assign one value, or one row, under a mask. No shape depends on the mask, so this compiles."""
    if mask.shape != target.shape[: mask.ndim]:
        raise IndexError(f"A mask of shape {mask.shape} does not fit a tensor of shape {target.shape}.")
    row = target.shape[mask.ndim :]
    cell.assign(target, where(reshape(mask, mask.shape + (1,) * len(row)), fitted(value, target, row), target))


def _write_directly(target: Tensor, region: Region, values: Tensor) -> bool:
    """Write into memory that nothing else can see, so that filling a large tensor row by row stays cheap."""
    base = cell.root(target)
    has_history = context.grad_enabled and (target.requires_grad or values.requires_grad)
    if context.trace is not None or has_history or any(step.primitive for step in target._steps):
        return False
    if base._shared and not base._foreign:
        cell.store(base, base._value.copy())
    base._value[as_slices(region)] = cell.peek(values, "Assignment").reshape(tuple(map(len, region)))
    base._version += 1
    return True


def setitem(target: Tensor, key: Any, value: Any) -> None:
    if is_tensor(key) and key.dtype == bool_:
        shape = value.shape if is_tensor(value) else np.shape(value)
        if len(shape) <= target.ndim - key.ndim or shape[0] == 1:
            return _fill_by_mask(target, key, value)
    selection = _select(target.shape, key)
    if not selection.gathers:
        values = fitted(value, target, selection.shape)
        if not _write_directly(target, selection.region, values):
            cell.assign(_basic(target, selection), clone(values))
        return None
    part = _basic(target, selection)
    table, rows, moved, placed = _as_table(part, selection.gathers)
    chosen = rows.shape + table.shape[1:]
    values = permute(fitted(value, target, tuple(chosen[dim] for dim in placed)), np.argsort(placed).tolist())
    rearranged = permute(part, moved)
    return cell.assign(rearranged, reshape(put_rows(table, rows, values), rearranged.shape))

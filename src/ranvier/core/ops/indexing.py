"""`x[...]` and `x[...] = y`. Integers and slices give views; tensors, arrays and lists gather copies."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ranvier.core import cell
from ranvier.core.context import context
from ranvier.core.dispatch import apply, as_operand, is_number, is_tensor, require, scalar
from ranvier.core.dtypes import bool_, int64, uint8
from ranvier.core.graph import Array, Primitive, Shape, xp
from ranvier.core.ops import creation
from ranvier.core.ops.elementwise import broadcast_shapes, cast, clone, where
from ranvier.core.ops.movement import Region, expand, permute, reshape, reshaped_view, take_region

if TYPE_CHECKING:
    from ranvier.core.tensor import Tensor


def _put(base: Array, rows: Array, values: Array, accumulate: bool) -> Array:
    result, inside = np.array(base, order="C"), rows.clip(0, len(base) - 1)
    if accumulate:  # NumPy adds single elements many times faster than it adds rows.
        width = math.prod(base.shape[1:])
        np.add.at(result.reshape(-1), (inside[..., None] * width + np.arange(width)).reshape(-1), values.reshape(-1))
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
    lambda x, rows: xp(x).array(x[rows.clip(0, len(x) - 1)], copy=None if rows.ndim else True),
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
    if not size and index.numel():
        raise IndexError(f"{what} values are out of range: there is nothing to choose from.")
    index, lowest = cast(index, int64), -size if from_end else 0

    def error(values: Array) -> IndexError:
        wrong = values[(values < lowest) | (values >= size)].flat[0]
        return IndexError(f"{what} {wrong} is out of range: it must be from {lowest} to {size - 1}.")

    require((index >= lowest) & (index < size), error, index)
    return where(index < 0, index + size, index) if from_end else index


class _Selection(NamedTuple):
    """A key taken apart: slice `region`, reshape to `shape`, then gather along the dimensions in `gathers`."""

    region: Region
    shape: Shape
    gathers: dict[int, Tensor]


def _items(key: Any) -> list[Any]:
    """The parts of a key, with lists as arrays and each mask as the positions at which it is true."""
    if isinstance(key, list) and key and getattr(key[0], "ndim", isinstance(key[0], list | tuple | range | slice)):
        raise IndexError("x[[a, b]] is ambiguous when a is not a number. Write x[a, b], or x[rv.tensor([a, b])].")
    items: list[Any] = []
    for item in key if isinstance(key, tuple) else (key,):
        if isinstance(item, list | tuple | range):
            item = (
                creation.tensor(list(item))
                if len(item) and is_tensor(item[0])
                else np.array(item, None if len(item) else int64)
            )
        if isinstance(item, bool | np.bool_):
            item = np.array(item)
        if not is_tensor(item) and not isinstance(item, np.ndarray):
            items.append(item)
        elif item.dtype == bool_:
            if not item.ndim:
                raise IndexError("True and False cannot be used as indices. Use a boolean tensor with dimensions.")
            mask = cell.peek(item, "Selecting by a mask") if is_tensor(item) else item
            items.extend(_Masked(positions, size) for positions, size in zip(np.nonzero(mask), mask.shape))
        elif item.dtype == uint8 and item.ndim:
            raise IndexError("A uint8 index is ambiguous. Convert it with .long() for positions or .bool() for a mask.")
        elif item.ndim or item.dtype.kind == "f" or (is_tensor(item) and context.trace is not None):
            items.append(item)
        else:
            items.append(item.item())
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


def _basic(x: Tensor, key: Any) -> tuple[Tensor, dict[int, Tensor]]:
    """The view that the integers and slices of `key` choose, and the indices still to be gathered from it."""
    if type(key) is int and x.shape and -len(x) <= key < len(x):  # The commonest key of all.
        row = key % len(x)
        return reshaped_view(take_region(x, (range(row, row + 1), *map(range, x.shape[1:]))), x.shape[1:]), {}
    region, shape, gathers = _select(x.shape, key)
    part = take_region(x, region)
    part = part if part.shape == shape else reshaped_view(part, shape)
    # One position held in a traced tensor chooses a view, just as an integer does.
    for dim in [dim for dim in reversed(gathers) if not gathers[dim].ndim]:
        part = cell.view(part.movedim(dim, 0), TAKE, _put_row, gathers.pop(dim))
        gathers = {other - (other > dim): index for other, index in gathers.items()}
    return part, gathers


def _put_row(parent: Tensor, new: Tensor, row: Tensor) -> Tensor:
    return put_rows(parent, row, new)


def getitem(input: Tensor, key: Any) -> Tensor:
    part, gathers = _basic(input, key)
    if not gathers:
        return part
    table, rows, _, placed = _as_table(part, gathers)
    chosen = take_rows(table, rows)
    return chosen if placed == sorted(placed) else permute(chosen, placed)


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


def setitem(target: Tensor, key: Any, value: Any) -> None:
    if is_tensor(key) and key.dtype == bool_:
        shape: Shape = () if is_number(value) else value.shape if is_tensor(value) else np.shape(value)
        if len(shape) <= target.ndim - key.ndim or shape[0] == 1:
            return _fill_by_mask(target, key, value)
    part, gathers = _basic(target, key)
    if gathers:
        return put_at(part, gathers, value)
    return cell.assign(part, clone(fitted(value, target, part.shape)))


def put_at(target: Tensor, gathers: dict[int, Tensor], value: Any, accumulate: bool = False) -> None:
    """Write `value` to, or add it to, the elements that checked indices along some dimensions choose."""
    table, rows, moved, placed = _as_table(target, gathers)
    chosen = rows.shape + table.shape[1:]
    values = permute(fitted(value, target, tuple(chosen[dim] for dim in placed)), np.argsort(placed).tolist())
    rearranged, key = permute(target, moved), tuple(index._value for index in gathers.values())
    if accumulate or not cell.write_directly(rearranged, key, values):
        cell.assign(rearranged, reshape(put_rows(table, rows, values, accumulate), rearranged.shape))

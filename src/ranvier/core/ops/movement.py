"""Operations that rearrange elements without changing them. Most give views."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ranvier.core import autograd, cell
from ranvier.core.context import Function, context
from ranvier.core.dispatch import apply, as_operand, scalar
from ranvier.core.dtypes import DType
from ranvier.core.errors import ShapeError
from ranvier.core.graph import Array, Primitive, Shape, xp
from ranvier.core.ops.elementwise import promoted

if TYPE_CHECKING:
    from ranvier.core.tensor import Tensor

# The positions taken along each dimension.
Region = tuple[range, ...]


_SEQUENCES = (tuple, list, range)
_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}


def numpy_names(function: Function) -> Function:
    """Let `axis` and `keepdims` stand for `dim` and `keepdim`, as PyTorch does."""

    @functools.wraps(function)
    def renaming(*args: Any, **kwargs: Any) -> Any:
        if "axis" in kwargs or "keepdims" in kwargs:
            kwargs = {_NUMPY_NAMES.get(name, name): value for name, value in kwargs.items()}
        return function(*args, **kwargs)

    return cast(Function, renaming)


def as_shape(sizes: Any) -> Shape:
    """Sizes given one by one, or as one sequence, as plain integers."""
    if not isinstance(sizes, _SEQUENCES):
        return (operator.index(sizes),)
    return tuple(map(operator.index, sizes[0] if len(sizes) == 1 and isinstance(sizes[0], _SEQUENCES) else sizes))


def as_dim(dim: int, ndim: int) -> int:
    """A dimension counted from the front, whichever end it was counted from."""
    dim, count = operator.index(dim), max(ndim, 1)
    if not -count <= dim < count:
        raise IndexError(f"dim={dim} does not exist in a tensor with {ndim} dimensions.")
    return dim % count


def as_slices(region: Region) -> tuple[Any, ...]:
    return (*[slice(r.start, r.stop if r.stop >= 0 else None, r.step) if r else slice(0) for r in region], ...)


def _inverse(order: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(order.index(dim) for dim in range(len(order)))


def _overlapping(parent: Tensor, new: Tensor, shape: Shape | None = None, **_: int) -> Tensor:
    if shape is not None and math.prod(shape) == parent.numel():
        return reshape(new, parent.shape)
    raise RuntimeError("Several elements of this view are one element of its base, so it is read-only. clone() it.")


def _infer_expand(x: Any, shape: Shape) -> tuple[Shape, DType]:
    if min(shape, default=0) < 0:
        raise ShapeError(f"Sizes cannot be negative, but got {shape}.")
    if len(shape) < x.ndim or any(old not in (1, new) for old, new in zip(x.shape[::-1], shape[::-1])):
        raise ShapeError(f"Shape {x.shape} cannot be stretched to {shape}: only dimensions of size 1 stretch.")
    return shape, x.dtype


def _infer_unfold(x: Any, dim: int, size: int, step: int) -> tuple[Shape, DType]:
    if not 0 < size <= x.shape[dim] or step < 1:
        raise ShapeError(f"Windows of {size} at steps of {step} do not fit dimension {dim} of shape {x.shape}.")
    return (*x.shape[:dim], (x.shape[dim] - size) // step + 1, *x.shape[dim + 1 :], size), x.dtype


def _infer_fold(windows: Any, dim: int, length: int, step: int) -> tuple[Shape, DType]:
    return (*windows.shape[:dim], length, *windows.shape[dim + 1 : -1]), windows.dtype


def _fold(windows: Array, dim: int, length: int, step: int) -> Array:
    total = np.zeros(*_infer_fold(windows, dim, length, step))
    for tap in range(windows.shape[-1]):
        total[(slice(None),) * dim + (slice(tap, tap + windows.shape[dim] * step, step),)] += windows[..., tap]
    return total


def _overwrite(base: Array, values: Array, region: Region) -> Array:
    result = np.array(base, order="C")
    result[as_slices(region)] = values
    return result


def _infer_concatenate(*parts: Any, dim: int) -> tuple[Shape, DType]:
    if len({(x.ndim, x.shape[:dim], x.shape[dim + 1 :]) for x in parts}) > 1 or not parts[0].ndim:
        shapes = ", ".join(str(x.shape) for x in parts)
        raise ShapeError(f"Tensors joined along dimension {dim} must agree in the others, but got shapes {shapes}.")
    first = parts[0]
    return (*first.shape[:dim], sum(x.shape[dim] for x in parts), *first.shape[dim + 1 :]), first.dtype


RESHAPE = Primitive(
    "reshape",
    lambda x, shape: (shape, x.dtype),
    lambda x, shape: x.reshape(shape),
    lambda _, g, out, x, shape: reshape(g, x.shape),
)
PERMUTE = Primitive(
    "permute",
    lambda x, order: (tuple(x.shape[dim] for dim in order), x.dtype),
    lambda x, order: x.transpose(order),
    lambda _, g, out, x, order: _permuted(g, _inverse(order)),
)
EXPAND = Primitive(
    "expand",
    _infer_expand,
    lambda x, shape: xp(x).broadcast_to(x, shape),
    lambda _, g, out, x, shape: g.sum_to_size(x.shape),
)
SLICE = Primitive(
    "slice",
    lambda x, region: (tuple(map(len, region)), x.dtype),
    lambda x, region: x[as_slices(region)],
    lambda _, g, out, x, region: embed(g, x.shape, region),
)
UNFOLD = Primitive(
    "unfold",
    _infer_unfold,
    lambda x, dim, size, step: sliding_window_view(x, size, dim)[(slice(None),) * dim + (slice(None, None, step),)],
    lambda _, g, out, x, dim, size, step: apply(FOLD, g, dim=dim, length=x.shape[dim], step=step),
)
# Adds each element of the windows that UNFOLD would make back into its place.
FOLD: Primitive = Primitive(
    "fold", _infer_fold, _fold, lambda _, g, out, x, dim, length, step: unfold(g, dim, x.shape[-1], step)
)
OVERWRITE = Primitive(
    "overwrite",
    lambda base, values, region: (base.shape, base.dtype),
    _overwrite,
    lambda position, g, out, base, values, region: (
        take_region(g, region) if position else overwrite(g, g.new_zeros(values.shape), region)
    ),
)
# Its gradient is recorded by `cat`, for all the parts at once.
CONCATENATE = Primitive("concatenate", _infer_concatenate, lambda *parts, dim: xp(parts[0]).concatenate(parts, dim))
autograd.linear(RESHAPE, PERMUTE, EXPAND, SLICE, UNFOLD, FOLD, OVERWRITE)


def reshape(input: Tensor, *sizes: Any, shape: Any = None) -> Tensor:
    """The same elements in another shape: a view, if strides could describe it. One size may be -1, for the rest."""
    x, wanted = as_operand(input), as_shape(sizes if shape is None else shape)
    resolved, count = wanted, x._value.size
    if -1 in wanted and (known := -math.prod(wanted)) > 0:
        resolved = tuple([count // known if size == -1 else size for size in wanted])
    if math.prod(resolved) != count or wanted.count(-1) > 1 or (resolved and min(resolved) < 0):
        raise ShapeError(f"Shape {x.shape} has {count} elements, which cannot be arranged as {wanted}.")
    if x._steps and not _can_view(x, resolved):
        x = x.clone()
    return reshaped_view(x, resolved)


def reshaped_view(x: Tensor, shape: Shape) -> Tensor:
    """`reshape`, without its checks. The result is a view even where strides could not describe it."""
    return cell.view(x, RESHAPE, _unreshape, shape=shape)


def _unreshape(parent: Tensor, new: Tensor, shape: Shape) -> Tensor:
    return reshape(new, parent.shape)


def _only_reshaped(x: Tensor) -> bool:
    return all(step.primitive in (RESHAPE, None) for step in x._steps)


def _can_view(x: Tensor, shape: Shape) -> bool:
    if _only_reshaped(x) or [n for n in x.shape if n != 1] == [n for n in shape if n != 1]:
        return True
    try:
        cell.outline(x).reshape(shape, copy=False)
    except ValueError:
        return False
    return True


def is_contiguous(input: Tensor) -> bool:
    """Whether this is a whole tensor, or a view of an unbroken run of its base's elements in their order."""
    return _only_reshaped(input) or cell.outline(input).flags.c_contiguous


def contiguous(input: Tensor) -> Tensor:
    """`input` itself if it is contiguous, and otherwise a copy."""
    return input if is_contiguous(input) else input.clone()


def permute(input: Tensor, *order: Any, dims: Any = None) -> Tensor:
    """The dimensions in another order, as a view."""
    ndim, named = input.ndim, as_shape(order if dims is None else dims)
    resolved = tuple([as_dim(dim, ndim) for dim in named])
    if len(set(resolved)) != ndim or len(resolved) != ndim:
        raise ShapeError(f"permute needs each dimension of shape {input.shape} once, but got {named}.")
    return _permuted(input, resolved)


def _permuted(x: Tensor, order: tuple[int, ...]) -> Tensor:
    return cell.view(x, PERMUTE, lambda parent, new, order: _permuted(new, _inverse(order)), order=order)


def expand(input: Tensor, *sizes: Any, size: Any = None) -> Tensor:
    """Dimensions of size 1 stretched, as a view. A size of -1 is left as it is."""
    wanted = as_shape(sizes if size is None else size)
    own = (-1,) * (len(wanted) - input.ndim) + input.shape
    return cell.view(input, EXPAND, _overlapping, shape=tuple([o if w == -1 else w for w, o in zip(wanted, own)]))


def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Sliding windows along one dimension, with the place in the window as a new last dimension."""
    attrs = {"dim": as_dim(dimension, input.ndim), "size": operator.index(size), "step": operator.index(step)}
    return cell.view(input, UNFOLD, _overlapping, **attrs)


def along(shape: Shape, dim: int, positions: range) -> Region:
    """The region that takes `positions` along one dimension and everything along the others."""
    return tuple(positions if axis == dim else range(size) for axis, size in enumerate(shape))


def take_region(input: Tensor, region: Region) -> Tensor:
    return cell.view(input, SLICE, overwrite, region=region)


def overwrite(base: Tensor, values: Tensor, region: Region) -> Tensor:
    """A copy of `base` with `values` in `region`."""
    return apply(OVERWRITE, base, values, region=region)


def embed(values: Tensor, shape: Shape, region: Region, fill: float = 0) -> Tensor:
    """A tensor of `shape` with `values` in `region` and `fill` elsewhere."""
    return overwrite(expand(scalar(fill, values.dtype), shape), values, region)


def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """`length` positions along one dimension, as a view."""
    dim = as_dim(dim, input.ndim)
    positions = range(input.shape[dim])[start:][:length]
    if len(positions) != length:
        raise IndexError(f"{length} positions from {start} do not fit dimension {dim} of shape {input.shape}.")
    return take_region(input, along(input.shape, dim, positions))


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Two dimensions exchanged, as a view."""
    first, second = as_dim(dim0, input.ndim), as_dim(dim1, input.ndim)
    order = list(range(input.ndim))
    if order:
        order[first], order[second] = second, first
    return _permuted(input, tuple(order))


def t(input: Tensor) -> Tensor:
    """The transpose of a matrix, as a view."""
    if input.ndim > 2:
        raise ShapeError(f"t() is for a matrix, but got shape {input.shape}. Name two dimensions with transpose().")
    return transpose(input, 0, -1)


def movedim(input: Tensor, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    """Some dimensions moved to other places, with the rest in their old order, as a view."""
    sources, places = ([as_dim(dim, input.ndim) for dim in as_shape(dims)] for dims in (source, destination))
    moves, rest = dict(zip(places, sources, strict=True)), (dim for dim in range(input.ndim) if dim not in sources)
    return permute(input, [moves[dim] if dim in moves else next(rest) for dim in range(input.ndim)])


def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """One dimension split into several, as a view."""
    dim = as_dim(dim, input.ndim)
    return reshape(input, (*input.shape[:dim], *sizes, *input.shape[dim + 1 :]))


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """A run of dimensions merged into one, as a view."""
    x = as_operand(input)
    start, stop = as_dim(start_dim, x.ndim), as_dim(end_dim, x.ndim) + 1
    if start >= stop:
        raise ValueError(f"flatten needs start_dim no later than end_dim, but got {start_dim} and {end_dim}.")
    return reshape(x, (*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]))


@numpy_names
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """A new dimension of size 1, as a view."""
    dim = as_dim(dim, input.ndim + 1)
    return reshaped_view(input, (*input.shape[:dim], 1, *input.shape[dim:]))


@numpy_names
def squeeze(input: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """Dimensions of size 1 removed, as a view: all of them, or those among `dim`."""
    chosen = range(input.ndim) if dim is None else [as_dim(d, input.ndim) for d in as_shape(dim)]
    return reshaped_view(input, tuple(n for axis, n in enumerate(input.shape) if n != 1 or axis not in chosen))


def flip(input: Tensor, *axes: Any, dims: Any = None) -> Tensor:
    """A copy with the order along `dims` reversed."""
    chosen = {as_dim(dim, input.ndim) for dim in as_shape(axes if dims is None else dims)}
    region = tuple(range(size)[:: -1 if axis in chosen else 1] for axis, size in enumerate(input.shape))
    return take_region(input, region).clone()


@numpy_names
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Tensors joined along a dimension that they have."""
    if not len(tensors):
        raise ValueError("cat needs at least one tensor.")
    parts = promoted(*tensors)
    # A tensor of shape (0,) joins anything, so that a result can be grown from an empty one.
    parts = [x for x in parts if x.shape != (0,)] or parts[:1]
    parts, dim = list(map(cell.current, parts)), as_dim(dim, parts[0].ndim)
    joined, sizes = apply(CONCATENATE, *parts, dim=dim), [x.shape[dim] for x in parts]

    def cut(record: autograd.Record, gradients: list[Any], wanted: list[bool]) -> list[Tensor | None]:
        spans = zip(itertools.accumulate(sizes), sizes, wanted)
        return [narrow(gradients[0], dim, end - size, size) if wants else None for end, size, wants in spans]

    if context.grad_enabled and any(x._requires_grad for x in parts):
        autograd.Record("cat", cut, parts, [joined], saves=False)
    return joined


@numpy_names
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Tensors of one shape joined along a new dimension."""
    parts = list(map(as_operand, tensors))
    if len(shapes := dict.fromkeys(x.shape for x in parts)) > 1:
        raise ShapeError(f"stack needs tensors of one shape, but got {' and '.join(map(str, shapes))}.")
    return cat([unsqueeze(x, dim) for x in parts], dim)

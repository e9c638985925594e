"""Cutting tensors into pieces, and laying copies of them out: compositions of `movement`."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ranvier.core import autograd, cell
from ranvier.core.context import context
from ranvier.core.dispatch import is_tensor, scalar
from ranvier.core.errors import ShapeError
from ranvier.core.ops.creation import arange
from ranvier.core.ops.elementwise import broadcast_shapes, where
from ranvier.core.ops.movement import (
    along,
    as_dim,
    as_shape,
    cat,
    embed,
    expand,
    flatten,
    flip,
    movedim,
    narrow,
    numpy_names,
    reshape,
    reshaped_view,
    squeeze,
    take_region,
    unsqueeze,
)

if TYPE_CHECKING:
    from ranvier.core.tensor import Tensor


@numpy_names
def split(tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive pieces: of one size, with the last perhaps smaller, or of the sizes listed."""
    x, dim, total = cell.current(tensor), as_dim(dim, tensor.ndim), tensor.size(dim)
    if isinstance(split_size_or_sections, Sequence):
        sizes = as_shape(split_size_or_sections)
    else:
        size = operator.index(split_size_or_sections)
        sizes = tuple(min(size, total - start) for start in range(0, total or 1, max(size, 1)))
    if sum(sizes) != total or min(sizes, default=0) < 0:
        raise ShapeError(f"Dimension {dim} of shape {x.shape} cannot be split into {split_size_or_sections}.")
    pieces = tuple(narrow(x, dim, end - size, size) for size, end in zip(sizes, itertools.accumulate(sizes)))
    shapes, dtype = [piece.shape for piece in pieces], x.dtype

    def join(record: autograd.Record, gradients: list[Tensor | None], wanted: list[bool]) -> list[Tensor]:
        return [cat([expand(scalar(0, dtype), shape) if g is None else g for g, shape in zip(gradients, shapes)], dim)]

    if context.grad_enabled and x.requires_grad:
        # One record for all the pieces, so that the gradient is one concatenation and not a sum of padded slices.
        autograd.Record("split", join, [x], pieces, saves=False)
    return pieces


@numpy_names
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of at most `chunks` pieces of one size, with the last perhaps smaller."""
    if chunks < 1:
        raise ValueError(f"chunks must be at least 1, but got {chunks}.")
    size = -(-input.size(dim) // chunks)
    return split(input, size or [0] * chunks, dim)


@numpy_names
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of each position along a dimension, without that dimension."""
    return tuple(squeeze(piece, dim) for piece in split(input, [1] * input.size(dim), dim))


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Add a border. `pad` is (before, after) for the last dimension, then the one before it, and so on.

    The border is `value`, or comes from the tensor: "reflect", "replicate" or "circular". A negative amount crops.
    """
    amounts = as_shape(pad)
    if len(amounts) % 2 or len(amounts) > 2 * input.ndim:
        raise ShapeError(f"pad needs two amounts for each padded dimension of shape {input.shape}, but got {amounts}.")
    if mode not in ("constant", "reflect", "replicate", "circular"):
        raise ValueError(f"mode must be 'constant', 'reflect', 'replicate' or 'circular', but got {mode!r}.")
    if value and mode != "constant":
        raise ValueError(f"value={value} has no meaning with mode={mode!r}. Leave it out, or use mode='constant'.")
    x, borders = input, [(0, 0)] * input.ndim
    for dim, before, after in zip(reversed(range(input.ndim)), amounts[::2], amounts[1::2]):
        borders[dim] = max(before, 0), max(after, 0)
        if mode != "constant" and any(borders[dim]):
            x = cat(
                [_border(x, dim, borders[dim][0], mode, True), x, _border(x, dim, borders[dim][1], mode, False)], dim
            )
        if before < 0 or after < 0:
            x = narrow(x, dim, max(-before, 0), x.shape[dim] + min(before, 0) + min(after, 0))
    if mode != "constant" or max(amounts, default=0) <= 0:
        return x.clone()
    shape = tuple(before + size + after for size, (before, after) in zip(x.shape, borders))
    region = tuple(range(before, before + size) for size, (before, _) in zip(x.shape, borders))
    return embed(x, shape, region, 0 if value is None else value)


def _border(x: Tensor, dim: int, width: int, mode: str, leading: bool) -> Tensor:
    size = x.shape[dim]
    if mode == "replicate":
        return expand(narrow(x, dim, 0 if leading else size - 1, 1), (*x.shape[:dim], width, *x.shape[dim + 1 :]))
    if width > size - (mode == "reflect"):
        raise ShapeError(f"A {mode} border of {width} needs more than dimension {dim} of shape {x.shape} has.")
    if mode == "circular":
        return narrow(x, dim, size - width if leading else 0, width)
    return flip(narrow(x, dim, 1 if leading else size - 1 - width, width), dim)


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Matrices joined side by side, or vectors end to end."""
    parts = [x if x.ndim else reshape(x, 1) for x in tensors]
    return cat(parts, int(any(x.ndim > 1 for x in parts)))


def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Matrices, or vectors as rows, joined one above another."""
    return cat([x if x.ndim > 1 else reshape(x, 1, x.numel()) for x in tensors])


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of all the tensors, stretched to one shape."""
    shape = broadcast_shapes(*(x.shape for x in tensors))
    return tuple(expand(x, shape) for x in tensors)


def meshgrid(*tensors: Any, indexing: str = "ij") -> tuple[Tensor, ...]:
    """The coordinates of a grid, from those along each of its sides. With "xy" the first two dimensions swap."""
    if indexing not in ("ij", "xy"):
        raise ValueError(f"indexing must be 'ij' or 'xy', but got {indexing!r}.")
    sides = tensors if is_tensor(tensors[0]) else tensors[0]
    grids = broadcast_tensors(*(reshape(x, -1, *[1] * (len(sides) - dim - 1)) for dim, x in enumerate(sides)))
    return tuple(x.transpose(0, 1) for x in grids) if indexing == "xy" and len(grids) > 1 else grids


def repeat(input: Tensor, *times: Any, repeats: Any = None) -> Tensor:
    """Copies of the whole tensor, so many along each dimension."""
    counts = as_shape(times if repeats is None else repeats)
    if len(counts) < input.ndim or min(counts, default=0) < 0:
        raise ShapeError(f"repeat needs a count of 0 or more for each dimension of {input.shape}, but got {counts}.")
    pairs = list(zip(counts, (1,) * (len(counts) - input.ndim) + input.shape))
    spaced = reshape(input, [n for _, size in pairs for n in (1, size)])
    return reshape(expand(spaced, [n for pair in pairs for n in pair]).clone(), [count * size for count, size in pairs])


def tile(input: Tensor, *counts: Any, dims: Any = None) -> Tensor:
    """`repeat`, with counts of 1 for any leading dimensions that have none."""
    given = as_shape(counts if dims is None else dims)
    return repeat(input, (1,) * (input.ndim - len(given)) + given)


@numpy_names
def repeat_interleave(input: Tensor, repeats: int | Tensor, dim: int | None = None) -> Tensor:
    """Each position along `dim` repeated in its place. A tensor with a count for each cannot be compiled."""
    if dim is None:
        return repeat_interleave(flatten(input), repeats, 0)
    dim = as_dim(dim, input.ndim)
    if is_tensor(repeats):
        positions = np.repeat(np.arange(input.shape[dim]), cell.peek(repeats, "repeat_interleave by a tensor"))
        return input.index_select(dim, cell.wrap(positions))
    counts = [repeats if axis == dim + 1 else 1 for axis in range(input.ndim + 1)]
    return flatten(repeat(unsqueeze(input, dim + 1), counts), dim, dim + 1)


def roll(input: Tensor, shifts: int | Sequence[int], dims: int | Sequence[int] | None = None) -> Tensor:
    """Elements moved along, with those that fall off one end coming back at the other."""
    if dims is None:
        return reshape(roll(flatten(input), shifts, 0), input.shape)
    if len(as_shape(shifts)) != len(as_shape(dims)):
        raise ValueError(f"roll needs one shift for each dimension, but got shifts={shifts} and dims={dims}.")
    for shift, dim in zip(as_shape(shifts), as_shape(dims)):
        size = input.size(dim)
        fallen = shift % max(size, 1)
        input = cat(split(input, [size - fallen, fallen], dim)[::-1], dim)
    return input


def _above_diagonal(x: Tensor) -> Tensor:
    """How far above the main diagonal each element of the last two dimensions is."""
    if x.ndim < 2:
        raise ShapeError(f"A triangle needs a matrix, but got shape {x.shape}.")
    return arange(x.shape[-1]) - unsqueeze(arange(x.shape[-2]), 1)


def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """The lower triangle: zeros above the given diagonal."""
    return where(_above_diagonal(input) <= diagonal, input, False)


def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """The upper triangle: zeros below the given diagonal."""
    return where(_above_diagonal(input) >= diagonal, input, False)


def _diagonal_places(rows: int, columns: int, offset: int) -> range:
    """Where a diagonal lies in a flattened matrix."""
    row, column = max(-offset, 0), max(offset, 0)
    return range(rows * columns)[row * columns + column :: columns + 1][: max(min(rows - row, columns - column), 0)]


def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """The diagonal of two dimensions, as a new last one. It is a view."""
    if as_dim(dim1, input.ndim) == as_dim(dim2, input.ndim):
        raise ValueError(f"A diagonal needs two different dimensions, but got {dim1} and {dim2}.")
    matrices = movedim(input, (dim1, dim2), (-2, -1))
    *batch, rows, columns = matrices.shape
    flat = reshaped_view(matrices, (*batch, rows * columns))
    return take_region(flat, along(flat.shape, len(batch), _diagonal_places(rows, columns, offset)))


def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """The square matrix with a vector on its diagonal, or a copy of a matrix's diagonal."""
    if input.ndim == 2:
        return input.diagonal(diagonal).clone()
    if input.ndim != 1:
        raise ShapeError(f"diag needs a vector or a matrix, but got shape {input.shape}.")
    side = len(input) + abs(diagonal)
    return reshape(embed(input, (side * side,), (_diagonal_places(side, side, diagonal),)), side, side)


def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if input.ndim != 2:
        raise ShapeError(f"trace needs a matrix, but got shape {input.shape}.")
    return diagonal(input).sum()

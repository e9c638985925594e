"""Cutting tensors into pieces, and laying copies of them out: compositions of `movement`."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ranvier.core import autograd, cell
from ranvier.core.context import context
from ranvier.core.dispatch import scalar
from ranvier.core.errors import ShapeError
from ranvier.core.ops.movement import as_dim, as_shape, cat, embed, expand, flip, narrow, numpy_names, squeeze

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
        autograd.Record("split", join, [x], pieces)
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

"""Checks and conversions that several families of layers apply to their arguments."""

from collections.abc import Sequence
from typing import Any

from ranvier.core import cell
from ranvier.core.dispatch import as_operand, is_tensor
from ranvier.core.errors import ShapeError
from ranvier.core.graph import Array, Shape
from ranvier.core.ops.elementwise import cast
from ranvier.core.ops.movement import as_shape
from ranvier.core.tensor import Tensor

Input = Tensor | Array
# One size for every spatial dimension, or one for each.
Sizes = int | Sequence[int]

_SIDES = {1: "length", 2: "height, width"}


def per_dim(sizes: Sizes, rank: int, name: str, least: int = 1) -> Shape:
    """One whole number for each of `rank` spatial dimensions."""
    given = as_shape(sizes)
    if len(given) not in (1, rank) or min(given) < least:
        raise ValueError(f"{name} must be one whole number, or {rank} of them, each {least} or more, but got {sizes}.")
    return given * (rank // len(given))


def floats(input: Input, like: Tensor | None = None) -> Tensor:
    """`input` as a float tensor, of the type of `like` if there is one, so that float64 data suits float32 weights."""
    x = as_operand(input)
    if x.dtype.kind != "f":
        raise TypeError(f"Expected floats, but got {x.dtype} values. Convert them with .float(), and scale any pixels.")
    return x if like is None else cast(x, like.dtype)


def written_back(result: Tensor, input: Input, inplace: bool) -> Tensor:
    """`result` or, with `inplace`, the input tensor once it holds the result. Nothing is copied."""
    if not inplace or not is_tensor(input) or result is input:
        return result
    cell.assign(input, result)
    return input


def check_spatial(x: Tensor, rank: int, who: str) -> None:
    """Require channels and `rank` spatial dimensions, with or without a batch."""
    if x.ndim not in (rank + 1, rank + 2):
        raise ShapeError(
            f"{who} expects (batch, channels, {_SIDES[rank]}), but got shape {x.shape}.\n"
            "Reshape it; x.unsqueeze(1) adds a single channel."
        )


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, but got {value!r}.")


def check_fraction(name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be from 0 to 1, but got {value}.")

"""Inverse trigonometry, in radians. A compiled function hands its one primitive to NumPy."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ranvier.core.dispatch import apply
from ranvier.core.graph import Primitive
from ranvier.core.ops.arrangement import broadcast_tensors
from ranvier.core.ops.elementwise import promoted, sqrt

if TYPE_CHECKING:
    from ranvier.core.dispatch import Operand
    from ranvier.core.tensor import Tensor

ANGLE = Primitive(
    "angle",
    lambda y, x: (y.shape, y.dtype),
    np.arctan2,
    lambda at, g, out, y, x: g * (-y if at else x) / (x * x + y * y),
)


def atan2(input: Operand, other: Operand) -> Tensor:
    """The angle of the point (x, y), given y first."""
    return apply(ANGLE, *broadcast_tensors(*promoted(input, other, floating=True)))


def atan(input: Tensor) -> Tensor:
    """The inverse of tan."""
    return atan2(input, 1)


def _other_side(side: Tensor) -> Tensor:
    return sqrt((1 - side) * (1 + side))


def asin(input: Tensor) -> Tensor:
    """The inverse of sin."""
    return atan2(input, _other_side(input))


def acos(input: Tensor) -> Tensor:
    """The inverse of cos."""
    return atan2(_other_side(input), input)

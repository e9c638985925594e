"""Elementwise functions that are short formulas in the primitives of `elementwise`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ranvier.core.dispatch import as_operand, is_number
from ranvier.core.dtypes import bool_
from ranvier.core.ops.elementwise import abs, cast, cos, exp, floor, log, log1p, promoted, sin, sqrt, where

if TYPE_CHECKING:
    from ranvier.core.dispatch import Operand
    from ranvier.core.tensor import Tensor


def square(input: Tensor) -> Tensor:
    """x * x."""
    return input * input


def reciprocal(input: Tensor) -> Tensor:
    """1 / x."""
    return 1 / input


def rsqrt(input: Tensor) -> Tensor:
    """1 / sqrt(x)."""
    return 1 / sqrt(input)


def lerp(input: Tensor, end: Operand, weight: Operand) -> Tensor:
    """input + weight * (end - input)."""
    return input + (-input + end) * weight


def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """input + value * tensor1 * tensor2."""
    return input + value * tensor1 * tensor2


def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """input + value * tensor1 / tensor2."""
    return input + value * tensor1 / tensor2


def clamp_min(input: Tensor, min: Operand) -> Tensor:
    """Raise values to at least `min`."""
    return input.clamp(min=min)


def clamp_max(input: Tensor, max: Operand) -> Tensor:
    """Lower values to at most `max`."""
    return input.clamp(max=max)


def masked_fill(input: Tensor, mask: Operand, value: Operand) -> Tensor:
    """`value` where the mask holds, and `input` elsewhere, in the type of `input`."""
    return where(mask, input.new_tensor(value) if is_number(value) else cast(as_operand(value), input.dtype), input)


def isnan(input: Tensor) -> Tensor:
    """Whether each element is NaN."""
    return input != input


def isinf(input: Tensor) -> Tensor:
    """Whether each element is infinite, of either sign."""
    return abs(input) == math.inf


def logical_not(input: Operand) -> Tensor:
    """Whether each element is zero."""
    return ~_truth(input)


def logical_and(input: Operand, other: Operand) -> Tensor:
    """Whether both are non-zero."""
    return _truth(input) & _truth(other)


def logical_or(input: Operand, other: Operand) -> Tensor:
    """Whether either is non-zero."""
    return _truth(input) | _truth(other)


def logical_xor(input: Operand, other: Operand) -> Tensor:
    """Whether exactly one is non-zero."""
    return _truth(input) ^ _truth(other)


def _truth(input: Operand) -> Tensor:
    return cast(as_operand(input), bool_)


def ceil(input: Tensor) -> Tensor:
    """Round up."""
    return -floor(-input)


def log2(input: Tensor) -> Tensor:
    """The logarithm to base 2."""
    return log(input) / math.log(2)


def log10(input: Tensor) -> Tensor:
    """The logarithm to base 10."""
    return log(input) / math.log(10)


def tan(input: Tensor) -> Tensor:
    """The tangent of an angle in radians."""
    return sin(input) / cos(input)


def logaddexp(input: Operand, other: Operand) -> Tensor:
    """log(exp(a) + exp(b)), without overflow."""
    a, b = promoted(input, other, floating=True)
    larger, smaller = where(a > b, a, b), where(a > b, b, a)
    return larger + log1p(exp(where(isinf(larger), -math.inf, smaller - larger)))

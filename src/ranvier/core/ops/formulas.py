"""Elementwise functions that are short formulas in the primitives of `elementwise`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ranvier.core.dispatch import as_operand, is_number, scalar
from ranvier.core.dtypes import bool_, float32, float64
from ranvier.core.ops.elementwise import abs, cast, cos, exp, expm1, floor, log, log1p, promoted, sin, sqrt, where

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
    return where(mask, scalar(value, input.dtype) if is_number(value) else cast(as_operand(value), input.dtype), input)


def isnan(input: Tensor) -> Tensor:
    """Whether each element is NaN."""
    return input != input


def isinf(input: Tensor) -> Tensor:
    """Whether each element is infinite, of either sign."""
    return abs(input) == math.inf


def isclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Whether |input - other| <= atol + rtol * |other|."""
    a, b = promoted(input, other, floating=True)
    close = (input == other) | ((abs(a - b) <= atol + rtol * abs(b)) & (a - b).isfinite())
    return close | (isnan(a) & isnan(b)) if equal_nan else close


def nan_to_num(input: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Tensor:
    """NaN and the infinities replaced: by default, with 0 and the largest finite numbers."""
    if not input.is_floating_point():
        return input.clone()
    largest = float(np.finfo(input.dtype).max)
    result = masked_fill(input, input == math.inf, largest if posinf is None else posinf)
    result = masked_fill(result, input == -math.inf, -largest if neginf is None else neginf)
    return masked_fill(result, isnan(input), nan)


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


def trunc(input: Tensor) -> Tensor:
    """Round towards 0."""
    return where(input < 0, ceil(input), floor(input))


def fmod(input: Tensor, other: Operand) -> Tensor:
    """a modulo b, with the sign of a."""
    a, b = promoted(input, other)
    return a % where((a < 0) == (b < 0), b, -b)


def _log_to_base(x: Tensor, base: int) -> Tensor:
    """In float32, the quotient for a power of the base would miss its whole number."""
    return cast(log(cast(x, float64)) / math.log(base), x.dtype if x.is_floating_point() else float32)


def log2(input: Tensor) -> Tensor:
    """The logarithm to base 2."""
    return _log_to_base(as_operand(input), 2)


def log10(input: Tensor) -> Tensor:
    """The logarithm to base 10."""
    return _log_to_base(as_operand(input), 10)


def tan(input: Tensor) -> Tensor:
    """The tangent of an angle in radians."""
    return sin(input) / cos(input)


def sinh(input: Tensor) -> Tensor:
    """The hyperbolic sine."""
    return (expm1(input) - expm1(-input)) / 2


def cosh(input: Tensor) -> Tensor:
    """The hyperbolic cosine."""
    return (exp(input) + exp(-input)) / 2


def atanh(input: Tensor) -> Tensor:
    """The inverse of tanh."""
    return (log1p(input) - log1p(-input)) / 2


def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """The inverse of sigmoid, of values first kept `eps` away from 0 and 1."""
    p = input if eps is None else input.clamp(eps, 1 - eps)
    return log(p / (1 - p))


def logaddexp(input: Operand, other: Operand) -> Tensor:
    """log(exp(a) + exp(b)), without overflow."""
    a, b = promoted(input, other, floating=True)
    larger, smaller = where(a > b, a, b), where(a > b, b, a)
    return larger + log1p(exp(where(isinf(larger), -math.inf, smaller - larger)))

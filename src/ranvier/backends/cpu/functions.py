"""Each elementwise primitive as vector code.

LLVM has no vector maths library, so the float32 functions that networks use are series, good to a few units in the
last place. The others, and all float64 ones, call the C library a lane at a time.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

from ranvier.backends.cpu.builder import BFLOAT16, Type, Value
from ranvier.core.dtypes import bool_, float32, int32, uint32

# ln 2 in two parts. The first has few enough bits that multiplying it by an exponent is exact.
_LN2_HIGH = math.floor(math.log(2) * 2**12) / 2**12
_LN2_LOW = math.log(2) - _LN2_HIGH
_SMALLEST_NORMAL = 2.0**-126


def fma(a: Value | float, b: Value | float, c: Value | float) -> Value:
    """a * b + c, in one instruction where the processor has it."""
    return next(x for x in (a, b, c) if isinstance(x, Value)).code.intrinsic("fmuladd", a, b, c)


def _pair(low: Value, high: Value) -> Value:
    """Two numbers in one word, each rounded to the nearest bfloat16."""
    low, high = (x.differs(x).where(0x7FC00000, x.bits_as(uint32) + 0x8000) for x in (low, high))
    return (low >> 16) | (high & 0xFFFF0000)


def paired_fma(a: Value, b: Value, c: Value) -> Value:
    """c plus the two products of the bfloat16 pairs in each lane of a and b."""
    code, width = a.code, max(a.width, 4)
    widened = [x.spread(width) if not x.width else x.shuffle(x, [n % x.width for n in range(width)]) for x in (c, a, b)]
    halves = [code.emit(Type(BFLOAT16, 2 * width), f"bitcast {x} to {Type(BFLOAT16, 2 * width)}") for x in widened[1:]]
    total = code.call(f"llvm.x86.avx512bf16.dpbf16ps.{32 * width}", widened[0].type, widened[0], *halves)
    return total.shuffle(total, range(a.width)) if a.width else code.emit(c.type, f"extractelement {total}, i32 0")


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The sum of `coefficients[k] * x**k`."""
    total = fma(x, coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        total = fma(total, x, coefficient)
    return total


def _clamp(x: Value, low: float, high: float) -> Value:
    x = (x < low).where(low, x)
    return (x > high).where(high, x)


def _reduced(x: Value) -> tuple[Value, Value]:
    """n and e^r - 1, where x = n ln 2 + r and |r| <= ln 2 / 2."""
    shifted = fma(x, 1 / math.log(2), 1.5 * 2**23)  # Adding this leaves the nearest integer in the low bits.
    n = shifted - 1.5 * 2**23
    r = fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, x))
    series = _polynomial(r, [1 / math.factorial(k) for k in range(2, 8)])
    return shifted.bits_as(int32) - 0x4B400000, fma(series, r * r, r)


def _power_of_two(n: Value) -> Value:
    return ((n + 127) << 23).bits_as(float32)


def _exp(x: Value) -> Value:
    n, rest = _reduced(_clamp(x, -104, 89))
    half = n >> 1  # Scaling in two steps overflows and underflows where the true result does.
    return (rest + 1) * _power_of_two(half) * _power_of_two(n - half)


def _expm1(x: Value) -> Value:
    n, rest = _reduced(_clamp(x, -20, 89))
    half = _power_of_two(n - 1)
    return fma(half, rest, half - 0.5) * 2


def _tanh(x: Value) -> Value:
    n, rest = _reduced(_clamp(2 * x, -20, 20))
    scale = _power_of_two(n)
    grown = fma(scale, rest, scale - 1)
    return grown / (grown + 2)


def _sigmoid(x: Value) -> Value:
    if x.dtype != float32:
        return 1 / (1 + x.code.library("exp", -x))
    n, rest = _reduced(_clamp(-x, -87, 88.5))  # At the upper limit the power of two is infinite, and the result 0.
    return 1 / fma(rest + 1, _power_of_two(n), 1)


def _log(x: Value) -> Value:
    """With x = 2^n m and m between 1/sqrt 2 and sqrt 2, log m = 2 atanh((m - 1) / (m + 1))."""
    bits = x.bits_as(int32)
    n = (bits - 0x3F3504F3) >> 23
    m = (bits - (n << 23)).bits_as(float32)
    s = (m - 1) / (m + 1)
    rest = fma(s * s * s, _polynomial(s * s, [2 / k for k in (3, 5, 7, 9)]), 2 * s)
    result = fma(n.to(float32), _LN2_HIGH, fma(n.to(float32), _LN2_LOW, rest))
    edge = (x < 0).where(math.nan, (x < _SMALLEST_NORMAL).where(-math.inf, x))
    return ((x >= _SMALLEST_NORMAL) & (x < math.inf)).where(result, edge)


def _log1p(x: Value) -> Value:
    u = 1 + x  # The factor below undoes the rounding of this sum.
    return (u.equals(1) | u.equals(math.inf)).where(x, _log(u) * (x / (u - 1)))


def _erf(x: Value) -> Value:
    """The Taylor series near 0, and formula 7.1.26 of Abramowitz and Stegun elsewhere."""
    taylor = [2 / math.sqrt(math.pi) * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(8)]
    size = x.code.intrinsic("fabs", x)
    t = 1 / fma(size, 0.3275911, 1)
    tail = t * _polynomial(t, [0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429]) * _exp(-(x * x))
    return (size < 0.75).where(x * _polynomial(x * x, taylor), x.code.intrinsic("copysign", 1 - tail, x))


def _by_type(series: Callable[[Value], Value], name: str) -> Callable[[Value], Value]:
    return lambda x: series(x) if x.dtype == float32 else x.code.library(name, x)


def _library(name: str) -> Callable[..., Value]:
    return lambda *args: args[0].code.library(name, *args)


def _extreme(beats: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    def function(a: Value, b: Value) -> Value:
        plain = beats(a, b).where(a, b)  # One instruction on x86, and already right if b is NaN.
        return a.differs(a).where(a, plain) if a.dtype.kind == "f" else plain

    return function


def _abs(x: Value) -> Value:
    return x.code.intrinsic("fabs", x) if x.dtype.kind == "f" else (x < 0).where(-x, x)


def _floor_divide(a: Value, b: Value) -> Value:
    """As NumPy does it, with 0 for a division by zero, where the processor would trap."""
    traps = b.equals(0) | b.equals(-1) if b.dtype.kind == "i" else b.equals(0)
    divisor = traps.where(1, b)
    quotient = a // divisor
    rounded_up = (quotient * divisor).differs(a) & ((a ^ divisor) < 0)
    return traps.where(a * b, quotient - rounded_up.to(a.dtype))


def _pow(base: Value, exponent: Value) -> Value:
    if base.dtype.kind == "f":
        return base.code.library("pow", base, exponent)
    result = base * 0 + 1
    for bit in range(6):  # Any larger power of anything but 0, 1 and -1 overflows.
        result, base = ((exponent >> bit) & 1).differs(0).where(result * base, result), base * base
    return (exponent >= 64).where(result * base, result)


def _shift_right(a: Value, b: Value) -> Value:
    last = 8 * a.dtype.itemsize - 1
    return ((b < 0) | (b > last)).where(a >> last >> 1, a >> (b & last))


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "neg": operator.neg,
    "abs": _abs,
    "floor": lambda x: x.code.intrinsic("floor", x),
    "round": lambda x: x.code.intrinsic("roundeven", x),
    "sqrt": lambda x: x.code.intrinsic("sqrt", x),
    "exp": _by_type(_exp, "exp"),
    "expm1": _by_type(_expm1, "expm1"),
    "log": _by_type(_log, "log"),
    "log1p": _by_type(_log1p, "log1p"),
    "tanh": _by_type(_tanh, "tanh"),
    "erf": _by_type(_erf, "erf"),
    "sin": _library("sin"),
    "cos": _library("cos"),
    "sigmoid": _sigmoid,
    "relu": lambda x: (x < 0).where(0, x),
    "add": lambda a, b: a | b if a.dtype == bool_ else a + b,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "pow": _pow,
    "maximum": _extreme(operator.gt),
    "minimum": _extreme(operator.lt),
    "floor_divide": _floor_divide,
    "lt": operator.lt,
    "le": operator.le,
    "eq": Value.equals,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shift_right": _shift_right,
    "where": Value.where,
    "fma": fma,
    "pair": _pair,
}
LIBRARY = ("exp", "expm1", "log", "log1p", "tanh", "erf", "sin", "cos", "pow")
SERIES = ("exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf")

# Rough cycles for one vector, for deciding what is worth sharing among threads. Anything else takes half of one.
CYCLES = dict.fromkeys(SERIES, 12) | {
    "div": 3,
    "sqrt": 5,
    **dict.fromkeys(["sin", "cos", "pow", "floor_divide"], 300),
}

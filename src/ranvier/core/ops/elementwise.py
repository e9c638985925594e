"""Operations on each element by itself, with broadcasting and PyTorch's type promotion."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ranvier.core.dispatch import apply, as_operand, is_number, scalar
from ranvier.core.dtypes import DType, as_dtype, bool_, dtype_of_number, float32, result_dtype
from ranvier.core.errors import ShapeError
from ranvier.core.graph import Array, Primitive, Shape

if TYPE_CHECKING:
    from ranvier.core.dispatch import Operand
    from ranvier.core.tensor import Tensor


def broadcast_shapes(*shapes: Shape) -> Shape:
    """The shape that all of `shapes` stretch to."""
    distinct = set(shapes) - {()}
    if len(distinct) <= 1:
        return distinct.pop() if distinct else ()
    try:
        return np.broadcast_shapes(*distinct)
    except ValueError:
        raise ShapeError(
            f"Shapes {' and '.join(map(str, shapes))} cannot be broadcast together.\n"
            "Counting from the right, sizes must be equal or 1."
        ) from None


def _define(
    name: str, compute: Callable[..., Any], *gradients: Callable[..., Tensor] | None, dtype: DType | None = None
) -> Primitive:
    """An elementwise primitive whose operands share a type. Each gradient is a function of (g, out, *inputs)."""

    def infer(*inputs: Any) -> tuple[Shape, DType]:
        return broadcast_shapes(*(x.shape for x in inputs)), inputs[-1].dtype if dtype is None else dtype

    def gradient(position: int, g: Tensor, out: Tensor, *inputs: Tensor) -> Tensor:
        rule = gradients[position]
        assert rule is not None
        return rule(g, out, *inputs).sum_to_size(inputs[position].shape)

    return Primitive(name, infer, compute, gradient if gradients else None, elementwise=True)


def _erf(x: Array) -> Array:
    from scipy.special import erf  # Slow to import and seldom needed.

    return erf(x)


def _share(g: Tensor, wins: Tensor, tied: Tensor) -> Tensor:
    return where(tied, g / 2, where(wins, g, 0))


CLONE = _define("clone", np.copy, lambda g, out, x: g)
NEG = _define("neg", np.negative, lambda g, out, x: -g)
ABS = _define("abs", np.abs, lambda g, out, x: g * sign(x))
FLOOR = _define("floor", np.floor, lambda g, out, x: g.new_zeros(g.shape))
ROUND = _define("round", np.rint, lambda g, out, x: g.new_zeros(g.shape))
SQRT = _define("sqrt", np.sqrt, lambda g, out, x: g / (2 * out))
EXP = _define("exp", np.exp, lambda g, out, x: g * out)
EXPM1 = _define("expm1", np.expm1, lambda g, out, x: g * (out + 1))
LOG = _define("log", np.log, lambda g, out, x: g / x)
LOG1P = _define("log1p", np.log1p, lambda g, out, x: g / (1 + x))
SIN = _define("sin", np.sin, lambda g, out, x: g * cos(x))
COS = _define("cos", np.cos, lambda g, out, x: -g * sin(x))
ERF = _define("erf", _erf, lambda g, out, x: g * (2 / math.sqrt(math.pi)) * exp(-x * x))
# These three differentiate from their result, so their input need not be kept for the backward pass.
TANH = _define("tanh", np.tanh, lambda g, out, x: g * (1 - out * out))
SIGMOID = _define("sigmoid", lambda x: 1 / (1 + np.exp(-x)), lambda g, out, x: g * out * (1 - out))
RELU = _define("relu", lambda x: np.maximum(x, 0), lambda g, out, x: where(out <= 0, 0, g))

ADD = _define("add", np.add, lambda g, out, a, b: g, lambda g, out, a, b: g)
SUB = _define("sub", np.subtract, lambda g, out, a, b: g, lambda g, out, a, b: -g)
MUL = _define("mul", np.multiply, lambda g, out, a, b: g * b, lambda g, out, a, b: g * a)
DIV = _define("div", np.divide, lambda g, out, a, b: g / b, lambda g, out, a, b: -g * (out / b))
POW = _define(
    "pow",
    np.power,
    lambda g, out, a, b: where(b == 0, 0, g * b * pow(a, b - 1)),
    lambda g, out, a, b: where((a == 0) & (b >= 0), 0, g * out * log(a)),
)
MAXIMUM = _define(
    "maximum", np.maximum, lambda g, out, a, b: _share(g, a > b, a == b), lambda g, out, a, b: _share(g, b > a, a == b)
)
MINIMUM = _define(
    "minimum", np.minimum, lambda g, out, a, b: _share(g, a < b, a == b), lambda g, out, a, b: _share(g, b < a, a == b)
)
FLOOR_DIVIDE = _define("floor_divide", np.floor_divide)  # Integers only.
LT = _define("lt", np.less, dtype=bool_)
LE = _define("le", np.less_equal, dtype=bool_)
EQ = _define("eq", np.equal, dtype=bool_)
AND = _define("and", np.bitwise_and)
OR = _define("or", np.bitwise_or)
XOR = _define("xor", np.bitwise_xor)
SHIFT_RIGHT = _define("shift_right", np.right_shift)
WHERE = _define("where", np.where, None, lambda g, out, c, a, b: where(c, g, 0), lambda g, out, c, a, b: where(c, 0, g))
CAST = Primitive(
    "cast",
    lambda x, dtype: (x.shape, dtype),
    lambda x, dtype: x.astype(dtype),
    lambda _, g, out, x, dtype: cast(g, x.dtype),
    elementwise=True,
)


def cast(input: Tensor, dtype: Any) -> Tensor:
    """`input` with elements of another type; itself if it has that type already."""
    return input if input.dtype == dtype else apply(CAST, input, dtype=as_dtype(dtype))


def promoted(*operands: Any, floating: bool = False) -> list[Tensor]:
    """The operands as tensors of one type, which is a float type if `floating` is set."""
    values = [x.item() if isinstance(x, np.generic) else x if is_number(x) else as_operand(x) for x in operands]
    dtype = result_dtype((0, dtype_of_number(x)) if is_number(x) else (2 if x.ndim else 1, x.dtype) for x in values)
    if floating and dtype.kind != "f":
        dtype = float32
    return [scalar(x, dtype) if is_number(x) else cast(x, dtype) for x in values]  # type: ignore[arg-type]


def _unary(primitive: Primitive, doc: str, floating: bool = True) -> Callable[[Operand], Tensor]:
    def function(input: Operand) -> Tensor:
        x = as_operand(input)
        return apply(primitive, cast(x, float32) if floating and x.dtype.kind != "f" else x)

    function.__name__, function.__qualname__, function.__doc__ = primitive.name, primitive.name, doc
    return function


def _binary(primitive: Primitive, doc: str, kinds: str = "buif") -> Callable[[Operand, Operand], Tensor]:
    def function(input: Operand, other: Operand) -> Tensor:
        a, b = promoted(input, other)
        if a.dtype.kind not in kinds:
            raise TypeError(f"{primitive.name} does not apply to {a.dtype} tensors. Convert them with .to(dtype).")
        return apply(primitive, a, b)

    function.__name__, function.__qualname__, function.__doc__ = primitive.name, primitive.name, doc
    return function


clone = _unary(CLONE, "A copy that gradients flow back through.", floating=False)
neg = _unary(NEG, "-x.", floating=False)
abs = _unary(ABS, "|x|, with gradient 0 at 0.", floating=False)
relu = _unary(RELU, "max(x, 0), with gradient 0 at 0. NaN stays NaN.", floating=False)
sqrt = _unary(SQRT, "The square root.")
exp = _unary(EXP, "e to the power x.")
expm1 = _unary(EXPM1, "exp(x) - 1, accurate near 0.")
log = _unary(LOG, "The natural logarithm.")
log1p = _unary(LOG1P, "log(1 + x), accurate near 0.")
sin = _unary(SIN, "The sine of an angle in radians.")
cos = _unary(COS, "The cosine of an angle in radians.")
erf = _unary(ERF, "The error function.")
tanh = _unary(TANH, "The hyperbolic tangent.")
sigmoid = _unary(SIGMOID, "1 / (1 + exp(-x)).")

mul = _binary(MUL, "a * b.")
maximum = _binary(MAXIMUM, "The larger of each pair. NaN wins, and a tie shares the gradient.")
minimum = _binary(MINIMUM, "The smaller of each pair. NaN wins, and a tie shares the gradient.")
lt = _binary(LT, "a < b.")
le = _binary(LE, "a <= b.")
eq = _binary(EQ, "a == b.")
bitwise_and = _binary(AND, "a & b.", kinds="bui")
bitwise_or = _binary(OR, "a | b.", kinds="bui")
bitwise_xor = _binary(XOR, "a ^ b.", kinds="bui")
bitwise_right_shift = _binary(SHIFT_RIGHT, "a >> b.", kinds="ui")
_add = _binary(ADD, "a + b.")
_sub = _binary(SUB, "a - b.", kinds="uif")


def add(input: Operand, other: Operand, *, alpha: float | None = None) -> Tensor:
    """a + alpha * b."""
    return _add(input, other if alpha is None else other * alpha)


def sub(input: Operand, other: Operand, *, alpha: float | None = None) -> Tensor:
    """a - alpha * b."""
    return _sub(input, other if alpha is None else other * alpha)


def div(input: Operand, other: Operand) -> Tensor:
    """a / b, which is a float even for integers."""
    return apply(DIV, *promoted(input, other, floating=True))


def floor_divide(input: Operand, other: Operand) -> Tensor:
    """a / b, rounded down."""
    a, b = promoted(input, other)
    return floor(a / b) if a.dtype.kind == "f" else apply(FLOOR_DIVIDE, a, b)


def remainder(input: Operand, other: Operand) -> Tensor:
    """a modulo b, with the sign of b."""
    a, b = promoted(input, other)
    return a - floor_divide(a, b) * b


def pow(input: Operand, exponent: Operand) -> Tensor:
    """a to the power b."""
    a, b = promoted(input, exponent)
    if isinstance(exponent, int | float):
        if exponent == 0.5:
            return sqrt(a)
        if exponent in (2, 3, 4):
            square = a * a
            return square if exponent == 2 else square * a if exponent == 3 else square * square
    return apply(POW, a, b)


def floor(input: Tensor) -> Tensor:
    """Round down."""
    return apply(FLOOR if input.dtype.kind == "f" else CLONE, input)


def round(input: Tensor) -> Tensor:
    """Round to the nearest whole number, and a half to the even one."""
    return apply(ROUND if input.dtype.kind == "f" else CLONE, input)


def gt(input: Operand, other: Operand) -> Tensor:
    """a > b."""
    return lt(other, input)


def ge(input: Operand, other: Operand) -> Tensor:
    """a >= b."""
    return le(other, input)


def ne(input: Operand, other: Operand) -> Tensor:
    """a != b."""
    return bitwise_not(eq(input, other))


def bitwise_not(input: Tensor) -> Tensor:
    """~x."""
    return bitwise_xor(input, (~np.zeros((), input.dtype)).item())


def sign(input: Tensor) -> Tensor:
    """-1, 0 or 1."""
    return cast(input > 0, input.dtype) - cast(input < 0, input.dtype)


def where(condition: Operand, input: Operand, other: Operand) -> Tensor:
    """`input` where the condition holds, and `other` elsewhere."""
    mask = as_operand(condition)
    if mask.dtype != bool_:
        raise TypeError(f"where needs a boolean condition, but got {mask.dtype}. Compare it first, as in x != 0.")
    return apply(WHERE, mask, *promoted(input, other))


def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Limit values to a range. The gradient passes at the limits themselves, and NaN stays NaN."""
    if min is None and max is None:
        raise ValueError("clamp needs min, max or both.")
    if min is not None:
        input = where(input < min, min, input)
    if max is not None:
        input = where(input > max, max, input)
    return input


def isfinite(input: Tensor) -> Tensor:
    """Whether each element is neither infinite nor NaN."""
    return abs(input) < math.inf

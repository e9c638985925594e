"""Operations on each element by itself, with broadcasting and PyTorch's type promotion."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from ranvier.core import cell
from ranvier.core.autograd import linear, record_primitive
from ranvier.core.context import context
from ranvier.core.dispatch import apply, as_operand, constant, is_number, is_tensor, require, scalar
from ranvier.core.dtypes import DType, as_dtype, bool_, dtype_of_number, float32, float64, result_dtype
from ranvier.core.errors import ShapeError
from ranvier.core.executor import heavy, is_heavy
from ranvier.core.graph import Array, Primitive, Shape, xp

if TYPE_CHECKING:
    from ranvier.core.dispatch import Operand
    from ranvier.core.tensor import Tensor

    Unary = Callable[[Operand], Tensor]
    Binary = Callable[[Operand, Operand], Tensor]

_LEAST_HEAVY_SUM = 2**17  # Elements. NumPy adds fewer just as fast.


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
        stretched, shape = rule(g, out, *inputs), inputs[position].shape
        return stretched if stretched.shape == shape else stretched.sum_to_size(shape)

    return Primitive(name, infer, compute, gradient if gradients else None, elementwise=True)


def _erf(x: Array) -> Array:
    from scipy.special import erf  # Slow to import and seldom needed.

    return erf(x)


def _where(condition: Array, a: Array, b: Array) -> Array:
    if condition.size < 4096 or a.dtype.kind != "f":
        return np.where(condition, a, b)
    # NumPy branches on each element, which is several times slower than masking bits when the condition is irregular.
    first, second = a.view(f"i{a.itemsize}"), b.view(f"i{a.itemsize}")
    chosen = (first ^ second) * condition
    chosen ^= second
    return chosen.view(a.dtype)


def _share(g: Tensor, wins: Tensor, tied: Tensor) -> Tensor:
    return where(tied, g / 2, where(wins, g, 0))


CLONE = _define("clone", lambda x: x.copy(), lambda g, out, x: g)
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
SIGMOID = _define("sigmoid", lambda x: 1 / (1 + xp(x).exp(-x)), lambda g, out, x: g * out * (1 - out))
RELU = _define("relu", lambda x: xp(x).maximum(x, 0), lambda g, out, x: where(out <= 0, 0, g))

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
WHERE = _define("where", _where, None, lambda g, out, c, a, b: where(c, g, 0), lambda g, out, c, a, b: where(c, 0, g))
CAST = Primitive(
    "cast",
    lambda x, dtype: (x.shape, dtype),
    lambda x, dtype: x.astype(dtype),
    lambda _, g, out, x, dtype: cast(g, x.dtype),
    elementwise=True,
)
linear(CLONE, NEG, FLOOR, ROUND, ADD, SUB, CAST)


def cast(input: Tensor, dtype: Any) -> Tensor:
    """`input` with elements of another type; itself if it has that type already."""
    return input if input._value.dtype == dtype else apply(CAST, input, dtype=as_dtype(dtype))


def promoted(*operands: Any, floating: bool = False) -> list[Tensor]:
    """The operands as tensors of one type, which is a float type if `floating` is set."""
    values = [x.item() if isinstance(x, np.generic) else x if is_number(x) else as_operand(x) for x in operands]
    dtype = result_dtype((0, dtype_of_number(x)) if is_number(x) else (2 if x.ndim else 1, x.dtype) for x in values)
    if floating and dtype.kind != "f":
        dtype = float32
    return [_wrapped(x, dtype) if is_number(x) else cast(x, dtype) for x in values]


def _wrapped(number: Any, dtype: DType) -> Tensor:
    """A number in the type of the tensor that it meets. An integer that does not fit wraps round, as in PyTorch."""
    if type(number) is int and dtype.kind in "iu" and not 0 <= number < 128:
        return constant(np.array(number % 2**64, np.uint64).astype(dtype))
    return scalar(number, dtype)


def _pair(a: Any, b: Any, floating: bool = False) -> Sequence[Tensor]:
    """`promoted` for two operands, with short cuts for the cases that nearly every eager operation is."""
    if is_tensor(a):
        dtype = a._value.dtype
        if type(b) is float or type(b) is int:
            if dtype.kind == "f":
                return a, scalar(b, dtype)
            if type(b) is int and dtype.kind != "b" and not floating:
                return a, _wrapped(b, dtype)
        elif is_tensor(b) and b._value.dtype is dtype and (not floating or dtype.kind == "f"):
            return a, b
    elif (type(a) is float or type(a) is int) and is_tensor(b) and b._value.dtype.kind == "f":
        return scalar(a, b._value.dtype), b
    return promoted(a, b, floating=floating)


def _unary(primitive: Primitive, doc: str, floating: bool = True, is_activation: bool = False) -> Unary:
    def bare(x: Tensor) -> Tensor:
        return apply(primitive, x)

    bare.__name__ = primitive.name
    run = heavy()(bare) if is_activation else bare

    def function(input: Operand) -> Tensor:
        x = as_operand(input)
        return run(cast(x, float32) if floating and x._value.dtype.kind != "f" else x)

    function.__name__, function.__qualname__, function.__doc__ = primitive.name, primitive.name, doc
    return function


def _binary(primitive: Primitive, doc: str, kinds: str = "buif") -> Binary:
    def function(input: Operand, other: Operand) -> Tensor:
        a, b = _pair(input, other)
        if a._value.dtype.kind not in kinds:
            raise TypeError(f"{primitive.name} does not apply to {a.dtype} tensors. Convert them with .to(dtype).")
        return apply(primitive, a, b)

    function.__name__, function.__qualname__, function.__doc__ = primitive.name, primitive.name, doc
    return function


clone: Unary = _unary(CLONE, "A copy that gradients flow back through.", floating=False)
neg: Unary = _unary(NEG, "-x.", floating=False)
abs: Unary = _unary(ABS, "|x|, with gradient 0 at 0.", floating=False)
relu: Unary = _unary(RELU, "max(x, 0), with gradient 0 at 0. NaN stays NaN.", floating=False, is_activation=True)
sqrt: Unary = _unary(SQRT, "The square root.")
exp: Unary = _unary(EXP, "e to the power x.")
expm1: Unary = _unary(EXPM1, "exp(x) - 1, accurate near 0.")
log: Unary = _unary(LOG, "The natural logarithm.")
log1p: Unary = _unary(LOG1P, "log(1 + x), accurate near 0.")
sin: Unary = _unary(SIN, "The sine of an angle in radians.")
cos: Unary = _unary(COS, "The cosine of an angle in radians.")
erf: Unary = _unary(ERF, "The error function.")
tanh: Unary = _unary(TANH, "The hyperbolic tangent.", is_activation=True)
sigmoid: Unary = _unary(SIGMOID, "1 / (1 + exp(-x)).", is_activation=True)

mul: Binary = _binary(MUL, "a * b.")
maximum: Binary = _binary(MAXIMUM, "The larger of each pair. NaN wins, and a tie shares the gradient.")
minimum: Binary = _binary(MINIMUM, "The smaller of each pair. NaN wins, and a tie shares the gradient.")
lt: Binary = _binary(LT, "a < b.")
le: Binary = _binary(LE, "a <= b.")
eq: Binary = _binary(EQ, "a == b.")
bitwise_and: Binary = _binary(AND, "a & b.", kinds="bui")
bitwise_or: Binary = _binary(OR, "a | b.", kinds="bui")
bitwise_xor: Binary = _binary(XOR, "a ^ b.", kinds="bui")
bitwise_right_shift: Binary = _binary(SHIFT_RIGHT, "a >> b.", kinds="ui")
_sub: Binary = _binary(SUB, "a - b.", kinds="uif")


def add(input: Operand, other: Operand, *, alpha: float | None = None) -> Tensor:
    """a + alpha * b."""
    a, b = _pair(input, other if alpha is None else other * alpha)
    if a._value.size < _LEAST_HEAVY_SUM or a.shape != b.shape or not is_heavy((a, b)):
        return apply(ADD, a, b)
    # A shortcut, or the gradients that meet at one. Only the values are heavy work: the gradient passes as it is.
    sources = [cell.current(a), cell.current(b)]
    total = _sum(*(cell.wrap(source._value) for source in sources))
    if context.grad_enabled and any(source._requires_grad for source in sources):
        record_primitive(ADD, sources, {}, total)
    return total


@heavy()
def _sum(a: Tensor, b: Tensor) -> Tensor:
    return apply(ADD, a, b)


def sub(input: Operand, other: Operand, *, alpha: float | None = None) -> Tensor:
    """a - alpha * b."""
    return _sub(input, other if alpha is None else other * alpha)


def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """a / b, which is a float even for integers, unless it is rounded: down ("floor") or towards 0 ("trunc")."""
    if rounding_mode is None:
        return apply(DIV, *_pair(input, other, floating=True))
    if rounding_mode not in ("floor", "trunc"):
        raise ValueError(f"rounding_mode must be None, 'floor' or 'trunc', but got {rounding_mode!r}.")
    a, b = _pair(input, other)
    return floor_divide(a, b) if rounding_mode == "floor" else floor_divide(abs(a), abs(b)) * (sign(a) * sign(b))


def floor_divide(input: Operand, other: Operand) -> Tensor:
    """a / b, rounded down."""
    a, b = _pair(input, other)
    if a.dtype.kind == "f":
        return cast(floor(cast(a, float64) / cast(b, float64)), a.dtype)  # Or 1 // 0.1 would round up to 10.
    require(other != 0 if is_number(other) else b != 0, lambda: ZeroDivisionError("An integer was divided by zero."))
    return apply(FLOOR_DIVIDE, a, b)


def remainder(input: Operand, other: Operand) -> Tensor:
    """a modulo b, with the sign of b."""
    a, b = _pair(input, other)
    if a.dtype.kind != "f":
        return a - floor_divide(a, other if is_number(other) else b) * b
    rest = cast(cast(a, float64) - floor_divide(cast(a, float64), b) * cast(b, float64), a.dtype)
    return where(abs(a) < abs(b), where(sign(a) == -sign(b), a + b, a), rest)  # For an infinite b, `rest` is NaN.


def pow(input: Operand, exponent: Operand) -> Tensor:
    """a to the power b."""
    a, b = _pair(input, exponent)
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


def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Round to the nearest number with so many decimals, and a half to the even one."""
    if decimals:
        return round(input * 10.0**decimals) / 10.0**decimals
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


@overload
def where(condition: Operand) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Operand, input: Operand, other: Operand) -> Tensor: ...
def where(condition: Operand, input: Operand | None = None, other: Operand | None = None) -> Any:
    """`input` where the condition holds, and `other` elsewhere. Given only a condition, the places where it holds."""
    mask = as_operand(condition)
    if input is None and other is None:
        return mask.nonzero(as_tuple=True)
    if mask.dtype != bool_:
        raise TypeError(f"where needs a boolean condition, but got {mask.dtype}. Compare it first, as in x != 0.")
    return apply(WHERE, mask, *_pair(input, other))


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

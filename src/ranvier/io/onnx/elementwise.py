"""The elementwise primitives in ONNX's operators."""

from collections.abc import Callable, Sequence

import numpy as np

from ranvier.core.dtypes import DType, bool_, int8, int16, int32, int64, uint8, uint32
from ranvier.core.graph import Node
from ranvier.io.onnx.writer import Value, Writer

# Runtimes do arithmetic on few types of whole number.
_WIDER = {bool_: int32, int8: int32, uint8: int32, int16: int32, uint32: int64}

_ALIKE = "Neg Abs Floor Round Sqrt Exp Log Sin Cos Erf Tanh Sigmoid Relu Add Sub Mul Div Pow"
_OPERATORS = {name.lower(): name for name in _ALIKE.split()} | {"maximum": "Max", "minimum": "Min"}
_COMPARISONS = {"lt": "Less", "le": "LessOrEqual", "eq": "Equal"}


def widened(onnx: Writer, value: Value, node: Node) -> Value:
    return onnx.cast(value, _WIDER[node.dtype]) if node.dtype in _WIDER else value


def narrowed(onnx: Writer, value: Value, node: Node) -> Value:
    return onnx.cast(value, node.dtype) if node.dtype in _WIDER else value


def _expm1(onnx: Writer, dtype: DType, x: Value) -> str:
    """tanh(x / 2) (exp(x) + 1), which does not cancel near 0."""
    half, one = np.array([0.5, 1], dtype)
    return onnx("Mul", onnx("Tanh", onnx("Mul", x, half)), onnx("Add", onnx("Exp", x), one))


def _log1p(onnx: Writer, dtype: DType, x: Value) -> str:
    """log(1 + x), corrected for what the addition rounded away."""
    zero, one = np.array([0, 1], dtype)
    total = onnx("Add", x, one)
    lost = onnx("Div", onnx("Sub", x, onnx("Sub", total, one)), total)
    return onnx("Add", onnx("Log", total), onnx("Where", onnx("IsNaN", lost), zero, lost))


def _floor_divide(onnx: Writer, dtype: DType, a: Value, b: Value) -> str:
    """ONNX divides towards zero, but its remainder is Python's."""
    return onnx("Div", onnx("Sub", a, onnx("Mod", a, b)), b)


def _shift_right(onnx: Writer, dtype: DType, a: Value, b: Value) -> str:
    return _floor_divide(onnx, dtype, a, onnx("Pow", np.array(2, dtype), b))


_FORMULAS: dict[str, Callable[..., str]] = {
    "expm1": _expm1,
    "log1p": _log1p,
    "floor_divide": _floor_divide,
    "shift_right": _shift_right,
}


def elementwise(onnx: Writer, node: Node, inputs: Sequence[Value]) -> Value:
    name = node.primitive.name
    if name in ("cast", "clone"):
        return onnx.cast(inputs[0], node.dtype)
    if name in ("and", "or", "xor"):
        return onnx(name.title() if node.dtype == bool_ else f"Bitwise{name.title()}", *inputs)
    condition = inputs[:1] if name == "where" else []
    wide = [widened(onnx, x, source) for x, source in zip(inputs, node.inputs)][len(condition) :]
    if name in _COMPARISONS:
        return onnx(_COMPARISONS[name], *wide)
    if name in _FORMULAS:
        return narrowed(onnx, _FORMULAS[name](onnx, _WIDER.get(node.dtype, node.dtype), *wide), node)
    return narrowed(onnx, onnx("Where" if condition else _OPERATORS[name], *condition, *wide), node)

"""Running or recording one primitive, and turning its arguments into tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from ranvier.core import autograd, cell
from ranvier.core import tensor as _tensor
from ranvier.core.context import context
from ranvier.core.dtypes import DType, as_dtype, dtype_of_number, float32, float64
from ranvier.core.graph import Array, Node, Primitive
from ranvier.core.number import Number
from ranvier.core.trace import Check

if TYPE_CHECKING:
    from ranvier.core.tensor import Tensor

    Operand = Tensor | Array | float

_NUMBERS = (float, int, np.number, np.bool_)


def compute(primitive: Primitive, values: list[Any], attrs: dict[str, Any]) -> Any:
    """Record the primitive if tracing, and otherwise run it."""
    if context.trace is not None:
        return Node(primitive, *values, **attrs)
    try:
        return context.quiet.run(primitive.compute, *values, **attrs)
    except ValueError as error:
        failure = error
    primitive.infer(*values, **attrs)  # The shape rule explains a mismatch better than NumPy does.
    raise failure


def apply(primitive: Primitive, *inputs: Tensor, **attrs: Any) -> Tensor:
    """The result of one primitive, put on the tape if a gradient may be wanted."""
    sources, values, tracked = [], [], False
    for tensor in inputs:  # A plain loop, since every eager operation pays for it.
        source = cell.current(tensor)
        sources.append(source)
        values.append(source._value)
        tracked = tracked or source._requires_grad
    value = compute(primitive, values, attrs)
    result = cell.wrap(np.asarray(value) if isinstance(value, np.generic) else value)
    if tracked and context.grad_enabled and primitive.gradient is not None and value.dtype.kind == "f":
        autograd.record_primitive(primitive, sources, attrs, result)
    return result


def constant(array: Array) -> Tensor:
    """A tensor that takes `array` as its own."""
    return cell.wrap(array if context.trace is None else context.trace.constant(array))


def scalar(number: Any, dtype: DType) -> Tensor:
    """A Python number as a tensor with no dimensions."""
    if type(number) is Number and context.trace is not None:
        return cell.wrap(context.trace.number(number, dtype))
    return constant(context.quiet.run(np.array, number, dtype))


def is_number(value: Any) -> bool:
    return isinstance(value, _NUMBERS)


def is_tensor(value: Any) -> TypeGuard[Tensor]:
    """Whether `value` is a tensor."""
    return isinstance(value, _tensor.Tensor)


def _names_float64(value: Any) -> bool:
    """Whether `value` is float64 by its own account, rather than because Python's floats are."""
    if isinstance(value, list | tuple):
        return not set(map(type, value)) <= {float, int} and any(map(_names_float64, value))
    return getattr(value, "dtype", float32) == float64


def as_operand(value: Any) -> Tensor:
    """Let an array, list or number stand wherever a tensor can. Python floats become float32, as in PyTorch."""
    if isinstance(value, _tensor.Tensor):
        return value
    if type(value) is Number:
        return scalar(value, dtype_of_number(value))
    array = np.array(value)
    if array.dtype == float64 and not _names_float64(value):
        array = context.quiet.run(array.astype, float32)
    as_dtype(array.dtype)
    return constant(array)


def require(holds: Tensor | bool, error: Callable[..., Exception], *details: Tensor) -> None:
    """Raise `error(*details as arrays)` unless all of the booleans in `holds` are true.

    A compiled function makes all its checks before it changes any tensor.
    """
    values = [cell.current(tensor)._value for tensor in details]
    if not is_tensor(holds):
        if not holds:
            raise error(*values)
    elif context.trace is not None:
        condition = cell.current(holds.all() if holds.ndim else holds)._value
        context.trace.checks.append(Check(condition, error, tuple(values)))
    elif not cell.current(holds)._value.all():
        raise error(*values)

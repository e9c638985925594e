"""Making tensors from data, or from nothing."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ranvier.core import cell
from ranvier.core.context import context
from ranvier.core.dispatch import apply, as_operand, constant, is_number, is_tensor, scalar
from ranvier.core.dtypes import DType, as_dtype, dtype_of_number, float32, float64, int64
from ranvier.core.graph import Array, Primitive
from ranvier.core.number import plain
from ranvier.core.ops.elementwise import cast, clone
from ranvier.core.ops.movement import as_shape, expand

if TYPE_CHECKING:
    from ranvier.core.tensor import Tensor

COUNT = Primitive("count", lambda size, dtype: ((size,), dtype), lambda size, dtype: np.arange(size, dtype=dtype))


def tensor(data: Any, dtype: DType | None = None, *, requires_grad: bool = False) -> Tensor:
    """A copy of a number, nested lists, an array or a tensor. Python floats become float32."""
    if is_tensor(data):
        result = clone(data.detach())
    elif dtype is not None and is_number(data):
        result = scalar(data, as_dtype(dtype))
    else:
        result = as_operand(data if dtype is None else np.asarray(data, as_dtype(dtype)))
    return (result if dtype is None else cast(result, dtype)).requires_grad_(requires_grad)


def from_numpy(array: Array) -> Tensor:
    """A tensor that shares memory with `array`: a write to either shows in both."""
    as_dtype(array.dtype)
    if context.trace is not None:
        return constant(np.asarray(array))
    result = cell.borrow(np.asarray(array))
    result._foreign = True
    return result


def full(size: Any, fill_value: Any, *, dtype: DType | None = None, requires_grad: bool = False) -> Tensor:
    """A tensor of one repeated value."""
    dtype = dtype_of_number(fill_value) if dtype is None else as_dtype(dtype)
    return clone(expand(tensor(fill_value, dtype), as_shape(size))).requires_grad_(requires_grad)


def zeros(*size: Any, dtype: DType | None = None, requires_grad: bool = False) -> Tensor:
    """A tensor of zeros."""
    return full(as_shape(size), 0.0, dtype=dtype, requires_grad=requires_grad)


def ones(*size: Any, dtype: DType | None = None, requires_grad: bool = False) -> Tensor:
    """A tensor of ones."""
    return full(as_shape(size), 1.0, dtype=dtype, requires_grad=requires_grad)


def arange(start: float, end: float | None = None, step: float = 1, *, dtype: DType | None = None) -> Tensor:
    """Evenly spaced numbers from `start` (or 0) up to but not including `end`."""
    start, end, step = map(plain, (0, start, step) if end is None else (start, end, step))
    assert end is not None
    whole = all(isinstance(bound, int | np.integer) for bound in (start, end, step))
    dtype = (int64 if whole else float32) if dtype is None else as_dtype(dtype)
    size = max(0, math.ceil((end - start) / step))
    if whole and (start, step) == (0, 1):
        return apply(COUNT, size=size, dtype=dtype)
    return cast(apply(COUNT, size=size, dtype=int64 if whole else float64) * step + start, dtype)

"""Making tensors from data, or from nothing."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np

from ranvier.core import cell
from ranvier.core.context import context
from ranvier.core.devices import Device, checked
from ranvier.core.dispatch import apply, as_operand, constant, is_number, is_tensor, scalar
from ranvier.core.dtypes import DType, as_dtype, bool_, dtype_of_number, float32, float64, int32, int64, uint8
from ranvier.core.graph import Array, Primitive
from ranvier.core.number import Number, plain
from ranvier.core.ops.elementwise import cast, clone, where
from ranvier.core.ops.movement import EXPAND, as_shape, stack

if TYPE_CHECKING:
    from ranvier.core.tensor import Tensor

COUNT = Primitive("count", lambda size, dtype: ((size,), dtype), lambda size, dtype: np.arange(size, dtype=dtype))


class Size(tuple[int, ...]):
    """A tensor's shape. It is a tuple that `FloatTensor` and its like can tell from data."""

    __slots__ = ()

    def numel(self) -> int:
        return math.prod(self)


class Options(TypedDict, total=False):
    """The keywords that every function which makes a tensor takes."""

    dtype: DType | None
    device: Device
    requires_grad: bool


def chosen_dtype(
    default: DType, /, dtype: DType | None = None, device: Device = None, requires_grad: bool = False
) -> DType:
    """Check a new tensor's options, and give its type."""
    checked(device)
    return default if dtype is None else as_dtype(dtype)


def finished(made: Tensor, options: Options) -> Tensor:
    """A new tensor as its options ask for it."""
    if not options:
        return made
    made = made.to(options.get("device"), chosen_dtype(made.dtype, **options))
    return made.requires_grad_() if options.get("requires_grad") else made


def like(input: Tensor, options: Options) -> Options:
    """`options`, with the type of `input` unless they name another."""
    return options | {"dtype": chosen_dtype(input.dtype, **options)}


def _holds_tensors(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return not set(map(type, data)) <= {float, int} and any(map(_holds_tensors, data))
    return is_tensor(data) or type(data) is Number


def _listed(item: Any) -> Any:
    """In a list, a tensor with one element counts as a number, whatever its shape."""
    if isinstance(item, list | tuple):
        return list(map(_listed, item))
    if not is_tensor(item):
        return item
    if context.trace is not None:
        return item.reshape(()) if item.numel() == 1 else item
    array = cell.peek(item, "rv.tensor")
    return array.flat[0] if array.size == 1 else array


def tensor(data: Any, dtype: DType | None = None, *, device: Device = None, requires_grad: bool = False) -> Tensor:
    """A copy of a number, an array, a tensor, or nested lists of these. Python floats become float32."""
    if isinstance(data, list | tuple) and _holds_tensors(data):
        data = _listed(data) if context.trace is None else stack([tensor(item, dtype) for item in _listed(data)])
    if is_tensor(data):
        made = clone(data.detach())
    elif dtype is not None and is_number(data):
        made = scalar(data, as_dtype(dtype))
    else:
        made = as_operand(data if dtype is None else np.asarray(data, as_dtype(dtype)))
    return finished(made, {"dtype": dtype, "device": device, "requires_grad": requires_grad})


def as_tensor(data: Any, dtype: DType | None = None, device: Device = None) -> Tensor:
    """`data` as a tensor, sharing its memory and history if it is a tensor or an array of the right type."""
    if isinstance(data, np.ndarray) and data.dtype == chosen_dtype(data.dtype, dtype):
        data = from_numpy(data)
    if is_tensor(data):
        return finished(data, {"dtype": dtype, "device": device})
    return tensor(data, dtype, device=device)


def from_numpy(array: Array) -> Tensor:
    """A tensor that shares memory with `array`: a write to either shows in both."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"from_numpy needs a NumPy array, but got {type(array).__name__}. Use rv.tensor.")
    as_dtype(array.dtype)
    if context.trace is not None:
        return constant(np.asarray(array))
    result = cell.borrow(np.asarray(array))
    result._foreign = True
    return result


def full(size: Any, fill_value: Any, **options: Unpack[Options]) -> Tensor:
    """A tensor of one repeated value."""
    dtype = chosen_dtype(fill_value.dtype if is_tensor(fill_value) else dtype_of_number(fill_value), **options)
    value = scalar(fill_value, dtype) if is_number(fill_value) else tensor(fill_value, dtype)
    return finished(clone(apply(EXPAND, value, shape=as_shape(size))), options)


def zeros(*sizes: Any, size: Any = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of zeros."""
    return full(sizes if size is None else size, 0.0, **options)


def ones(*sizes: Any, size: Any = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of ones."""
    return full(sizes if size is None else size, 1.0, **options)


def full_like(input: Tensor, fill_value: Any, **options: Unpack[Options]) -> Tensor:
    """One repeated value, in the shape and type of `input`."""
    return full(input.shape, fill_value, **like(input, options))


def zeros_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """Zeros, in the shape and type of `input`."""
    return full_like(input, 0, **options)


def ones_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """Ones, in the shape and type of `input`."""
    return full_like(input, 1, **options)


# Memory is never handed out uninitialised, so that a run is repeatable even if it forgets to fill it.
empty, empty_like = zeros, zeros_like


def arange(start: Any = 0, end: Any = None, step: Any = 1, **options: Unpack[Options]) -> Tensor:
    """Evenly spaced numbers from `start` (or 0) up to but not including `end`."""
    bounds = (0, start, step) if end is None else (start, end, step)
    start, end, step = (bound.item() if is_tensor(bound) else plain(bound) for bound in bounds)
    if step == 0:
        raise ValueError("arange needs a step other than 0.")
    whole = all(isinstance(bound, int | np.integer) for bound in (start, end, step))
    dtype = chosen_dtype(int64 if whole else float32, **options)
    size = max(0, math.ceil((end - start) / step))
    if whole and (start, step) == (0, 1):
        return finished(apply(COUNT, size=size, dtype=dtype), options)
    return finished(cast(apply(COUNT, size=size, dtype=int64 if whole else float64) * step + start, dtype), options)


def linspace(start: Any, end: Any, steps: int, **options: Unpack[Options]) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`, both included."""
    places, gaps = arange(steps, dtype=float64), max(steps - 1, 1)
    # Each half is measured from its own end, so that both ends are exact.
    spaced = where(
        2 * places <= gaps, start + (end - start) / gaps * places, end - (end - start) / gaps * (gaps - places)
    )
    return finished(cast(spaced, chosen_dtype(float32, **options)), options)


def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    """An n by m matrix with ones on its diagonal and zeros elsewhere."""
    diagonal = arange(n)[:, None] == arange(n if m is None else m)
    return finished(cast(diagonal, chosen_dtype(float32, **options)), options)


class TensorType:
    """A constructor named for an element type, such as `FloatTensor`. It also stands for that type in `.type()`."""

    def __init__(self, name: str, dtype: DType) -> None:
        self.name, self.dtype = name, dtype

    def __call__(self, *data: Any) -> Tensor:
        """A tensor from data, or of zeros from sizes."""
        if len(data) == 1 and isinstance(data[0], Size):
            data = data[0]
        if all(isinstance(item, int | np.integer) for item in data):
            return zeros(data or (0,), dtype=self.dtype)
        if len(data) > 1:
            raise TypeError(f"{self.name} takes sizes, or data as one argument. Put the values in a list.")
        return clone(cast(data[0], self.dtype)) if is_tensor(data[0]) else tensor(data[0], self.dtype)

    def __instancecheck__(self, value: Any) -> bool:
        return is_tensor(value) and value.dtype == self.dtype

    def __repr__(self) -> str:
        return f"ranvier.{self.name}"


FloatTensor, DoubleTensor = TensorType("FloatTensor", float32), TensorType("DoubleTensor", float64)
IntTensor, LongTensor = TensorType("IntTensor", int32), TensorType("LongTensor", int64)
ByteTensor, BoolTensor = TensorType("ByteTensor", uint8), TensorType("BoolTensor", bool_)
TENSOR_TYPES = FloatTensor, DoubleTensor, IntTensor, LongTensor, ByteTensor, BoolTensor

"""The Tensor class: its state, and how it meets Python and NumPy. Its operations are listed in `methods`."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np

from ranvier import core
from ranvier.core import autograd, cell, devices, dtypes, printing
from ranvier.core.context import context
from ranvier.core.dtypes import DType
from ranvier.core.errors import GradientError, ShapeError
from ranvier.core.graph import Array
from ranvier.core.methods import Methods
from ranvier.core.ops import arrangement, creation, elementwise, indexing, movement
from ranvier.core.ops.creation import Size

if TYPE_CHECKING:
    from ranvier.core.dispatch import Operand
    from ranvier.core.random import Generator

_COMPARABLE: Any = (int, float, np.ndarray, np.number, np.bool_, list, tuple, Methods)


class _TensorClass(type):
    def __repr__(cls) -> str:
        # tensorboardX has no hook for new types: it searches this text, and on finding "jax" calls `np.array`.
        note = ", which NumPy reads as it does a jax array" if "tensorboardX" in sys.modules else ""
        return f"<class '{'ranvier' if cls is Tensor else cls.__module__}.{cls.__qualname__}'{note}>"


class Tensor(Methods, metaclass=_TensorClass):
    """An array that records the operations on it, so that gradients can be computed. It follows `torch.Tensor`."""

    # An array, a graph node while tracing, or a `cell.Resident`. Only `cell` knows whether it is up to date.
    _value: Any
    _version = 0
    # Whether something else may hold the value, so that it must not be written to. A set has the holders that remain.
    _shared: bool | set[Any] = False
    _foreign = False  # The value is a user's array, which writes must reach.
    _borrowers: weakref.WeakSet[autograd.Record] | None = None  # The records that saved such an array.
    _layout: object = None  # The memory layout that a back end last arranged the value in.
    _mirror: tuple[Any, Any] | None = None  # A value, and a copy of it on a device.
    _replaced = False
    _base: cell.Base | None = None
    _steps: tuple[cell.Step, ...] = ()
    _anchor: Tensor | None = None  # The view that this one shares a history with, if that is not the base.
    _viewed_as: weakref.ref[cell.Base] | None = None
    _detached_as: weakref.ref[cell.Base] | None = None

    _requires_grad = False
    _origin: autograd.Edge = None
    _hooks: tuple[autograd.Hook, ...] = ()
    _grad: Tensor | None = None
    _spare_grad: Tensor | None = None  # A compiled step's last gradient, to reuse as long as nobody has asked for it.

    __array_priority__ = 1000  # So that `array * tensor` is a tensor.

    def __init__(self, *data: Any) -> None:
        """A float32 tensor from data, or of zeros from sizes. `rv.tensor` is the usual way."""
        made = creation.FloatTensor(*data)
        self._value, self._origin, self._requires_grad = made._value, made._origin, made._requires_grad

    @property
    def shape(self) -> Size:
        return Size(self._value.shape)

    @property
    def dtype(self) -> DType:
        return self._value.dtype

    @property
    def ndim(self) -> int:
        return len(self._value.shape)

    def dim(self) -> int:
        return self.ndim

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[movement.as_dim(dim, self.ndim)]

    def numel(self) -> int:
        return self._value.size

    def element_size(self) -> int:
        return self.dtype.itemsize

    ndimension, nelement = dim, numel

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A tensor with no dimensions has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        rows = range(len(self))
        return iter(self.unbind()) if self.requires_grad else (self[row] for row in rows)

    def __contains__(self, element: Operand) -> bool:
        return bool(self.eq(element).any())

    # Gradients

    @property
    def requires_grad(self) -> bool:
        return cell.current(self)._requires_grad

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        self.requires_grad_(value)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        tensor = cell.current(self)
        if requires_grad and self.dtype.kind != "f":
            raise GradientError(f"Only float tensors have gradients, but this one is {self.dtype}. Call .float().")
        if not requires_grad and tensor._origin is not None:
            raise GradientError("A computed tensor keeps its history. Use .detach() for one without.")
        tensor._requires_grad = bool(requires_grad)
        return self

    @property
    def grad(self) -> Tensor | None:
        tensor = cell.current(self)
        if context.trace is not None:
            context.trace.read_grad(tensor)
        if tensor._grad is tensor._spare_grad:
            tensor._spare_grad = None
        return tensor._grad

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        own = self._value
        if gradient is not None and (gradient._value.shape != own.shape or gradient._value.dtype != own.dtype):
            raise ShapeError(
                f"A gradient must match its tensor, {self.dtype}{self.shape}, but is {gradient.dtype}{gradient.shape}."
            )
        tensor = cell.current(self)
        if context.trace is not None:
            context.trace.unread_grads.pop(id(tensor), None)
        tensor._grad = gradient

    @property
    def grad_fn(self) -> autograd.Record | None:
        origin = cell.current(self)._origin
        return origin[0] if isinstance(origin, tuple) else None

    @property
    def is_leaf(self) -> bool:
        return self.grad_fn is None

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Tensor | Sequence[Tensor] | None = None,
    ) -> None:
        """Add the gradient of this tensor to `.grad` of `inputs`, or else of every leaf that it depends on."""
        autograd.backward(self, gradient, retain_graph, create_graph, inputs=inputs)

    register_hook = autograd.register_hook
    retain_grad = autograd.retain_grad
    detach = cell.detach

    def detach_(self) -> Self:
        cell.forget_history(self)
        return self

    @property
    def data(self) -> Tensor:
        return cell.detach(self)

    @data.setter
    def data(self, value: Tensor) -> None:
        cell.replace(self, value)

    # Reading values

    def numpy(self, *, force: bool = False) -> Array:
        """The present values, read-only: a write that PyTorch would share fails instead of being lost."""
        cell.peek(self, ".numpy()")
        return np.asarray(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """The present values, read-only unless they are copied."""
        array = cell.peek(self, "Passing a tensor to NumPy").view()
        cell.lend(self)
        array.flags.writeable = False
        return np.array(array, dtype, copy=copy)

    def _single(self, reading: str) -> Any:
        array = cell.peek(self, reading)
        if array.size != 1:
            raise ShapeError(f"{reading} needs a tensor with one element, but got shape {array.shape}.")
        return array.item()

    def item(self) -> Any:
        """The only element, as a Python number."""
        return self._single(".item()")

    def tolist(self) -> Any:
        return cell.peek(self, ".tolist()").tolist()

    def __bool__(self) -> bool:
        return bool(self._single("An `if` or `while` on a tensor"))

    def __float__(self) -> float:
        return float(self._single("float()"))

    def __int__(self) -> int:
        return int(self._single("int()"))

    def __index__(self) -> int:
        if self.dtype.kind == "f" or self.numel() != 1:
            raise TypeError(f"Only one integer can be an index or a size, but got {self.dtype}{self.shape}.")
        return int(self._single("Using a tensor as a Python index"))

    def __format__(self, spec: str) -> str:
        return format(self._single("Formatting"), spec) if spec or not self.shape else repr(self)

    def __repr__(self) -> str:
        values = printing.formatted(cell.peek(self, "Printing"))
        notes = [] if self.dtype in (dtypes.float32, dtypes.int64, dtypes.bool_) else [f"dtype={self.dtype}"]
        if self.requires_grad:
            notes.append("requires_grad=True" if self.is_leaf else f"grad_fn={self.grad_fn}")
        return f"tensor({', '.join([values, *notes])})"

    def __getstate__(self) -> dict[str, Any]:
        """What a pickle or deep copy keeps: the values and the gradient, but no history, base or layout."""
        own = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        value = np.array(cell.peek(self, "Copying"), order="C")
        return {**own, "_value": value, "_requires_grad": self.requires_grad, "_grad": self.grad}

    def __eq__(self, other: Any) -> Tensor:  # type: ignore[override]
        return self.eq(other) if isinstance(other, _COMPARABLE) else NotImplemented

    def __ne__(self, other: Any) -> Tensor:  # type: ignore[override]
        return self.ne(other) if isinstance(other, _COMPARABLE) else NotImplemented

    __hash__ = object.__hash__

    # Types and devices

    device = devices.CPU
    is_sparse = False

    @property
    def is_cuda(self) -> bool:
        return self.device.type == "cuda"

    def to(self, *targets: Any, copy: bool = False, **named: Any) -> Tensor:
        """This tensor with another device, type or both, or those of a tensor to match; itself if unchanged."""
        device, dtype = devices.requested(*targets, **named)
        converted, device = self if dtype is None else elementwise.cast(self, dtype), device or self.device
        if converted is self and (copy or device != self.device):
            converted = self.clone()
        if device is not devices.CPU:
            converted.device = device
        return converted

    def type(self, dtype: Any = None, non_blocking: bool = False) -> Any:
        """This tensor in another type, such as `rv.float64` or `rv.LongTensor`; with no argument, its type's name."""
        if dtype is None:
            return str(next((kind for kind in creation.TENSOR_TYPES if kind.dtype == self.dtype), self.dtype))
        named = {kind.name: kind for kind in creation.TENSOR_TYPES}
        return self.to(dtype=named.get(dtype.rpartition(".")[2], dtype) if isinstance(dtype, str) else dtype)

    def cpu(self) -> Tensor:
        return self.to(devices.CPU)

    def cuda(self, device: devices.Device = "cuda", non_blocking: bool = False) -> Tensor:
        return self.to("cuda" if device is None else device)

    type_as, pin_memory = to, cpu

    def is_floating_point(self) -> bool:
        return self.dtype.kind == "f"

    # New tensors of the same type

    def new(self, *data: Any) -> Tensor:
        return creation.TensorType("new", self.dtype)(*data)

    def new_tensor(self, data: Any, **options: Unpack[creation.Options]) -> Tensor:
        return creation.tensor(data, **creation.like(self, options))

    def new_full(self, size: Any, fill_value: Any, **options: Unpack[creation.Options]) -> Tensor:
        return creation.full(size, fill_value, **creation.like(self, options))

    def new_zeros(self, *sizes: Any, size: Any = None, **options: Unpack[creation.Options]) -> Tensor:
        return creation.zeros(*sizes, size=size, **creation.like(self, options))

    def new_ones(self, *sizes: Any, size: Any = None, **options: Unpack[creation.Options]) -> Tensor:
        return creation.ones(*sizes, size=size, **creation.like(self, options))

    new_empty = new_zeros

    # Operations whose arguments differ from those of the function

    @property
    def T(self) -> Tensor:
        return movement.permute(self, range(self.ndim)[::-1])

    @property
    def mT(self) -> Tensor:
        return movement.transpose(self, -2, -1)

    def view_as(self, other: Tensor) -> Tensor:
        return self.reshape(other.shape)

    def expand_as(self, other: Tensor) -> Tensor:
        return self.expand(other.shape)

    reshape_as = view_as

    def split(self, split_size: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
        return arrangement.split(self, split_size, dim)

    def where(self, condition: Operand, other: Operand) -> Tensor:
        return elementwise.where(condition, self, other)

    def bernoulli(self, p: Any = None, *, generator: Generator | None = None) -> Tensor:
        return core.random.bernoulli(self, p, generator=generator)

    def multinomial(self, num_samples: int, replacement: bool = False, *, generator: Generator | None = None) -> Tensor:
        return core.random.multinomial(self, num_samples, replacement, generator=generator)

    # Filling in place

    def copy_(self, source: Operand, non_blocking: bool = False) -> Self:
        """Take the values of `source`, broadcast and converted as needed."""
        cell.assign(self, indexing.fitted(source, self, self.shape).clone())
        return self

    def fill_(self, value: Operand) -> Self:
        return self.copy_(value)

    def zero_(self) -> Self:
        return self.copy_(0)

    def fill_diagonal_(self, fill_value: Operand) -> Self:
        self.diagonal().fill_(fill_value)
        return self

    def uniform_(self, low: Any = 0, to: Any = 1, *, generator: Generator | None = None) -> Self:
        if low > to:
            raise ValueError(f"uniform_ needs the lower limit first, but got {low} and {to}.")
        return self.copy_(core.random.rand_like(self, generator=generator) * (to - low) + low)

    def normal_(self, mean: Any = 0, std: Any = 1, *, generator: Generator | None = None) -> Self:
        return self.copy_(core.random.normal(mean, std, self.shape, generator=generator, dtype=self.dtype))

    def exponential_(self, lambd: Any = 1, *, generator: Generator | None = None) -> Self:
        return self.copy_((-core.random.rand_like(self, generator=generator)).log1p() / -lambd)

    def bernoulli_(self, p: Any = 0.5, *, generator: Generator | None = None) -> Self:
        return self.copy_(self.bernoulli(p, generator=generator))

    def random_(self, low: int, to: int | None = None, *, generator: Generator | None = None) -> Self:
        """Fill with whole numbers: `random_(to)` or `random_(low, to)`."""
        return self.copy_(core.random.randint(low, to, self.shape, generator=generator))

"""The Tensor class: its state, and the functions of `ops` as methods and operators."""

from __future__ import annotations

import builtins
import math
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ranvier import core
from ranvier.core import autograd, cell, devices, dtypes
from ranvier.core.context import context
from ranvier.core.dtypes import DType
from ranvier.core.errors import GradientError, ShapeError
from ranvier.core.graph import Array, Shape
from ranvier.core.ops import (
    arrangement,
    creation,
    elementwise,
    formulas,
    indexing,
    matmul,
    movement,
    ordering,
    reduction,
    selection,
    statistics,
)

if TYPE_CHECKING:
    from ranvier.core.dispatch import Operand


def _reflected(function: Callable[[Any, Any], Tensor]) -> Callable[[Tensor, Operand], Tensor]:
    return lambda self, other: function(other, self)


def _in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = function(self, *args, **kwargs)
        if result.shape != self.shape:
            raise ShapeError(f"A result of shape {result.shape} cannot be written in place into shape {self.shape}.")
        if not dtypes.can_hold(self.dtype, result.dtype):
            raise TypeError(f"A {result.dtype} result cannot be written in place into {self.dtype}. Write x = x + y.")
        cell.assign(self, result.to(self.dtype))
        return self

    method.__doc__ = f"{function.__doc__} In place."
    return method


def _converter(dtype: DType) -> Callable[[Tensor], Tensor]:
    return lambda self: elementwise.cast(self, dtype)


class Tensor:
    """An array that records the operations on it, so that gradients can be computed. It follows `torch.Tensor`."""

    # An array, or a graph node while tracing. Only `cell` knows whether it is up to date.
    _value: Any
    _version = 0
    _shared = False  # Something else may hold the value, so it must not be written to.
    _foreign = False  # The value is a user's array, which writes must reach.
    _layout: object = None  # The memory layout that a back end last arranged the value in.
    _replaced = False
    _base: cell.Base | None = None
    _steps: tuple[cell.Step, ...] = ()
    _viewed_as: weakref.ref[cell.Base] | None = None

    _requires_grad = False
    _origin: autograd.Edge = None
    _grad: Tensor | None = None
    _spare_grad: Tensor | None = None  # A compiled step's last gradient, to reuse as long as nobody has asked for it.

    __array_priority__ = 1000  # So that `array * tensor` is a tensor.

    def __init__(self, *data: Any) -> None:
        """A float32 tensor from data, or of zeros from sizes. `rv.tensor` is the usual way."""
        from_sizes = all(isinstance(item, int | np.integer) for item in data)
        made = creation.zeros(data or (0,)) if from_sizes else creation.tensor(data[0], dtypes.float32)
        self._value = made._value

    @property
    def shape(self) -> Shape:
        return self._value.shape

    @property
    def dtype(self) -> DType:
        return self._value.dtype

    @property
    def ndim(self) -> builtins.int:
        return len(self._value.shape)

    def dim(self) -> builtins.int:
        return self.ndim

    def size(self, dim: builtins.int | None = None) -> Any:
        return self.shape if dim is None else self.shape[movement.as_dim(dim, self.ndim)]

    def numel(self) -> builtins.int:
        return math.prod(self._value.shape)

    def __len__(self) -> builtins.int:
        if not self.shape:
            raise TypeError("A tensor with no dimensions has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    # Gradients

    @property
    def requires_grad(self) -> builtins.bool:
        return cell.current(self)._requires_grad

    @requires_grad.setter
    def requires_grad(self, value: builtins.bool) -> None:
        self.requires_grad_(value)

    def requires_grad_(self, requires_grad: builtins.bool = True) -> Self:
        tensor = cell.current(self)
        if requires_grad and self.dtype.kind != "f":
            raise GradientError(f"Only float tensors have gradients, but this one is {self.dtype}. Call .float().")
        if not requires_grad and tensor._origin is not None:
            raise GradientError("A computed tensor keeps its history. Use .detach() for one without.")
        tensor._requires_grad = builtins.bool(requires_grad)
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
        if gradient is not None and (gradient.shape, gradient.dtype) != (self.shape, self.dtype):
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
    def is_leaf(self) -> builtins.bool:
        return self.grad_fn is None

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
    ) -> None:
        """Add the gradient of this tensor to `.grad` of every leaf that it depends on."""
        autograd.backward(self, gradient, retain_graph, create_graph)

    detach = cell.detach

    @property
    def data(self) -> Tensor:
        return cell.detach(self)

    @data.setter
    def data(self, value: Tensor) -> None:
        cell.replace(self, value)

    # Reading values

    def numpy(self) -> Array:
        """The present values, read-only. Later changes to the tensor do not show in them."""
        array = cell.peek(self, ".numpy()").view()
        cell.lend(self)
        array.flags.writeable = False
        return array

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> Array:
        cell.peek(self, "Passing a tensor to NumPy")
        return np.array(self.numpy(), dtype, copy=copy)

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

    def __bool__(self) -> builtins.bool:
        return builtins.bool(self._single("An `if` or `while` on a tensor"))

    def __float__(self) -> builtins.float:
        return builtins.float(self._single("float()"))

    def __int__(self) -> builtins.int:
        return builtins.int(self._single("int()"))

    def __index__(self) -> builtins.int:
        if self.dtype.kind == "f" or self.numel() != 1:
            raise TypeError(f"Only one integer can be an index or a size, but got {self.dtype}{self.shape}.")
        return builtins.int(self._single("Using a tensor as a Python index"))

    def __format__(self, spec: str) -> str:
        return format(self._single("Formatting"), spec) if spec or not self.shape else repr(self)

    def __repr__(self) -> str:
        values = np.array2string(cell.peek(self, "Printing"), precision=4, separator=", ", prefix="tensor(")
        notes = [] if self.dtype in (dtypes.float32, dtypes.int64, dtypes.bool_) else [f"dtype={self.dtype}"]
        if self.requires_grad:
            notes.append("requires_grad=True" if self.is_leaf else f"grad_fn={self.grad_fn}")
        return f"tensor({', '.join([values, *notes])})"

    def __getstate__(self) -> dict[str, Any]:
        """What a pickle or deep copy keeps: the values and the gradient, but no history, base or layout."""
        own = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        value = np.array(cell.peek(self, "Copying"), order="C")
        return {**own, "_value": value, "_requires_grad": self.requires_grad, "_grad": self.grad}

    # Types

    device = devices.CPU
    is_cuda = False

    def to(self, *targets: Any, copy: builtins.bool = False, **named: Any) -> Tensor:
        """This tensor in another type, given as `dtype`, `device, dtype` or a tensor to match; itself if unchanged."""
        dtype = devices.requested_dtype(*targets, **named)
        converted = self if dtype is None else elementwise.cast(self, dtype)
        return self.clone() if copy and converted is self else converted

    type_as = to

    def cpu(self) -> Self:
        return self

    contiguous = cpu

    def is_floating_point(self) -> builtins.bool:
        return self.dtype.kind == "f"

    def new_tensor(self, data: Any, **options: Any) -> Tensor:
        return creation.tensor(data, **creation.like(self, options))

    def new_full(self, size: Any, fill_value: Any, **options: Any) -> Tensor:
        return creation.full(size, fill_value, **creation.like(self, options))

    def new_zeros(self, *size: Any, **options: Any) -> Tensor:
        return self.new_full(size, 0, **options)

    def new_ones(self, *size: Any, **options: Any) -> Tensor:
        return self.new_full(size, 1, **options)

    new_empty = new_zeros

    def t(self) -> Tensor:
        return self.T

    def view_as(self, other: Tensor) -> Tensor:
        return self.reshape(other.shape)

    def expand_as(self, other: Tensor) -> Tensor:
        return self.expand(other.shape)

    reshape_as = view_as

    float, double = _converter(dtypes.float32), _converter(dtypes.float64)
    int, long, bool = _converter(dtypes.int32), _converter(dtypes.int64), _converter(dtypes.bool_)

    # Shapes

    reshape = view = movement.reshape
    permute = movement.permute
    transpose = movement.transpose
    expand = movement.expand
    flatten = movement.flatten
    squeeze = movement.squeeze
    unsqueeze = movement.unsqueeze
    narrow = movement.narrow
    unfold = movement.unfold
    flip = movement.flip
    __getitem__ = indexing.getitem
    __setitem__ = indexing.setitem

    @property
    def T(self) -> Tensor:
        return movement.permute(self, range(self.ndim)[::-1])

    # Arithmetic

    clone = elementwise.clone
    __add__ = add = elementwise.add
    __sub__ = sub = elementwise.sub
    __mul__ = mul = elementwise.mul
    __truediv__ = div = elementwise.div
    __floordiv__ = floor_divide = elementwise.floor_divide
    __mod__ = remainder = elementwise.remainder
    __pow__ = pow = elementwise.pow
    __neg__ = neg = elementwise.neg
    __abs__ = abs = elementwise.abs
    __and__ = __rand__ = elementwise.bitwise_and
    __or__ = __ror__ = elementwise.bitwise_or
    __xor__ = __rxor__ = elementwise.bitwise_xor
    __rshift__ = elementwise.bitwise_right_shift
    __invert__ = elementwise.bitwise_not
    __radd__, __rsub__ = _reflected(add), _reflected(sub)
    __rmul__, __rtruediv__ = _reflected(mul), _reflected(div)
    __rfloordiv__, __rmod__, __rpow__ = _reflected(floor_divide), _reflected(remainder), _reflected(pow)
    __rmatmul__ = _reflected(matmul.matmul)
    __matmul__ = matmul = matmul.matmul

    __lt__ = lt = elementwise.lt
    __le__ = le = elementwise.le
    __gt__ = gt = elementwise.gt
    __ge__ = ge = elementwise.ge
    eq = elementwise.eq
    ne = elementwise.ne
    __hash__ = object.__hash__

    def __eq__(self, other: Any) -> Tensor:  # type: ignore[override]
        return NotImplemented if other is None or isinstance(other, str) else self.eq(other)

    def __ne__(self, other: Any) -> Tensor:  # type: ignore[override]
        return NotImplemented if other is None or isinstance(other, str) else self.ne(other)

    sqrt = elementwise.sqrt
    exp = elementwise.exp
    expm1 = elementwise.expm1
    log = elementwise.log
    log1p = elementwise.log1p
    sin = elementwise.sin
    cos = elementwise.cos
    erf = elementwise.erf
    tanh = elementwise.tanh
    sigmoid = elementwise.sigmoid
    relu = elementwise.relu
    floor = elementwise.floor
    round = elementwise.round
    sign = elementwise.sign
    maximum = elementwise.maximum
    minimum = elementwise.minimum
    clamp = elementwise.clamp
    isfinite = elementwise.isfinite

    sum = reduction.sum
    sum_to_size = reduction.sum_to_size
    mean = reduction.mean
    amax = reduction.amax
    amin = reduction.amin
    argmax = reduction.argmax
    argmin = reduction.argmin
    any = reduction.any
    all = reduction.all
    square = formulas.square
    reciprocal = formulas.reciprocal
    rsqrt = formulas.rsqrt
    lerp = formulas.lerp
    addcmul = formulas.addcmul
    addcdiv = formulas.addcdiv
    clamp_min = formulas.clamp_min
    clamp_max = formulas.clamp_max
    masked_fill = formulas.masked_fill
    isnan = formulas.isnan
    isinf = formulas.isinf
    logical_not = formulas.logical_not
    logical_and = formulas.logical_and
    logical_or = formulas.logical_or
    ceil = formulas.ceil
    max = statistics.max
    min = statistics.min
    var = statistics.var
    std = statistics.std
    norm = statistics.norm
    softmax = statistics.softmax
    log_softmax = statistics.log_softmax
    logsumexp = statistics.logsumexp
    split = arrangement.split
    chunk = arrangement.chunk
    unbind = arrangement.unbind
    gather = selection.gather
    scatter = selection.scatter
    scatter_add = selection.scatter_add
    argsort = ordering.argsort

    # In place

    def copy_(self, source: Operand) -> Self:
        """Take the values of `source`, broadcast and converted as needed."""
        cell.assign(self, indexing.fitted(source, self, self.shape).clone())
        return self

    fill_ = copy_

    def zero_(self) -> Self:
        return self.copy_(0)

    __iadd__ = add_ = _in_place(add)
    __isub__ = sub_ = _in_place(sub)
    __imul__ = mul_ = _in_place(mul)
    __itruediv__ = div_ = _in_place(div)
    clamp_ = _in_place(clamp)
    lerp_ = _in_place(lerp)
    addcmul_ = _in_place(addcmul)
    addcdiv_ = _in_place(addcdiv)
    masked_fill_ = _in_place(masked_fill)
    scatter_ = _in_place(scatter)
    scatter_add_ = _in_place(scatter_add)
    sqrt_ = _in_place(sqrt)
    neg_ = _in_place(neg)
    abs_ = _in_place(abs)
    exp_ = _in_place(exp)
    log_ = _in_place(log)
    pow_ = _in_place(pow)
    relu_ = _in_place(relu)
    sigmoid_ = _in_place(sigmoid)
    tanh_ = _in_place(tanh)
    clamp_min_ = _in_place(clamp_min)
    clamp_max_ = _in_place(clamp_max)
    sign_ = _in_place(sign)
    erf_ = _in_place(erf)

    def uniform_(self, a: Any = 0, b: Any = 1, *, generator: Any = None) -> Self:
        return self.copy_(core.random.rand_like(self, generator=generator) * (b - a) + a)

    def normal_(self, mean: Any = 0, std: Any = 1, *, generator: Any = None) -> Self:
        return self.copy_(core.random.normal(mean, std, self.shape, generator=generator, dtype=self.dtype))

    def bernoulli(self, p: Any = None, *, generator: Any = None) -> Tensor:
        return core.random.bernoulli(self, p, generator=generator)

    def bernoulli_(self, p: Any = 0.5, *, generator: Any = None) -> Self:
        return self.copy_(self.bernoulli(p, generator=generator))

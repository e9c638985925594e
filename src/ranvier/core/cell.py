"""How a tensor holds its value: a cell that in-place operations rebind, or a view of such a cell.

A value is never changed while anything else can see it. A view holds its base and the steps from it: reading
replays the steps and writing scatters into the base, so eager and traced code mean the same.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ranvier.core import dispatch
from ranvier.core import tensor as _tensor
from ranvier.core.context import context, set_grad_enabled
from ranvier.core.dtypes import DType
from ranvier.core.errors import GradientError, TraceError
from ranvier.core.graph import Array, Node, Primitive, Shape

if TYPE_CHECKING:
    from ranvier.core.tensor import Tensor

    # Given a view's parent, the view's new value and the step's operands and attributes, the parent's new value.
    Scatter = Callable[..., Tensor]


class Step(NamedTuple):
    """From a tensor to a view of it. With no primitive the step is `detach`."""

    primitive: Primitive | None
    attrs: dict[str, Any]
    scatter: Scatter | None
    tracks_gradient: bool
    operands: tuple[Tensor, ...] = ()


_DETACH = Step(None, {}, None, False)


class Base:
    """What views hold instead of their base itself, so that `x.data = y` can leave them with the old value."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor


class _WeakBase(Base):
    """The base of detached views, which must not keep a history alive. A bare cell succeeds it when it dies."""

    def __init__(self, tensor: Tensor) -> None:
        state = vars(tensor)

        def succeed(_: object) -> None:
            heir = wrap(state["_value"])
            vars(heir).update(state, _origin=None, _requires_grad=False)
            vars(self).setdefault("tensor", heir)

        self.original = weakref.ref(tensor, succeed)

    def __getattr__(self, name: str) -> Any:
        """`tensor`, until that has been set."""
        return self.original()


class Resident:
    """A value that a compiled call left on a device: the buffer at one place in the state of its latest outcome."""

    def __init__(self, latest: Sequence[Any], place: int, shape: Shape, dtype: DType) -> None:
        self._latest, self._place = latest, place
        self.shape, self.dtype, self.size = shape, dtype, math.prod(shape)

    @property
    def buffer(self) -> Any:
        return self._latest[0].state[self._place]


def wrap(value: Array | Node) -> Tensor:
    """A new cell that takes `value` as its own."""
    tensor = object.__new__(_tensor.Tensor)
    tensor._value = value
    return tensor


def borrow(value: Array | Node) -> Tensor:
    """A new cell for a value that something else can see too."""
    tensor = wrap(value)
    tensor._shared = True
    return tensor


def root(tensor: Tensor) -> Tensor:
    return tensor if tensor._base is None else tensor._base.tensor


# Reading


def current(tensor: Tensor) -> Tensor:
    """The tensor that holds the up-to-date value and history of `tensor`. Every read goes through here."""
    if type(tensor._value) is Node:
        if context.trace is None:
            raise TraceError(
                "This tensor was made inside a compiled function and has no value outside it. Return it instead."
            )
    elif context.trace is not None:
        tensor = context.trace.stand_in(tensor)
    elif type(tensor._value) is Resident:
        tensor._value = np.array(tensor._value.buffer)
    if tensor._base is not None and tensor._version != tensor._base.tensor._version:
        _refresh(tensor)
    return tensor


def _refresh(view: Tensor) -> None:
    owner, steps = _lineage(view)
    if owner is view:
        view._value = _replay(root(view), view._steps)[-1]._value
    else:
        fresh = _replay(current(owner), steps)[-1]
        view._value, view._origin, view._requires_grad = fresh._value, fresh._origin, fresh._requires_grad
    view._version = root(view)._version


def lend(tensor: Tensor) -> Any:
    """The value of `tensor`, to keep: whoever next writes to the tensor must leave this one as it is."""
    tensor = current(tensor)
    root(tensor)._shared = True
    return tensor._value


def snapshot(tensor: Tensor) -> Tensor:
    """A cell of its own with the present value of `tensor` and no history. It copies only a user's array."""
    tensor = current(tensor)
    base = root(tensor)
    if base._foreign:
        return wrap(tensor._value.copy())
    result = wrap(tensor._value)
    base._shared, result._shared, result._layout = True, True, tensor._layout
    return result


def peek(tensor: Tensor, reading: str) -> Array:
    """The value of `tensor`, to use at once. `reading` names the use, for the error if there is no value."""
    if context.trace is not None:
        raise TraceError(
            f"{reading} needs a tensor's value, which a compiled function does not have while it is being recorded.\n"
            "Return the tensor and read it outside, or choose between values with rv.where."
        )
    return current(tensor)._value


# Views


def _take(parent: Tensor, step: Step) -> Tensor:
    if step.primitive is None:
        return wrap(current(parent)._value)
    with set_grad_enabled(step.tracks_gradient):
        return dispatch.apply(step.primitive, parent, *step.operands, **step.attrs)


def _replay(base: Tensor, steps: tuple[Step, ...]) -> list[Tensor]:
    path = [base]
    for step in steps:
        path.append(_take(path[-1], step))
    return path


def _window(array: Array, steps: tuple[Step, ...]) -> Array:
    """What `steps` make of a bare array."""
    for step in steps:
        if step.primitive is not None:
            array = array[0, ...] if step.operands else step.primitive.compute(array, **step.attrs)
    return array


def outline(tensor: Tensor) -> Array:
    """An unfilled array with the strides that `tensor` would have if its base were stored row by row."""
    return _window(np.empty(root(tensor).shape, np.uint8), tensor._steps)


def _owns_history(view: Tensor) -> bool:
    return not view._steps[-1].tracks_gradient or (view._requires_grad and view._origin is None)


def _lineage(tensor: Tensor) -> tuple[Tensor, tuple[Step, ...]]:
    """The tensor whose history this one shares, and the steps from it. It is the base, short of a `detach`."""
    if tensor._base is None or _owns_history(tensor):
        return tensor, ()
    anchor = tensor._anchor
    if anchor is None or anchor._base is not tensor._base:
        return tensor._base.tensor, tensor._steps
    return anchor, tensor._steps[len(anchor._steps) :]


def _alive(reference: weakref.ref[Base] | None) -> Base | None:
    return None if reference is None else reference()


def _attach(result: Tensor, parent: Tensor, step: Step) -> Tensor:
    base = parent._base
    if base is None:
        base = _alive(parent._viewed_as)
        if base is None:
            base = Base(parent)
            parent._viewed_as = weakref.ref(base)
    elif step.tracks_gradient:
        result._anchor = parent if _owns_history(parent) else parent._anchor
    result._base, result._steps, result._version = base, (*parent._steps, step), parent._version
    return result


def view(parent: Tensor, primitive: Primitive, scatter: Scatter, *operands: Tensor, **attrs: Any) -> Tensor:
    parent = current(parent)
    step = Step(primitive, attrs, scatter, context.grad_enabled, operands)
    return _attach(dispatch.apply(primitive, parent, *operands, **attrs), parent, step)


def detach(tensor: Tensor) -> Tensor:
    """The same data, with no history: a write to either shows in both."""
    tensor = current(tensor)
    result, base = _attach(wrap(tensor._value), tensor, _DETACH), root(tensor)
    if base._origin is not None and context.trace is None:
        result._base = _alive(base._detached_as) or _WeakBase(base)
        base._detached_as = weakref.ref(result._base)
    return result


def forget_history(tensor: Tensor) -> None:
    """`detach`, in place."""
    tensor = current(tensor)
    tensor._origin, tensor._requires_grad = None, False
    if tensor._steps:
        tensor._steps = (*tensor._steps[:-1], tensor._steps[-1]._replace(tracks_gradient=False))


def replayed(original: Tensor, base: Tensor) -> Tensor:
    """The view of `base`, a stand-in, that `original` is of its own base."""
    owner, steps = _lineage(original)
    result, steps = (base, original._steps) if owner is original else (current(owner), steps)
    for step in steps:
        result = _attach(_take(result, step), result, step)
    if owner is original:
        result._origin, result._requires_grad = None, original._requires_grad
    return result


# Writing


def _scattered(base: Tensor, steps: tuple[Step, ...], new: Tensor) -> Tensor:
    """What `base` becomes when the view at the end of `steps` becomes `new`."""
    for parent, step in reversed(list(zip(_replay(base, steps[:-1]), steps))):
        if step.scatter is not None:
            new = step.scatter(parent, new, *step.operands, **step.attrs)
    return new


def _is_recorded(target: Tensor, new: Tensor) -> bool:
    return context.grad_enabled and (new._requires_grad or target._requires_grad)


def _refuse_leaf(tensor: Tensor) -> None:
    if tensor._requires_grad and tensor._origin is None:
        raise GradientError(
            "A tensor that gradients are collected for was changed in place, which would lose its history.\n"
            "Do this inside `with rv.no_grad():`, or write `x = x + y` for `x += y`."
        )


def assign(target: Tensor, new: Tensor) -> None:
    """Make `target` hold `new`, which has the same shape and type and is used nowhere else."""
    target, new = current(target), current(new)
    if not _is_recorded(target, new):
        return _assign_value(target, new)
    owner, steps = _lineage(target)
    _refuse_leaf(current(owner))
    if not new._requires_grad:
        new = new.where(True, target)  # What is overwritten has a gradient of zero, rather than none.
    new = _scattered(owner, steps, new)
    with set_grad_enabled(False):
        _assign_value(owner, new)
    owner._origin, owner._requires_grad = new._origin, True


def _assign_value(target: Tensor, new: Tensor) -> None:
    base = root(target)
    if base is not target:
        if target._value.size < base._value.size and write_directly(target, ..., new):
            return
        with set_grad_enabled(False):
            new = _scattered(base, target._steps, new)
    store(base, new._value, shared=root(new)._shared)


def write_directly(target: Tensor, key: Any, values: Tensor) -> bool:
    """Try `target[key] = values` in the base's own memory, so that filling a large tensor row by row stays cheap."""
    target, values = current(target), current(values)
    if context.trace is not None or _is_recorded(target, values):
        return False
    base = root(target)
    memory = _own_memory(base)
    window = _window(memory, target._steps)
    if not window.flags.writeable or not np.may_share_memory(window, memory):
        return False
    window[key] = values._value
    base._version += 1
    return True


def _own_memory(base: Tensor) -> Array:
    """The array of `base`, once nothing else depends on what it holds."""
    if not base._foreign:
        if base._shared:
            store(base, base._value.copy())
    elif not base._value.flags.writeable:
        raise ValueError("This tensor shares a read-only NumPy array, so it cannot be written to. clone() it first.")
    while base._borrowers:
        base._borrowers.pop().keep_copies()
    return base._value


def store(base: Tensor, value: Any, shared: bool | set[Any] = False) -> None:
    """Rebind a cell that is not a view, leaving its history alone."""
    if base._foreign:
        np.copyto(_own_memory(base), value)
    else:
        base._value, base._shared, base._layout = value, shared, None
    base._version += 1


def release_views(tensor: Tensor) -> None:
    """Let the existing views of `tensor` keep its present value, and stop following it."""
    keeper = borrow(tensor._value)
    keeper._version, keeper._foreign, keeper._borrowers = tensor._version, tensor._foreign, tensor._borrowers
    for reference in (tensor._viewed_as, tensor._detached_as):
        if (base := _alive(reference)) is not None:
            base.tensor, tensor._shared = keeper, True
    tensor._viewed_as, tensor._detached_as, tensor._foreign, tensor._borrowers = None, None, False, None


def replace(target: Tensor, new: Tensor) -> None:
    """`target.data = new`: another value of any shape, which earlier views of `target` do not see."""
    target, new = current(target), current(new)
    if root(new) is root(target) and all(step.primitive is None for step in (*target._steps, *new._steps)):
        return  # The second half of `x.data -= y`.
    value = snapshot(new)._value
    release_views(target)
    target._base, target._steps, target._anchor, target._replaced = None, (), None, True
    store(target, value, shared=True)


def rearrange(target: Tensor, new: Tensor) -> None:
    """Make `target` hold `new`, which is a view of it in another shape, as `unsqueeze_` does."""
    target = current(target)
    if context.grad_enabled:
        _refuse_leaf(target)
        target._origin = new._origin
    replace(target, new)

"""How a tensor holds its value: a cell that in-place operations rebind, or a view of such a cell.

A value is never changed while anything else can see it. A view holds its base and the steps from it: reading
replays the steps and writing scatters into the base, so eager and traced code mean the same.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ranvier.core import dispatch
from ranvier.core import tensor as _tensor
from ranvier.core.context import context, set_grad_enabled
from ranvier.core.errors import GradientError, TraceError
from ranvier.core.graph import Array, Node, Primitive

if TYPE_CHECKING:
    from ranvier.core.tensor import Tensor

    # Given a view's parent, the view's new value and the step's attributes, the parent's new value.
    Scatter = Callable[..., Tensor]


class Step(NamedTuple):
    """From a tensor to a view of it. With no primitive the step is `detach`."""

    primitive: Primitive | None
    attrs: dict[str, Any]
    scatter: Scatter | None
    tracks_gradient: bool


class Base:
    """What views hold instead of their base itself, so that `x.data = y` can leave them with the old value."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor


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


def current(tensor: Tensor) -> Tensor:
    """The tensor that holds the up-to-date value and history of `tensor`. Every read goes through here."""
    if type(tensor._value) is Node:
        if context.trace is None:
            raise TraceError(
                "This tensor was made inside a compiled function and has no value outside it. Return it instead."
            )
    elif context.trace is not None:
        tensor = context.trace.stand_in(tensor)
    if tensor._base is not None and tensor._version != tensor._base.tensor._version:
        fresh = _replay(tensor._base.tensor, tensor._steps)[-1]
        tensor._value, tensor._version = fresh._value, tensor._base.tensor._version
        if fresh._origin is not None and tensor._steps:
            tensor._origin, tensor._requires_grad = fresh._origin, True
    return tensor


def lend(tensor: Tensor) -> Any:
    """The value of `tensor`, to keep: whoever next writes to the tensor must leave this one as it is."""
    tensor = current(tensor)
    root(tensor)._shared = True
    return tensor._value


def peek(tensor: Tensor, reading: str) -> Array:
    """The value of `tensor`, to use at once. `reading` names the use, for the error if there is no value."""
    if context.trace is not None:
        raise TraceError(
            f"{reading} needs a tensor's value, which a compiled function does not have while it is being recorded.\n"
            "Return the tensor and read it outside, or choose between values with rv.where."
        )
    return current(tensor)._value


def _take(parent: Tensor, step: Step) -> Tensor:
    if step.primitive is None:
        return wrap(parent._value)
    with set_grad_enabled(step.tracks_gradient):
        return dispatch.apply(step.primitive, parent, **step.attrs)


def _replay(base: Tensor, steps: tuple[Step, ...]) -> list[Tensor]:
    path = [base]
    for step in steps:
        path.append(_take(path[-1], step))
    return path


def _attach(result: Tensor, parent: Tensor, steps: tuple[Step, ...]) -> Tensor:
    base = parent._base or (parent._viewed_as and parent._viewed_as())
    if base is None:
        base = Base(parent)
        parent._viewed_as = weakref.ref(base)
    result._base, result._steps, result._version = base, parent._steps + steps, base.tensor._version
    return result


def view(parent: Tensor, primitive: Primitive, scatter: Scatter, **attrs: Any) -> Tensor:
    parent = current(parent)
    step = Step(primitive, attrs, scatter, context.grad_enabled)
    return _attach(dispatch.apply(primitive, parent, **attrs), parent, (step,))


def detach(tensor: Tensor) -> Tensor:
    """The same data, with no history: a write to either shows in both."""
    tensor = current(tensor)
    return _attach(wrap(tensor._value), tensor, (Step(None, {}, None, False),))


def replayed(original: Tensor, base: Tensor) -> Tensor:
    """The view of `base` that `original` is of its own base."""
    result = _attach(_replay(base, original._steps)[-1], base, original._steps)
    result._requires_grad = original._requires_grad
    return result


def assign(target: Tensor, new: Tensor) -> None:
    """Make `target` hold `new`, which has the same shape and type and is used nowhere else."""
    target, new = current(target), current(new)
    base = root(target)
    recorded = context.grad_enabled and (new._requires_grad or target._requires_grad)
    through_base = recorded and all(step.tracks_gradient for step in target._steps)
    holder = base if through_base else target
    if recorded and holder._requires_grad and holder._origin is None:
        raise GradientError(
            "A tensor that gradients are collected for was changed in place, which would lose its history.\n"
            "Do this inside `with rv.no_grad():`, or write `x = x + y` for `x += y`."
        )
    whole = new
    with set_grad_enabled(through_base):
        for parent, step in reversed(list(zip(_replay(base, target._steps[:-1]), target._steps))):
            whole = whole if step.scatter is None else step.scatter(parent, whole, **step.attrs)
    store(base, current(whole)._value, shared=root(whole)._shared)
    if recorded:
        source = whole if through_base else new
        holder._origin, holder._requires_grad = source._origin, source._requires_grad


def store(base: Tensor, value: Any, shared: bool = False) -> None:
    """Rebind a cell that is not a view, leaving its history alone."""
    if base._foreign:
        np.copyto(base._value, value)
    else:
        base._value, base._shared, base._layout = value, shared, None
    base._version += 1


def release_views(tensor: Tensor) -> None:
    """Let the existing views of `tensor` keep its present value, and stop following it."""
    base = tensor._viewed_as and tensor._viewed_as()
    if base is not None:
        base.tensor = borrow(tensor._value)
        base.tensor._version, base.tensor._foreign, tensor._shared = tensor._version, tensor._foreign, True
    tensor._viewed_as, tensor._foreign = None, False


def replace(target: Tensor, new: Tensor) -> None:
    """`target.data = new`: another value of any shape, which earlier views of `target` do not see."""
    target, new = current(target), current(new)
    if root(new) is root(target) and all(step.primitive is None for step in (*target._steps, *new._steps)):
        return  # The second half of `x.data -= y`.
    value = new._value.copy() if root(new)._foreign else lend(new)
    release_views(target)
    target._base, target._steps, target._replaced = None, (), True
    store(target, value, shared=True)

"""Handing tensors' memory to a program, laid out as it wants and shared with nothing that must not change."""

from __future__ import annotations

from typing import Any

from ranvier.backends.choice import Runnable
from ranvier.backends.memory import Layout
from ranvier.core import cell
from ranvier.core.graph import Array, Node
from ranvier.core.tensor import Tensor
from ranvier.runtime.places import Guard, field_of

CALLS_TO_SETTLE = 50  # Settling takes about as long as that many bindings.
_ANY = object()  # In place of a layout, for a program that takes whatever it is given.
_latest_write = object()
Copies = list[tuple[Tensor, Array]]


class Stale(Exception):
    """A tensor no longer has the shape or type that it was recorded with."""


class StateBinding:
    """The tensors are the first inputs of a program, and those from `first_written` on are updated in place."""

    def __init__(self, nodes: list[Node], first_written: int, layouts: dict[int, Layout]) -> None:
        self.calm_calls = 0  # In a row that found every tensor ready.
        self._wanted = [(layouts.get(n, _ANY), n >= first_written, node) for n, node in enumerate(nodes)]

    def arrays(self, tensors: list[Tensor]) -> tuple[list[Array], Copies]:
        """The array for each tensor, and those to copy into their tensors once the program has run."""
        arrays, copies = [], []
        self.calm_calls += 1
        for tensor, (layout, is_written, node) in zip(tensors, self._wanted):
            if is_written:
                tensor._version += 1
            if tensor._layout is layout and not (is_written and tensor._shared):
                arrays.append(tensor._value)
                continue
            self.calm_calls = 0
            if tensor._value.shape != node.shape or tensor._value.dtype != node.dtype:
                raise Stale
            arrays.append(_arranged(tensor, layout, is_written))
            if is_written and arrays[-1] is not tensor._value:
                copies.append((tensor, arrays[-1]))
        return arrays, copies


class Settled:
    """The state as the last call left it. While nobody touches it, the next call needs no binding at all."""

    def __init__(self, tensors: list[Tensor], first_written: int, gradient_owners: list[Tensor]) -> None:
        written = tensors[first_written:]
        self._writes, self._mark = bool(written), object()
        self.arrays = [tensor._value for tensor in tensors]
        self._viewed = [tensor for tensor in written if tensor._viewed_as or tensor._origin or tensor._detached_as]
        for tensor in written:
            tensor._shared = tensor._shared or False  # An empty set of loans could fill up unnoticed.
        places = [field_of(tensor, "_value") for tensor in tensors]
        places += [field_of(tensor, name) for tensor in written for name in ("_shared", "_viewed_as")]
        places += [] if written else [field_of(tensor, "_version") for tensor in tensors]
        places += [field_of(owner, name) for owner in gradient_owners for name in ("_grad", "_spare_grad")]
        is_lent = any(tensor._shared for tensor in written)  # By another thread, just now.
        self.is_untouched = (lambda: False) if is_lent else Guard(places).is_identical

    def run(self, program: Runnable, arrays: tuple[Array, ...]) -> bool:
        """Only views need a new version, so a call that writes voids what every program has prepared from weights."""
        global _latest_write
        if not self._writes:
            return program.run(arrays, (self._mark, _latest_write))
        for tensor in self._viewed:
            tensor._version += 1
        try:
            return program.run(arrays)
        finally:
            _latest_write = object()


def _arranged(tensor: Tensor, layout: Any, is_written: bool) -> Array:
    array = cell.current(tensor)._value
    if layout is _ANY:
        if not is_written or not (tensor._shared or tensor._foreign or not array.flags.writeable):
            return array
        if not tensor._foreign:
            cell.store(tensor, array.copy())
        return array.copy() if tensor._foreign else tensor._value
    if tensor._foreign:  # The user's array has to stay the tensor's memory.
        return layout.copy(array) if is_written or not layout.holds(array) else array
    return arrange(tensor, layout, afresh=is_written and bool(tensor._shared or tensor._layout is not layout))


def arrange(tensor: Tensor, layout: Layout, afresh: bool = False) -> Array:
    """Lay out a tensor that owns its memory, in new memory if `afresh` or if it does not lie that way already."""
    if afresh or not layout.holds(tensor._value):
        tensor._value, tensor._shared = layout.copy(tensor._value), False
        tensor._version += 1
    tensor._layout = layout
    return tensor._value

"""Handing tensors' memory to a program, laid out as it wants and shared with nothing that must not change."""

from __future__ import annotations

from itertools import compress, count
from operator import attrgetter, is_not

from ranvier.backends.memory import Layout
from ranvier.core import cell
from ranvier.core.graph import Array, Node
from ranvier.core.tensor import Tensor

_layout_of, _value_of, _is_shared = attrgetter("_layout"), attrgetter("_value"), attrgetter("_shared")


class Stale(Exception):
    """A tensor no longer has the shape or type that it was recorded with."""


class StateBinding:
    """The tensors are the first inputs of a program, and those from `first_written` on are updated in place."""

    def __init__(self, nodes: list[Node], first_written: int, layouts: dict[int, Layout]) -> None:
        self._nodes, self._first_written = nodes, first_written
        self._layouts = [layouts.get(position, NotImplemented) for position in range(len(nodes))]

    def arrays(self, tensors: list[Tensor]) -> tuple[list[Array], list[tuple[Tensor, Array]]]:
        """The array for each tensor, and the arrays to copy into their tensors once the program has run."""
        written = tensors[self._first_written :]
        for tensor in written:
            tensor._version += 1
        if list(map(_layout_of, tensors)) == self._layouts and not any(map(_is_shared, written)):
            return list(map(_value_of, tensors)), []
        # Gradients from outside are new on every call, so only the tensors that need it are looked at.
        unsure = list(compress(count(), map(is_not, map(_layout_of, tensors), self._layouts)))
        arrays, copies = list(map(_value_of, tensors)), []
        for n in unsure:
            if arrays[n].shape != self._nodes[n].shape or arrays[n].dtype != self._nodes[n].dtype:
                raise Stale
        for n in sorted({*unsure, *compress(count(self._first_written), map(_is_shared, written))}):
            arrays[n] = self._arranged(tensors[n], n)
            if n >= self._first_written and arrays[n] is not tensors[n]._value:
                copies.append((tensors[n], arrays[n]))
        return arrays, copies

    def _arranged(self, tensor: Tensor, position: int) -> Array:
        layout, array, is_written = self._layouts[position], tensor._value, position >= self._first_written
        if layout is NotImplemented:  # Any layout will do.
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

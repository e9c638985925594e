"""The record of one run of a function on placeholders.

Real tensors are never touched: the first use of one makes a stand-in, and all reads and writes go to that.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ranvier.core import cell
from ranvier.core.dtypes import DType
from ranvier.core.graph import INPUT, Array, Node, literal
from ranvier.core.number import Number

if TYPE_CHECKING:
    from ranvier.core.tensor import Tensor

# These are built into the code. Any other float is data, so that changing it needs no new kernel.
_PLAIN_FLOATS = frozenset({0.0, 1.0, -1.0, 2.0, 0.5, np.inf, -np.inf})


class Capture(NamedTuple):
    """A real tensor that the function reached without being passed it."""

    real: Tensor
    stand_in: Tensor
    node: Node


class Check(NamedTuple):
    """A condition on values, and how to describe its failure from the values of `details`."""

    holds: Node
    error: Callable[..., Exception]
    details: tuple[Node, ...]


class Trace:
    def __init__(self) -> None:
        self.captures: dict[int, Capture] = {}
        self.views: dict[int, tuple[Tensor, Tensor]] = {}
        self.constants: dict[Node, Array] = {}
        self.numbers: dict[tuple[int, DType], Node] = {}
        self.checks: list[Check] = []
        # Both by the id of the stand-in. One whose `.grad` has been neither read nor set is still in `unread_grads`.
        self.unread_grads: dict[int, Tensor] = {}
        self.read_grads: dict[int, Capture | None] = {}
        self._scalars: dict[tuple[bytes, DType], Node] = {}

    def stand_in(self, real: Tensor) -> Tensor:
        if real._base is not None:
            if id(real) not in self.views:
                stand_in = cell.replayed(real, self.stand_in(real._base.tensor))
                stand_in._hooks = real._hooks
                self.views[id(real)], self.unread_grads[id(stand_in)] = (real, stand_in), real
            return self.views[id(real)][1]
        if id(real) not in self.captures:
            capture = self.captures[id(real)] = self._capture(real)
            self.unread_grads[id(capture.stand_in)] = real
        return self.captures[id(real)].stand_in

    def reached(self) -> list[tuple[Tensor, Tensor]]:
        """Each real tensor that was used, view or not, with its stand-in."""
        return [*((capture.real, capture.stand_in) for capture in self.captures.values()), *self.views.values()]

    def _capture(self, real: Tensor) -> Capture:
        node = Node(INPUT, shape=real.shape, dtype=real.dtype)
        stand_in = cell.wrap(node)
        stand_in._requires_grad, stand_in._hooks = real._requires_grad, real._hooks
        return Capture(real, stand_in, node)

    def read_grad(self, stand_in: Tensor) -> None:
        """Give `stand_in` the gradient that its real tensor holds, the first time that it is asked for."""
        real = self.unread_grads.pop(id(stand_in), None)
        if real is not None:
            capture = self.read_grads[id(stand_in)] = None if real._grad is None else self._capture(real._grad)
            stand_in._grad = None if capture is None else capture.stand_in

    def constant(self, array: Array) -> Node:
        if array.ndim:
            node = Node(INPUT, shape=array.shape, dtype=array.dtype)
            self.constants[node] = array.copy()
            return node
        if array.dtype.kind != "f" or array.item() in _PLAIN_FLOATS:
            return literal(array, array.dtype)
        key = array.tobytes(), array.dtype
        if key not in self._scalars:
            self._scalars[key] = Node(INPUT, shape=(), dtype=array.dtype)
            self.constants[self._scalars[key]] = array.copy()
        return self._scalars[key]

    def number(self, number: Number, dtype: DType) -> Node:
        key = number.step, dtype
        if key not in self.numbers:
            self.numbers[key] = Node(INPUT, shape=(), dtype=dtype)
        return self.numbers[key]

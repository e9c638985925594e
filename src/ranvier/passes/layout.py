"""Choosing memory layouts. Shapes stay as the user wrote them; only the order of axes in memory changes."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence

from ranvier.core.dtypes import DType
from ranvier.core.graph import Graph, Node, Shape
from ranvier.core.ops.movement import PERMUTE, RESHAPE
from ranvier.core.ops.recurrence import RECURRENCE
from ranvier.passes.forms import CONTRACT, WINOGRAD
from ranvier.passes.precision import PAIR
from ranvier.passes.views import CACHE_LINE, Buffer, View, row_major, strided

# Rows this many bytes apart compete for a few cache sets, so one line of padding goes between them.
_ALIASING_ROWS, _ALIASING_PLANES = 512, 4096
_MOST_ALIGNING = 1.3  # Rows grow by up to this much to start on a cache line, so that no vector spans two.


def allocate(
    shape: Shape, dtype: DType, order: Sequence[int], border: Hashable = None, is_private: bool = False
) -> View:
    """Scratch memory for `shape`, with its axes in `order`, outermost first."""
    order = [axis for axis in order if shape[axis] > 1]
    strides, extent, line = [0] * len(shape), 1, CACHE_LINE // dtype.itemsize
    for depth, axis in enumerate(reversed(order)):
        if depth == 1 and extent * _MOST_ALIGNING >= (aligned := -(-extent // line) * line):
            extent = aligned
        period = _ALIASING_ROWS if depth == 1 else _ALIASING_PLANES if axis == order[0] else 0
        if period and extent * dtype.itemsize % period == 0:
            extent += line
        strides[axis] = extent
        extent *= shape[axis]
    zeros = border and (border, shape, tuple(strides), dtype, is_private)
    return strided(Buffer(extent, dtype, border=zeros, is_private=is_private), shape, strides)


def allocate_for_lanes(
    shape: Shape, dtype: DType, order: Sequence[int], lane: int | None, block: int = 0, border: Hashable = None
) -> View:
    """Like `allocate`, with `lane` moved innermost. An outermost axis, such as the batch, moves in `block`s."""
    rest = [axis for axis in order if axis != lane]
    if lane is None:
        return allocate(shape, dtype, rest, border)
    if not block or lane != order[0] or len(shape) <= 2 or shape[lane] % block:
        return allocate(shape, dtype, [*rest, lane], border)
    blocked = (*shape[:lane], shape[lane] // block, block, *shape[lane + 1 :])
    return allocate(blocked, dtype, [lane, *(axis + (axis > lane) for axis in rest), lane + 1], border).reshape(shape)


def axis_order(view: View) -> list[int]:
    """The axes of `view` from outermost to innermost. One that does not move stays beside the one before it."""
    keys, last = [], math.inf
    for stride in view.strides:
        last = abs(stride) or last
        keys.append(-last)
    inner = view.inner
    return sorted(range(len(keys)), key=lambda axis: (axis == inner, keys[axis]))


def allocate_like(model: View, dtype: DType) -> View:
    """Scratch memory that is walked in the same order as `model`."""
    sizes = tuple(run.size for run in model.runs)
    return allocate(sizes, dtype, axis_order(model.reshape(sizes))).reshape(model.shape)


class Preferences:
    """Which axis of each tensor had best be innermost.

    Tensors that meet in elementwise work should agree, so their axes are tied together, and the first choice made for
    any of them holds for all: a weight's for its gradient and moments, an activation's for its gradient.
    """

    def __init__(self, graph: Graph) -> None:
        self._parents: dict[tuple[Node, int], tuple[Node, int]] = {}
        self._chosen: dict[tuple[Node, int], int] = {}
        for node in graph.nodes:
            for source in node.inputs:
                if node.primitive is PERMUTE:
                    for axis, origin in enumerate(node.attrs["order"]):
                        self._tie((node, axis), (source, origin))
                elif node.primitive is RESHAPE or (node.primitive.elementwise and source.size == node.size):
                    self._tie_alike(node, source)
        for position, node in graph.updates:
            self._tie_alike(node, graph.inputs[position])
        state = {node for position, node in enumerate(graph.inputs) if position in graph.free}
        for node in graph.nodes:
            weight, order = _weight_of(node)
            if _origin(weight) in state:
                self.choose(weight, next((axis for axis in order[::-1] if weight.shape[axis] > 1), None))
        for position, strides in graph.strides:
            node = graph.inputs[position]
            if (view := strided(None, node.shape, strides)) != row_major(None, node.shape):
                self.choose(node, view.inner)

    def _family(self, axis: tuple[Node, int]) -> tuple[Node, int]:
        while axis in self._parents:
            parent = self._parents[axis]
            self._parents[axis] = self._parents.get(parent, parent)
            axis = parent
        return axis

    def _tie(self, first: tuple[Node, int], second: tuple[Node, int]) -> None:
        first, second = self._family(first), self._family(second)
        if first != second:
            self._parents[first] = second

    def _tie_alike(self, first: Node, second: Node) -> None:
        """Tie the axes that take equal steps through the two tensors in row-major order."""
        if first.ndim > 1 or second.ndim > 1:
            steps = {math.prod(second.shape[a + 1 :]): a for a, size in enumerate(second.shape) if size > 1}
            for axis, size in enumerate(first.shape):
                if size > 1 and (step := math.prod(first.shape[axis + 1 :])) in steps:
                    self._tie((first, axis), (second, steps[step]))

    def inner(self, node: Node) -> int | None:
        ranks = [
            (self._chosen.get(self._family((node, axis))), axis) for axis in range(node.ndim) if node.shape[axis] > 1
        ]
        return min((rank for rank in ranks if rank[0] is not None), default=(0, None))[1]

    def choose(self, node: Node, axis: int | None) -> None:
        if axis is not None and self.inner(node) is None:
            self._chosen[self._family((node, axis))] = len(self._chosen)

    def allocate_state(self, node: Node) -> View | None:
        """Memory for a weight, or what is updated with one; None for other state.

        The layout depends only on the weight's role, so programs for training and for prediction agree on it.
        """
        inner = self.inner(node)
        if inner is None:
            return None
        others = [axis for axis in range(node.ndim) if axis != inner]
        return allocate(node.shape, node.dtype, [*others[1:], *others[:1], inner])


def _weight_of(node: Node) -> tuple[Node, Sequence[int]]:
    """The input that a product reads as vectors, and the order that it would like its innermost axes in."""
    if node.primitive is CONTRACT:
        right = node.inputs[1]
        return right.inputs[0].inputs[0] if right.primitive is PAIR else right, node.attrs["form"].right.order
    if node.primitive is WINOGRAD:
        return node.inputs[1], [int(node.attrs["flipped"])]
    return (node.inputs[0], [1]) if node.primitive is RECURRENCE else (node, [])


def _origin(node: Node) -> Node:
    while node.primitive in (PERMUTE, RESHAPE):
        node = node.inputs[0]
    return node

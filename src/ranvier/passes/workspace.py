"""The state of a graph on its way to kernels: each node's value as an expression, and the kernels so far."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable

from ranvier.core.graph import ITEM, Graph, Node, Shape
from ranvier.core.ops.movement import SLICE
from ranvier.passes.forms import WINOGRAD, WINOGRAD_FILTERS
from ranvier.passes.kernels import Expr, Kernel, Task, load, moved, store, views_of, walk
from ranvier.passes.layout import Preferences, allocate, allocate_like, axis_order
from ranvier.passes.views import Buffer, Unfit, View, common_pieces

# The zeros before and after each axis.
Border = tuple[tuple[int, int], ...]


class Workspace:
    def __init__(self, graph: Graph, lanes: int) -> None:
        self.lanes = lanes
        self.preferences = Preferences(graph)
        self.readers = Counter(source for node in graph.nodes for source in set(node.inputs)) + Counter(graph.roots)
        reads: list[tuple[Node | None, Node]] = [(node, source) for node in graph.nodes for source in node.inputs]
        reads += [(None, root) for root in graph.roots]
        # Winograd convolutions compute their operands a strip at a time, so what only they read is never stored.
        stored = {source for node, source in reads if not node or node.primitive not in (WINOGRAD, WINOGRAD_FILTERS)}
        self.read_in_strips = set(self.readers) - stored
        # The results of recurrences, as (node, index), that are needed at more than their last step.
        items = (source for node, source in reads if source.primitive is ITEM and not _takes_last_step(node, source))
        self.histories = {(item.inputs[0], item.attrs["index"]) for item in items}
        self.values: dict[Node, Expr] = {}
        self.results: dict[Node, list[View]] = {}  # Of the primitives that have several.
        self.copies: dict[Node, list[tuple[View, Border]]] = {}  # Made for contractions, borders included.
        self.kept: set[Buffer | None] = set()  # Buffers that several nodes read, which fusion cannot remove.
        self.tasks: list[Task] = []

    def model(self, node: Node) -> View | None:
        """The view that has most say in how the value of `node` is walked: the largest that it reads."""
        preferred = self.preferences.inner(node)
        return leader(self.values[node], preferred)

    def order(self, node: Node) -> list[int]:
        model = self.model(node)
        return list(range(node.ndim)) if model is None else axis_order(model)

    def write(self, target: View, node: Node, after: frozenset[Buffer] = frozenset()) -> None:
        """Add a kernel that stores the value of `node` in `target`."""
        try:
            common_pieces(node.shape, [target, *views_of(self.values[node])])
        except Unfit:
            self.simple(node)
        self.tasks.append(Kernel(node.shape, [store(target, self.values[node])], after=after))

    def settle(self, node: Node, view: View) -> View:
        """From now on, read `node` from `view`."""
        self.values[node] = load(view)
        self.preferences.choose(node, view.inner)
        if self.readers[node] > 1:
            self.kept.add(view.buffer)
        return view

    def in_memory(self, node: Node) -> View:
        value = self.values[node]
        if value.op == "load" and value.view is not None:
            return value.view
        model = self.model(node)
        target = (
            allocate(node.shape, node.dtype, range(node.ndim)) if model is None else allocate_like(model, node.dtype)
        )
        self.write(target, node)
        return self.settle(node, target)

    def simple(self, node: Node) -> View:
        """`node` in memory, with one stride for each axis."""
        value = self.values[node]
        if value.op == "load" and value.view is not None and value.view.is_simple:
            return value.view
        target = allocate(node.shape, node.dtype, self.order(node))
        self.write(target, node)
        return self.settle(node, target)

    def rearranged(self, node: Node, move: Callable[[View], View]) -> Expr:
        try:
            return moved([self.values[node]], move)[0]
        except Unfit:
            self.simple(node)
            return moved([self.values[node]], move)[0]

    def broadcast(self, node: Node, shape: Shape) -> Expr:
        """The value of `node` stretched to `shape`, computed only once for each of its own elements."""
        if node.shape == shape:
            return self.values[node]
        if math.prod(shape) > node.size:
            self.before_repeating(node)
        return self.rearranged(node, lambda view: view.expand(shape))

    def before_repeating(self, node: Node) -> None:
        value = self.values[node]
        while value.op == "neg":
            value = value.args[0]
        if value.args:
            self.in_memory(node)


def _takes_last_step(reader: Node | None, source: Node) -> bool:
    """Whether `reader` does without earlier steps. To take the only step is to take them all."""
    last = source.shape[0] - 1
    return last > 0 and reader is not None and reader.primitive is SLICE and [*reader.attrs["region"][0]] == [last]


def leader(value: Expr, preferred: int | None = None) -> View | None:
    ranked = [
        (math.prod(view.shape) if expr.op == "gather" else view.footprint, view.inner == preferred, -place, view)
        for place, expr in enumerate(walk([value]))
        if (view := expr.view) is not None and view.buffer is not None and (expr.op == "load" or view.footprint > 1)
    ]
    return max(ranked)[-1] if ranked else None

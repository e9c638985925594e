"""From a graph to kernels, node by node.

Elementwise work and rearrangements build up an expression and cost nothing. A kernel appears where a value has to be
in memory: several nodes read it, or a contraction does. `fuse` then merges neighbouring kernels.
"""

from __future__ import annotations

from typing import NamedTuple

from ranvier.core.dtypes import bool_
from ranvier.core.graph import Graph, Node
from ranvier.core.ops.recurrence import RECURRENCE
from ranvier.passes.kernels import Task, load, walk
from ranvier.passes.layout import allocate, allocate_like
from ranvier.passes.operands import is_argument
from ranvier.passes.recurrences import lower_recurrence
from ranvier.passes.rules import RULES, lower_elementwise, lower_on_host
from ranvier.passes.views import Buffer, View, row_major, strided
from ranvier.passes.workspace import Workspace

_LONGEST_EXPRESSION = 64
_CHEAP = frozenset(
    {"load", "gather", "literal", "position", "add", "sub", "mul", "neg", "relu", "lt", "le", "eq", "cast"}
)


class Lowered(NamedTuple):
    tasks: list[Task]
    arguments: list[View]  # The graph's inputs, then its outputs.
    status: Buffer | None  # Holds the graph's condition.


def lower(graph: Graph, lanes: int, bfloat16: bool) -> Lowered:
    work = Workspace(graph, lanes)
    arguments = _bind_inputs(work, graph)
    for node in graph.nodes:
        if node.primitive is RECURRENCE:
            lower_recurrence(work, node, bfloat16)
            continue
        rule = RULES.get(node.primitive, lower_elementwise if node.primitive.elementwise else lower_on_host)
        work.values[node] = rule(work, node)
        if not _can_wait(work, node):
            work.in_memory(node)
    for position, node in enumerate(graph.outputs, len(graph.inputs)):
        view = allocate(node.shape, node.dtype, work.order(node)) if position in graph.free else None
        arguments.append(_argument(position, node, view))
        work.write(arguments[-1], node)
    status = None
    if graph.condition is not None:
        status = Buffer(1, bool_)
        work.write(row_major(status, graph.condition.shape), graph.condition)
    _update_state(work, graph, arguments, frozenset([status] if status else []))
    return Lowered(work.tasks, arguments, status)


def _bind_inputs(work: Workspace, graph: Graph) -> list[View]:
    given, arguments = dict(graph.strides), []
    for position, node in enumerate(graph.inputs):
        view = work.preferences.allocate_state(node) if position in graph.free else None
        if position in given and position not in graph.free:
            extent = 1 + sum((size - 1) * stride for size, stride in zip(node.shape, given[position]))
            view = strided(Buffer(extent, node.dtype), node.shape, given[position])
        arguments.append(_argument(position, node, view))
        work.values[node] = load(arguments[-1])
        work.kept.add(arguments[-1].buffer)
    for position, _ in graph.updates:
        work.preferences.choose(graph.inputs[position], arguments[position].inner)
    return arguments


def _argument(position: int, node: Node, view: View | None) -> View:
    view = view or row_major(Buffer(node.size, node.dtype), node.shape)
    assert view.buffer is not None
    view.buffer.argument = position
    return view


def _update_state(work: Workspace, graph: Graph, arguments: list[View], after: frozenset[Buffer]) -> None:
    """Compute every new value into scratch, then copy it in. Fusion drops each copy that is safe to drop."""
    copies = []
    for position, node in graph.updates:
        value = work.values[node]
        if value.op != "load" or is_argument(value):
            scratch = allocate_like(arguments[position], node.dtype)
            work.write(scratch, node)
            work.settle(node, scratch)
        copies.append((arguments[position], node))
    for target, node in copies:
        work.write(target, node, after)


def _can_wait(work: Workspace, node: Node) -> bool:
    """Whether to leave the value of `node` for its readers to compute."""
    parts = walk([work.values[node]])
    if work.readers[node] <= 1 or node in work.read_in_strips:
        return len(parts) <= _LONGEST_EXPRESSION
    large = [e.view for e in parts if e.op == "load" and e.view is not None and e.view.footprint == node.size]
    if len(parts) == 1:
        work.kept.update(view.buffer for view in large)
        return True
    # Redoing a little arithmetic on a tensor that is in memory anyway is cheaper than storing a second tensor.
    is_cheap = len(parts) <= 10 and all(part.op in _CHEAP for part in parts)
    return is_cheap and len(large) <= 1 and all(view.buffer in work.kept for view in large)

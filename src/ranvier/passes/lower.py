"""From a graph to kernels, node by node.

Elementwise work and rearrangements build up an expression and cost nothing. A kernel appears where a value has to be
in memory: several nodes read it, or a contraction does. `fuse` then merges neighbouring kernels.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ranvier.core.dtypes import bool_, int32, int64
from ranvier.core.graph import ITEM, LITERAL, Graph, Node, Primitive, Shape
from ranvier.core.ops.creation import COUNT
from ranvier.core.ops.indexing import PUT, TAKE
from ranvier.core.ops.movement import CONCATENATE, EXPAND, FOLD, OVERWRITE, PERMUTE, RESHAPE, SLICE, UNFOLD, along
from ranvier.core.ops.recurrence import RECURRENCE
from ranvier.core.ops.reduction import MAX, SUM
from ranvier.passes.contractions import lower_contraction
from ranvier.passes.forms import CONTRACT, WINOGRAD, WINOGRAD_FILTERS
from ranvier.passes.kernels import Expr, HostCall, Kernel, Task, load, moved, number, operation, store, views_of, walk
from ranvier.passes.layout import allocate, allocate_like
from ranvier.passes.operands import is_argument
from ranvier.passes.recurrences import lower_recurrence
from ranvier.passes.totals import lower_total
from ranvier.passes.views import Affine, Buffer, Unfit, View, common_pieces, loop, row_major, strided
from ranvier.passes.winograd import lower_winograd, lower_winograd_filters
from ranvier.passes.workspace import Workspace

_LONGEST_EXPRESSION = 64
_MOST_OVERLAPS = 12  # Of windows on one element, since the code to fold them grows as the square of this.
_CHEAP = frozenset(
    {"load", "gather", "literal", "position", "add", "sub", "mul", "neg", "relu", "lt", "le", "eq", "cast"}
)


class Lowered(NamedTuple):
    tasks: list[Task]
    arguments: list[View]  # The graph's inputs, then its outputs.
    status: Buffer | None  # Holds the graph's condition.


def lower(graph: Graph, lanes: int, bfloat16: bool) -> Lowered:
    work = Workspace(graph, lanes)
    given = dict(graph.strides)
    arguments = []
    for position, node in enumerate(graph.inputs):
        view = work.preferences.allocate_state(node) if position in graph.free else None
        if position in given and position not in graph.free:
            extent = 1 + sum((size - 1) * stride for size, stride in zip(node.shape, given[position]))
            view = strided(Buffer(extent, node.dtype), node.shape, given[position])
        arguments.append(_argument(position, node, view))
    for node, view in zip(graph.inputs, arguments):
        work.values[node] = load(view)
        work.kept.add(view.buffer)
    for position, _ in graph.updates:
        work.preferences.choose(graph.inputs[position], arguments[position].inner)
    for node in graph.nodes:
        if node.primitive is RECURRENCE:
            lower_recurrence(work, node, bfloat16)
            continue
        work.values[node] = _RULES.get(node.primitive, _elementwise if node.primitive.elementwise else _on_host)(
            work, node
        )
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


def _fitted(work: Workspace, shape: Shape, sources: tuple[Node, ...], read: Callable[[], list[Expr]]) -> list[Expr]:
    """`read()`, after copying `sources` if their layouts split some axis in ways that no one loop nest can follow."""
    values = read()
    try:
        common_pieces(shape, views_of(*values))
    except Unfit:
        for source in sources:
            work.simple(source)
        return read()
    return values


def _elementwise(work: Workspace, node: Node) -> Expr:
    args = _fitted(work, node.shape, node.inputs, lambda: [work.broadcast(x, node.shape) for x in node.inputs])
    return operation(node, *args)


def _count(work: Workspace, node: Node) -> Expr:
    place = Expr("position", int32 if node.size < 2**31 else int64, view=row_major(None, node.shape))
    return place if node.dtype == place.dtype else Expr("cast", node.dtype, place)


def _reshape(work: Workspace, node: Node) -> Expr:
    (source,) = node.inputs
    try:
        [value] = moved([work.values[source]], lambda view: view.reshape(node.shape))
        common_pieces(node.shape, views_of(value))
    except Unfit:
        plain = row_major(Buffer(node.size, node.dtype), source.shape)
        work.write(plain, source)
        return load(plain.reshape(node.shape))
    return value


def _unfold(work: Workspace, node: Node) -> Expr:
    (source,), dim = node.inputs, node.attrs["dim"]
    index = [loop(axis) for axis in range(source.ndim)]
    index[dim] = Affine(0, ((dim, node.attrs["step"]), (source.ndim, 1)))
    work.before_repeating(source)
    return work.rearranged(source, lambda view: view.remap(node.shape, index))


def _fold(work: Workspace, node: Node) -> Expr:
    """One kernel for each run of positions, `step` apart, that the same taps fall on."""
    (source,), dim, step = node.inputs, node.attrs["dim"], node.attrs["step"]
    windows, taps = source.shape[dim], source.shape[-1]
    if taps > _MOST_OVERLAPS * step:
        return _on_host(work, node)
    target = allocate(node.shape, node.dtype, [axis for axis in work.order(source) if axis < node.ndim])
    for phase in range(step):
        places, overlaps = range(node.shape[dim])[phase::step], range(len(range(phase, taps, step)))
        edges = {min(edge, len(places)) for back in overlaps for edge in (back, windows + back)}
        for start, stop in itertools.pairwise(sorted({0, len(places), *edges})):
            part, total = target.slice(along(node.shape, dim, places[start:stop])), number(0, node.dtype)
            for back in (back for back in overlaps if 0 <= start - back < windows):
                index = [loop(axis, offset=(start - back) * (axis == dim)) for axis in range(node.ndim)]
                tap = partial(View.remap, shape=part.shape, index=[*index, Affine(back * step + phase, ())])
                term = work.rearranged(source, tap)
                total = term if total.equals(0) else Expr("add", node.dtype, total, term)
            work.tasks.append(Kernel(part.shape, [store(part, total)]))
    return load(work.settle(node, target))


def _to_amend(work: Workspace, node: Node, order: list[int]) -> tuple[View, frozenset[Buffer]]:
    """Memory that holds the first input of `node` and may be written over."""
    base = node.inputs[0]
    value = work.values[base]
    if base.primitive in (OVERWRITE, PUT) and work.readers[base] == 1 and base not in node.inputs[1:]:
        target = work.simple(base)
    else:
        target = allocate(node.shape, node.dtype, work.order(base) if views_of(value) else order)
        work.write(target, base)
    assert target.buffer is not None
    return target, frozenset([target.buffer])


def _overwrite(work: Workspace, node: Node) -> Expr:
    values = node.inputs[1]
    target, after = _to_amend(work, node, work.order(values))
    work.write(target.slice(node.attrs["region"]), values, after)
    return load(work.settle(node, target))


def _concatenate(work: Workspace, node: Node) -> Expr:
    dim, start = node.attrs["dim"], 0
    order = work.order(max(node.inputs, key=lambda part: part.size))
    if all(part.shape[dim] == 1 for part in node.inputs):
        order = [dim, *(axis for axis in order if axis != dim)]  # Stacked tensors each stay contiguous.
    target = allocate(node.shape, node.dtype, order)
    for part in node.inputs:
        work.write(target.slice(along(node.shape, dim, range(start, start + part.shape[dim]))), part)
        start += part.shape[dim]
    return load(work.settle(node, target))


def _first_row(table: View, shape: Shape, leading: int) -> View:
    return table.remap(shape, [Affine(0, ()), *(loop(leading + axis) for axis in range(len(table.axes) - 1))])


def _row_numbers(work: Workspace, rows: Node, shape: Shape) -> Expr:
    return work.rearranged(rows, lambda view: view.remap(shape, [loop(axis) for axis in range(rows.ndim)]))


def _take(work: Workspace, node: Node) -> Expr:
    source, rows = node.inputs
    table = work.simple(source)
    view, detail = _first_row(table, node.shape, rows.ndim), (source.shape[0], table.strides[0])
    return Expr("gather", node.dtype, _row_numbers(work, rows, node.shape), view=view, detail=detail)


def _put(work: Workspace, node: Node) -> Expr:
    """The row numbers are the kernel's depth, which one thread walks in order, so that repeated rows are safe."""
    _, rows, values = node.inputs
    target, after = _to_amend(work, node, list(range(node.ndim)))
    args = _fitted(
        work, values.shape, (rows, values), lambda: [work.values[values], _row_numbers(work, rows, values.shape)]
    )
    op, detail = "scatter_add" if node.attrs["accumulate"] else "scatter", (node.shape[0], target.strides[0])
    scatter = Expr(op, node.dtype, *args, view=_first_row(target, values.shape, rows.ndim), detail=detail)
    order = [*range(rows.ndim, values.ndim), *range(rows.ndim)]
    inner = moved([scatter], lambda view: view.permute(order))
    work.tasks.append(Kernel(node.shape[1:], [], rows.shape, inner, after=after))
    return load(work.settle(node, target))


def _on_host(work: Workspace, node: Node) -> Expr:
    target = row_major(Buffer(math.prod(node.shape), node.dtype), node.shape)
    work.tasks.append(HostCall(node, [work.simple(source) for source in node.inputs], target))
    return load(work.settle(node, target))


_RULES: dict[Primitive, Callable[[Workspace, Node], Expr]] = {
    LITERAL: lambda work, node: operation(node),
    COUNT: _count,
    ITEM: lambda work, node: load(work.settle(node, work.results[node.inputs[0]][node.attrs["index"]])),
    RESHAPE: _reshape,
    PERMUTE: lambda work, node: work.rearranged(node.inputs[0], lambda view: view.permute(node.attrs["order"])),
    EXPAND: lambda work, node: work.broadcast(node.inputs[0], node.shape),
    SLICE: lambda work, node: work.rearranged(node.inputs[0], lambda view: view.slice(node.attrs["region"])),
    UNFOLD: _unfold,
    FOLD: _fold,
    OVERWRITE: _overwrite,
    CONCATENATE: _concatenate,
    TAKE: _take,
    PUT: _put,
    SUM: lower_total,
    MAX: lower_total,
    CONTRACT: lower_contraction,
    WINOGRAD: lower_winograd,
    WINOGRAD_FILTERS: lower_winograd_filters,
}

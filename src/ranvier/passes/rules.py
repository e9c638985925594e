"""For each primitive, its value as an expression, and any kernels that must run before that can be read."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import partial

from ranvier.core.dtypes import int32, int64
from ranvier.core.graph import ITEM, LITERAL, Node, Primitive, Shape
from ranvier.core.ops.creation import COUNT
from ranvier.core.ops.indexing import PUT, TAKE
from ranvier.core.ops.movement import CONCATENATE, EXPAND, FOLD, OVERWRITE, PERMUTE, RESHAPE, SLICE, UNFOLD, along
from ranvier.core.ops.reduction import MAX, SUM
from ranvier.passes.contractions import lower_contraction
from ranvier.passes.forms import CONTRACT, WINOGRAD, WINOGRAD_FILTERS
from ranvier.passes.kernels import Expr, HostCall, Kernel, load, moved, number, operation, store, views_of
from ranvier.passes.layout import allocate
from ranvier.passes.totals import lower_total
from ranvier.passes.views import Affine, Buffer, Unfit, View, common_pieces, loop, row_major
from ranvier.passes.winograd import lower_winograd, lower_winograd_filters
from ranvier.passes.workspace import Workspace

_MOST_OVERLAPS = 12  # Of windows on one element, since the code to fold them grows as the square of this.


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


def lower_elementwise(work: Workspace, node: Node) -> Expr:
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
        return lower_on_host(work, node)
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


def lower_on_host(work: Workspace, node: Node) -> Expr:
    target = row_major(Buffer(math.prod(node.shape), node.dtype), node.shape)
    work.tasks.append(HostCall(node, [work.simple(source) for source in node.inputs], target))
    return load(work.settle(node, target))


RULES: dict[Primitive, Callable[[Workspace, Node], Expr]] = {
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

"""Kernels for sums and maxima. Long ones are cut into chunks, for threads, for the cache and for accuracy.

The chunks depend on shapes alone, so a result does not depend on the number of threads.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

from ranvier.core.graph import Node, Shape
from ranvier.core.ops.reduction import SUM
from ranvier.passes.kernels import Expr, Kernel, Limit, load, moved, store, views_of, walk
from ranvier.passes.layout import allocate, allocate_like, axis_order
from ranvier.passes.views import Affine, View, common_pieces, loop, row_major, run_crosswise
from ranvier.passes.workspace import Workspace, leader

_CHUNK_ELEMENTS = 16384  # Of input, so that a chunk stays in the first or second level of cache.
_FEWEST_TERMS = 64  # In a chunk, so that partial results are far smaller than the input.
_MOST_TERMS = 65536  # In one running total of a whole vector, before rounding errors build up.
_TERMS_A_LANE = 1024  # In a chunk of a very long sum, so that narrow vectors round no worse than wide ones.


class Total(NamedTuple):
    """`op` of `term` over `depth`, for each element of `shape`."""

    op: str
    term: Expr
    shape: Shape
    depth: Shape
    limits: tuple[Limit, ...] = ()
    lane: int | None = None

    def moved(self, move: Callable[[View], View], shape: Shape, depth: Shape, lane: int | None) -> Total:
        limits = tuple(Limit(move(limit.view), limit.size) for limit in self.limits)
        return Total(self.op, moved([self.term], move)[0], shape, depth, limits, lane)

    def in_memory_order(self, model: View) -> Total:
        """The same total, with one stride for each axis of its depth, and those in the order of `model`."""
        outer = len(self.shape)
        pieces = common_pieces(self.shape + self.depth, views_of(self.term))[outer:]
        sizes = (*self.shape, *(size for axis in pieces for size in axis))
        strides = model.reshape(sizes).strides
        order = [*range(outer), *sorted(range(outer, len(sizes)), key=lambda axis: -abs(strides[axis]))]
        lane = self.lane
        if lane is not None and lane >= outer:
            lane = order.index(outer + sum(map(len, pieces[: lane - outer + 1])) - 1)
        depth = tuple(sizes[axis] for axis in order[outer:])
        return self.moved(lambda view: view.reshape(sizes).permute(order), self.shape, depth, lane)

    def chunks(self, start: int, count: int, length: int) -> Total:
        """`count` partial totals as a new first axis, each over `length` positions of the first axis of the depth."""
        outer = len(self.shape)
        shape, depth = (count, *self.shape), (length, *self.depth[1:])
        index = [loop(axis + 1) for axis in range(outer + len(depth))]
        index[outer] = Affine(start, ((0, length), (outer + 1, 1)))
        lane = None if self.lane is None else self.lane + 1
        parts = self.moved(lambda view: view.remap(shape + depth, index), shape, depth, lane)
        if length > 1 or len(depth) == 1 or lane == outer + 1:
            return parts
        # Without the axis that is used up, the next one can be cut in turn.
        lane = lane and lane - (lane > outer)
        return parts.moved(lambda view: view.reshape(shape + depth[1:]), shape, depth[1:], lane)


def add_total(work: Workspace, total: Total, target: View, chunks: int = 1) -> None:
    """Add the kernels that store `total` in `target`, through about `chunks` partial results."""
    if chunks <= 1 or not total.depth or total.depth[0] == 1:
        value = Expr(total.op, total.term.dtype, total.term)
        kernel = Kernel(total.shape, [store(target, value)], total.depth, limits=list(total.limits), lane=total.lane)
        work.tasks.append(kernel)
        return
    size = total.depth[0]
    length = _even_length(size, chunks, unit=work.lanes if len(total.depth) == 1 and size > 64 * chunks else 1)
    whole, rest = divmod(size, length)
    partials = _stacked(target, whole + bool(rest))
    for first, count, terms in [(0, whole, length), (whole, 1, rest)]:
        if terms:
            part = total.chunks(first * length, count, terms)
            place = partials.slice([range(first, first + count), *map(range, total.shape)])
            if total.op == "product":
                add_total(work, part, place, chunks // size)
            else:
                _add_plain_total(work, part, place)
    across = partials.permute([*range(1, len(total.shape) + 1), 0])
    combine = Total("max" if total.op == "max" else "sum", load(across), total.shape, partials.shape[:1])
    _add_plain_total(work, combine, target)


def _even_length(size: int, chunks: int, unit: int) -> int:
    """About `size / chunks`, in whole units, and dividing `size` if something near does."""
    ideal = -(-size // (chunks * unit))
    nearby = sorted(range(-(-ideal // 2), min(2 * ideal, size // (2 * unit)) + 1), key=lambda units: abs(units - ideal))
    return unit * next((units for units in nearby[:256] if size % (units * unit) == 0), ideal)


def _stacked(model: View, count: int) -> View:
    """Memory for `count` tensors laid out like `model`."""
    assert model.buffer is not None
    sizes = tuple(run.size for run in model.runs)
    order = [0, *(axis + 1 for axis in axis_order(model.reshape(sizes)))]
    return allocate((count, *sizes), model.buffer.dtype, order).reshape((count, *model.shape))


def _add_plain_total(work: Workspace, total: Total, target: View) -> None:
    model, chunks = leader(total.term), 1
    if model is not None:
        total = total.in_memory_order(model)
        model = leader(total.term)
    terms, outputs, outer = math.prod(total.depth), math.prod(total.shape), len(total.shape)
    if model is not None and total.depth:
        is_outermost = all(abs(run.stride) <= abs(model.strides[outer]) for runs in model.axes[:outer] for run in runs)
        # With outputs in the lanes each total is one running sum, and few outputs make short chunks cheap.
        longest = _MOST_TERMS if (model.inner or 0) >= outer else 4096 if outputs >= 8 else 512
        if terms > longest or (terms >= 8 * _FEWEST_TERMS and (is_outermost or outputs < 8)):
            chunks = max(min(terms * outputs // _CHUNK_ELEMENTS, terms // _FEWEST_TERMS), -(-terms // longest))
            chunks = max(chunks, terms // (_TERMS_A_LANE * work.lanes) * (terms > longest))
    elif terms > _MOST_TERMS and total.depth[0] > 1:
        chunks = -(-terms // _MOST_TERMS)
    add_total(work, total, target, chunks)


def lower_total(work: Workspace, node: Node) -> Expr:
    (source,), dims = node.inputs, node.attrs["dims"]
    kept = [axis for axis in range(source.ndim) if axis not in dims]
    shape, depth = tuple(source.shape[axis] for axis in kept), tuple(source.shape[axis] for axis in dims)
    if run_crosswise(views_of(work.values[source])):
        work.in_memory(source)  # Only elementwise kernels transpose well.
    term = work.rearranged(source, lambda view: view.permute([*kept, *dims]))
    model = leader(term)
    if _is_small_window(term, model, shape, depth):
        return _written_out(term, node, depth)
    first = row_major(None, shape) if model is None else model._replace(axes=model.axes[: len(shape)])
    target = allocate_like(first, node.dtype)
    _add_plain_total(work, Total("sum" if node.primitive is SUM else "max", term, shape, depth), target)
    return load(work.settle(node, target.reshape(node.shape)))


def _is_small_window(term: Expr, model: View | None, shape: Shape, depth: Shape) -> bool:
    """Whether to write the terms out, which makes pooling elementwise, and so free to fuse."""
    count = math.prod(depth)
    across_lanes = model is not None and (model.inner or 0) >= len(shape)
    return count <= (4 if across_lanes else 9) and count * len(walk([term])) <= 100


def _written_out(term: Expr, node: Node, depth: Shape) -> Expr:
    dims = node.attrs["dims"]
    kept = [loop(axis) for axis in range(node.ndim) if axis not in dims]
    places = itertools.product(*([Affine(position, ()) for position in range(size)] for size in depth))
    terms = [moved([term], partial(View.remap, shape=node.shape, index=[*kept, *place]))[0] for place in places]
    return reduce(lambda a, b: Expr("add" if node.primitive is SUM else "maximum", node.dtype, a, b), terms)

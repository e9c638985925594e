"""Kernels for contractions: which loop goes into the vector lanes, and the copies that this choice needs.

Output channels suit most layers, the batch suits narrow ones, and a summed loop suits few outputs. Each loop is
costed in rough cycles, and the cheapest wins.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from ranvier.core.graph import Node, Shape
from ranvier.passes.decompose import Contraction, Factor
from ranvier.passes.kernels import Expr, Limit, load
from ranvier.passes.layout import allocate_for_lanes
from ranvier.passes.totals import Total, add_total
from ranvier.passes.views import Affine, Unfit, View, common_pieces, strided
from ranvier.passes.workspace import Border, Workspace

_COPY_CYCLES, _TRANSPOSE_CYCLES, _HORIZONTAL_CYCLES = 300, 0.35, 6  # A kernel, an element, an output.
_CHUNK_BYTES = 256 * 1024  # Of both factors, so that they stay in the second level of cache while they are reused.
_LARGEST_SPLIT_OUTPUT = 65536
_WORTH_SKIPPING = 0.07  # The share of terms that are padding.


class _Operand(NamedTuple):
    node: Node
    factor: Factor
    sizes: Shape

    def axes_moved_by(self, lane: int) -> list[tuple[int, int]]:
        index = enumerate(self.factor.index)
        return [(axis, step) for axis, position in index for loop, step in position.terms if loop == lane]

    def lane_axis(self, lane: int | None) -> int | None:
        return next((axis for axis, _ in self.axes_moved_by(lane)), None) if lane is not None else None

    @property
    def border(self) -> Border:
        bounds = [position.bounds(self.sizes) for position in self.factor.index]
        return tuple((max(0, -low), max(0, high + 1 - size)) for (low, high), size in zip(bounds, self.node.shape))


def _fills_lanes(view: View, axis: int | None, lanes: int) -> bool:
    if axis is None:
        return True
    runs = view.axes[axis]
    return bool(runs) and runs[-1].stride == 1 and (len(runs) == 1 or runs[-1].size % lanes == 0)


def _cost(work: Workspace, node: Node, operands: list[_Operand], lane: int) -> float:
    sizes = operands[0].sizes
    moves = [operand.axes_moved_by(lane) for operand in operands]
    if any(len(move) > 1 or (move and move[0][1] != 1) for move in moves):
        return math.inf
    cycles = math.prod(sizes) / sizes[lane] * math.ceil(sizes[lane] / work.lanes) / 2
    if lane >= node.ndim:
        cycles = 1.2 * cycles + _HORIZONTAL_CYCLES * node.size
    else:
        cycles *= 2 if all(moves) else 1  # No loaded vector is used twice.
        if work.preferences.inner(node) not in (None, lane):
            cycles += _COPY_CYCLES + 1.2 * _TRANSPOSE_CYCLES * node.size
    for operand in operands:
        axis, model = operand.lane_axis(lane), work.model(operand.node)
        views = [view for view, _ in work.copies.get(operand.node, [])] + ([] if model is None else [model])
        if views and not any(_fills_lanes(view, axis, work.lanes) for view in views):
            cycles += _COPY_CYCLES + _TRANSPOSE_CYCLES * operand.node.size
    return cycles


def _read(operand: _Operand, view: View, border: Border) -> View:
    index = [Affine(offset + low, terms) for (offset, terms), (low, _) in zip(operand.factor.index, border)]
    return view.remap(operand.sizes, index)


def _is_argument(value: Expr) -> bool:
    return value.view is not None and value.view.buffer is not None and value.view.buffer.argument is not None


def _placed(work: Workspace, operand: _Operand, lane: int | None, simple: bool) -> View:
    """The operand over all loops, read from memory that has its border of zeros and its lane axis innermost."""
    node, needed, axis = operand.node, operand.border, operand.lane_axis(lane)
    model = work.model(node)
    agrees = model is not None and _fills_lanes(model, axis, work.lanes)
    candidates = list(work.copies.get(node, []))
    if not any(map(any, needed)) and (agrees or axis is None):
        candidates.append((work.in_memory(node), needed))
    for view, border in candidates:
        is_wide_enough = all(low >= before and high >= after for (low, high), (before, after) in zip(border, needed))
        if is_wide_enough and _fills_lanes(view, axis, work.lanes) and (view.is_simple or not simple):
            try:
                return _read(operand, view, border)
            except Unfit:
                continue
    inner = model.inner if axis is None and model is not None else axis
    is_whole = inner is not None and len(operand.factor.index[inner].terms) == 1 and needed[inner] == (0, 0)
    shape = tuple(low + size + high for size, (low, high) in zip(node.shape, needed))
    block, zeros = work.lanes if is_whole and not simple else 0, needed if shape != node.shape else None
    padded = allocate_for_lanes(shape, node.dtype, operand.factor.order, inner, block, zeros)
    interior = padded.slice([range(low, low + size) for size, (low, _) in zip(node.shape, needed)])
    work.write(interior, node)
    work.copies.setdefault(node, []).append((padded, needed))
    if agrees and not _is_argument(work.values[node]):
        work.settle(node, interior)  # Later readers use this copy, so the first one need never be stored.
    return _read(operand, padded, needed)


def share_outside(position: Affine, sizes: Shape, size: int) -> float:
    """The share of loop indices at which `position` is not in `range(size)`."""
    steps = [range(0, step * sizes[loop], step) for loop, step in position.terms]
    places = [position.offset + sum(parts) for parts in itertools.product(*steps)]
    return sum(not 0 <= place < size for place in places) / len(places)


def _limits(operand: _Operand) -> list[Limit]:
    limits = []
    for position, size, border in zip(operand.factor.index, operand.node.shape, operand.border):
        if any(border) and share_outside(position, operand.sizes, size) >= _WORTH_SKIPPING:
            steps = [dict(position.terms).get(loop, 0) for loop in range(len(operand.sizes))]
            limits.append(Limit(strided(None, operand.sizes, steps)._replace(offset=position.offset), size))
    return limits


def _chunks(work: Workspace, total: Total, operands: list[_Operand]) -> int:
    """Few outputs from many terms, as in a filter's gradient, go in chunks that fit the cache and keep threads busy."""
    outputs, terms = math.prod(total.shape), math.prod(total.depth)
    vector_terms = terms // work.lanes if total.lane is not None and total.lane >= len(total.shape) else terms
    if outputs > _LARGEST_SPLIT_OUTPUT or vector_terms < 1024:
        return 1
    footprint = sum(operand.node.size * operand.node.dtype.itemsize for operand in operands)
    return min(-(-footprint // _CHUNK_BYTES), vector_terms // 256)


def lower_contraction(work: Workspace, node: Node) -> Expr:
    form: Contraction = node.attrs["form"]
    sizes = form.shape + form.depth
    operands = [_Operand(source, factor, sizes) for source, factor in zip(node.inputs, (form.left, form.right))]
    costs = {lane: _cost(work, node, operands, lane) for lane in reversed(range(len(sizes))) if sizes[lane] > 1}
    lane = min((lane for lane in costs if costs[lane] < math.inf), key=costs.__getitem__, default=None)
    output_lane = lane if lane is not None and lane < node.ndim else work.preferences.inner(node)
    for simple in (False, True):
        views = [_placed(work, operand, lane, simple) for operand in operands]
        block = 0 if simple else work.lanes
        target = allocate_for_lanes(node.shape, node.dtype, range(node.ndim), output_lane, block)
        try:
            common_pieces(sizes, [*views, target])
            break
        except Unfit:
            continue
    limits = tuple(limit for operand in operands for limit in _limits(operand))
    total = Total("product", Expr("mul", node.dtype, *map(load, views)), form.shape, form.depth, limits, lane)
    total = total.in_memory_order(
        max(views, key=lambda view: (lane is not None and view.strides[lane], view.footprint))
    )
    add_total(work, total, target, _chunks(work, total, operands))
    return load(work.settle(node, target))

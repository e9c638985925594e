"""Kernels for contractions: which loop goes into the vector lanes, and the copies that this choice needs.

Output channels suit most layers, the batch suits narrow ones, and a summed loop suits few outputs. Each loop is
costed in rough cycles, and the cheapest wins.
"""

from __future__ import annotations

import math

from ranvier.core.graph import Node
from ranvier.passes.forms import Contraction
from ranvier.passes.kernels import Expr, Limit, load
from ranvier.passes.layout import allocate_for_lanes
from ranvier.passes.operands import Operand, fills_lanes, placed
from ranvier.passes.totals import Total, add_total
from ranvier.passes.views import Unfit, common_pieces, strided
from ranvier.passes.workspace import Workspace

_HORIZONTAL_CYCLES = 7  # To add up the lanes of one output.
_CYCLES_FOR_A_RESULT = 4  # For each vector of outputs, however full, in this kernel and those that read it.
_CHUNK_BYTES = 512 * 1024  # Of both factors, so that they stay in the second level of cache while they are reused.
_SMALL_OUTPUT, _MOST_PARTIAL_SUMS = 2**16, 2**22
_WIDE = 512  # Outputs that each element of a broadcast matrix goes into.
_WORTH_SKIPPING = 0.07  # The share of terms that are padding.


def _transposing(node: Node) -> float:
    """Cycles to copy a tensor into another layout. Each element costs more once the tensor outgrows the cache."""
    return 300 + node.size * min(0.4 + node.size / 500_000, 2)


def _cost(work: Workspace, node: Node, operands: list[Operand], lane: int) -> float:
    sizes = operands[0].sizes
    moves = [operand.axes_moved_by(lane) for operand in operands]
    if any(len(move) > 1 or (move and move[0][1] != 1) for move in moves):
        return math.inf
    cycles = math.prod(sizes) / sizes[lane] * math.ceil(sizes[lane] / work.lanes) / 2
    if lane >= node.ndim:
        cycles = 1.2 * cycles + _HORIZONTAL_CYCLES * node.size
    else:
        cycles *= 2 if all(moves) else 1  # No loaded vector is used twice.
        cycles += _CYCLES_FOR_A_RESULT * node.size / sizes[lane] * math.ceil(sizes[lane] / work.lanes)
        wanted = work.preferences.inner(node)
        if wanted is None and lane != max(axis for axis in range(node.ndim) if sizes[axis] > 1):
            cycles += 0.3 * min(
                _transposing(node), 300 + node.size
            )  # Some later reader may want channels last after all.
        elif wanted not in (None, lane):
            cycles += 1.2 * _transposing(node)
    for operand in operands:
        axis, model = operand.lane_axis(lane), work.model(operand.node)
        views = [view for view, _ in work.copies.get(operand.node, [])] + ([] if model is None else [model])
        if views and not any(fills_lanes(view, axis, work.lanes) for view in views):
            cycles += _transposing(operand.node)
    return cycles


def _contiguous_loop(work: Workspace, operand: Operand, lane: int | None) -> int | None:
    """The loop along which an operand has to be contiguous.

    For one that is broadcast over the lanes there is none, unless it is read often enough to repay a copy that the sum
    need not jump about in. That is soon so for one that has been flattened from channels-last.
    """
    last, model = len(operand.sizes) - 1, work.model(operand.node)
    if lane is None or model is None or operand.axes_moved_by(lane) or operand.sizes[lane] < 8 * work.lanes:
        return lane
    if (axis := operand.lane_axis(last)) is None:
        return lane
    is_flattened = len(model.axes[axis]) > 1 and model.inner == axis and model.strides[axis] > 1
    return last if is_flattened or (operand.node.ndim == 2 and operand.sizes[lane] >= _WIDE) else lane


def _limits(operand: Operand) -> list[Limit]:
    limits = []
    for position, size, border in zip(operand.factor.places, operand.node.shape, operand.border):
        if any(border) and position.share_outside(operand.sizes, size) >= _WORTH_SKIPPING:
            steps = [dict(position.terms).get(loop, 0) for loop in range(len(operand.sizes))]
            limits.append(Limit(strided(None, operand.sizes, steps)._replace(offset=position.offset), size))
    return limits


def _chunks(work: Workspace, total: Total, operands: list[Operand]) -> int:
    """Few outputs from many terms, as in a filter's gradient, go in chunks that fit the cache and keep threads busy."""
    outputs, terms = math.prod(total.shape), math.prod(total.depth)
    vector_terms = terms // work.lanes if total.lane is not None and total.lane >= len(total.shape) else terms
    # Terms in a chunk, to repay storing its partial sums, and perhaps no longer skipping those that are padding.
    fewest = 256 if outputs <= _SMALL_OUTPUT else 1024 if total.limits else 512
    if vector_terms < 4 * fewest:
        return 1
    footprint = sum(operand.node.size * operand.node.dtype.itemsize for operand in operands)
    return min(-(-footprint // _CHUNK_BYTES), vector_terms // fewest, _MOST_PARTIAL_SUMS // outputs)


def lower_contraction(work: Workspace, node: Node) -> Expr:
    form: Contraction = node.attrs["form"]
    sizes = form.shape + form.depth
    operands = [Operand(source, factor, sizes) for source, factor in zip(node.inputs, (form.left, form.right))]
    costs = {lane: _cost(work, node, operands, lane) for lane in reversed(range(len(sizes))) if sizes[lane] > 1}
    lane = min((lane for lane in costs if costs[lane] < math.inf), key=costs.__getitem__, default=None)
    output_lane = lane if lane is not None and lane < node.ndim else work.preferences.inner(node)
    for simple in (False, True):
        views = [placed(work, operand, _contiguous_loop(work, operand, lane), simple) for operand in operands]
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

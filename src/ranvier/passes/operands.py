"""Putting the factors of a contraction where its loops can read them: bordered by zeros, one axis in the lanes."""

from __future__ import annotations

from typing import NamedTuple

from ranvier.core.graph import Node, Shape
from ranvier.passes.forms import Factor
from ranvier.passes.kernels import Expr
from ranvier.passes.layout import allocate_for_lanes
from ranvier.passes.views import Affine, Unfit, View
from ranvier.passes.workspace import Border, Workspace


class Operand(NamedTuple):
    node: Node
    factor: Factor
    sizes: Shape  # Of the loops.

    def axes_moved_by(self, lane: int | None) -> list[tuple[int, int]]:
        """Each axis of the tensor that a loop moves along, and by how much."""
        index = enumerate(self.factor.places)
        return [(axis, step) for axis, position in index for loop, step in position.terms if loop == lane]

    def lane_axis(self, lane: int | None) -> int | None:
        return next((axis for axis, _ in self.axes_moved_by(lane)), None)

    @property
    def border(self) -> Border:
        bounds = [position.bounds(self.sizes) for position in self.factor.places]
        return tuple((max(0, -low), max(0, high + 1 - size)) for (low, high), size in zip(bounds, self.node.shape))

    def read(self, view: View, border: Border) -> View:
        index = [Affine(offset + low, terms) for (offset, terms), (low, _) in zip(self.factor.places, border)]
        return view.remap(self.sizes, index)


def bordered(shape: Shape, border: Border) -> Shape:
    return tuple(low + size + high for size, (low, high) in zip(shape, border))


def interior(view: View, border: Border) -> View:
    return view.slice([range(low, size - high) for size, (low, high) in zip(view.shape, border)])


def fills_lanes(view: View, axis: int | None, lanes: int) -> bool:
    if axis is None:
        return True
    runs = view.axes[axis]
    return bool(runs) and runs[-1].stride == 1 and (len(runs) == 1 or runs[-1].size % lanes == 0)


def placed(work: Workspace, operand: Operand, lane: int | None, simple: bool) -> View:
    """The operand over all loops, copied if need be. `simple` asks for memory with one stride for each axis."""
    node, needed, axis = operand.node, operand.border, operand.lane_axis(lane)
    model = work.model(node)
    agrees = model is not None and fills_lanes(model, axis, work.lanes)
    candidates = list(work.copies.get(node, []))
    if not any(map(any, needed)) and (agrees or axis is None):
        candidates.append((work.in_memory(node), needed))
    for view, border in candidates:
        is_wide_enough = all(low >= before and high >= after for (low, high), (before, after) in zip(border, needed))
        if is_wide_enough and fills_lanes(view, axis, work.lanes) and (view.is_simple or not simple):
            try:
                return operand.read(view, border)
            except Unfit:
                continue
    inner = model.inner if axis is None and model is not None else axis
    is_whole = inner is not None and len(operand.factor.places[inner].terms) == 1 and needed[inner] == (0, 0)
    shape = bordered(node.shape, needed)
    block, zeros = work.lanes if is_whole and not simple else 0, needed if shape != node.shape else None
    padded = allocate_for_lanes(shape, node.dtype, operand.factor.order, inner, block, zeros)
    work.write(interior(padded, needed), node)
    work.copies.setdefault(node, []).append((padded, needed))
    if agrees and not is_argument(work.values[node]):
        # Later readers use this copy, so the first one need never be stored.
        work.settle(node, interior(padded, needed))
    return operand.read(padded, needed)


def is_argument(value: Expr) -> bool:
    return value.view is not None and value.view.buffer is not None and value.view.buffer.argument is not None

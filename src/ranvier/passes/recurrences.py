"""Kernels for the recurrence primitive. Rows of a batch are independent, so each block of them runs all steps alone."""

from __future__ import annotations

import math
from functools import partial

from ranvier.core.dtypes import uint32
from ranvier.core.graph import Node, Shape
from ranvier.core.ops.movement import along
from ranvier.core.ops.recurrence import Cell, grouped, result_shapes
from ranvier.passes.kernels import Expr, Kernel, Sweep, load, moved, operation, product, store, views_of
from ranvier.passes.layout import allocate
from ranvier.passes.views import Affine, View, loop
from ranvier.passes.workspace import Workspace

_FEWEST_ROWS, _MOST_ROWS = 4, 16  # In a block. More rows reuse each loaded weight; more blocks occupy more threads.


def _rows_in_a_block(batch: int) -> int:
    sizes = [rows for rows in range(_FEWEST_ROWS, min(_MOST_ROWS, batch // 2) + 1) if batch % rows == 0]
    return max(sizes, key=lambda rows: (batch // rows % 2 == 0, rows), default=batch)


def _row_major(work: Workspace, node: Node) -> View:
    """`node` in memory with its last axis contiguous or constant."""
    view = work.simple(node)
    if view.strides[-1] not in (0, 1):
        view = allocate(node.shape, node.dtype, range(node.ndim))
        work.write(view, node)
    return view


def lower_recurrence(work: Workspace, node: Node, bfloat16: bool) -> None:
    cell: Cell = node.attrs["cell"]
    [weight], inputs, initial = grouped(node.inputs, [1, len(cell.inputs), len(cell.states)])
    shapes = result_shapes(node.inputs, cell)
    results = (_history(shape, node, is_kept=(node, index) in work.histories) for index, shape in enumerate(shapes))
    [products], states, activations = grouped(results, [1, len(cell.states), len(cell.activations)])
    steps, batch, _, width = products.shape
    rows = _rows_in_a_block(batch)
    outer = (batch // rows, steps, rows)

    def member(group: View, k: int, delay: int = 0) -> View:
        return group.remap((*outer, width), [loop(1, offset=delay), _row(rows), Affine(k, ()), loop(3)])

    def members(group: View, delay: int = 0) -> list[View]:
        return [member(group, k, delay) for k in range(group.shape[2])]

    def sequence(source: Node) -> list[Expr]:
        """An input's members, which the cell computes itself if they are not in memory and lie conveniently."""
        value = work.values[source]
        if not all(view.is_simple and view.strides[-1] in (0, 1) for view in views_of(value)):
            value = load(_row_major(work, source))
        return [moved([value], partial(member, k=k))[0] for k in range(source.shape[2])]

    arguments = [
        *map(load, members(products)),
        *(value for source in inputs for value in sequence(source)),
        *(load(view) for group in states for view in members(group)),
    ]
    values = dict(zip(cell.graph.inputs, arguments))
    for part in cell.graph.nodes:
        values[part] = operation(part, *(values[source] for source in part.inputs))
    updates = grouped((values[output] for output in cell.graph.outputs), cell.states)

    def is_read(position: int) -> bool:
        return any(view.buffer is states[position].buffer for new in updates for view in views_of(*new))

    stores = []
    for position, (start, new) in enumerate(zip(initial, updates)):
        twin = next(
            (p for p in range(position) if updates[p] == new and initial[p] is start and states[p].strides[0]), None
        )
        if twin is not None and not is_read(position):  # As with the gradients of two terms that the cell adds.
            states[position] = states[twin]
            continue
        first = states[position].slice([range(1), *map(range, start.shape)]).reshape(start.shape)
        work.write(first, start)
        stores += [store(view, value) for view, value in zip(members(states[position], delay=1), new)]
    for index, (part, group) in enumerate(zip(cell.activations, activations), 1 + len(states)):
        if (node, index) in work.histories:
            stores.append(store(member(group, 0), values[part]))
    multiply = _product(work, states[0], weight, products, outer, bfloat16)
    work.tasks.append(Sweep([*multiply, Kernel((*outer, width), stores)], fixed=2, independent=1))
    work.results[node] = [products, *states, *activations]


def _row(rows: int) -> Affine:
    return Affine(0, ((0, rows), (2, 1)))


def _history(shape: Shape, node: Node, is_kept: bool) -> View:
    """Memory for a group over time, with its members side by side as the matrix product needs them.

    If nothing else reads the group, or only its last step, each step writes over the last.
    """
    steps = shape[0] if is_kept else 1
    return (
        allocate((steps, shape[1], math.prod(shape[2:])), node.dtype, range(3))
        .reshape((steps, *shape[1:]))
        .expand(shape)
    )


def _product(
    work: Workspace, history: View, weight: Node, products: View, outer: Shape, bfloat16: bool
) -> list[Kernel]:
    depth, columns = weight.shape
    places = [loop(1), _row(outer[2]), loop(3)]
    left = history.reshape((*history.shape[:2], depth)).remap((*outer, depth), places)
    right, packing = _row_major(work, weight), []
    if bfloat16 and depth % 2 == 0:
        depth //= 2
        packed = allocate((outer[2], depth), uint32, (0, 1), is_private=True).expand((*outer, depth))
        packing, left = [_packed(left, 3, packed)], packed
        work.tasks.append(_packed(right, 0, right := allocate((depth, columns), uint32, (0, 1))))
    sizes = (*outer, columns, depth)
    factors = left.remap(sizes, [loop(0), loop(1), loop(2), loop(4)]), right.remap(sizes, [loop(4), loop(3)])
    target = products.reshape((*products.shape[:2], columns)).remap(sizes[:-1], places)
    return [*packing, Kernel(sizes[:-1], [store(target, product(*factors))], (depth,), lane=3)]


def _packed(source: View, axis: int, target: View) -> Kernel:
    half = target.shape[axis]
    parts = (load(source.slice(along(source.shape, axis, range(start, start + half)))) for start in (0, half))
    return Kernel(target.shape, [store(target, Expr("pair", uint32, *parts))])

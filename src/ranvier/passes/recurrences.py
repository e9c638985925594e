"""Kernels for the recurrence primitive. Rows of a batch are independent, so each block of them runs all steps alone."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

from ranvier.core.dtypes import uint32
from ranvier.core.graph import Node, Shape
from ranvier.core.ops.movement import along
from ranvier.core.ops.recurrence import Cell, grouped, result_shapes
from ranvier.passes.kernels import Expr, Kernel, Sweep, load, moved, operation, product, store, views_of
from ranvier.passes.layout import allocate
from ranvier.passes.views import Affine, View, loop
from ranvier.passes.workspace import Workspace

_FEWEST_ROWS, _MOST_ROWS = 4, 16  # In a block. More rows reuse each loaded weight; more blocks occupy more threads.


class _Blocks(NamedTuple):
    """`number` blocks of `rows` each, from row `first` of the batch."""

    number: int
    rows: int
    first: int = 0

    @property
    def row(self) -> Affine:
        return Affine(self.first, ((0, self.rows), (2, 1)))


def _divided(batch: int) -> list[_Blocks]:
    """Equal blocks, in an even number if possible. A batch that has none, such as 89, leaves a few rows for later."""
    sizes = [rows for rows in range(_FEWEST_ROWS, min(_MOST_ROWS, batch // 2) + 1) if batch % rows == 0]
    if sizes or batch <= _MOST_ROWS:
        rows = max(sizes, key=lambda rows: (batch // rows % 2 == 0, rows), default=batch)
        return [_Blocks(batch // rows, rows)]
    number = 2 * -(-batch // (2 * _MOST_ROWS))
    rows, rest = divmod(batch, number)
    return [_Blocks(number, rows), _Blocks(1, rest, batch - rest)]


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

    def member(group: View, k: int, delay: int = 0) -> View:
        return group.remap((steps, batch, width), [loop(0, offset=delay), loop(1), Affine(k, ()), loop(2)])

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
    matrix = _matrix(work, weight, bfloat16)
    for blocks in _divided(batch):
        shape = (blocks.number, steps, blocks.rows, width)
        own = moved(stores, partial(View.remap, shape=shape, index=[loop(1), blocks.row, loop(3)]))
        multiply = _product(states[0], matrix, products, blocks)
        work.tasks.append(Sweep([*multiply, Kernel(shape, own)], fixed=2, independent=1))
    work.results[node] = [products, *states, *activations]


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


def _matrix(work: Workspace, weight: Node, bfloat16: bool) -> View:
    """The weight row by row, with two rows in one if they are to be bfloat16."""
    (depth, columns), view = weight.shape, _row_major(work, weight)
    if bfloat16 and depth % 2 == 0:
        work.tasks.append(_packed(view, 0, view := allocate((depth // 2, columns), uint32, (0, 1))))
    return view


def _product(history: View, matrix: View, products: View, blocks: _Blocks) -> list[Kernel]:
    (depth, columns), places = matrix.shape, [loop(1), blocks.row, loop(3)]
    outer, length = (blocks.number, products.shape[0], blocks.rows), math.prod(history.shape[2:])
    left, packing = history.reshape((*history.shape[:2], length)).remap((*outer, length), places), []
    if depth < length:
        packed = allocate((blocks.rows, depth), uint32, (0, 1), is_private=True).expand((*outer, depth))
        packing, left = [_packed(left, 3, packed)], packed
    sizes = (*outer, columns, depth)
    factors = left.remap(sizes, [loop(0), loop(1), loop(2), loop(4)]), matrix.remap(sizes, [loop(4), loop(3)])
    target = products.reshape((*products.shape[:2], columns)).remap(sizes[:-1], places)
    return [*packing, Kernel(sizes[:-1], [store(target, product(*factors))], (depth,), lane=3)]


def _packed(source: View, axis: int, target: View) -> Kernel:
    half = target.shape[axis]
    parts = (load(source.slice(along(source.shape, axis, range(start, start + half)))) for start in (0, half))
    return Kernel(target.shape, [store(target, Expr("pair", uint32, *parts))])

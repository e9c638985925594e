"""The generator for contractions: dense layers, convolutions, recurrent layers and all their gradients.

A tile of outputs stays in registers through the whole sum, so each loaded value is used many times. The finished
tile then goes through the kernel's epilogue.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import numpy as np

from ranvier.backends.cpu import body
from ranvier.backends.cpu.builder import Value, Variable
from ranvier.backends.cpu.cursor import Cursor, Lanes, Span, count_tiles
from ranvier.backends.cpu.functions import fma, paired_fma
from ranvier.backends.cpu.machine import Machine
from ranvier.backends.cpu.prefetch import Stretch, prefetch
from ranvier.backends.cpu.tiling import Counts, Tiling
from ranvier.core.dtypes import float32
from ranvier.passes.nests import Nest

# Steps and instructions, below which the epilogue is written out for each register.
_SHORT_SUM, _SHORT_EPILOGUE = 100, 8


class Contraction:
    def __init__(self, nest: Nest, machine: Machine) -> None:
        self.nest, self.tiling = nest, Tiling(nest, machine)
        self.tiles, self.cycles = count_tiles(nest, self.tiling.extents), self.tiling.cycles
        self.width, self.lane = self.tiling.width, nest.lane
        self.outer_lane = self.lane if self.lane in self.tiling.extents else None
        self.epilogue = range(nest.inside, len(nest.code))

    def write(self, cursor: Cursor, span: Span, soon: Sequence[Stretch] = ()) -> None:
        """`soon` is memory to fetch meanwhile, for the code that follows."""
        for corner, extents, number in cursor.tiles(self.tiling.extents, span, self.tiling.band):
            for stretch in soon:
                stretch.fetch_share(number, self.tiles)
            counts = {axis: -(-extents[axis] // self.tiling.unit(axis)) for axis in self.tiling.counts}
            cells = [dict(zip(counts, place)) for place in itertools.product(*map(range, counts.values()))]
            self._fetch_for_epilogue(corner, extents, counts)
            sums = [Variable(cursor.code.constant(0, float32, self.width)) for _ in cells]
            for here, lanes in self._depth(corner):
                self._step(here, lanes, extents, cells, sums)
            totals = [total.value for total in sums]
            if self.outer_lane != self.lane:
                totals = [body.across_lanes("sum", total) for total in totals]
            if self.tiling.steps < _SHORT_SUM and len(self.epilogue) <= _SHORT_EPILOGUE:
                for cell, total in zip(cells, totals):
                    here, lanes = self._at(corner, cell), self._lanes(cell, extents)
                    body.run(here, lanes, self.epilogue, {self.tiling.total: total})
            else:
                self._looped_epilogue(corner, extents, counts, totals)

    def _at(self, cursor: Cursor, cell: Counts) -> Cursor:
        for axis, index in cell.items():
            cursor = cursor.moved(axis, index, self.tiling.unit(axis))
        return cursor

    def _lanes(self, cell: Counts, extents: Counts) -> Lanes:
        lane = self.outer_lane
        if lane is None:
            return Lanes()
        return Lanes(lane, self.width, min(self.width, extents[lane] - cell.get(lane, 0) * self.width))

    def _depth(self, cursor: Cursor) -> Iterator[tuple[Cursor, Lanes]]:
        nest, code = self.nest, cursor.code
        lane = self.lane if self.outer_lane is None else None
        with ExitStack() as loops:
            for axis in self.tiling.depth:
                if axis == self.tiling.doubled:
                    cursor = cursor.moved(axis, loops.enter_context(code.loop(0, nest.sizes[axis] // 2)), 2)
                    yield cursor, Lanes()
                    cursor = cursor.moved(axis, 1)
                elif axis != lane:
                    cursor = cursor.moved(axis, loops.enter_context(code.loop(*self._span(cursor, axis))))
            for here, lanes, _ in cursor.vectors(lane, 1 if lane is None else nest.sizes[lane], self.width):
                yield here, lanes

    def _span(self, cursor: Cursor, axis: int) -> Span:
        """The part of a loop whose terms are not all padding."""
        start: int | Value = 0
        stop: int | Value = self.nest.sizes[axis]
        for access, size in self.nest.limits:
            if self.tiling.limited_axis(access, self.tiling.counts) == axis:
                offset, step = cursor.place(access), self.nest.accesses[access].strides[axis]
                if step < 0:
                    offset, step = size - 1 - offset, -step
                start = cursor.code.intrinsic("smax", (step - 1 - offset) // step, start)
                stop = cursor.code.intrinsic("smin", (size + step - 1 - offset) // step, stop)
        return start, stop

    def _step(
        self, cursor: Cursor, lanes: Lanes, extents: Counts, cells: list[dict[int, int]], sums: list[Variable]
    ) -> None:
        tiling = self.tiling
        dtype, starts = np.dtype(self.nest.code[0].dtype), [cursor.place(access) for access in tiling.factors]
        loaded: dict[tuple[int, int, int], Value] = {}

        def factor(which: int, cell: Counts) -> Value:
            strides = tiling.strides[which]
            offset = sum(index * tiling.unit(axis) * strides[axis] for axis, index in cell.items())
            stride = 0 if self.lane is None else strides[self.lane]
            here = self._lanes(cell, extents) if stride and self.outer_lane is not None else lanes
            key = which, offset, here.active
            if key not in loaded:
                loaded[key] = body.load(starts[which].at(offset, dtype), dtype, stride, here).spread(self.width)
            return loaded[key]

        for offset in tiling.ahead:
            prefetch(starts[tiling.vector].at(offset, dtype))
        # The factor with fewer values stays in registers while the other passes through.
        left, right = tiling.loads(tiling.counts)
        passing, add_product = int(right > left), fma if dtype == float32 else paired_fma
        in_order = sorted(
            zip(cells, sums), key=lambda pair: [i for a, i in pair[0].items() if tiling.strides[passing][a]]
        )
        for cell, total in in_order:
            total.value = add_product(factor(1 - passing, cell), factor(passing, cell), total.value)

    def _over_tile(
        self, cursor: Cursor, extents: Counts, counts: Counts
    ) -> Iterator[tuple[Cursor, Lanes, int | Value]]:
        """Loops over the registers of a tile, with the number of each."""
        lane, number = self.outer_lane, 0
        steps = {axis: math.prod(list(counts.values())[place + 1 :]) for place, axis in enumerate(counts)}
        with ExitStack() as loops:
            for axis in counts:
                if axis != lane:
                    index = loops.enter_context(cursor.code.loop(0, counts[axis]))
                    cursor, number = cursor.moved(axis, index), number + index * steps[axis]  # type: ignore[assignment]
            for here, lanes, index in cursor.vectors(lane, 1 if lane is None else extents[lane], self.width):
                yield here, lanes, number + index * (0 if lane is None else steps.get(lane, 0))

    def _fetch_for_epilogue(self, cursor: Cursor, extents: Counts, counts: Counts) -> None:
        if self.tiling.far and self.outer_lane is not None:
            for here, _, _ in self._over_tile(cursor, extents, counts):
                for access, is_written in self.tiling.far.items():
                    prefetch(here.place(access), is_written, level=1)

    def _looped_epilogue(self, cursor: Cursor, extents: Counts, counts: Counts, totals: list[Value]) -> None:
        """Pass the tile through memory, so that the epilogue's code is written once."""
        tile = Variable.holding(totals)
        fixed = body.invariants(cursor, self.epilogue, [axis for axis in extents if extents[axis] > 1])
        for here, lanes, number in self._over_tile(cursor, extents, counts):
            body.run(here, lanes, self.epilogue, fixed | {self.tiling.total: tile.at(number).value})

"""The generator for contractions: dense layers, convolutions, recurrent layers and all their gradients.

A tile of outputs stays in registers through the whole sum, so each loaded value is used many times. The finished
tile then goes through the kernel's epilogue.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack

from ranvier.backends.cpu import body
from ranvier.backends.cpu.builder import Type, Value, Variable
from ranvier.backends.cpu.cursor import Cursor, Lanes, Span, count_tiles, vector_width
from ranvier.backends.cpu.functions import fma
from ranvier.backends.cpu.machine import Machine
from ranvier.core.dtypes import float32
from ranvier.passes.contractions import share_outside
from ranvier.passes.nests import Nest
from ranvier.passes.views import Affine

_CACHED_ELEMENTS = 128 * 1024  # What the second level of cache holds with room to spare.
_FMA_LATENCY = 4

Counts = Mapping[int, int]  # How many registers a tile spans along each of its axes.


class Contraction:
    def __init__(self, nest: Nest, machine: Machine) -> None:
        self.nest, self.machine, self.lane = nest, machine, nest.lane
        self.width = 0 if nest.lane is None else vector_width(nest.sizes[nest.lane], machine.lanes)
        [self.total] = nest.totals
        loads = nest.code[nest.code[self.total].args[0]].args
        self.factors = [nest.code[number].access or 0 for number in loads]
        self.strides = [nest.accesses[access].strides for access in self.factors]
        self.savings = {access: self._saving(access, size) for access, size in nest.limits}
        self.counts = min(self._possible_tiles(), key=self._cycles)
        self.cycles = self._cycles(self.counts)
        self.extents = {axis: self.counts.get(axis, 1) * self._unit(axis) for axis in self._loop_order()}
        self.tiles = count_tiles(nest, self.extents)

    def _unit(self, axis: int) -> int:
        return self.width if axis == self.lane else 1

    def _length(self, axis: int) -> int:
        return -(-self.nest.sizes[axis] // self._unit(axis))

    def _loads(self, counts: Counts) -> list[int]:
        """How many values of each factor one step of the sum reads."""
        return [math.prod(count for axis, count in counts.items() if strides[axis]) for strides in self.strides]

    def _possible_tiles(self) -> Iterator[Counts]:
        registers = self.machine.registers
        options = {
            axis: sorted({math.ceil(length / math.ceil(length / most)) for most in range(1, registers - 1)})
            for axis in range(self.nest.outer)
            for length in [self._length(axis)]
        }
        for axes in itertools.combinations(options, min(2, len(options))):
            for sizes in itertools.product(*(options[axis] for axis in axes)):
                counts, sums = dict(zip(axes, sizes)), math.prod(sizes)
                if sums < registers and sums + min(*self._loads(counts), sums - 1) + 2 <= registers + (sums > 8):
                    yield counts

    def _saving(self, access: int, size: int) -> float:
        _, _, offset, strides, _ = self.nest.accesses[access]
        terms = tuple((axis, stride) for axis, stride in enumerate(strides) if stride)
        return share_outside(Affine(offset, terms), self.nest.sizes, size)

    def _limited_axis(self, access: int, counts: Counts) -> int | None:
        """The loop of the sum that a limit can shorten, if the limit is the same for a whole tile."""
        moving = [axis for axis, stride in enumerate(self.nest.accesses[access].strides) if stride]
        if self.lane in moving or any(counts.get(axis, 1) > 1 for axis in moving) or not moving:
            return None
        return moving[-1] if moving[-1] >= self.nest.outer else None

    def _cycles(self, counts: Counts) -> float:
        nest = self.nest
        steps = math.prod(map(self._length, range(nest.outer, len(nest.sizes))))
        steps *= math.prod(
            1 - s for access, s in self.savings.items() if self._limited_axis(access, counts) is not None
        )
        is_vector = [self.lane is not None and strides[self.lane] != 0 for strides in self.strides]
        # Values that share a cache line are cheaper to fetch than those that each bring in their own.
        is_far = [any(abs(strides[axis]) > 256 for axis in counts if counts[axis] > 1) for strides in self.strides]
        traffic = [(0.15 if vector else 0.04) + 0.02 * far for vector, far in zip(is_vector, is_far)]
        pieces = [
            [divmod(self._length(axis), count)[0:1] + (count,), (1, self._length(axis) % count)]
            for axis, count in counts.items()
        ]
        cycles = 0.0
        for piece in itertools.product(*pieces):
            sizes = {axis: size for axis, (_, size) in zip(counts, piece)}
            if sums := math.prod(sizes.values()):
                loads = self._loads(sizes)
                step = max(sums / 2, sum(loads) / 2, _FMA_LATENCY) + sum(map(math.prod, zip(loads, traffic))) + 0.3
                cycles += math.prod(repeats for repeats, _ in piece) * (steps * step + 2 * sums + 30)
        return cycles * math.prod(self._length(axis) for axis in range(nest.outer) if axis not in counts)

    def _loop_order(self) -> list[int]:
        """Outermost first: axes that move both factors, then those that move the one that is costlier to read again."""
        nest = self.nest
        both = [axis for axis in range(nest.outer) if all(strides[axis] for strides in self.strides)]
        spans = [
            math.prod(size for axis, size in enumerate(nest.sizes) if strides[axis] and axis not in both)
            for strides in self.strides
        ]
        spans = [min(span, _extent(nest, strides, both)) for span, strides in zip(spans, self.strides)]
        vector = int(self.lane is not None and self.strides[1][self.lane] != 0)
        first = (
            vector
            if spans[vector] > min(_CACHED_ELEMENTS, spans[1 - vector]) * 1 and spans[vector] > 16384
            else 1 - vector
        )
        return sorted(range(nest.outer), key=lambda axis: (axis not in both, not self.strides[first][axis]))

    def write(self, cursor: Cursor, span: Span) -> None:
        for corner, extents in cursor.tiles(self.extents, span):
            counts = {axis: -(-extents[axis] // self._unit(axis)) for axis in self.counts}
            cells = [dict(zip(counts, place)) for place in itertools.product(*map(range, counts.values()))]
            sums = [Variable(cursor.code.constant(0, float32, self.width)) for _ in cells]
            for here, lanes in self._depth(corner):
                self._step(here, lanes, extents, cells, sums)
            self._epilogue(corner, extents, counts, [total.value for total in sums])

    def _depth(self, cursor: Cursor) -> Iterator[tuple[Cursor, Lanes]]:
        nest, code = self.nest, cursor.code
        lane = self.lane if self.lane not in self.extents else None
        with ExitStack() as loops:
            for axis in range(nest.outer, len(nest.sizes)):
                if axis != lane:
                    cursor = cursor.moved(axis, loops.enter_context(code.loop(*self._span(cursor, axis))))
            for here, lanes, _ in cursor.vectors(lane, 1 if lane is None else nest.sizes[lane], self.width):
                yield here, lanes

    def _span(self, cursor: Cursor, axis: int) -> Span:
        """The part of a loop whose terms are not all padding."""
        start: int | Value = 0
        stop: int | Value = self.nest.sizes[axis]
        for access, size in self.nest.limits:
            if self._limited_axis(access, self.counts) == axis:
                offset, step = cursor.place(access), self.nest.accesses[access].strides[axis]
                if step < 0:
                    offset, step = size - 1 - offset, -step
                start = cursor.code.intrinsic("smax", (step - 1 - offset) // step, start)
                stop = cursor.code.intrinsic("smin", (size + step - 1 - offset) // step, stop)
        return start, stop

    def _step(
        self, cursor: Cursor, lanes: Lanes, extents: Counts, cells: list[dict[int, int]], sums: list[Variable]
    ) -> None:
        loaded: dict[tuple[int, int, int], Value] = {}

        def factor(which: int, cell: dict[int, int]) -> Value:
            strides, here = self.strides[which], lanes
            offset = sum(index * self._unit(axis) * strides[axis] for axis, index in cell.items())
            stride = 0 if self.lane is None else strides[self.lane]
            if stride and self.lane in extents:
                here = self._lanes_of(cell, extents)
            key = which, offset, here.active
            if key not in loaded:
                place = cursor.place(self.factors[which]).at(offset, float32)
                loaded[key] = body.load(place, float32, stride, here).spread(self.width)
            return loaded[key]

        # The factor with fewer values stays in registers while the other passes through.
        passing = int(self._loads(self.counts)[1] > self._loads(self.counts)[0])
        order = sorted(
            range(len(cells)), key=lambda n: [i for axis, i in cells[n].items() if self.strides[passing][axis]]
        )
        for n in order:
            sums[n].value = fma(factor(1 - passing, cells[n]), factor(passing, cells[n]), sums[n].value)

    def _lanes_of(self, cell: dict[int, int], extents: Counts) -> Lanes:
        assert self.lane is not None
        return Lanes(self.lane, self.width, min(self.width, extents[self.lane] - cell.get(self.lane, 0) * self.width))

    def _epilogue(self, cursor: Cursor, extents: Counts, counts: Counts, sums: list[Value]) -> None:
        """Pass the tile through memory, so that the epilogue is a loop and its code is written once."""
        code, lane = cursor.code, self.lane if self.lane in extents else None
        if lane != self.lane:
            sums = [body.across_lanes("sum", vector) for vector in sums]
        width = sums[0].width
        tile = code.stack(Type(float32, width), len(sums))
        for number, total in enumerate(sums):
            tile.at(number * max(width, 1), float32).store(total)
        steps = {
            axis: max(width, 1) * math.prod(list(counts.values())[place + 1 :]) for place, axis in enumerate(counts)
        }
        with ExitStack() as loops:
            for axis in counts:
                if axis != lane:
                    index = loops.enter_context(code.loop(0, counts[axis]))
                    cursor, tile = cursor.moved(axis, index), tile.at(index * steps[axis], float32)
            for here, lanes, index in cursor.vectors(lane, 1 if lane is None else extents[lane], width):
                total = tile.at(index * steps.get(-1 if lane is None else lane, 0), float32).load(float32, width)
                body.run(here, lanes, range(self.nest.inside, len(self.nest.code)), {self.total: total})


def _extent(nest: Nest, strides: tuple[int, ...], fixed: list[int]) -> int:
    return 1 + sum((size - 1) * abs(strides[axis]) for axis, size in enumerate(nest.sizes) if axis not in fixed)

"""The generator for elementwise work, sums, maxima and scatters."""

from __future__ import annotations

import math

import numpy as np

from ranvier.backends.cpu import body
from ranvier.backends.cpu.builder import Type, Value, Variable
from ranvier.backends.cpu.cursor import Cursor, Lanes, Span, count_tiles, vector_width
from ranvier.backends.cpu.functions import CYCLES, FUNCTIONS
from ranvier.backends.cpu.machine import Machine
from ranvier.core.dtypes import DType
from ranvier.passes.nests import Nest

_TILE_ELEMENTS = 2048  # Enough that finding a tile costs nothing beside working through it.
_HORIZONTAL_CYCLES = 8


class Loops:
    def __init__(self, nest: Nest, machine: Machine) -> None:
        self.nest, self.machine = nest, machine
        scatters = [instruction for instruction in nest.code if instruction.op.startswith("scatter")]
        choices = [None, *range(nest.outer if scatters else len(nest.sizes))] if nest.lane is None else [nest.lane]
        costs = {axis: self._cycles(axis) for axis in choices}
        self.lane = min(reversed(costs), key=costs.__getitem__)
        self.cycles = costs[self.lane]
        self.width = 0 if self.lane is None else vector_width(nest.sizes[self.lane], machine.lanes)
        self.across, self.transposed = self._transposition(self.lane)
        self.extents = self._tile()
        self.tiles = count_tiles(nest, self.extents)

    def _transposition(self, lane: int | None) -> tuple[int | None, list[int]]:
        """Another axis along which some loads are contiguous, and those loads, which are then read in square blocks."""
        nest = self.nest
        if lane is None or nest.inside:
            return None, []
        strided = {
            number: nest.accesses[instruction.access].strides
            for number, instruction in enumerate(nest.code)
            if instruction.op == "load" and instruction.access is not None and np.dtype(instruction.dtype).itemsize == 4
            if abs(nest.accesses[instruction.access].strides[lane]) > body.LONGEST_SHUFFLED_STRIDE
        }
        axes = [s.index(1) for s in strided.values() if 1 in s and nest.sizes[s.index(1)] >= 4]
        return (axes[0], [number for number in strided if strided[number][axes[0]] == 1]) if axes else (None, [])

    def _cycles(self, lane: int | None) -> float:
        nest, (across, transposed) = self.nest, self._transposition(lane)
        size = 1 if lane is None else nest.sizes[lane]
        width = vector_width(size, self.machine.lanes)
        costs = []
        for number, instruction in enumerate(nest.code):
            if instruction.access is None or instruction.op == "position":
                costs.append(CYCLES.get(instruction.op, 0.5) * (1 if width > 1 else 0.3))
                continue
            stride = 0 if lane is None else nest.accesses[instruction.access].strides[lane]
            if across is not None and number in transposed:
                costs.append(4 * width / min(width, nest.sizes[across]))
            elif instruction.op in ("load", "gather"):
                is_gather = abs(stride) > body.LONGEST_SHUFFLED_STRIDE or (instruction.op == "gather" and stride != 1)
                costs.append(1.5 * width if is_gather else 1 + abs(stride - 1) * bool(stride))
            else:
                costs.append(1 if stride in (0, 1) else 3 * width)
        share = math.ceil(size / width) / size
        inside, outside, outputs = (
            sum(costs[: nest.inside]),
            sum(costs[nest.inside :]),
            math.prod(nest.sizes[: nest.outer]),
        )
        if lane is not None and lane >= nest.outer:
            return math.prod(nest.sizes) * share * inside + outputs * (outside + _HORIZONTAL_CYCLES * len(nest.totals))
        return (math.prod(nest.sizes) * inside + outputs * outside) * share

    def _tile(self) -> dict[int, int]:
        """Whole inner loops, and a part of the next one out."""
        sizes, outer = self.nest.sizes, self.nest.outer
        room, extents = _TILE_ELEMENTS // math.prod(sizes[outer:]), dict.fromkeys(range(outer), 1)
        if self.across is not None:
            extents[self.across] = self.width
            room //= self.width
        for axis in sorted(extents, key=lambda axis: (axis != self.lane, -axis)):
            if axis != self.across:
                unit = self.width if axis == self.lane else 1
                extents[axis] = even_pieces(sizes[axis], max(room // unit, 1) * unit, unit)
                room //= extents[axis]
        return extents

    def write(self, cursor: Cursor, span: Span) -> None:
        lane = self.lane if self.lane in self.extents else None
        for corner, extents in cursor.tiles(self.extents, span):
            plain = {axis: extent for axis, extent in extents.items() if axis not in (lane, self.across)}
            with corner.loops(plain) as row:
                for here, lanes, _ in row.vectors(lane, 1 if lane is None else extents[lane], self.width):
                    if self.across is not None:
                        self._write_block(here, lanes, self.across, extents[self.across])
                    else:
                        body.run(here, lanes, range(self.nest.inside, len(self.nest.code)), self._totals(here, lanes))

    def _totals(self, cursor: Cursor, lanes: Lanes) -> dict[int, Value]:
        nest, code = self.nest, cursor.code
        if not nest.inside:
            return {}
        starts = {n: _identity(nest.code[n].op, np.dtype(nest.code[n].dtype)) for n in nest.totals}
        totals = {n: Variable(code.constant(starts[n], np.dtype(nest.code[n].dtype), self.width)) for n in nest.totals}
        lane = None if self.lane in self.extents else self.lane
        with cursor.loops({a: nest.sizes[a] for a in range(nest.outer, len(nest.sizes)) if a != lane}) as row:
            for here, inner, _ in row.vectors(lane, 1 if lane is None else nest.sizes[lane], self.width):
                values = body.run(here, lanes if lane is None else inner, range(nest.inside), {})
                for number, total in totals.items():
                    term = values[nest.code[number].args[0]]
                    if inner.active < inner.width:
                        term = inner.mask(code).where(term, starts[number])
                    total.value = FUNCTIONS["maximum" if nest.code[number].op == "max" else "add"](term, total.value)
        if lane is None:
            return {number: total.value for number, total in totals.items()}
        return {number: body.across_lanes(nest.code[number].op, total.value) for number, total in totals.items()}

    def _write_block(self, cursor: Cursor, lanes: Lanes, across: int, count: int) -> None:
        assert lanes.axis is not None
        code, width, blocks = cursor.code, self.width, {}
        for number in self.transposed:
            _, name, _, access, _ = self.nest.code[number]
            assert access is not None
            dtype = np.dtype(name)
            places = [cursor.moved(lanes.axis, lane).place(access) for lane in range(lanes.active)]
            rows = [body.load(place, dtype, 1, Lanes(across, width, count)) for place in places]
            rows += [code.constant(0, dtype, width)] * (width - lanes.active)
            block = code.stack(Type(dtype, width), width)
            for index, column in enumerate(_transposed(rows)[:count]):
                block.at(index * width, dtype).store(column)
            blocks[number] = block, dtype
        with code.loop(0, count) as step:
            values = {n: block.at(step * width, dtype).load(dtype, width) for n, (block, dtype) in blocks.items()}
            body.run(cursor.moved(across, step), lanes, range(len(self.nest.code)), values)


def even_pieces(size: int, most: int, unit: int = 1) -> int:
    """The length, in whole units and at most `most`, that cuts `size` into the fewest and most equal pieces."""
    return unit * math.ceil(size / math.ceil(size / most) / unit)


def _identity(op: str, dtype: DType) -> float:
    if op != "max" or dtype.kind == "b":
        return 0
    return -math.inf if dtype.kind == "f" else np.iinfo(dtype).min


def _transposed(rows: list[Value]) -> list[Value]:
    """Interleaving each row with the one half a block below, log2(size) times over, transposes a square block."""
    size, half = len(rows), len(rows) // 2
    halves = [[start + lane // 2 + lane % 2 * size for lane in range(size)] for start in (0, half)]
    for _ in range(size.bit_length() - 1):
        rows = [rows[row].shuffle(rows[row + half], lanes) for row in range(half) for lanes in halves]
    return rows

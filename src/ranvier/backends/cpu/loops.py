"""The generator for elementwise work, sums, maxima and scatters."""

from __future__ import annotations

import math

import numpy as np

from ranvier.backends.cpu import body
from ranvier.backends.cpu.builder import Value, Variable
from ranvier.backends.cpu.cursor import Cursor, Lanes, Span, count_tiles, vector_width
from ranvier.backends.cpu.functions import CYCLES, FUNCTIONS, SERIES
from ranvier.backends.cpu.machine import Machine
from ranvier.passes.nests import Nest

_TILE_ELEMENTS = 2048  # Enough that finding a tile costs nothing beside working through it.
_SIDE_BY_SIDE = 8  # Vectors of totals that grow together, so that their terms are read in the order of memory.
_HORIZONTAL_CYCLES = 8


class Loops:
    def __init__(self, nest: Nest, machine: Machine) -> None:
        self.nest, self.machine = nest, machine
        scatters = [instruction for instruction in nest.code if instruction.op.startswith("scatter")]
        choices = [None, *range(nest.outer if scatters else len(nest.sizes))] if nest.lane is None else [nest.lane]
        costs = {axis: self._cycles(axis) for axis in choices}
        self.lane = min(reversed(costs), key=costs.__getitem__)
        self.cycles = costs[self.lane]
        self.across, self.transposed = self._transposition(self.lane)
        self.width = 0 if self.lane is None else self._width(nest.sizes[self.lane])
        self.extents = self._tile()
        self.tiles = count_tiles(nest, self.extents)

    def _width(self, size: int) -> int:
        """Each term of a series waits for the one before, so a second register's worth comes almost free."""
        nest, lanes = self.nest, self.machine.lanes
        waits = not nest.inside and self.across is None and any(i.op in SERIES for i in nest.code)
        return 2 * lanes if waits and size % (2 * lanes) == 0 else vector_width(size, lanes)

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
        inside, outside = sum(costs[: nest.inside]), sum(costs[nest.inside :])
        outputs = math.prod(nest.sizes[: nest.outer])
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
                least = _SIDE_BY_SIDE if axis == self.lane and self.nest.inside else 1
                extents[axis] = _even_pieces(sizes[axis], max(room // unit, least) * unit, unit)
                room //= extents[axis]
        return extents

    def write(self, cursor: Cursor, span: Span) -> None:
        lane = self.lane if self.lane in self.extents else None
        for corner, extents, _ in cursor.tiles(self.extents, span):
            plain = {axis: extent for axis, extent in extents.items() if axis not in (lane, self.across)}
            length = 1 if lane is None else extents[lane]
            fixed = body.invariants(corner, range(len(self.nest.code)), range(len(self.nest.sizes)))
            with corner.loops(plain) as row:
                totals = self._totals(row, length, fixed)
                for here, lanes, index in row.vectors(lane, length, self.width):
                    if self.across is not None:
                        self._write_block(here, lanes, self.across, extents[self.across])
                        continue
                    values = {number: total.at(index).value for number, total in totals.items()}
                    if lane != self.lane:
                        values = {n: body.across_lanes(self.nest.code[n].op, value) for n, value in values.items()}
                    body.run(here, lanes, range(self.nest.inside, len(self.nest.code)), fixed | values)

    def _totals(self, cursor: Cursor, length: int, fixed: dict[int, Value]) -> dict[int, Variable]:
        """Run the depth for a row of `length` outputs."""
        nest, code = self.nest, cursor.code
        if not nest.inside:
            return {}
        is_across_lanes = self.lane is not None and self.lane >= nest.outer
        count = -(-length // max(self.width, 1))
        starts = {
            n: code.constant(_identity(*nest.code[n][:2]), np.dtype(nest.code[n].dtype), self.width)
            for n in nest.totals
        }
        totals = {number: Variable(start, count) for number, start in starts.items()}
        with cursor.loops({a: nest.sizes[a] for a in range(nest.outer, len(nest.sizes)) if a != self.lane}) as row:
            size = nest.sizes[self.lane or 0] if is_across_lanes else length
            for here, lanes, index in row.vectors(self.lane, size, self.width):
                values = body.run(here, lanes, range(nest.inside), fixed)
                for number, several in totals.items():
                    term, total = values[nest.code[number].args[0]], several.at(0 if is_across_lanes else index)
                    if is_across_lanes and lanes.active < lanes.width:
                        term = lanes.mask(code).where(term, starts[number])
                    total.value = FUNCTIONS["maximum" if nest.code[number].op == "max" else "add"](term, total.value)
        return totals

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
            blocks[number] = Variable.holding(_transposed(rows)[:count])
        with code.loop(0, count) as step:
            values = {n: block.at(step).value for n, block in blocks.items()}
            body.run(cursor.moved(across, step), lanes, range(len(self.nest.code)), values)


def _even_pieces(size: int, most: int, unit: int = 1) -> int:
    """The length, in whole units and at most `most`, that cuts `size` into the fewest and most equal pieces."""
    return unit * math.ceil(size / math.ceil(size / most) / unit)


def _identity(op: str, dtype: str) -> float:
    if op != "max" or dtype == "bool":
        return 0
    return -math.inf if dtype.startswith("float") else np.iinfo(dtype).min


def _transposed(rows: list[Value]) -> list[Value]:
    """Interleaving each row with the one half a block below, log2(size) times over, transposes a square block."""
    size, half = len(rows), len(rows) // 2
    halves = [[start + lane // 2 + lane % 2 * size for lane in range(size)] for start in (0, half)]
    for _ in range(size.bit_length() - 1):
        rows = [rows[row].shuffle(rows[row + half], lanes) for row in range(half) for lanes in halves]
    return rows

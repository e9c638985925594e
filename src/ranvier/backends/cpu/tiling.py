"""Choosing the tile of a contraction that stays in registers, and the order in which tiles are visited."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping

from ranvier.backends.cpu.cursor import Band, count_tiles, vector_width
from ranvier.backends.cpu.machine import Machine
from ranvier.backends.cpu.prefetch import LINE
from ranvier.passes.nests import Nest
from ranvier.passes.views import Affine

_CACHED_ELEMENTS = 128 * 1024  # What the second level of cache holds with room to spare.
_BAND_ELEMENTS = 24 * 1024
_UNCACHED_ELEMENTS = 96 * 1024  # A tensor of this size is fetched ahead of its use,
_SHARED_ELEMENTS = 2048  # and so is one of this size that may lie in another core's cache.
_FMA_LATENCY = 4
_SHARED_CYCLES = 8000  # From which a kernel is worth cutting into enough tiles for several threads.
_DOUBLING_CYCLES = 200_000

Counts = Mapping[int, int]  # How many registers a tile spans along each of its axes.


class Tiling:
    """Every tile over one or two axes is costed in cycles, for a core with two FMA units and two load ports."""

    def __init__(self, nest: Nest, machine: Machine) -> None:
        self.nest, self.lane = nest, nest.lane
        self.width = 0 if nest.lane is None else vector_width(nest.sizes[nest.lane], machine.lanes)
        [self.total] = nest.totals
        self.factors = [nest.code[number].access or 0 for number in nest.code[nest.code[self.total].args[0]].args]
        self.strides = [nest.accesses[access].strides for access in self.factors]
        self._lengths = [-(-size // self.unit(axis)) for axis, size in enumerate(nest.sizes)]
        self._is_vector = [self.lane is not None and strides[self.lane] != 0 for strides in self.strides]
        self._savings = {access: self._saving(access, size) for access, size in nest.limits}
        self.vector = int(self._is_vector[1])  # The factor that is read as vectors, if either is.
        self.depth = self._depth_order()
        shared = [axis for axis in range(nest.outer) if all(strides[axis] for strides in self.strides)]
        self._spans = [nest.footprint(access, without=shared) for access in self.factors]
        # The factor that is costlier to read again. A part of it is held in the cache while all of the other passes.
        least = min(_CACHED_ELEMENTS, max(self._spans[1 - self.vector], _CACHED_ELEMENTS // 8))
        self._held = self.vector if self._spans[self.vector] > least else 1 - self.vector
        # The epilogue's tensors that are not at hand, and whether each is written.
        touched = {i.access or 0: i.op == "store" for i in nest.code[nest.inside :] if i.op in ("load", "store")}
        least = _UNCACHED_ELEMENTS if nest.accesses[0].sweep else _SHARED_ELEMENTS
        self.far = {access: touched[access] for access in touched if nest.footprint(access) >= least}
        self.counts = min(self._possible_tiles(machine.registers), key=self._time)
        self.cycles = self._cycles(self.counts)
        self.extents = {axis: self.counts.get(axis, 1) * self.unit(axis) for axis in self._loop_order()}
        self.ahead, self.band, self.doubled = self._lines_ahead(), self._band(), self._doubled()

    def unit(self, axis: int) -> int:
        return self.width if axis == self.lane else 1

    def _depth_order(self) -> list[int]:
        """The loops of the sum as they were given, but with the lanes, or else a loop that is not short, innermost."""
        axes = list(range(self.nest.outer, len(self.nest.sizes)))
        if axes and self.lane not in axes and self._lengths[axes[-1]] < 8 and not self.nest.limits:
            last = max(reversed(axes), key=lambda axis: min(self._lengths[axis], 8))
        else:
            last = self.lane if self.lane in axes else -1
        return sorted(axes, key=lambda axis: axis == last)

    @property
    def steps(self) -> int:
        return math.prod(self._lengths[self.nest.outer :])

    def loads(self, counts: Counts) -> list[int]:
        """How many values of each factor one step of the sum reads."""
        return [math.prod([count for axis, count in counts.items() if strides[axis]]) for strides in self.strides]

    def limited_axis(self, access: int, counts: Counts) -> int | None:
        """The loop of the sum that a limit can shorten, if the limit is the same for a whole tile."""
        moving = [axis for axis, stride in enumerate(self.nest.accesses[access].strides) if stride]
        if self.lane in moving or any(counts.get(axis, 1) > 1 for axis in moving) or not moving:
            return None
        return moving[-1] if moving[-1] >= self.nest.outer else None

    def _saving(self, access: int, size: int) -> float:
        _, _, offset, strides, _ = self.nest.accesses[access]
        terms = tuple((axis, stride) for axis, stride in enumerate(strides) if stride)
        return Affine(offset, terms).share_outside(self.nest.sizes, size)

    def _possible_tiles(self, registers: int) -> Iterator[Counts]:
        options = {
            axis: sorted({math.ceil(length / math.ceil(length / most)) for most in range(1, registers - 1)})
            for axis, length in enumerate(self._lengths[: self.nest.outer])
        }

        def fits(counts: Counts) -> bool:
            # Beside the sums: one factor's values, a value of the other, and one to spare, without which LLVM spills.
            sums, held = math.prod(counts.values()), min(self.loads(counts))
            return sums + (1 if held == sums else held) + 2 <= registers

        if len(options) < 2:
            yield from filter(fits, (dict(zip(options, sizes)) for sizes in itertools.product(*options.values())))
        for first, second in itertools.combinations(options, 2):
            for size in options[first]:  # Beside it, only the few largest that fit can win.
                tiles = ({first: size, second: other} for other in reversed(options[second]))
                yield from itertools.islice(filter(fits, tiles), 3)

    def _traffic(self, which: int, counts: Counts) -> float:
        """The cost of one load of a factor, by how much of a new cache line it brings in."""
        if self._is_vector[which]:
            return 0.15
        near = [axis for axis, count in counts.items() if count > 1] + self.depth[-1:]
        closest = min((abs(self.strides[which][axis]) or LINE for axis in near), default=LINE)
        return 0.03 + 0.12 * min(closest, LINE) / LINE

    def _cycles(self, counts: Counts) -> float:
        skipped = [saving for access, saving in self._savings.items() if self.limited_axis(access, counts) is not None]
        steps = self.steps * math.prod(1 - saving for saving in skipped)
        is_far = [any(abs(strides[axis]) > 256 for axis in counts if counts[axis] > 1) for strides in self.strides]
        traffic = [self._traffic(which, counts) + 0.02 * is_far[which] for which in (0, 1)]
        pieces = [
            [(self._lengths[axis] // count, count), (1, self._lengths[axis] % count)] for axis, count in counts.items()
        ]
        # With both factors in the lanes, neighbouring tiles read the same lines, which stay in the first cache.
        cycles, line_cycles = 0.0, 0 if all(self._is_vector) else 2.5 * self.width / LINE
        vectors = max(loads * is_vector for loads, is_vector in zip(self.loads(counts), self._is_vector))
        if self.steps * self.width * vectors > _CACHED_ELEMENTS:
            line_cycles *= 2  # What one tile reads is gone from the second cache before the next tile wants it.
        for piece in itertools.product(*pieces):
            sizes = {axis: size for axis, (_, size) in zip(counts, piece)}
            if sums := math.prod(sizes.values()):
                left, right = self.loads(sizes)
                lines = left * self._is_vector[0] + right * self._is_vector[1]
                step = max(sums / 2, (left + right) / 2, lines * line_cycles, _FMA_LATENCY)
                step += left * traffic[0] + right * traffic[1] + 0.3
                streams = len(self.far) * sums / sizes.get(-1 if self.lane is None else self.lane, 1)
                cycles += math.prod(repeats for repeats, _ in piece) * (steps * step + 2 * sums + 8 * streams + 30)
        return cycles * math.prod(self._lengths[axis] for axis in range(self.nest.outer) if axis not in counts)

    def _time(self, counts: Counts) -> float:
        """Cycles on the busier of two threads."""
        cycles = self._cycles(counts)
        if self.nest.accesses[0].sweep or cycles < _SHARED_CYCLES:
            return cycles
        tiles = math.prod(-(-self._lengths[axis] // counts.get(axis, 1)) for axis in range(self.nest.outer))
        return cycles * math.ceil(tiles / 2) / (tiles / 2) if tiles < 8 else cycles

    def _lines_ahead(self) -> range:
        """What each step of the sum should fetch for later tiles, as offsets into the vector factor.

        A large weight that few tiles share, as at a small batch, is otherwise waited for a row at a time.
        """
        nest, strides = self.nest, self.strides[self.vector]
        if self.lane not in self.extents or strides[self.lane] != 1 or nest.accesses[0].sweep:
            return range(0)
        sharers = count_tiles(nest, {axis: extent for axis, extent in self.extents.items() if not strides[axis]})
        is_awaited = 1 < sharers <= 8 and nest.footprint(self.factors[self.vector]) > 2 * _CACHED_ELEMENTS
        width = max(LINE, self.extents[self.lane])
        return range(width, 2 * width, LINE) if is_awaited else range(0)

    def _doubled(self) -> int | None:
        """The loop of the sum that takes two steps at a time, which gains a few per cent but is slower to compile."""
        if self.cycles < _DOUBLING_CYCLES or self.nest.limits or not self.depth:
            return None
        last = self.depth[-1]
        return last if last != self.lane and self.nest.sizes[last] % 2 == 0 else None

    def _loop_order(self) -> list[int]:
        """Outermost first: axes that move both factors, then those that move the one that is held."""
        held, passing = self.strides[self._held], self.strides[1 - self._held]
        return sorted(range(self.nest.outer), key=lambda axis: (not held[axis], not (held[axis] and passing[axis])))

    def _band(self) -> Band | None:
        """If the passing factor outgrows the cache, hold several tiles' worth of the other, to pass it less often."""
        held, passing = self.strides[self._held], self.strides[1 - self._held]
        extents = self.extents.items()
        rows = count_tiles(self.nest, {axis: extent for axis, extent in extents if held[axis] and not passing[axis]})
        columns = count_tiles(self.nest, {axis: extent for axis, extent in extents if not held[axis]})
        height = _BAND_ELEMENTS * rows // self._spans[self._held]
        is_needed = self._spans[1 - self._held] > _CACHED_ELEMENTS // 2
        return Band(rows, columns, height) if is_needed and 1 < height < rows else None

"""Fetching memory ahead of its use, a little with each tile of a contraction, which has cycles to spare for it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ranvier.backends.cpu.builder import Value
from ranvier.backends.cpu.cursor import Cursor
from ranvier.core.dtypes import float32, int32
from ranvier.passes.views import CACHE_LINE

LINE = CACHE_LINE // float32.itemsize
_LONGEST = 128 * 1024  # Elements. More would push out of the cache what is in use.


def prefetch(place: Value, for_writing: bool = False, level: int = 2) -> None:
    """Start bringing a line into a level of the cache. Any address is safe."""
    hints = (place.code.constant(hint, int32) for hint in (for_writing, 4 - level, 1))
    place.code.call("llvm.prefetch.p0", None, place, *hints)


class Stretch(NamedTuple):
    start: Value
    length: int

    def fetch_share(self, number: int | Value, shares: int) -> None:
        lines = -(-self.length // (LINE * shares))
        with self.start.code.loop(0, lines) as line:
            prefetch(self.start.at((number * lines + line) * LINE, float32))


def stretches(cursor: Cursor, accesses: Sequence[int]) -> Iterator[Stretch]:
    """The memory that `accesses` touch in the loops from `cursor` on, where it has few gaps."""
    nest, by_buffer = cursor.nest, defaultdict(list)
    for number in accesses:
        if nest.accesses[number].slot is not None and nest.accesses[number].dtype in ("float32", "uint32"):
            by_buffer[nest.accesses[number].slot].append(number)
    for numbers in by_buffer.values():
        first, offsets = nest.accesses[numbers[0]], [nest.accesses[number].offset for number in numbers]
        reach = [stride * (size - 1) for stride, size in zip(first.strides, nest.sizes)]
        low, high = min(offsets) + sum(min(r, 0) for r in reach), max(offsets) + sum(max(r, 0) for r in reach)
        touched = len(numbers) * nest.footprint(numbers[0])
        if high - low < min(2 * touched, _LONGEST):
            yield Stretch(cursor.place(numbers[0]).at(low - first.offset, float32), high - low + 1)

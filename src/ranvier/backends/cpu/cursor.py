"""Walking a loop nest: where each access points, cut into tiles and vectors."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import and_
from typing import NamedTuple

import numpy as np

from ranvier.backends.cpu.builder import Builder, Value
from ranvier.core.dtypes import bool_
from ranvier.passes.nests import Nest

Span = tuple[int | Value, int | Value]


class Lanes(NamedTuple):
    """A vector along one loop, of which the first `active` lanes are real."""

    axis: int | None = None
    width: int = 0
    active: int = 0

    def mask(self, code: Builder) -> Value:
        return code.vector([lane < self.active for lane in range(self.width)], bool_)


class Band(NamedTuple):
    """An order for a grid of tiles, `rows` by `columns`: a column at a time within each band of `height` rows."""

    rows: int
    columns: int
    height: int

    def tile(self, turn: Value) -> Value:
        """The row-major number of the tile that comes at `turn`. Several grids may follow each other."""
        place = turn % (self.rows * self.columns)
        top, within = place // (self.height * self.columns) * self.height, place % (self.height * self.columns)
        height = turn.code.intrinsic("smin", self.rows - top, self.height)
        return turn - place + (top + within % height) * self.columns + within // height


def vector_width(size: int, lanes: int) -> int:
    """The narrowest vector that holds `size` elements, if any does."""
    return min(lanes, 1 << (size - 1).bit_length())


class Cursor(NamedTuple):
    """For each access of a nest, a pointer (or a plain offset), and a constant still to be added to it."""

    code: Builder
    nest: Nest
    bases: tuple[Value, ...]
    offsets: tuple[int, ...]

    def place(self, access: int) -> Value:
        return self._shifted(access, self.offsets[access])

    def _shifted(self, access: int, offset: int | Value) -> Value:
        slot, dtype, *_ = self.nest.accesses[access]
        return self.bases[access] + offset if slot is None else self.bases[access].at(offset, np.dtype(dtype))

    def advanced(self, strides: Sequence[int], index: int | Value) -> Cursor:
        if isinstance(index, int):
            return self._replace(offsets=tuple(o + index * stride for o, stride in zip(self.offsets, strides)))
        steps = {stride: index * stride for stride in dict.fromkeys(strides) if stride}
        bases = (self._shifted(n, steps[stride]) if stride else self.bases[n] for n, stride in enumerate(strides))
        return self._replace(bases=tuple(bases))

    def moved(self, axis: int, index: int | Value, step: int = 1) -> Cursor:
        return self.advanced([step * access.strides[axis] for access in self.nest.accesses], index)

    @contextmanager
    def loops(self, sizes: Mapping[int, int]) -> Iterator[Cursor]:
        """Loop over the given axes, the first outermost."""
        if not sizes:
            yield self
            return
        (axis, size), *rest = sizes.items()
        with self.code.loop(0, size) as index, self.moved(axis, index).loops(dict(rest)) as inner:
            yield inner

    def vectors(self, axis: int | None, size: int, width: int) -> Iterator[tuple[Cursor, Lanes, int | Value]]:
        """A loop over whole vectors along `axis`, then the partial one; each with its number. Write a body for each."""
        if axis is None:
            yield self, Lanes(), 0
            return
        whole, rest = divmod(size, width)
        if whole:
            with self.code.loop(0, whole) as index:
                yield self.moved(axis, index, width), Lanes(axis, width, width), index
        if rest:
            yield self.moved(axis, whole, width), Lanes(axis, width, rest), whole

    def tiles(
        self, extents: Mapping[int, int], span: Span, band: Band | None = None
    ) -> Iterator[tuple[Cursor, dict[int, int], int | Value]]:
        """A loop over the tiles numbered `span`, the first axis outermost. Write a body for each size of tile."""
        sizes, cursor = self.nest.sizes, self
        with self.code.loop(*span) as turn:
            number = band.tile(turn) if band and isinstance(turn, Value) else turn
            choices: list[list[tuple[int, Value | None]]] = []
            remaining = count_tiles(self.nest, extents)
            for axis, extent in extents.items():
                count = -(-sizes[axis] // extent)
                remaining //= count
                index: int | Value = 0
                if count > 1:
                    assert isinstance(number, Value)
                    index = (number.to(np.dtype(np.uint64)) // remaining % count).to(number.dtype)
                cursor = cursor.moved(axis, index, extent)
                if isinstance(index, Value) and sizes[axis] % extent:
                    choices.append([(extent, index < count - 1), (sizes[axis] % extent, index.equals(count - 1))])
                else:
                    choices.append([(min(extent, sizes[axis]), None)])
            for choice in itertools.product(*choices):
                actual = {axis: extent for axis, (extent, _) in zip(extents, choice)}
                conditions = [condition for _, condition in choice if condition is not None]
                with self.code.when(reduce(and_, conditions) if conditions else self.code.constant(True, bool_)):
                    yield cursor, actual, turn


def count_tiles(nest: Nest, extents: Mapping[int, int]) -> int:
    return math.prod(-(-nest.sizes[axis] // extent) for axis, extent in extents.items())

"""Where each element of a tensor lies in memory. Rearranging a tensor only changes its view."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ranvier.core.dtypes import DType
from ranvier.core.graph import Shape

CACHE_LINE = 64


class Unfit(Exception):
    """No strides describe this rearrangement, so the tensor has to be copied first."""


@dataclass(eq=False)
class Buffer:
    """A stretch of memory: one of the program's arguments, or scratch space."""

    size: int
    dtype: DType
    argument: int | None = None
    # Scratch with a border of zeros that is never written. Only buffers with an equal border may reuse its memory.
    border: Hashable = None
    is_private: bool = False  # Each thread has a copy of its own.
    serial: int = field(default_factory=itertools.count().__next__)

    @property
    def bytes(self) -> int:
        """Its size in whole cache lines."""
        return -(-self.size * self.dtype.itemsize // CACHE_LINE) * CACHE_LINE


class Run(NamedTuple):
    size: int
    stride: int


class Affine(NamedTuple):
    """A position along an axis, as `offset` plus the sum of `coefficient * loop index` over `terms`."""

    offset: int
    terms: tuple[tuple[int, int], ...]  # (loop, coefficient)

    def bounds(self, sizes: Shape) -> tuple[int, int]:
        """The lowest and the highest position."""
        reach = [coefficient * (sizes[loop] - 1) for loop, coefficient in self.terms]
        return self.offset + sum(min(0, r) for r in reach), self.offset + sum(max(0, r) for r in reach)

    def share_outside(self, sizes: Shape, size: int) -> float:
        """The share of loop indices at which the position is not in `range(size)`."""
        steps = [range(0, step * sizes[loop], step) for loop, step in self.terms]
        places = [self.offset + sum(parts) for parts in itertools.product(*steps)]
        return sum(not 0 <= place < size for place in places) / len(places)


def loop(index: int, step: int = 1, offset: int = 0) -> Affine:
    return Affine(offset, ((index, step),))


def _joined(runs: Iterable[Run]) -> tuple[Run, ...]:
    """The shortest list of runs that visits the same places."""
    joined: list[Run] = []
    for run in runs:
        if joined and joined[-1].stride == run.size * run.stride:
            joined[-1] = Run(joined[-1].size * run.size, run.stride)
        elif run.size > 1:
            joined.append(run)
    return tuple(joined)


class View(NamedTuple):
    """Each axis is a list of runs, outermost first, so that a flattened channels-last image needs no copy.

    With no buffer, the view stands for the offsets themselves.
    """

    buffer: Buffer | None
    offset: int
    axes: tuple[tuple[Run, ...], ...]

    @property
    def shape(self) -> Shape:
        return tuple([runs[0].size if len(runs) == 1 else math.prod([run.size for run in runs]) for runs in self.axes])

    @property
    def runs(self) -> list[Run]:
        return [run for runs in self.axes for run in runs]

    @property
    def strides(self) -> tuple[int, ...]:
        """The step from the first element of each axis to its second."""
        return tuple(runs[-1].stride if runs else 0 for runs in self.axes)

    @property
    def is_simple(self) -> bool:
        return all(len(runs) <= 1 for runs in self.axes)

    @property
    def footprint(self) -> int:
        """The number of elements, not counting those repeated by broadcasting."""
        return math.prod(run.size for runs in self.axes for run in runs if run.stride)

    @property
    def inner(self) -> int | None:
        """The axis along which neighbours are closest in memory."""
        moving = [(abs(stride), -axis) for axis, stride in enumerate(self.strides) if stride]
        return -min(moving)[1] if moving else None

    def permute(self, order: Sequence[int]) -> View:
        return View(self.buffer, self.offset, tuple(self.axes[axis] for axis in order))

    def expand(self, shape: Shape) -> View:
        own = ((),) * (len(shape) - len(self.axes)) + self.axes
        return View(self.buffer, self.offset, tuple(runs or _joined([Run(size, 0)]) for runs, size in zip(own, shape)))

    def reshape(self, shape: Sequence[int]) -> View:
        remaining, axes = list(_joined(self.runs)), []
        for size in reversed(shape):
            runs: list[Run] = []
            while size > 1:
                run = remaining.pop()
                taken = min(size, run.size)
                if size % taken or run.size % taken:
                    raise Unfit
                if taken < run.size:
                    remaining.append(Run(run.size // taken, run.stride * taken))
                runs.insert(0, Run(taken, run.stride))
                size //= taken
            axes.append(tuple(runs))
        return View(self.buffer, self.offset, tuple(reversed(axes)))

    def remap(self, shape: Shape, index: Sequence[Affine]) -> View:
        """The view of `shape` whose element at some loop indices is this view's element at `index` of them."""
        offset, strides, whole = self.offset, [0] * len(shape), {}
        for runs, size, (start, terms) in zip(self.axes, self.shape, index, strict=True):
            moving = [(axis, coefficient) for axis, coefficient in terms if shape[axis] > 1]
            if len(runs) == 1:
                offset += start * runs[0].stride
                for axis, coefficient in moving:
                    strides[axis] += coefficient * runs[0].stride
            elif not moving:
                for run in reversed(runs):
                    start, place = divmod(start, run.size)
                    offset += place * run.stride
            else:  # Only a stretch of the outermost run will do, with the others whole.
                (axis, coefficient), inner = moving[0], size // runs[0].size
                if len(moving) > 1 or coefficient != 1 or start % inner or shape[axis] % inner or axis in whole:
                    raise Unfit
                offset += start // inner * runs[0].stride
                whole[axis] = _joined([Run(shape[axis] // inner, runs[0].stride), *runs[1:]])
        if any(strides[axis] for axis in whole):
            raise Unfit
        axes = (whole.get(axis) or _joined([Run(size, strides[axis])]) for axis, size in enumerate(shape))
        return View(self.buffer, offset, tuple(axes))

    def slice(self, region: Sequence[range]) -> View:
        return self.remap(tuple(map(len, region)), [loop(axis, r.step, r.start) for axis, r in enumerate(region)])


def strided(buffer: Buffer | None, shape: Sequence[int], strides: Sequence[int]) -> View:
    return View(buffer, 0, tuple(_joined([Run(size, stride)]) for size, stride in zip(shape, strides)))


def row_major(buffer: Buffer | None, shape: Shape) -> View:
    return strided(buffer, [math.prod(shape)], [1]).reshape(shape)


def run_crosswise(views: Iterable[View]) -> bool:
    """Whether the views that repeat nothing differ in their innermost axis, so that walking them transposes."""
    full = [view for view in views if view.buffer is not None and view.footprint == math.prod(view.shape)]
    return len(set(map(_innermost_run, full))) > 1


def _innermost_run(view: View) -> tuple[int, int] | None:
    """The axis of the run with the shortest stride, and how many positions along that axis one of its steps is."""
    runs = [
        (abs(run.stride), (axis, math.prod(inner.size for inner in runs[place + 1 :])))
        for axis, runs in enumerate(view.axes)
        for place, run in enumerate(runs)
    ]
    return min(runs)[1] if runs else None


def common_pieces(shape: Shape, views: Iterable[View]) -> list[list[int]]:
    """For each axis, the sizes to split it into so that every view has one stride for each piece."""
    cuts = [{1, size} for size in shape]
    for view in views:
        for known, runs in zip(cuts, view.axes):
            if len(runs) > 1:
                known.update(itertools.accumulate((run.size for run in reversed(runs)), int.__mul__))
    pairs = [list(itertools.pairwise(sorted(known, reverse=True))) for known in cuts]
    if any(outer % inner for axis in pairs for outer, inner in axis):
        raise Unfit
    return [[outer // inner for outer, inner in axis] for axis in pairs]

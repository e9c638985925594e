"""The kernel matrix of the training rows, of which only a bounded part is ever held."""

from itertools import combinations_with_replacement

import numpy as np

from ranvier.backends.jit import native
from ranvier.classic.svm.kernels import Kernel, Points
from ranvier.classic.svm.workers import Workers
from ranvier.core.graph import Array

SQUARE = 400  # The side of a block. Only those on and above the diagonal are computed.


class KernelMatrix:
    """As many of its rows as fit in `room` numbers are kept for later. With no room, only `among` may be used."""

    def __init__(self, kernel: Kernel, points: Points, room: int, workers: Workers) -> None:
        self.kernel, self.points, self.workers = kernel, points, workers
        self.panels = points.panels() if room else []
        self.kept = np.empty((min(room // len(points), len(points)), len(points)))
        self.owners = np.full(len(self.kept), -1)  # The row in each slot.
        self.slots = np.full(len(points), -1)  # The slot of each row.

    def among(self, rows: Array) -> tuple[Array, Array]:
        """These rows in a new order, and K[rows][:, rows]."""
        is_known, gram = self.slots[rows] >= 0, np.empty((len(rows), len(rows)))
        rows, known = rows[np.argsort(~is_known, kind="stable")], np.count_nonzero(is_known)
        if known:
            _gather(self.kept, self.slots[rows[:known]], rows.view(np.uint64), gram)
            gram[known:, :known] = gram[:known, known:].T
        unknown = gram[known:, known:]

        def fill(pair: tuple[tuple[slice, Points], ...]) -> None:
            (down, strip), (across, panel) = pair
            unknown[down, across] = block = self.kernel.block(strip, panel)
            if strip is not panel:
                unknown[across, down] = block.T
            if not np.isfinite(block.sum()):
                raise ValueError("The kernel overflowed or gave NaN. Scale the features, or lower gamma or degree.")

        self.workers.map(fill, list(combinations_with_replacement(self.points[rows[known:]].parts(SQUARE), 2)))
        return rows, gram

    def times(self, rows: Array, factors: Array, is_wanted: Array) -> Array:
        """factors @ K[rows]. Rows that are wanted again take the slots of those that are not."""
        rows, factors, total = rows[factors != 0], factors[factors != 0], np.zeros(len(self.points))
        is_known = self.slots[rows] >= 0
        _add_rows(self.kept, self.slots[rows[is_known]], factors[is_known], total)
        rows, factors = rows[~is_known], factors[~is_known]
        if not len(rows):
            return total
        first = np.argsort(~is_wanted[rows], kind="stable")
        rows, factors = rows[first], factors[first]
        slots = self._claim(rows[is_wanted[rows]], is_wanted)
        strips = self.points[rows].strips()

        def add(part: tuple[slice, Points]) -> None:
            columns, panel = part
            for span, strip in strips:
                self.workers.check()
                block = self.kernel.block(strip, panel)
                total[columns] += factors[span] @ block
                self.kept[slots[span], columns] = block[: len(slots[span])]

        self.workers.map(add, self.panels)
        return total

    def _claim(self, rows: Array, is_wanted: Array) -> Array:
        """Slots for the first of these rows."""
        slots = np.flatnonzero((self.owners < 0) | ~is_wanted[self.owners])[: len(rows)]
        evicted = self.owners[slots]
        self.slots[evicted[evicted >= 0]] = -1
        self.owners[slots], self.slots[rows[: len(slots)]] = rows[: len(slots)], slots
        return slots


@native
def _add_rows(matrix: Array, rows: Array, factors: Array, total: Array) -> None:
    """total += factors @ matrix[rows], without copying the rows."""
    for place in range(len(rows)):
        row, factor = matrix[rows[place]], factors[place]
        for column in range(len(total)):
            total[column] += factor * row[column]


@native
def _gather(matrix: Array, rows: Array, columns: Array, out: Array) -> None:
    for place in range(len(rows)):
        for column in range(len(columns)):
            out[place, column] = matrix[rows[place], columns[column]]

"""Connect Four. A position is two sets of cells, each as the bits of one number, then the number of moves made."""

import numpy as np

from ranvier.core.graph import Array

ROWS, COLUMNS = 6, 7
_STRIDE = ROWS + 1  # An empty bit above each column keeps lines from running on into the next.
_BITS = np.arange(COLUMNS) * _STRIDE + np.arange(ROWS)[::-1, None]  # Of each cell, from the top left.
_MOVER, _OTHER, _MADE = range(3)


def _has_line(cells: Array) -> Array:
    steps = np.array([1, _STRIDE - 1, _STRIDE, _STRIDE + 1])
    pairs = cells[:, None] & cells[:, None] >> steps
    return (pairs & pairs >> 2 * steps).any(1)


class ConnectFour:
    shape, moves, longest = (3, ROWS, COLUMNS), COLUMNS, ROWS * COLUMNS

    def __init__(self) -> None:
        cells = np.arange(ROWS * COLUMNS).reshape(ROWS, COLUMNS)
        self.openings = np.arange(COLUMNS)
        self.symmetries = np.stack([cells.ravel(), cells[:, ::-1].ravel()]), np.stack([cells[0], cells[0, ::-1]])

    def start(self, count: int) -> Array:
        return np.zeros((count, 3), np.int64)

    def after(self, positions: Array, moves: Array) -> Array:
        mover, other, made = positions.T
        taken = mover | other
        dropped = (taken + (1 << _BITS[-1, moves])) & ~taken  # The carry stops at the column's first empty cell.
        return np.stack([other, mover | dropped, made + 1], 1)

    def legal(self, positions: Array) -> Array:
        return (positions[:, [_MOVER]] | positions[:, [_OTHER]]) >> _BITS[0] & 1 == 0

    def outcome(self, positions: Array) -> tuple[Array, Array]:
        has_lost = _has_line(positions[:, _OTHER])
        return has_lost | (positions[:, _MADE] == self.longest), -has_lost.astype(np.float32)

    def planes(self, positions: Array, legal: Array) -> Array:
        sets = np.concatenate([positions[:, :_MADE], np.full((len(positions), 1), -1)], 1)  # The last marks the board.
        return sets[:, :, None, None] >> _BITS & 1 == 1

    def name_of(self, move: int) -> str:
        return str(move + 1)

    def drawing(self, position: Array) -> str:
        mover, other = position[:_MADE, None, None] >> _BITS & 1
        marks = np.array(list(".OX" if position[_MADE] % 2 else ".XO"))[mover + 2 * other]
        return "\n".join(" ".join(row) for row in [*marks, map(self.name_of, range(COLUMNS))])

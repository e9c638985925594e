"""Go as a `Game`: its board, its symmetries, what the network sees, and how people write it."""

import math
from collections.abc import Sequence

import numpy as np

from ranvier.agents.go import rules
from ranvier.agents.go.rules import BLACK, BOARD, EMPTY, LAST, MADE, PASSES, TURN
from ranvier.core.graph import Array

SIZES = range(5, 20)
_COLUMNS = "ABCDEFGHJKLMNOPQRST"  # There is no I, which looks like J.
_SGF_LETTERS = "abcdefghijklmnopqrs"


class Go:
    """Points are numbered by rows from the top left, and the number after the last is a pass.

    Two passes end a game, as do `longest` moves. All stones then count as alive, so dead ones must be captured.
    """

    def __init__(self, size: int = 7, komi: float = 9, longest: int | None = None) -> None:
        if size not in SIZES or not math.isfinite(komi):
            raise ValueError(f"A board is from 5 to 19 wide and komi is a number, but got {size} and {komi}.")
        self.size, self.komi, self.points = size, komi, size * size
        self.shape, self.moves, self.longest = (7, size, size), self.points + 1, longest or 3 * self.points
        grid = np.arange(self.points).reshape(size, size)
        framed = np.pad(grid, 1, constant_values=-1)
        sides = [framed[:-2, 1:-1], framed[2:, 1:-1], framed[1:-1, :-2], framed[1:-1, 2:]]
        self._neighbours = np.stack(sides, -1).reshape(-1, 4)
        self._keys = np.random.default_rng(0).integers(2**63, size=(2, self.points))
        self.openings = grid[1:-1, 1:-1].ravel()
        cells = np.stack([np.rot90(side, turns).ravel() for side in (grid, grid.T) for turns in range(4)])
        self.symmetries = cells, np.pad(cells, [(0, 0), (0, 1)], constant_values=self.points)

    def start(self, count: int) -> Array:
        positions = np.zeros((count, BOARD + self.points + self.longest + 1), np.int64)
        positions[:, TURN], positions[:, LAST] = BLACK, self.points
        return positions

    def after(self, positions: Array, moves: Array) -> Array:
        positions, moves = self._checked(positions).copy(), np.array(moves, np.int64)
        if moves.shape != (len(positions),) or ((moves < 0) | (moves > self.points)).any():
            raise ValueError(f"Each position needs one move from 0 to {self.points}, but got {moves}.")
        if (positions[:, MADE] >= self.longest).any():
            raise ValueError(f"This game has had its {self.longest:,} moves.")
        rules.play(positions, moves, self._neighbours, self._keys)
        return positions

    def _checked(self, positions: Array) -> Array:
        """The compiled rules check no index."""
        if positions.shape[1:] != (BOARD + self.points + self.longest + 1,):
            raise ValueError(f"An array of shape {positions.shape} is not a batch of this game's positions.")
        return positions

    def legal(self, positions: Array) -> Array:
        return rules.legal(self._checked(positions), self._neighbours, self._keys)

    def score(self, positions: Array) -> Array:
        """The points by which Black leads, after komi."""
        return rules.lead(self._checked(positions), self._neighbours) - self.komi

    def outcome(self, positions: Array) -> tuple[Array, Array]:
        is_over = (positions[:, PASSES] >= 2) | (positions[:, MADE] >= self.longest)
        values, ended = np.zeros(len(positions), np.float32), positions[is_over]
        values[is_over] = np.sign(self.score(ended)) * ended[:, TURN]
        return is_over, values

    def stones(self, positions: Array) -> Array:
        """The colour on each point."""
        return positions[:, BOARD : BOARD + self.points]

    def planes(self, positions: Array, legal: Array) -> Array:
        """Own stones, the other's, forbidden points and the last move; then all on: after a pass, for Black, always."""
        stones, turn = self.stones(positions), positions[:, [TURN]]
        planes = np.ones((len(positions), self.shape[0], self.points), bool)
        planes[:, 0], planes[:, 1], planes[:, 2] = stones == turn, stones == -turn, (stones == EMPTY) & ~legal[:, :-1]
        planes[:, 3] = positions[:, [LAST]] == np.arange(self.points)
        planes[:, 4], planes[:, 5] = positions[:, [PASSES]] > 0, turn == BLACK
        return planes.reshape(-1, *self.shape)

    def with_turn(self, positions: Array, colour: int) -> Array:
        """The same boards with `colour` to move, and the game going on even after two passes."""
        positions = positions.copy()
        positions[:, PASSES] = np.minimum(positions[:, PASSES], 1) * (positions[:, TURN] == colour)
        positions[:, TURN] = colour
        return positions

    def name_of(self, move: int) -> str:
        row, column = divmod(move, self.size)
        return "pass" if move == self.points else f"{_COLUMNS[column]}{self.size - row}"

    def drawing(self, position: Array) -> str:
        marks = np.array(list(".XO"))[self.stones(position[None])].reshape(self.size, self.size)
        rows = [f"{self.size - number:2} {' '.join(row)}" for number, row in enumerate(marks)]
        return "\n".join([*rows, f"   {' '.join(_COLUMNS[: self.size])}"])

    def result(self, position: Array) -> str:
        """The score as Go programs write it: B+3.5, W+1 or 0."""
        [score] = self.score(position[None])
        return f"{'B' if score > 0 else 'W'}+{abs(score):g}" if score else "0"

    def sgf(self, moves: Sequence[int], black: str, white: str) -> str:
        """A game from its start, in the Smart Game Format."""
        position, nodes = self.start(1), []
        for number, move in enumerate(moves):
            position, (row, column) = self.after(position, np.array([move])), divmod(move, self.size)
            nodes.append(f";{'BW'[number % 2]}[{_SGF_LETTERS[column] + _SGF_LETTERS[row] if row < self.size else ''}]")
        result = f"RE[{self.result(position[0])}]" if self.outcome(position)[0][0] else ""
        black, white = (name.replace("\\", "\\\\").replace("]", "\\]") for name in (black, white))
        header = f"FF[4]GM[1]CA[UTF-8]SZ[{self.size}]KM[{self.komi:g}]RU[Chinese]PB[{black}]PW[{white}]{result}"
        return f"(;{header}\n{''.join(nodes)})\n"

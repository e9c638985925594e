"""Games of a player against itself, and the window of their latest positions that training draws on."""

import numpy as np

from ranvier.agents.game import Game
from ranvier.agents.judge import turned
from ranvier.agents.search import Advice
from ranvier.core.graph import Array


class SelfPlay:
    """Games that advance together. When one ends, its positions enter the window and a new game takes its place."""

    def __init__(self, game: Game, games: int, window: int) -> None:
        self.game, self.positions = game, game.start(games)
        self.made = np.zeros(games, np.int64)  # Moves so far in each game.
        # By game and move. A policy of zeros marks a move that is not to be learnt from.
        self.seen = np.zeros((games, game.longest, *game.shape), bool)
        self.advised = np.zeros((games, game.longest, game.moves), np.float32)
        self.planes, self.policies = np.zeros((window, *game.shape), bool), np.zeros((window, game.moves), np.float32)
        self.results, self.stored, self.finished = np.zeros(window, np.float32), 0, 0

    def play(self, advice: Advice, is_lesson: bool) -> None:
        """Make a move in every game."""
        game, now = self.game, (np.arange(len(self.made)), self.made)
        self.seen[now] = game.planes(self.positions, game.legal(self.positions))
        self.advised[now] = advice.policies * is_lesson
        self.positions, self.made = game.after(self.positions, advice.moves), self.made + 1
        is_over, values = game.outcome(self.positions)
        for row in np.flatnonzero(is_over).tolist():
            self._store(row, values[row])
        self.positions[is_over], self.made[is_over] = game.start(is_over.sum()), 0

    def _store(self, row: int, last_value: float) -> None:
        moves = np.flatnonzero(self.advised[row, : self.made[row]].any(1))
        places = (self.stored + np.arange(len(moves))) % len(self.results)
        self.planes[places], self.policies[places] = self.seen[row, moves], self.advised[row, moves]
        self.results[places] = last_value * (-1.0) ** (self.made[row] - moves)
        self.stored, self.finished = self.stored + len(moves), self.finished + 1

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Planes, policies and results, spread evenly over the symmetries.

        They come from the later half of all positions so far, as far as the window reaches: early games are noise.
        """
        window = len(self.results)
        places = (self.stored - 1 - rng.integers(min(self.stored // 2 + 1, window), size=count)) % window
        planes, policies, moves = self.planes[places], self.policies[places], self.game.symmetries[1]
        for symmetry in range(1, len(moves)):
            some = slice(symmetry, None, len(moves))
            planes[some], policies[some] = turned(self.game, planes[some], symmetry), policies[some][:, moves[symmetry]]
        return planes, policies, self.results[places]

    def state_dict(self) -> dict[str, Array | int]:
        return {name: value for name, value in vars(self).items() if name != "game"}

    def load_state_dict(self, state: dict[str, Array | int]) -> None:
        vars(self).update({name: np.array(x) if isinstance(x, np.ndarray) else x for name, x in state.items()})

"""Matches between two players, and what their result says."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ranvier.agents.game import Game
from ranvier.agents.search import Judge, puct
from ranvier.core.graph import Array

# From positions, and the moves that led to each, to a move for each.
Player = Callable[[Array, Sequence[Sequence[int]]], Array]

OPENING_MOVES = 2


class Match(NamedTuple):
    points: Array  # Ours in each game: 1, 0.5 or 0. We begin the even-numbered ones.
    records: list[list[int]]

    @property
    def score(self) -> float:
        return float(self.points.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval for the score."""
        share = 1.96**2 / len(self.points)
        reach = math.sqrt(share * (self.score * (1 - self.score) + share / 4))
        return (self.score + share / 2 - reach) / (1 + share), (self.score + share / 2 + reach) / (1 + share)

    @property
    def elo(self) -> float:
        """The gap in Elo ratings that the score suggests. One more drawn game keeps it finite."""
        score = (self.points.sum() + 0.5) / (len(self.points) + 1)
        return 400 * math.log10(score / (1 - score))


def searcher(game: Game, judge: Judge, simulations: int) -> Player:
    """Plays its best move, from a fresh tree each time."""
    return lambda positions, _: puct(game, judge, positions, simulations).moves


def play_match(game: Game, ours: Player, theirs: Player, games: int, rng: np.random.Generator) -> Match:
    """Each random opening is played twice, with the sides exchanged."""
    positions, points = game.start(games), np.full(games, np.nan)
    records: list[list[int]] = [[] for _ in range(games)]
    for number in range(game.longest):
        rows = np.flatnonzero(np.isnan(points))
        if not len(rows):
            break
        legal, is_ours, moves = game.legal(positions[rows]), (rows + number) % 2 == 0, np.zeros(len(rows), int)
        if number < OPENING_MOVES:
            draws = rng.random((games, len(game.openings)))[rows // 2] * legal[:, game.openings]
            moves = game.openings[draws.argmax(1)]
        else:
            for player, turn in ((ours, is_ours), (theirs, ~is_ours)):
                if turn.any():
                    moves[turn] = player(positions[rows[turn]], [records[row] for row in rows[turn]])
        if not legal[np.arange(len(rows)), moves].all():
            raise ValueError("A player made an illegal move.")
        positions[rows] = game.after(positions[rows], moves)
        for row, move in zip(rows, moves.tolist()):
            records[row].append(move)
        is_over, values = game.outcome(positions[rows])
        points[rows[is_over]] = (np.where(is_ours, -values, values)[is_over] + 1) / 2
    return Match(points, records)

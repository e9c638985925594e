"""Tree search guided by a network. Many positions are searched together, so that the network sees batches.

`puct` is AlphaGo Zero's (Silver et al., 2017). `gumbel` improves on the network with far fewer simulations
(Danihelka et al., 2022).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ranvier.agents.game import Game
from ranvier.agents.trees import Trees, back_up, descend
from ranvier.core.graph import Array

# From planes and legal moves, to the probability of each move and the value for the player to move.
Judge = Callable[[Array, Array], tuple[Array, Array]]

_NOISE_SHARE, _NOISE_TOTAL = 0.25, 10.0  # Of the root's prior; and the Dirichlet parameters' sum over legal moves.
_MOST_CANDIDATES = 16
_TRUST_AT_FIRST, _TRUST_BY_VISIT = 5.0, 0.1  # In logits, for the whole range of the root's values.


class Advice(NamedTuple):
    moves: Array  # The one to play in each position.
    policies: Array  # What the network should have said.


class _Search:
    def __init__(self, game: Game, judge: Judge, roots: Array, simulations: int) -> None:
        self.game, self.judge, self.done = game, judge, 0
        self.rows, self.trees = np.arange(len(roots)), Trees.empty(len(roots), simulations + 1, game.moves)
        self.positions = np.empty((simulations + 1, *roots.shape), roots.dtype)
        self._add(roots)
        self.prior, self.visits = self.trees.prior[:, 0], self.trees.visits[:, 0]
        self.legal = self.prior >= 0

    def _add(self, positions: Array) -> None:
        legal, (is_over, results) = self.game.legal(positions), self.game.outcome(positions)
        priors, values = self.judge(self.game.planes(positions, legal), legal)
        self.positions[self.done] = positions
        back_up(self.trees, self.done, priors, legal, np.where(is_over, results, values), is_over)

    def simulate(self, first_moves: Array) -> None:
        self.done += 1
        descend(self.trees, self.done, first_moves)
        parents, moves = self.trees.parent[:, self.done], self.trees.move[:, self.done]
        self._add(self.game.after(self.positions[parents, self.rows], moves))

    def improved_logits(self) -> Array:
        """The root's log prior, plus a multiple of each move's value. An untried move gets that of the position."""
        count, tried = self.visits.sum(1, keepdims=True), self.visits > 0
        means, weights = self.trees.total[:, 0] / np.maximum(self.visits, 1), (self.prior + 1e-12) * tried
        expected = (weights * means).sum(1, keepdims=True) / np.maximum(weights.sum(1, keepdims=True), 1e-12)
        values = np.where(tried, means, (self.trees.value[:, :1] + count * expected) / (1 + count))
        # Stretched to a range of 1, unless they are so close that this would only magnify the network's noise.
        values = values / np.maximum(np.ptp(values, axis=1, keepdims=True), 0.1)
        trust = _TRUST_AT_FIRST + _TRUST_BY_VISIT * self.visits.max(1, keepdims=True)
        return np.where(self.legal, np.log(np.maximum(self.prior, 1e-12)) + trust * values, -np.inf)


def puct(
    game: Game,
    judge: Judge,
    positions: Array,
    simulations: int,
    rng: np.random.Generator | None = None,
    temperature: float | Array = 0.0,
) -> Advice:
    """Play the most visited move. With `rng`, add noise at the root and draw by visits ** (1 / temperature)."""
    search = _Search(game, judge, positions, simulations)
    if rng is not None:
        noise = rng.gamma(_NOISE_TOTAL * search.legal / search.legal.sum(1, keepdims=True))
        search.prior += search.legal * _NOISE_SHARE * (noise / noise.sum(1, keepdims=True) - search.prior)
    for _ in range(simulations):
        search.simulate(np.full(len(positions), -1))
    with np.errstate(divide="ignore"):
        scores = np.log(search.visits) + 1e-4 * search.prior  # The prior settles ties.
    if rng is not None:
        scores = scores + np.reshape(temperature, (-1, 1)) * rng.gumbel(size=scores.shape)
    return Advice(scores.argmax(1), search.visits / simulations)


def gumbel(game: Game, judge: Judge, positions: Array, simulations: int, rng: np.random.Generator) -> Advice:
    """Draw a few different moves from the prior, then again and again try each and drop the worse half."""
    search = _Search(game, judge, positions, simulations)
    noise, choices = rng.gumbel(size=search.prior.shape), search.legal.sum(1)
    count = max(2, min(_MOST_CANDIDATES, game.moves, simulations // 2))
    rounds, candidates = math.ceil(math.log2(count)), np.tile(np.arange(game.moves), (len(positions), 1))

    def ranked(moves: Array) -> Array:
        scores = np.take_along_axis(search.improved_logits() + noise, moves, 1)
        return np.take_along_axis(moves, np.argsort(-scores, 1), 1)

    while search.done < simulations:
        candidates = ranked(candidates)[:, :count]
        for turn in range(min(count * max(1, simulations // (rounds * count)), simulations - search.done)):
            search.simulate(candidates[search.rows, turn % np.minimum(count, choices)])
        count = max(2, (count + 1) // 2)
    logits = search.improved_logits()
    policies = np.exp(logits - logits.max(1, keepdims=True))
    return Advice(ranked(candidates)[:, 0], policies / policies.sum(1, keepdims=True))

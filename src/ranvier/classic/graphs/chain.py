"""The Markov chain of a surfer who follows links, and now and then jumps."""

import difflib
from collections.abc import Callable
from typing import Any

import numpy as np

from ranvier.backends.jit import native_in_order
from ranvier.classic.graphs.inputs import Weight, as_graph
from ranvier.classic.prefetch import prefetch
from ranvier.core.graph import Array

_LINKS_A_PART = 1 << 19
_AHEAD = np.uint64(48)


class Chain:
    """With chance `alpha` the surfer follows a link, and otherwise teleports by `personalization`.

    From a dead end, which has no link to follow, the surfer jumps by `dangling`.
    """

    def __init__(
        self, G: Any, alpha: float = 0.85, personalization: Any = None, weight: Weight = "weight", dangling: Any = None
    ) -> None:
        if not 0 <= alpha <= 1:
            raise ValueError(f"alpha, the chance of following a link, must be from 0 to 1, but got {alpha}.")
        self.graph = graph = as_graph(G, weight)
        self.alpha = float(alpha)
        self.teleport = self.distribution(personalization, "personalization")
        self.dangling = self.teleport if dangling is None else self.distribution(dangling, "dangling")
        self.dead_ends = np.flatnonzero(graph.out_degrees == 0)
        self._split = 1 / np.maximum(graph.out_degrees, 1) if graph.chances is None else 1.0
        cuts = np.searchsorted(graph.starts, range(_LINKS_A_PART, len(graph.sources), _LINKS_A_PART)).tolist()
        self._parts = list(zip([0, *cuts], [*cuts, len(graph.nodes)]))

    def distribution(self, weights: Any, name: str) -> Array:
        """Chances for all nodes: equal, or in proportion to a dict by node or an array in their order."""
        nodes = self.graph.nodes
        if weights is None:
            return np.full(len(nodes), 1 / max(len(nodes), 1))
        if hasattr(weights, "items"):
            given = dict(weights.items())
            weights = [given.pop(node, 0) for node in nodes]
            for unknown in given:
                spelt = {str(node): node for node in nodes[:100_000]}
                hints = [f" Did you mean {spelt[x]!r}?" for x in difflib.get_close_matches(str(unknown), spelt, 1)]
                raise ValueError(f"{name} names {unknown!r}, which is not a node of the graph.{''.join(hints)}")
        elif not isinstance(weights, np.ndarray) or weights.shape != (len(nodes),):
            raise ValueError(f"{name} must be a dict of weights by node, or an array of {len(nodes):,} weights.")
        values = np.array(weights, np.float64)
        if not (np.isfinite(values).all() and values.any() and values.min() >= 0):
            raise ValueError(f"The weights in {name} must be finite and 0 or more, and not all 0.")
        values /= values.max()
        return values / values.sum()

    def step(self, ranks: Array, *, leak: bool = False) -> Array:
        """Where the surfer is one step later: alpha (x P + x(dead ends) dangling) + (1 - alpha) teleport.

        With `leak`, what reaches a dead end is lost.
        """
        ranks = np.array(ranks, np.float64)
        if ranks.shape != self.teleport.shape:
            raise ValueError(f"Expected a rank for each of {len(self.teleport):,} nodes, but got shape {ranks.shape}.")
        self.advance(ranks, np.empty_like(ranks), map, leak)
        return ranks

    def advance(self, ranks: Array, move: Array, spread: Callable[..., Any], leak: bool = False) -> float:
        """Step in place, fill `move` with the difference, and return its size. `spread` is a `map` over threads."""
        graph, shares = self.graph, ranks * self._split
        stranded = 0.0 if leak else ranks[self.dead_ends].sum()
        links, jumps = (graph.starts, graph.sources, graph.chances), (stranded, self.dangling, self.teleport)
        given = (*links, shares, self.alpha, *jumps, ranks, move)
        return sum(spread(lambda part: _gather(part[0], part[1], *given), self._parts))


@native_in_order
def _gather(
    first: int,
    last: int,
    starts: Array,
    sources: Array,
    chances: Any,
    shares: Array,
    alpha: float,
    stranded: float,
    dangling: Array,
    teleport: Array,
    ranks: Array,
    move: Array,
) -> float:
    end, change = np.uint64(len(sources) - 1), 0.0
    for node in range(first, last):
        arriving = stranded * dangling[node]
        for link in range(np.uint64(starts[node]), np.uint64(starts[node + 1])):
            prefetch(shares, sources[min(link + _AHEAD, end)])
            arriving += shares[sources[link]] if chances is None else shares[sources[link]] * chances[link]
        after = alpha * arriving + (1 - alpha) * teleport[node]
        move[node], ranks[node] = after - ranks[node], after
        change += abs(move[node])
    return change

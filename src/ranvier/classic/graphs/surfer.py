"""PageRank by simulation: one surfer walks, and the visits are counted."""

from typing import Any

import numpy as np

from ranvier.backends.jit import native_in_order
from ranvier.classic.graphs.chain import Chain
from ranvier.classic.graphs.inputs import Weight
from ranvier.classic.graphs.ranks import Ranks
from ranvier.core.graph import Array

_STEPS_A_CALL = 1 << 17


def random_surfer(
    G: Any,
    steps: int = 1_000_000,
    alpha: float = 0.85,
    personalization: Any = None,
    weight: Weight = "weight",
    dangling: Any = None,
    seed: int | None = 0,
) -> Ranks:
    """The share of a walk's steps that end at each node. It nears `pagerank` as 1 / sqrt(steps)."""
    if steps < 1 or steps % 1:
        raise ValueError(f"The surfer's steps must be a whole number, 1 or more, but got {steps}.")
    chain = Chain(G, alpha, personalization, weight, dangling)
    nodes, random = chain.graph.nodes, np.random.default_rng(seed)
    visits = np.zeros(len(nodes))
    if len(nodes):
        # The two kinds of jump are the links of two more nodes, so every move is a draw from one row.
        links = chain.graph.transitions()
        jumps = [(np.flatnonzero(chances), chances[chances > 0]) for chances in (chain.dangling, chain.teleport)]
        targets, chances = (np.concatenate(parts) for parts in zip((links.indices, links.data), *jumps))
        starts = np.append(links.indptr, links.nnz + np.cumsum([len(places) for places, _ in jumps]))
        totals, node = np.append(0, chances.cumsum()), len(nodes) + 1
        for done in range(0, int(steps), _STEPS_A_CALL):
            draws = random.random((min(_STEPS_A_CALL, int(steps) - done), 2))
            node = _walk(node, starts, targets, totals, chain.alpha, draws, visits)
    return Ranks(nodes, visits / steps)


@native_in_order
def _walk(node: int, starts: Array, targets: Array, totals: Array, alpha: float, draws: Array, visits: Array) -> int:
    dangling, teleport = len(visits), len(visits) + 1
    for step in range(len(draws)):
        row = teleport if draws[step, 0] >= alpha else dangling if starts[node] == starts[node + 1] else node
        low, high = starts[row], starts[row + 1]
        drawn = totals[low] + draws[step, 1]
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if totals[middle] <= drawn else (low, middle)
        node = targets[low]
        visits[node] += 1
    return node

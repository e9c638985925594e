"""PageRank by power iteration. Brin and Page, 1998."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ranvier.classic.graphs.chain import Chain
from ranvier.classic.graphs.diagnosis import diagnose_chain
from ranvier.classic.graphs.inputs import Weight
from ranvier.classic.graphs.ranks import Ranks
from ranvier.core.graph import Array
from ranvier.settings import get_num_threads

_CYCLE = 6  # Steps between extrapolations.
_BLOCK = 4096  # Nodes.
_ROUNDING = 1e-13  # A smaller change that does not shrink is rounding error.
_WORTH_THREADS = 1 << 19  # Links.


class ConvergenceError(ValueError, RuntimeError):
    """Power iteration that has not settled."""


def pagerank(
    G: Any,
    alpha: float = 0.85,
    personalization: Any = None,
    max_iter: int = 10_000,
    tol: float = 1e-10,
    nstart: Any = None,
    weight: Weight = "weight",
    dangling: Any = None,
) -> Ranks:
    """The share of time that a random surfer spends at each node.

    Args:
        G: An edge-list file, a NetworkX graph, an adjacency matrix whose rows are sources, or edges.
        alpha: The chance of following a link rather than teleporting.
        personalization: Weights by node for where teleports land. By default anywhere.
        max_iter: The most steps to take before giving up.
        tol: A bound on the errors of all ranks together, whatever their number. With `alpha=1`, on the last change.
        nstart: Weights by node to start from.
        weight: The attribute or column that holds the links' weights, or None to ignore them.
        dangling: Weights by node for jumps from dead ends. By default `personalization`.

    >>> pagerank([("a", "b"), ("b", "c"), ("c", "b")], alpha=0.5).top(1)[0][0]
    'b'
    """
    if not (tol > 0 and max_iter >= 1):
        raise ValueError(f"tol must be above 0 and max_iter 1 or more, but got {tol} and {max_iter}.")
    chain = Chain(G, alpha, personalization, weight, dangling)
    ranks = chain.teleport.copy() if nstart is None else chain.distribution(nstart, "nstart")
    is_damped = alpha < 1
    # Each step shrinks the error by alpha at least, so what is left is within this many times the last change.
    to_come = alpha / (1 - alpha) if is_damped else 1
    moves, changes = np.empty((_CYCLE, len(ranks))), [np.inf]
    threads = get_num_threads() if len(chain.graph.sources) > _WORTH_THREADS else 1
    with ThreadPoolExecutor(threads) as pool:
        for iteration in range(max_iter):
            change = chain.advance(ranks, moves[iteration % _CYCLE], pool.map if threads > 1 else map)
            changes.append(change)
            if to_come * change <= tol or changes[-2] <= change < _ROUNDING:
                ranks = ranks.clip(0)
                return Ranks(chain.graph.nodes, ranks / ranks.sum(), changes[1:])
            if is_damped and iteration % _CYCLE == _CYCLE - 1:
                ranks = _extrapolated(ranks, moves, change)
    advice = "Raise max_iter or tol, or lower alpha." if is_damped else str(diagnose_chain(chain.graph))
    raise ConvergenceError(f"After {max_iter:,} steps, each still moves {change:.2g} of the rank. {advice}")


def _extrapolated(ranks: Array, moves: Array, change: float) -> Array:
    """The blend of the last iterates whose moves cancel best, if it beats `ranks` (reduced rank extrapolation).

    A trap fills no faster than alpha shrinks, which takes over a hundred plain steps. A blend leaps most of the way.
    """
    # Small blocks and einsum leave BLAS's threads asleep. They would spin against ours.
    products = np.sum([block @ block.T for block in np.array_split(moves, 1 + len(ranks) // _BLOCK, axis=1)], axis=0)
    lengths = np.sqrt(products.diagonal())
    cosines = products / np.outer(lengths, lengths) + 1e-14 * np.eye(len(moves))
    blend = np.linalg.solve(cosines, 1 / lengths) / lengths
    blend /= blend.sum()
    if not np.abs(np.einsum("i,in->n", blend, moves)).sum() < change:
        return ranks
    return ranks - np.einsum("i,in->n", blend.cumsum()[:-1], moves[1:])

"""A directed graph, stored as the links that enter each node."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ranvier.backends.jit import native_in_order
from ranvier.classic.prefetch import prefetch
from ranvier.core.graph import Array

_AHEAD = 32


@dataclass(frozen=True, repr=False, eq=False)
class Graph:
    """The links into node number i come from `sources[starts[i] : starts[i + 1]]`."""

    nodes: Sequence[Any]
    starts: Array
    sources: Array
    out_degrees: Array
    chances: Array | None  # Each link's share of the weight that leaves its source, or None if links weigh the same.

    def __post_init__(self) -> None:
        """Native loops take these arrays on trust."""
        size, links = len(self.nodes), len(self.sources)
        if not (
            len(self.starts) - 1 == len(self.out_degrees) == size
            and (self.chances is None or len(self.chances) == links)
            and np.diff(self.starts.astype(np.int64), prepend=0, append=links).min() >= 0
            and _are_places(self.sources, size)
        ):
            raise ValueError("These arrays do not describe a graph. Make one with Graph.from_links.")

    @classmethod
    def from_links(
        cls, nodes: Sequence[Any], sources: Array, targets: Array, weights: Array | None = None, directed: bool = True
    ) -> Self:
        """`sources` and `targets` are places in `nodes`. Repeated links add up."""
        size, sources, targets = len(nodes), np.asarray(sources), np.asarray(targets)
        if len(sources) != len(targets) or (weights is not None and len(weights) != len(sources)):
            raise ValueError("There must be as many sources as targets and weights.")
        if not (_are_places(sources, size) and _are_places(targets, size)):
            raise ValueError(f"Sources and targets must be places among the {size:,} nodes.")
        if weights is not None:
            weights = np.asarray(weights, np.float64)
            for link in np.flatnonzero(~np.isfinite(weights) | (weights < 0))[:1]:
                ends = f"{nodes[sources[link]]!r} to {nodes[targets[link]]!r}"
                raise ValueError(f"Weights must be finite and 0 or more, but the link from {ends} has {weights[link]}.")
            if not weights.all():
                sources, targets, weights = sources[weights > 0], targets[weights > 0], weights[weights > 0]
            if not len(weights) or weights.min() == weights.max():
                weights = None
        if not directed:
            back = sources != targets  # A loop is the same link both ways.
            sources, targets = np.concatenate([sources, targets[back]]), np.concatenate([targets, sources[back]])
            weights = None if weights is None else np.concatenate([weights, weights[back]])
        # Unsigned places spare compiled code the test for a negative index.
        sources, targets = (np.require(ends, np.int32, ["C", "W"]).view(np.uint32) for ends in (sources, targets))
        if weights is not None:
            np.maximum.at(heaviest := np.zeros(size), sources, weights)
            weights = weights / heaviest[sources]  # So that no sum overflows, and none is 0.
            weights /= np.bincount(sources, weights)[sources]
        in_degrees, out_degrees = np.zeros((2, size), np.int64)
        _count(sources, targets, out_degrees, in_degrees)
        starts = np.concatenate([[0], in_degrees.cumsum()])
        grouped, chances = np.empty_like(sources), None if weights is None else np.empty_like(weights)
        _group(targets, starts.copy(), sources, grouped, weights, chances)
        return cls(nodes, starts, grouped, out_degrees, chances)

    @property
    def targets(self) -> Array:
        return np.repeat(np.arange(len(self.nodes), dtype=np.uint32), np.diff(self.starts))

    def transitions(self) -> Any:
        """The sparse matrix P of the chance that a link leads from row to column. A dead end's row is empty."""
        import scipy.sparse

        chances = 1 / self.out_degrees[self.sources] if self.chances is None else self.chances
        matrix = scipy.sparse.csc_array((chances, self.sources, self.starts), (len(self.nodes),) * 2).tocsr()
        matrix.sum_duplicates()
        return matrix

    def __repr__(self) -> str:
        kind = "links" if self.chances is None else "weighted links"
        return f"Graph of {len(self.nodes):,} nodes and {len(self.sources):,} {kind}"


def _are_places(ends: Array, size: int) -> bool:
    return ends.ndim == 1 and (not len(ends) or (ends.min() >= 0 and ends.max() < size))


@native_in_order
def _count(sources: Array, targets: Array, out_degrees: Array, in_degrees: Array) -> None:
    for link in range(len(sources)):
        out_degrees[sources[link]] += 1
        in_degrees[targets[link]] += 1


@native_in_order
def _group(targets: Array, free: Array, sources: Array, grouped: Array, weights: Any, chances: Any) -> None:
    """A counting sort by target. `free` is the next place of each."""
    for link in range(len(targets)):
        prefetch(free, targets[min(link + 2 * _AHEAD, len(targets) - 1)])
        prefetch(grouped, free[targets[min(link + _AHEAD, len(targets) - 1)]])
        place = free[targets[link]]
        free[targets[link]] += 1
        grouped[place] = sources[link]
        if weights is not None:
            chances[place] = weights[link]

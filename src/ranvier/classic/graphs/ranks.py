"""What `pagerank` and `random_surfer` return."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ranvier.core.graph import Array


class Ranks(Mapping[Any, float]):
    """Each node's share of the surfer's time: a read-only dict, with the same figures as an array in `scores`."""

    def __init__(self, nodes: Sequence[Any], scores: Array, changes: Sequence[float] = ()) -> None:
        self.nodes, self.scores = nodes, scores
        self.changes = changes  # How much rank each iteration moved, in all.

    def top(self, count: int | None = 10) -> list[tuple[Any, float]]:
        """The highest nodes with their ranks, best first. None gives all."""
        if count is not None and count < 0:
            raise ValueError(f"The number of nodes to list must be 0 or more, but got {count}.")
        lowest = np.partition(self.scores, -count)[-count] if count and count < len(self) else 0
        places = np.flatnonzero(self.scores >= lowest)
        places = places[np.argsort(-self.scores[places], kind="stable")[:count]]
        return list(zip(map(self.nodes.__getitem__, places.tolist()), self.scores[places].tolist()))

    @cached_property
    def _by_node(self) -> dict[Any, float]:
        return dict(zip(self.nodes, self.scores.tolist()))

    def __getitem__(self, node: Any) -> float:
        return self._by_node[node]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.nodes)

    def __len__(self) -> int:
        return len(self.nodes)

    def __repr__(self) -> str:
        shown = [f"{node!r}: {rank:.6g}" for node, rank in self.top(10)]
        more = [f"... {len(self) - len(shown):,} more"] if len(self) > len(shown) else []
        return f"Ranks({{{', '.join(shown + more)}}})"

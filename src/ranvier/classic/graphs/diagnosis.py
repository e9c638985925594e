"""Why a chain with no teleporting may have no one distribution to settle on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ranvier.classic.graphs.inputs import Weight, as_graph

_MOST_NAMED = 4


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """What stands between a graph and the two conditions for convergence: strongly connected, and aperiodic."""

    components: int  # Groups in which every node can reach every other.
    dead_ends: list[Any]  # Nodes with no link out.
    traps: list[list[Any]]  # Components, short of the whole graph, with links inside and none out. Largest first.
    periods: list[int]  # For each trap, the greatest common divisor of its cycles' lengths.
    period: int | None  # That of the whole graph, if it is strongly connected.

    @property
    def strongly_connected(self) -> bool:
        return self.components == 1

    @property
    def converges(self) -> bool:
        """Whether following links alone leads from any start to the same ranks, none of them 0."""
        return self.period == 1

    def __repr__(self) -> str:
        if self.converges:
            return "The chain is strongly connected and aperiodic, so it converges from any start, without teleporting."
        findings = []
        if self.components > 1:
            findings.append(f"The graph is not strongly connected: it has {self.components:,} components.")
        if self.dead_ends:
            findings.append(f"Rank leaks from {_counted(self.dead_ends, 'dead end')}, unless the surfer jumps.")
        traps = [f"{{{_listed([repr(node) for node in trap[: _MOST_NAMED + 1]])}}}" for trap in self.traps]
        if traps:
            result = "takes all the rank" if len(traps) == 1 else "share the rank in a way that depends on the start"
            findings.append(f"No link leaves {_counted(traps, 'trap', str)}, which in the end {result}.")
        if self.period:
            findings.append(f"The chain has period {self.period}, so rank goes round for ever instead of settling.")
        if cycles := [f"{trap} with period {period}" for trap, period in zip(traps, self.periods) if period > 1]:
            findings.append(f"Rank goes round for ever in {_counted(cycles, 'periodic trap', str)}.")
        return "\n".join([*findings, "Teleporting (alpha below 1) repairs this."])


def _listed(names: Sequence[str]) -> str:
    return ", ".join([*names[:_MOST_NAMED], *["..."] * (len(names) > _MOST_NAMED)])


def _counted(things: Sequence[Any], noun: str, show: Any = repr) -> str:
    return f"{len(things):,} {noun}{'s' * (len(things) > 1)} ({_listed(list(map(show, things[: _MOST_NAMED + 1])))})"


def diagnose_chain(G: Any, weight: Weight = "weight") -> Diagnosis:
    """Find the dead ends, traps and cycles of a graph. Print the result for an explanation."""
    from scipy.sparse import csgraph

    graph = as_graph(G, weight)
    if not len(graph.nodes):
        raise ValueError("The graph has no nodes.")
    links, sources, targets = graph.transitions(), graph.sources, graph.targets
    count, component = csgraph.connected_components(links, connection="strong")
    is_closed = np.zeros(count, bool)
    is_closed[component[sources]] = True
    is_closed[component[sources[component[sources] != component[targets]]]] = False
    members: dict[int, list[int]] = {}
    for node in np.flatnonzero(is_closed[component]).tolist():
        members.setdefault(component[node], []).append(node)
    closed = sorted(members, key=lambda group: -len(members[group]))

    # Number each node by its distance from a root. The period divides the amount by which any link breaks the count.
    periods, inside = np.zeros(count, np.int64), is_closed[component[sources]]
    if closed:
        depth = csgraph.dijkstra(links, indices=[members[group][0] for group in closed], unweighted=True, min_only=True)
        slips = depth[sources[inside]] + 1 - depth[targets[inside]]
        np.gcd.at(periods, component[sources[inside]], slips.astype(np.int64))

    dead_ends = [graph.nodes[node] for node in np.flatnonzero(graph.out_degrees == 0).tolist()]
    if count == 1:
        return Diagnosis(1, dead_ends, [], [], int(periods[0]) or None)
    traps = [[graph.nodes[node] for node in members[group]] for group in closed]
    return Diagnosis(int(count), dead_ends, traps, [int(periods[group]) for group in closed], None)

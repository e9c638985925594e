"""The passes, in order."""

from __future__ import annotations

from typing import NamedTuple

from ranvier.core.graph import Graph
from ranvier.passes.decompose import decompose
from ranvier.passes.fuse import fuse
from ranvier.passes.hoist import hoist
from ranvier.passes.kernels import Task
from ranvier.passes.lookups import multiply_tables_first
from ranvier.passes.lower import lower
from ranvier.passes.memory import Arena, plan_memory
from ranvier.passes.pooling import unpool_last
from ranvier.passes.simplify import simplify
from ranvier.passes.views import Buffer, View


class Plan(NamedTuple):
    tasks: list[Task]
    arguments: list[View]  # The graph's inputs, then its outputs.
    status: Buffer | None  # Holds the graph's condition.
    arena: Arena
    prepared: int  # This many of the first tasks need to run again only when a steady input has changed.


def plan(graph: Graph, lanes: int, threads: int = 1, bfloat16: bool = False) -> Plan:
    """The work and the memory that compute `graph` on a processor with `lanes` floats in a vector."""
    graph = unpool_last(multiply_tables_first(simplify(graph)))
    tasks, arguments, status = lower(simplify(decompose(graph, lanes, bfloat16)), lanes, bfloat16)
    lasting = {status} if status else set()
    steady = {buffer for position in graph.steady if (buffer := arguments[position].buffer)}
    early, late = hoist(fuse(tasks, lasting), steady, status)
    lasting |= set().union(*(task.writes for task in early)) & set().union(*(task.reads for task in late))
    tasks = early + late
    return Plan(tasks, arguments, status, plan_memory(tasks, lasting, threads), len(early))

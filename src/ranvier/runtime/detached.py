"""Running a graph on arrays as they lie in memory, for work that is not part of one compiled step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ranvier.backends.choice import Runnable, build
from ranvier.core.graph import Array, Graph, Node

_MOST_PROGRAMS = 4


def empty_outputs(program: Runnable, nodes: Sequence[Node], first: int) -> list[Array]:
    layouts = program.layouts
    return [layouts[n].empty() if n in layouts else np.empty(x.shape, x.dtype) for n, x in enumerate(nodes, first)]


class Detached:
    """A graph with no state, compiled for each set of strides that it meets. Its outputs are in any layout."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._programs: dict[tuple[tuple[int, ...], ...], Runnable] = {}

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        graph, first = self._graph, len(inputs)
        inputs = [x if x.flags.aligned and min(x.strides, default=0) >= 0 else x.copy() for x in inputs]
        key = tuple([x.strides for x in inputs])
        program = self._programs.get(key)
        if program is None:
            strides = tuple((n, tuple(stride // x.itemsize for stride in x.strides)) for n, x in enumerate(inputs))
            program = build(replace(graph, free=frozenset(range(first, first + len(graph.outputs))), strides=strides))
            self._programs = dict(list(self._programs.items())[1 - _MOST_PROGRAMS :]) | {key: program}
        outputs = empty_outputs(program, graph.outputs, first)
        program.run((*inputs, *outputs))
        return outputs

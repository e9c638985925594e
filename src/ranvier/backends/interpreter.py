"""The back end that compiles nothing: NumPy runs the graph a node at a time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ranvier.backends.memory import Layout
from ranvier.core.graph import Array, Graph


class Interpreter:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.layouts: dict[int, Layout] = {}

    def evaluate(self, arrays: Sequence[Array]) -> list[Array]:
        return self.graph.evaluate(arrays)

    def run(self, arrays: tuple[Array, ...], stamp: object = None) -> bool:
        graph, count = self.graph, len(self.graph.inputs)
        values = self.evaluate(arrays[:count])
        if graph.condition is not None and not values.pop():
            return False
        targets = [*arrays[count:], *(arrays[position] for position, _ in graph.updates)]
        # A new value may be a view of state that an earlier update is about to change.
        for target, value in zip(targets, [value.copy() for value in values]):
            np.copyto(target, value)
        return True

"""Running a graph on arrays as they lie in memory, for work that is not part of one compiled step."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ranvier.backends.choice import Runnable, build
from ranvier.backends.memory import Layout
from ranvier.core.graph import INPUT, Array, Graph, Node
from ranvier.runtime.recycling import allocator

_MOST_PROGRAMS = 16
_strides_of = attrgetter("strides")

# For each output, the layout that it must have, or None for any.
Wanted = tuple[Layout | None, ...]


def _allocator(program: Runnable, position: int, node: Node) -> Callable[[], Array]:
    layout = program.layouts.get(position)
    return partial(np.empty, node.shape, node.dtype) if layout is None else allocator(layout)


def output_allocators(program: Runnable, graph: Graph) -> list[Callable[[], Array]]:
    return [_allocator(program, position, node) for position, node in enumerate(graph.outputs, len(graph.inputs))]


class _Built(NamedTuple):
    program: Runnable
    allocators: list[Callable[[], Array]]  # For the program's arguments after the inputs.
    places: list[int]  # Of the graph's outputs among those.


class Detached:
    """A graph with no state, compiled for each set of strides that it meets. Its outputs are in any layout."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._built: dict[Hashable, _Built] = {}

    def __call__(self, inputs: Sequence[Array], wanted: Wanted = ()) -> list[Array] | None:
        """The outputs, or None if the graph's condition fails."""
        for array in inputs:
            if not array.flags.aligned:
                return self([x if x.flags.aligned else x.copy() for x in inputs], wanted)
        strides = tuple(map(_strides_of, inputs))
        built = self._built.get((strides, wanted))
        if built is None:
            if any(min(steps, default=0) < 0 for steps in strides):
                return self([x.copy() if min(x.strides, default=0) < 0 else x for x in inputs], wanted)
            built = self._keep((strides, wanted), self._build(inputs, wanted))
        program, allocators, places = built
        outputs = [allocate() for allocate in allocators]
        return [outputs[place] for place in places] if program.run((*inputs, *outputs)) else None

    def preferred(self, inputs: Sequence[Array], free: Sequence[int]) -> dict[int, Layout]:
        """The layouts that suit the inputs at the positions `free`, when the others lie as they do here."""
        inputs = [x.copy() if min(x.strides, default=0) < 0 or not x.flags.aligned else x for x in inputs]
        built = self._build(inputs, (), free)
        layouts = {n: layout for n, layout in built.program.layouts.items() if n in free}
        strides = [layouts[n].empty().strides if n in layouts else x.strides for n, x in enumerate(inputs)]
        self._keep((tuple(strides), ()), built)
        return layouts

    def _keep(self, key: Hashable, built: _Built) -> _Built:
        self._built = dict(list(self._built.items())[1 - _MOST_PROGRAMS :]) | {key: built}
        return built

    def _build(self, inputs: Sequence[Array], wanted: Wanted, free: Sequence[int] = ()) -> _Built:
        """An output whose layout is given becomes the update of one more input, which lies that way."""
        nodes, first = self._graph.outputs, len(inputs)
        given = {n: layout for n, layout in enumerate(wanted) if layout is not None}
        others, last = [n for n in range(len(nodes)) if n not in given], first + len(given)
        strides = [(n, tuple(step // x.itemsize for step in x.strides)) for n, x in enumerate(inputs) if n not in free]
        graph = replace(
            self._graph,
            inputs=(*self._graph.inputs, *(Node(INPUT, shape=nodes[n].shape, dtype=nodes[n].dtype) for n in given)),
            outputs=tuple(nodes[n] for n in others),
            updates=tuple(enumerate((nodes[n] for n in given), first)),
            free=frozenset([*free, *range(last, last + len(others))]),
            strides=(*strides, *enumerate((layout.strides for layout in given.values()), first)),
        )
        program, order = build(graph), [*given, *others]
        allocators = output_allocators(program, graph)
        return _Built(
            program,
            [*map(allocator, given.values()), *allocators],
            sorted(range(len(order)), key=order.__getitem__),
        )

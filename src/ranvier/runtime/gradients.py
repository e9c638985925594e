"""The backward half of a compiled function whose results are differentiated outside it, as with `rv.compile(model)`."""

from __future__ import annotations

import weakref
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from itertools import compress
from operator import attrgetter
from typing import NamedTuple

from ranvier.core import autograd, cell
from ranvier.core.context import context
from ranvier.core.errors import GradientError
from ranvier.core.graph import INPUT, LITERAL, Array, Graph, Node, ancestors, literal
from ranvier.core.ops.creation import COUNT
from ranvier.core.ops.movement import EXPAND, PERMUTE, RESHAPE, SLICE, UNFOLD
from ranvier.core.tensor import Tensor
from ranvier.runtime.detached import Detached, Wanted

_FREE_TO_REDO = frozenset({LITERAL, COUNT, RESHAPE, PERMUTE, EXPAND, SLICE, UNFOLD})
_layout_of = attrgetter("_layout")


def is_differentiable(result: Tensor) -> bool:
    """Whether a gradient could still flow back from a traced result: `backward` has not been through it."""
    return result._requires_grad and all(record.values is not None for record in autograd.history([result]))


class Derivative(NamedTuple):
    sources: list[Tensor]
    seeds: list[Node]  # Placeholders for the gradients of the results.
    gradients: list[Node | None]  # Of the sources.


def differentiate(results: list[Tensor], sources: list[Tensor]) -> Derivative:
    """Trace the backward pass from `results`, in the trace that made them."""
    seeds = [Node(INPUT, shape=result.shape, dtype=result.dtype) for result in results]
    found = autograd.grad(results, sources, list(map(cell.wrap, seeds)), retain_graph=True, allow_unused=True)
    return Derivative(sources, seeds, [None if gradient is None else gradient._value for gradient in found])


class Backward:
    """A derivative as a program of its own.

    Of the forward graph it reads `borrowed`, inputs that the forward program leaves alone, and `kept`, which that
    program must add to its outputs.
    """

    def __init__(self, derivative: Derivative, lasting: Container[Node], precision: str, device: str = "cpu") -> None:
        _, seeds, found = derivative
        self._reached = [n for n, gradient in enumerate(found) if gradient is not None]
        outputs = [gradient for gradient in found if gradient is not None]
        earlier = [n for n in ancestors(outputs) if n.serial < seeds[0].serial and n.primitive not in _FREE_TO_REDO]
        own = ancestors(outputs, stop=earlier)
        read = {*outputs, *(source for node in own for source in node.inputs)}
        needed = [
            n for n in (*earlier, *own) if n in read and n not in seeds and (n.primitive is INPUT or n not in own)
        ]
        self.borrowed = [node for node in needed if node in lasting]
        self.kept = [node for node in needed if node not in lasting]
        self._graph = Graph((*seeds, *self.borrowed, *self.kept), tuple(outputs), precision=precision, device=device)
        self._parts: dict[tuple[bool, ...], tuple[Detached, list[int]]] = {}

    def attach(
        self,
        results: Sequence[Tensor],
        sources: Sequence[Tensor],
        saved: list[Array],
        lenders: Iterable[Tensor] = (),
    ) -> None:
        """Put one call on the tape. `saved` holds the values of `borrowed`, then of `kept`, some from `lenders`."""
        layouts = self.layouts(sources)

        def pullback(
            record: autograd.Record, gradients: list[Tensor | None], wanted: list[bool]
        ) -> list[Tensor | None]:
            if context.grad_enabled or context.trace is not None:
                raise GradientError("To differentiate twice, do it inside the compiled function or without rv.compile.")
            assert record.values is not None
            return [g if wants else None for g, wants in zip(self(gradients, record.values, layouts), wanted)]

        hold(autograd.Record("compiled", pullback, sources, results, saves=False), saved, lenders)

    def layouts(self, sources: Sequence[Tensor]) -> Wanted:
        """A weight's gradient is to lie as the weight does, which is how the update reads it."""
        return tuple(map(_layout_of, sources))

    def __call__(self, gradients: list[Tensor | None], saved: list[Array], layouts: Wanted) -> list[Tensor | None]:
        """The gradient of each source, from those of the results and the values of `borrowed` and `kept`."""
        seeded = tuple([g is not None for g in gradients])
        run, reached = self._parts.get(seeded) or self._parts.setdefault(seeded, self._part(seeded))
        answers: list[Tensor | None] = [None] * len(layouts)
        if reached:
            seeds = [cell.peek(g, "backward()") for g in gradients if g is not None]
            for n, array in zip(reached, run(seeds + saved, tuple([layouts[n] for n in reached])) or ()):
                gradient = answers[n] = cell.wrap(array)
                gradient._layout = layouts[n]
        return answers

    def _part(self, seeded: tuple[bool, ...]) -> tuple[Detached, list[int]]:
        """The graph for when only some results have a gradient, and the sources that it reaches.

        What flows from the others alone is left out. Seeds of zero would not do: 0 times infinity is NaN.
        """
        graph, seeds = self._graph, self._graph.inputs[: len(seeded)]
        live = set(compress(seeds, seeded))
        idle = set(seeds) - live
        for node in graph.nodes:
            if not live.isdisjoint(node.inputs):
                live.add(node)
            elif not idle.isdisjoint(node.inputs):
                idle.add(node)
        used = [node not in idle for node in graph.outputs]

        def without_idle(node: Node, inputs: tuple[Node, ...]) -> Node:
            if node in idle:
                return node
            known = [_zeros_like(old) if old in idle else new for old, new in zip(node.inputs, inputs)]
            return Node(node.primitive, *known, **node.attrs)

        if idle:
            graph = replace(graph, outputs=tuple(compress(graph.outputs, used))).rewrite(without_idle)
            graph = replace(graph, inputs=tuple(node for node in graph.inputs if node not in idle))
        return Detached(graph), list(compress(self._reached, used))


def _zeros_like(node: Node) -> Node:
    return Node(EXPAND, literal(0, node.dtype), shape=node.shape)


class _Saved(list[Array]):
    """What a record saved, in a list that its lenders can watch the end of."""

    __slots__ = ("__weakref__",)
    __hash__ = object.__hash__  # type: ignore[assignment]


def hold(record: autograd.Record, values: list[Array], lenders: Iterable[Tensor]) -> None:
    """Have `record` save `values`. Those of `lenders` count as shared only until the backward pass frees them.

    An update that follows can therefore write to the weights in place, instead of copying them first.
    """
    record.values = saved = _Saved(values)
    for tensor in lenders:
        base = cell.root(tensor)
        if base._foreign:
            record._keep(tensor)
        elif base._shared is not True:
            loans = base._shared = base._shared or set()
            loans.add(weakref.ref(saved, loans.discard))

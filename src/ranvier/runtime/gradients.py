"""The backward half of a compiled function whose results are differentiated outside it, as with `rv.compile(model)`."""

from __future__ import annotations

from collections.abc import Container, Sequence

import numpy as np

from ranvier.core import autograd, cell
from ranvier.core.context import context, tracing
from ranvier.core.errors import GradientError
from ranvier.core.graph import INPUT, LITERAL, Array, Graph, Node, ancestors
from ranvier.core.ops.creation import COUNT
from ranvier.core.ops.movement import EXPAND, PERMUTE, RESHAPE, SLICE, UNFOLD
from ranvier.core.tensor import Tensor
from ranvier.core.trace import Trace
from ranvier.runtime.detached import Detached

_FREE_TO_REDO = frozenset({LITERAL, COUNT, RESHAPE, PERMUTE, EXPAND, SLICE, UNFOLD})


def is_differentiable(result: Tensor) -> bool:
    """Whether a gradient could still flow back from a traced result: `backward` has not been through it."""
    return result._requires_grad and all(record.values is not None for record in autograd.history([result]))


class Backward:
    """A graph from the gradients of `results` to those of `sources`.

    Of the forward graph it reads `borrowed`, inputs that the forward program leaves alone, and `kept`, which that
    program must add to its outputs.
    """

    def __init__(
        self, trace: Trace, results: list[Tensor], sources: list[Tensor], lasting: Container[Node], precision: str
    ) -> None:
        seeds = [Node(INPUT, shape=result.shape, dtype=result.dtype) for result in results]
        with tracing(trace):
            found = autograd.grad(results, sources, [cell.wrap(seed) for seed in seeds], allow_unused=True)
        self.reaches = [gradient is not None for gradient in found]
        outputs = [gradient._value for gradient in found if gradient is not None]
        earlier = [n for n in ancestors(outputs) if n.serial < seeds[0].serial and n.primitive not in _FREE_TO_REDO]
        own = ancestors(outputs, stop=earlier)
        read = {*outputs, *(source for node in own for source in node.inputs)}
        needed = [
            n for n in (*earlier, *own) if n in read and n not in seeds and (n.primitive is INPUT or n not in own)
        ]
        self.borrowed = [node for node in needed if node in lasting or node in trace.constants]
        self.kept = [node for node in needed if node not in lasting and node not in trace.constants]
        self._run = Detached(Graph((*seeds, *self.borrowed, *self.kept), tuple(outputs), precision=precision))

    def attach(self, results: Sequence[Tensor], sources: Sequence[Tensor], saved: list[Array]) -> None:
        """Put one call on the tape. `saved` holds the values of `borrowed`, then of `kept`."""
        zeros = [(result.shape, result.dtype) for result in results]

        def pullback(
            record: autograd.Record, gradients: list[Tensor | None], wanted: list[bool]
        ) -> list[Tensor | None]:
            if context.grad_enabled or context.trace is not None:
                raise GradientError("To differentiate twice, do it inside the compiled function or without rv.compile.")
            assert record.values is not None
            seeds = [np.zeros(*zero) if g is None else cell.peek(g, "backward()") for g, zero in zip(gradients, zeros)]
            found = iter(self._run([*seeds, *record.values]))
            answers = [cell.wrap(next(found)) if reaches else None for reaches in self.reaches]
            return [answer if wants else None for answer, wants in zip(answers, wanted)]

        autograd.Record("compiled", pullback, sources, results).values = saved

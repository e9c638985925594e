"""A graph as one XLA computation, whose state is updated in the buffers that it came in."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from itertools import starmap
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ranvier.backends.interpreter import Interpreter
from ranvier.backends.xla.lowering import evaluate
from ranvier.core.devices import device, hardware
from ranvier.core.graph import Array, Graph
from ranvier.passes.simplify import simplify


class Outcome(NamedTuple):
    state: list[jax.Array]  # As it was, if the condition failed.
    outputs: Sequence[jax.Array] = ()
    holds: Any = True


class XlaProgram(Interpreter):
    """`run` takes and fills NumPy arrays. `launch` is for callers that keep their state on the device."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.hardware, simplified = hardware(device(graph.device)), simplify(graph)
        written = [position for position, _ in graph.updates]
        self.others = [position for position in range(len(graph.inputs)) if position not in written]

        def step(state: list[jax.Array], others: list[jax.Array]) -> Outcome:
            given = dict(zip([*written, *self.others], [*state, *others]))
            with jax.default_matmul_precision(graph.precision):  # Left alone, a GPU would round to TF32.
                values = evaluate(simplified, [given[position] for position in sorted(given)])
            outputs, new = values[: len(graph.outputs)], values[len(graph.outputs) :]
            if graph.condition is None:
                return Outcome(new, outputs)
            holds = new.pop()
            return Outcome([jnp.where(holds, *pair) for pair in zip(new, state)], outputs, holds)

        self._step = jax.jit(step, donate_argnums=0, keep_unused=True)

    def put(self, array: Array) -> jax.Array:
        with jax.enable_x64():
            return jax.device_put(array.copy(), self.hardware)  # On a CPU, XLA may take the memory over.

    def launch(self, state: list[jax.Array], others: list[Any], latest: deque[Outcome]) -> None:
        """Start a call, which uses up `state`, and append its outcome to `latest`."""
        with jax.enable_x64(), jax.default_device(self.hardware):
            # No Python runs between the call and the append, so Ctrl-C cannot lose the state.
            latest.extend(starmap(self._step, [(state, others)]))

    def evaluate(self, arrays: Sequence[Array]) -> list[Array]:
        latest: deque[Outcome] = deque()
        state = [self.put(arrays[position]) for position, _ in self.graph.updates]
        self.launch(state, [arrays[position] for position in self.others], latest)
        new, outputs, holds = latest.pop()
        return [np.asarray(x) for x in (*outputs, *new, *([] if self.graph.condition is None else [holds]))]

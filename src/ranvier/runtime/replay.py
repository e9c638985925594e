"""One recording as a graph and a program, and all that happens around the program on each call."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from ranvier.backends.choice import Runnable, build, existing_program
from ranvier.backends.interpreter import Interpreter
from ranvier.backends.memory import Layout
from ranvier.core import cell
from ranvier.core.context import tracing
from ranvier.core.errors import TraceError
from ranvier.core.graph import INPUT, Array, Graph, Node, ancestors
from ranvier.core.number import Number, follow
from ranvier.core.ops.elementwise import AND
from ranvier.core.ops.movement import RESHAPE
from ranvier.core.tensor import Tensor
from ranvier.runtime import trees
from ranvier.runtime.arguments import Arguments
from ranvier.runtime.detached import empty_outputs
from ranvier.runtime.effects import Effects
from ranvier.runtime.gradients import Backward, is_differentiable
from ranvier.runtime.recording import Recording, flat_numbers
from ranvier.runtime.state import StateBinding


class Replay:
    """The program's inputs are state, array arguments, numbers and constants, in that order.

    Its outputs are the function's results, what it wrote to its arguments, and what a backward pass outside needs.
    """

    def __init__(self, recording: Recording, arguments: Arguments, precision: str, interpreted_calls: int) -> None:
        trace, self._precision = recording.trace, precision
        self.guard, self._objects = recording.guard, arguments.objects()  # Kept, so that their ids stay theirs.
        self._settings, self._assumptions = recording.settings, list(recording.assumptions.items())
        self._structure = recording.structure
        with tracing(trace):
            results = [cell.current(r) if isinstance(r, Tensor) else r for r in recording.results]
            self.effects = effects = Effects(recording, arguments)
        tensors = [result for result in results if isinstance(result, Tensor)]
        self._results = [Tensor if isinstance(result, Tensor) else result for result in results]
        self._outputs = [*(tensor._value for tensor in tensors), *effects.outputs]
        self._count = len(tensors)
        self._prepare_backward(recording, tensors)

        self._numbers = list(trace.numbers)
        self._live: tuple[list[Any], list[Array]] | None = None
        self._kinds = list(map(type, [*arguments.numbers, *flat_numbers(self._settings)]))
        self._constants = list(trace.constants.values())
        self._checks = trace.checks
        self.graph = self._graph(recording)
        self._borrowed = list(map(self.graph.inputs.index, self._backward.borrowed if self._backward else ()))
        self.interpreted_calls = interpreted_calls
        self._use(
            Interpreter(self.graph) if interpreted_calls and not existing_program(self.graph) else build(self.graph)
        )

    def _prepare_backward(self, recording: Recording, tensors: list[Tensor]) -> None:
        self._backward, self._differentiable = None, [n for n, t in enumerate(tensors) if is_differentiable(t)]
        if self._differentiable:
            outside = [(real, stand_in) for real, stand_in in recording.trace.reached() if _is_source(stand_in)]
            passed = {n: c.stand_in for n, c in enumerate(recording.arguments) if _is_source(c.stand_in)}
            self._sources, self._source_arguments = [real for real, _ in outside], list(passed)
            leaves = [*(stand_in for _, stand_in in outside), *passed.values()]
            for leaf in leaves:
                leaf._hooks = ()  # They run when the gradient reaches the real tensor.
            results = [tensors[n] for n in self._differentiable]
            if leaves:
                lasting = set(self.effects.nodes[: self.effects.first_written])
                self._backward = Backward(recording.trace, results, leaves, lasting, self._precision)
                self._outputs += self._backward.kept

    def _graph(self, recording: Recording) -> Graph:
        trace, effects = recording.trace, self.effects
        inputs = (*effects.nodes, *(c.node for c in recording.arguments), *trace.numbers.values(), *trace.constants)
        conditions = [Node(RESHAPE, check.holds, shape=()) for check in self._checks]
        last = len(inputs) + len(self._outputs)
        graph = Graph(
            inputs,
            tuple(self._outputs),
            tuple(enumerate(effects.new_values, effects.first_written)),
            reduce(lambda a, b: Node(AND, a, b), conditions) if conditions else None,
            frozenset(
                [*range(len(effects.nodes)), *range(last - len(self._backward.kept if self._backward else ()), last)]
            ),
            tuple((n, t._layout.strides) for n, t in enumerate(effects.tensors()) if isinstance(t._layout, Layout)),
            self._precision,
        )
        if any(node.primitive is INPUT for node in ancestors(graph.roots, stop=inputs)):
            raise TraceError(
                "The function uses a tensor left over from compiling another. Return such a tensor instead."
            )
        return graph

    def _use(self, program: Runnable) -> None:
        self.program = program
        self._state = StateBinding(self.effects.nodes, self.effects.first_written, program.layouts)

    def scalars(self, arguments: Arguments) -> list[Array] | None:
        """The numbers that the program reads, or None if the recording does not hold for this call."""
        if not self.guard.holds() or (self.effects.reads_gradients and not self.effects.hold()):
            return None
        if not self._kinds:
            return []
        live, last = arguments.numbers + flat_numbers(self._settings), self._live
        if list(map(type, live)) != self._kinds:
            return None
        if last is None or live != last[0]:
            if any(follow(recipe, live) != outcome for recipe, outcome in self._assumptions):
                return None
            last = self._live = live, [np.array(follow(recipe, live), dtype) for recipe, dtype in self._numbers]
        return last[1]

    @property
    def last_scalars(self) -> list[Array]:
        return self._live[1] if self._live else []

    def bind(self, arguments: Arguments, scalars: list[Array]) -> tuple[tuple[Array, ...], list[tuple[Tensor, Array]]]:
        """The program's arrays, and what to copy back after it has run. Raises `Stale` before anything is lost."""
        arrays, copies = self._state.arrays(self.effects.tensors())
        for argument in arguments.arrays:
            array = argument._value if isinstance(argument, Tensor) else argument
            flags = array.flags
            arrays.append(array if flags.c_contiguous and flags.aligned else np.array(array, order="C"))
        arrays += scalars
        arrays += self._constants
        return (*arrays, *empty_outputs(self.program, self._outputs, len(arrays))), copies

    def __call__(self, arguments: Arguments, scalars: list[Array]) -> Any:
        if self.interpreted_calls:
            self.interpreted_calls -= 1
            if not self.interpreted_calls:
                self._use(build(self.graph))
        self.effects.before()
        arrays, copies = self.bind(arguments, scalars)
        if not self.program.run(arrays):
            raise self._failure(arrays)
        for target, source in copies:
            cell.store(target, source)
        outputs = arrays[len(self.graph.inputs) :]
        tensors = list(map(cell.wrap, outputs[: self._count]))
        if self._backward is not None:
            self._attach(self._backward, tensors, arguments, arrays)
        self.effects.after(arguments, outputs[self._count :])
        if self._structure is None and tensors:
            return tensors[0]
        remaining, live = iter(tensors), self._live[0] if self._live else []
        leaves = (
            next(remaining) if r is Tensor else follow(r.recipe, live) if type(r) is Number else r
            for r in self._results
        )
        return trees.unflatten(self._structure, leaves)

    def _attach(
        self, backward: Backward, tensors: list[Tensor], arguments: Arguments, arrays: tuple[Array, ...]
    ) -> None:
        state = self.effects.tensors()[: self.effects.first_written]
        saved = [*(arrays[position] for position in self._borrowed), *arrays[len(arrays) - len(backward.kept) :]]
        sources = [*self._sources, *(arguments.arrays[n] for n in self._source_arguments)]
        backward.attach([tensors[n] for n in self._differentiable], sources, saved, state)

    def _failure(self, arrays: tuple[Array, ...]) -> Exception:
        """The error of the first check that fails. No state has changed, so NumPy can go over the call again."""
        inputs = self.graph.inputs
        for check in self._checks:
            holds, *details = Graph(inputs, (check.holds, *check.details)).evaluate(arrays[: len(inputs)])
            if not holds:
                break
        return check.error(*details)


def _is_source(stand_in: Tensor) -> bool:
    return stand_in._requires_grad and stand_in._origin is None

"""One recording as a graph and a program, and all that happens around the program on each call."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import is_
from typing import Any, NamedTuple

import numpy as np

from ranvier.backends.choice import Runnable, build, existing_program
from ranvier.backends.interpreter import Interpreter
from ranvier.backends.memory import Layout
from ranvier.core import cell
from ranvier.core.context import tracing
from ranvier.core.errors import TraceError
from ranvier.core.graph import INPUT, Array, Graph, Node, ancestors
from ranvier.core.number import Number
from ranvier.core.ops.elementwise import AND
from ranvier.core.ops.movement import RESHAPE
from ranvier.core.tensor import Tensor
from ranvier.runtime import trees
from ranvier.runtime.arguments import Arguments
from ranvier.runtime.detached import output_allocators
from ranvier.runtime.effects import Effects
from ranvier.runtime.gradients import Backward, is_differentiable
from ranvier.runtime.places import reader
from ranvier.runtime.recording import Recording
from ranvier.runtime.state import CALLS_TO_SETTLE, Settled, StateBinding


class Numbers(NamedTuple):
    live: list[Any]  # As they were read from the arguments and settings.
    steps: list[Any]  # The value of each formula.
    arrays: list[Array]  # Those that the program reads, then its constants.


class Replay:
    """The program's inputs are state, array arguments, numbers and constants, in that order.

    Its outputs are the function's results, what it wrote to its arguments, and what a backward pass outside needs.
    """

    def __init__(
        self, recording: Recording, arguments: Arguments, device: str, precision: str, interpreted_calls: int
    ) -> None:
        trace, self._device, self._precision = recording.trace, device, precision
        self.guard, self._objects = recording.guard, arguments.objects()  # Kept, so that their ids stay theirs.
        self._read_settings, self._formulas = reader(recording.settings), recording.formulas
        self._structure = recording.structure
        with tracing(trace):
            results = [cell.current(r) if isinstance(r, Tensor) else r for r in recording.results]
            self.effects = effects = Effects(recording, arguments)
        tensors = [result for result in results if isinstance(result, Tensor)]
        self._results = [Tensor if isinstance(result, Tensor) else result for result in results]
        self._outputs = [*(tensor._value for tensor in tensors), *effects.arguments.outputs]
        self._count = len(tensors)
        self._prepare_backward(recording, tensors)

        self._scalars = list(trace.numbers)
        self._kinds = list(map(type, [*arguments.numbers, *self._read_settings()]))
        self._constants = list(trace.constants.values())
        self._last_numbers, self._checks = Numbers([], [], self._constants), trace.checks
        self.graph = self._graph(recording)
        self._first_output = len(self.graph.inputs)
        self._is_one_plain_result = self._structure is None and bool(tensors) and self._backward is None
        self._borrowed = list(map(self.graph.inputs.index, self._backward.borrowed if self._backward else ()))
        self.interpreted_calls = interpreted_calls
        self._use(
            Interpreter(self.graph) if interpreted_calls and not existing_program(self.graph) else build(self.graph)
        )

    def _prepare_backward(self, recording: Recording, tensors: list[Tensor]) -> None:
        self._backward, derivative = None, recording.derivative
        if derivative is not None:
            real = {id(stand_in): real for real, stand_in in recording.trace.reached()}
            passed = {id(capture.stand_in): n for n, capture in enumerate(recording.arguments)}
            self._differentiable = [n for n, tensor in enumerate(tensors) if is_differentiable(tensor)]
            self._sources = [real[id(leaf)] for leaf in derivative.sources if id(leaf) in real]
            self._source_arguments = [passed[id(leaf)] for leaf in derivative.sources if id(leaf) in passed]
            lasting = {*self.effects.nodes[: self.effects.first_written], *recording.trace.constants}
            self._backward = Backward(derivative, lasting, self._precision, self._device)
            self._outputs += self._backward.kept

    def _graph(self, recording: Recording) -> Graph:
        trace, effects = recording.trace, self.effects
        inputs = (*effects.nodes, *(c.node for c in recording.arguments), *trace.numbers.values(), *trace.constants)
        conditions = [Node(RESHAPE, check.holds, shape=()) for check in self._checks]
        last = len(inputs) + len(self._outputs)
        constants = range(len(inputs) - len(trace.constants), len(inputs))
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
            self._device,
            frozenset(() if effects.new_values else [*range(len(effects.nodes)), *constants]),
        )
        if any(node.primitive is INPUT for node in ancestors(graph.roots, stop=inputs)):
            raise TraceError(
                "The function uses a tensor left over from compiling another. Return such a tensor instead."
            )
        return graph

    def _use(self, program: Runnable) -> None:
        self.program = program
        self._allocators = output_allocators(program, self.graph)
        self._settled: Settled | None = None
        self.state = StateBinding(self.effects.nodes, self.effects.first_written, program.layouts)

    def numbers(self, arguments: Arguments) -> Numbers | None:
        """The numbers for this call, or None if the recording does not hold for it."""
        gradients = self.effects.gradients
        if not self.guard.holds() or (gradients.are_read and not gradients.hold()):
            return None
        last = self._last_numbers
        if not self._kinds:
            return last
        try:
            live = arguments.numbers + self._read_settings()
        except (LookupError, AttributeError, ValueError, TypeError):  # A setting is gone, or is no longer a tuple.
            return None
        if len(live) == len(last.live) and all(map(is_, live, last.live)):
            return last
        steps = self._formulas.evaluate(live) if list(map(type, live)) == self._kinds else None
        if steps is None:
            return None
        arrays = [np.array(steps[step], dtype) for step, dtype in self._scalars]
        last = self._last_numbers = Numbers(live, steps, arrays + self._constants)
        return last

    def bind(self, state: Sequence[Array], arguments: Arguments, numbers: Numbers) -> tuple[Array, ...]:
        """All of the program's arrays."""
        arrays = [*state]
        for argument in arguments.arrays:
            array = argument._value if isinstance(argument, Tensor) else argument
            flags = array.flags
            arrays.append(array if flags.c_contiguous and flags.aligned else np.array(array, order="C"))
        arrays += numbers.arrays
        for allocate in self._allocators:
            arrays.append(allocate())
        return tuple(arrays)

    def __call__(self, arguments: Arguments, numbers: Numbers) -> Any:
        """Raises `Stale` before anything is lost."""
        first, settled = self._first_output, self._settled
        if settled is not None and settled.is_untouched():
            arrays = self.bind(settled.arrays, arguments, numbers)
            if not settled.run(self.program, arrays):
                raise self._failure(arrays)
        else:
            arrays = self._run_afresh(arguments, numbers)
        if self._is_one_plain_result:
            return cell.wrap(arrays[first])
        tensors = list(map(cell.wrap, arrays[first : first + self._count]))
        if self._backward is not None:
            self._attach(self._backward, tensors, arguments, arrays)
        remaining, steps = iter(tensors), numbers.steps
        leaves = (next(remaining) if r is Tensor else steps[r.step] if type(r) is Number else r for r in self._results)
        return tensors[0] if self._structure is None and tensors else trees.unflatten(self._structure, leaves)

    def repeat(self, args: tuple[Any, ...], last: Arguments) -> Tensor | None:
        """The result of the commonest call, sooner: plain arrays like the `last` ones, and nothing else changed.

        On any doubt it does nothing and returns None. A small network's step is short enough for this to matter.
        """
        settled = self._settled
        if settled is None or not self._is_one_plain_result or last.structure or len(args) != len(last.roles):
            return None
        arrays = [*settled.arrays]
        for array, role in zip(args, last.roles):
            if type(array) is Tensor and array._grad is None and id(cell.root(array)) not in self.effects.entangled:
                array = None if array._requires_grad else cell.current(array)._value
            if type(array) is not np.ndarray or role != ("array", array.shape, array.dtype, False):
                return None
            if not array.flags.carray:
                return None
            arrays.append(array)
        numbers = self.numbers(last)
        if numbers is None or not settled.is_untouched():
            return None
        result = self._allocators[0]()
        if not settled.run(self.program, given := (*arrays, *numbers.arrays, result)):
            raise self._failure(given)
        return cell.wrap(result)

    def _run_afresh(self, arguments: Arguments, numbers: Numbers) -> tuple[Array, ...]:
        if self.interpreted_calls:
            self.interpreted_calls -= 1
            if not self.interpreted_calls:
                self._use(build(self.graph))
        effects, self._settled = self.effects, None
        tensors = effects.before()
        state, copies = self.state.arrays(tensors)
        arrays = self.bind(state, arguments, numbers)
        if not self.program.run(arrays):
            raise self._failure(arrays)
        for target, source in copies:
            cell.store(target, source)
        effects.after(arguments, tensors, arrays[self._first_output + self._count :])
        if effects.can_settle and self.state.calm_calls >= CALLS_TO_SETTLE:
            owners = [*effects.gradients.given, *effects.gradients.cleared]
            self._settled, self.state.calm_calls = Settled(tensors, effects.first_written, owners), 0
        return arrays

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

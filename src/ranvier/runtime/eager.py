"""The executor of eager code's heavy operations: each is one native call, and one record on the tape."""

from __future__ import annotations

import functools
import operator
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from ranvier.backends.memory import Layout
from ranvier.core import autograd, cell
from ranvier.core.context import context, tracing
from ranvier.core.executor import declining
from ranvier.core.graph import INPUT, Graph, Node
from ranvier.core.tensor import Tensor
from ranvier.core.trace import Trace
from ranvier.runtime.detached import Detached, Wanted
from ranvier.runtime.gradients import Backward, differentiate, hold
from ranvier.runtime.state import arrange

# For each function, this many signatures are compiled at first sight, so that a call's bits never depend on its turn.
# Later ones run on NumPy until they have come often enough, and the oldest of those make way.
COMPILED_AT_ONCE, SIGHTINGS, MOST_KEPT = 64, 8, 160
_MOST_COUNTED = 4096


class Operation:
    """A function, traced for one set of settings, shapes and types, and of inputs that need gradients."""

    def __init__(
        self, function: Callable[..., Any], tensors: Sequence[Tensor | None], settings: dict[str, Any]
    ) -> None:
        self._name, self._function = function.__name__.lstrip("_"), functools.partial(function, **settings)
        self._present = [tensor is not None for tensor in tensors]
        inputs = [_placeholder(tensor) for tensor in tensors if tensor is not None]
        trace = Trace()
        with tracing(trace):
            returned = self._plain(inputs)
            self._is_single = isinstance(returned, Tensor)
            results = list(map(cell.current, self._listed(returned)))
            checks = [cell.wrap(check.holds).reshape(()) for check in trace.checks]
            condition = functools.reduce(operator.and_, checks)._value if checks else None
        assert not trace.captures, f"{self._name} must get all of its tensors as arguments."
        given, outputs = [x._value for x in inputs], [result._value for result in results]
        self._count, read = len(results), []
        self._tracked = [n for n, result in enumerate(results) if result._requires_grad]
        if self._tracked:
            self._sources = [n for n, x in enumerate(inputs) if x._requires_grad]
            tracked, sources = [results[n] for n in self._tracked], [inputs[n] for n in self._sources]
            with tracing(trace):
                derivative = differentiate(tracked, sources)
            self._backward = Backward(derivative, {*given, *trace.constants, *outputs}, "float32")
            read = [*self._backward.borrowed, *self._backward.kept]
            self._lent = [n for n, node in enumerate(outputs) if node in read]
            outputs += self._backward.kept
        given, self._constants = [*given, *trace.constants], list(trace.constants.values())  # The gradient's too.
        self._read = list(map([*given, *outputs].index, read))
        self._forward = Detached(Graph(tuple(given), tuple(outputs), condition=condition))
        self._layouts: dict[int, Layout] | None = None

    def _plain(self, inputs: Sequence[Tensor]) -> Any:
        remaining = iter(inputs)
        return self._function(*[next(remaining) if is_present else None for is_present in self._present])

    def _listed(self, returned: Any) -> Sequence[Tensor]:
        return [returned] if self._is_single else returned

    def __call__(self, inputs: list[Tensor]) -> Any:
        for tensor in inputs:
            if tensor._layout is None and _is_weight(tensor):
                self._lay_out(inputs)
                break
        arrays = [tensor._value for tensor in inputs] + self._constants
        outputs = self._forward(arrays)
        if outputs is None:  # A check failed, and the function itself knows how to say so.
            with declining():
                return self._plain(inputs)
        results = list(map(cell.wrap, outputs[: self._count]))
        if self._tracked:
            layouts = self._backward.layouts([inputs[n] for n in self._sources])
            pullback = functools.partial(self._pull_back, layouts)
            record = autograd.Record(self._name, pullback, inputs, [results[n] for n in self._tracked], saves=False)
            known = arrays + outputs
            saved = arrays[: len(inputs)] + [known[n] for n in self._read]
            hold(record, saved, inputs + [results[n] for n in self._lent])
        return results[0] if self._is_single else tuple(results)

    def _lay_out(self, inputs: list[Tensor]) -> None:
        """Store weights as this operation likes. One that two operations share stays as the first wanted it."""
        weights = [n for n, tensor in enumerate(inputs) if _is_weight(tensor)]
        if self._layouts is None:
            self._layouts = self._forward.preferred([x._value for x in inputs] + self._constants, weights)
        for n in weights:
            if inputs[n]._layout is None and n in self._layouts:
                arrange(inputs[n], self._layouts[n])

    def _pull_back(
        self, layouts: Wanted, record: autograd.Record, gradients: list[Tensor | None], wanted: list[bool]
    ) -> list[Tensor | None]:
        assert record.values is not None
        if context.grad_enabled:
            found = self._differentiate_plainly(record.saved()[: len(wanted)], gradients)
        else:
            found = self._backward(gradients, record.values[len(wanted) :], layouts)
        answers: list[Tensor | None] = [None] * len(wanted)
        for n, gradient in zip(self._sources, found):
            if wanted[n]:
                answers[n] = gradient
        return answers

    def _differentiate_plainly(self, saved: list[Tensor], gradients: list[Tensor | None]) -> Sequence[Tensor | None]:
        """Gradients with a history of their own, for `create_graph`."""
        inputs = [x.clone() for x in saved]  # Each gets only its own share, even if it is or depends on another.
        results = self._listed(self._plain(inputs))
        outputs, seeds = zip(*((results[n], g) for n, g in zip(self._tracked, gradients) if g is not None))
        return autograd.grad(outputs, [inputs[n] for n in self._sources], seeds, create_graph=True, allow_unused=True)


def _placeholder(tensor: Tensor) -> Tensor:
    placeholder = cell.wrap(Node(INPUT, shape=tensor._value.shape, dtype=tensor.dtype))
    placeholder._requires_grad = context.grad_enabled and tensor.requires_grad
    return placeholder


def _is_weight(tensor: Tensor) -> bool:
    """Whether this is a parameter whose memory is ours to rearrange."""
    return type(tensor) is not Tensor and tensor._base is None and not tensor._foreign


class Operations:
    """A bounded number of one function's operations, by signature."""

    def __init__(self) -> None:
        self.compiled: dict[Hashable, Operation] = {}
        self._sightings: Counter[Hashable] = Counter()

    def admits(self, signature: Hashable) -> bool:
        """Note a call that has no operation, and say whether to compile one."""
        if len(self.compiled) < COMPILED_AT_ONCE:
            return True
        if len(self._sightings) >= _MOST_COUNTED:
            self._sightings.clear()
        self._sightings[signature] += 1
        if self._sightings[signature] < SIGHTINGS:
            return False
        del self._sightings[signature]
        if len(self.compiled) >= MOST_KEPT:
            self.compiled.pop(list(self.compiled)[COMPILED_AT_ONCE], None)
        return True


@functools.cache
def operations_of(function: Callable[..., Any]) -> Operations:
    return Operations()


def execute(function: Callable[..., Any], tensors: tuple[Tensor | None, ...], settings: dict[str, Any]) -> Any:
    """What `function(*tensors, **settings)` returns."""
    tracks, inputs = context.grad_enabled, []
    parts: list[Hashable] = [*settings.items()]
    for tensor in tensors:
        if tensor is None:
            parts.append(None)
        else:
            tensor = cell.current(tensor)
            inputs.append(tensor)
            parts.append((tensor._value.shape, tensor._value.dtype, tracks and tensor._requires_grad))
    operations, signature = operations_of(function), tuple(parts)
    operation = operations.compiled.get(signature)
    if operation is None:
        if not operations.admits(signature):
            with declining():
                return function(*tensors, **settings)
        operation = operations.compiled[signature] = Operation(function, tensors, settings)
    return operation(inputs)

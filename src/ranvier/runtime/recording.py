"""Run a function once on placeholders, and work out what a replay has to check."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ranvier.core import cell
from ranvier.core.context import context, set_grad_enabled, tracing
from ranvier.core.devices import placement
from ranvier.core.errors import TraceError
from ranvier.core.graph import INPUT, Node
from ranvier.core.number import Formulas, Number, is_real
from ranvier.core.tensor import Tensor
from ranvier.core.trace import Capture, Trace
from ranvier.runtime import trees
from ranvier.runtime.arguments import Arguments
from ranvier.runtime.gradients import Derivative, differentiate, is_differentiable
from ranvier.runtime.places import Guard, Place, field_of
from ranvier.runtime.purity import Watch, at_users_line
from ranvier.runtime.reach import Reach


@dataclass
class Recording:
    trace: Trace
    arguments: list[Capture]  # The placeholders, with no real tensor of their own, in the order of `Arguments.arrays`.
    structure: trees.Structure
    results: list[Any]
    guard: Guard
    flags: list[tuple[Place, bool]]
    settings: list[Place]  # Their numbers follow those among the arguments, as the inputs of `formulas`.
    formulas: Formulas
    derivative: Derivative | None  # For a backward pass outside the function.


def is_setting(value: Any) -> bool:
    """Whether `value` can be read afresh on every call: a number, or a tuple of them such as Adam's betas."""
    if type(value) is tuple:
        return bool(value) and all(type(item) is not tuple and is_setting(item) for item in value)
    return is_real(value)


class _Attempt:
    """One run of the function. Numbers that may vary are swapped for stand-ins as the code comes to them."""

    def __init__(self, function: Callable[..., Any], arguments: Arguments, varying: Container[Hashable]) -> None:
        self.trace, self.formulas, self._function, self._varying = Trace(), Formulas(), function, varying
        self.settings: list[tuple[Place, Any]] = []
        self.placeholders = [_placeholder(array) for array in arguments.arrays]
        numbers = [self.formulas.input(number) for number in arguments.numbers]
        self._args, self._kwargs = arguments.rebuilt([capture.stand_in for capture in self.placeholders], numbers)
        self.roots = [("the function" if hasattr(function, "__code__") else "self", function), *arguments.objects()]
        self.results: list[Any] = []

    def _swap_if_live(self, place: Place) -> None:
        """Optimizer settings are expected to change. Other numbers are taken as fixed until they are seen to."""
        is_optimizers = isinstance(place.holder, dict) and isinstance(place.holder.get("params"), list)
        value = place.get()
        if is_setting(value) and (is_optimizers or place.identity in self._varying):
            self.settings.append((place, value))
            place.set(tuple(map(self.formulas.input, value)) if type(value) is tuple else self.formulas.input(value))

    @contextmanager
    def watched(self) -> Iterator[Watch]:
        """Whatever happens inside, Python's state is as it was afterwards, apart from state made on first use."""
        watch, has_failed = None, True
        try:
            passed = [("an argument", value) for value in (*self._args, *self._kwargs.values())]
            watch = Watch([*self.roots, *passed], self._swap_if_live)
            yield watch
            has_failed = bool(watch.complaint())
        finally:
            if watch is not None:
                watch.restore(everything=has_failed)
            for place, value in self.settings:
                place.set(value)

    def run(self) -> None:
        with tracing(self.trace), set_grad_enabled(context.grad_enabled):
            self.structure = trees.flatten(
                self._function(*self._args, **self._kwargs), self.results, _holds_placeholders
            )
            self.derivative = self._derivative()

    def _derivative(self) -> Derivative | None:
        """A backward pass outside will be replayed too, so hooks and custom gradients must run under the watch."""
        results = list(filter(is_differentiable, (cell.current(r) for r in self.results if isinstance(r, Tensor))))
        leaves = [stand_in for _, stand_in in self.trace.reached()] + [c.stand_in for c in self.placeholders]
        leaves = [leaf for leaf in leaves if leaf._requires_grad and leaf._origin is None]
        if not results or not leaves:
            return None
        for leaf in leaves:
            leaf._hooks = ()  # These run when the gradient reaches the real tensor.
        before = {key: capture.stand_in._value for key, capture in self.trace.captures.items()}
        derivative = differentiate(results, leaves)
        if any(c.stand_in._value is not before.get(key, c.node) for key, c in self.trace.captures.items()):
            raise TraceError(
                "A hook or a custom gradient in the compiled function changes a tensor or draws random numbers.\n"
                "Call backward() inside the compiled function too, or leave this part uncompiled."
            )
        return derivative


def record(function: Callable[..., Any], arguments: Arguments, varying: Container[Hashable]) -> Recording:
    """`varying` holds the identities of the places whose numbers have been seen to change."""
    attempt = _Attempt(function, arguments, varying)
    try:
        with attempt.watched() as watch:
            with watch.running():
                attempt.run()
            complaint, flags = watch.complaint(), watch.flags()
    except TraceError as error:
        raise at_users_line(error).with_traceback(error.__traceback__) from None
    if complaint:
        again = _Attempt(function, arguments, varying)
        with again.watched() as watch:
            raise watch.find_line(again.run) or TraceError(complaint)
    settings = [place for place, _ in attempt.settings]
    guard = _guard(attempt, watch.reach, settings)
    return Recording(
        attempt.trace,
        attempt.placeholders,
        attempt.structure,
        attempt.results,
        guard,
        flags,
        settings,
        attempt.formulas,
        attempt.derivative,
    )


def _placeholder(argument: Any) -> Capture:
    node = Node(INPUT, shape=argument.shape, dtype=argument.dtype)
    stand_in = cell.wrap(node)
    stand_in._requires_grad = isinstance(argument, Tensor) and argument.requires_grad
    return Capture(stand_in, stand_in, node)


def _holds_placeholders(value: Any, depth: int = 4) -> bool:
    """Whether a result is an object, such as a distribution, that must be rebuilt around real tensors."""
    if isinstance(value, Tensor | type) or type(value) is Number or not depth:
        return False
    parts = value if isinstance(value, list | tuple) else trees.fields(value).values()
    return any((isinstance(p, Tensor) and type(p._value) is Node) or _holds_placeholders(p, depth - 1) for p in parts)


def _guard(attempt: _Attempt, watched: Reach, settings: list[Place]) -> Guard:
    """The reach is taken again, to include state that was made on first use and the hooks of the tensors used."""
    trace = attempt.trace
    reach = Reach([*attempt.roots, *(("a hook", real._hooks) for real, _ in trace.reached())])
    for code, namespace in watched.entered.items():
        reach.enter(code, namespace)
    live = {place.identity for place in settings}
    places = [place for place in reach.places if place.identity not in live]
    places += [field_of(real, "_requires_grad") for real, _ in trace.reached()]
    places += [field_of(real, "_hooks") for real, _ in trace.reached() if real._requires_grad]
    places.append(field_of(placement, "changes"))
    for view, _ in trace.views.values():
        places += [Place(view, "_base", ""), Place(view._base, "tensor", "")]
    sized = [*(holder for _, holder in reach.containers), *reach.namespaces]
    unused = [
        tensor for _, tensor in reach.tensors if id(tensor) not in trace.captures
    ]  # Its shape may have been read.
    return Guard(places, sized, [holder for _, holder in reach.opaque], unused)

"""Run a function once on placeholders, and work out what a replay has to read, write and check."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ranvier.core import cell
from ranvier.core.context import context, set_grad_enabled, tracing
from ranvier.core.errors import TraceError
from ranvier.core.graph import INPUT, Node
from ranvier.core.number import Number, Recipe
from ranvier.core.tensor import Tensor
from ranvier.core.trace import Capture, Trace
from ranvier.runtime import trees
from ranvier.runtime.arguments import Arguments
from ranvier.runtime.places import Guard, Place
from ranvier.runtime.purity import Snapshot, at_users_line, find_line
from ranvier.runtime.reach import Reach


def is_setting(value: Any) -> bool:
    """Whether `value` can be read afresh on every call: a number, or a tuple of them such as Adam's betas."""
    if type(value) is tuple:
        return bool(value) and all(type(item) is not tuple and is_setting(item) for item in value)
    return isinstance(value, int | float) and not isinstance(value, bool)


@dataclass
class Recording:
    trace: Trace
    arguments: list[Capture]  # The placeholders, with no real tensor of their own, in the order of `Arguments.arrays`.
    structure: trees.Structure
    results: list[Any]
    guard: Guard
    flags: list[tuple[Place, bool]]
    settings: list[Place]  # Their numbers follow those among the arguments.
    assumptions: dict[Recipe, Any]


def record(function: Callable[..., Any], arguments: Arguments, varying: Mapping[Hashable, Place]) -> Recording:
    """`varying` holds the places whose numbers have been seen to change."""
    roots = [("", function), *arguments.objects()]
    settings = [place for place in Reach(roots).places if _is_live(place, varying)]
    assumptions: dict[Recipe, Any] = {}
    numbers = _numbers([*arguments.numbers, *flat_numbers(settings)], assumptions)

    def run() -> tuple[Trace, list[Capture], Callable[[], Any], list[tuple[str, Any]]]:
        trace = Trace()
        placeholders = [_placeholder(trace, array) for array in arguments.arrays]
        args, kwargs = arguments.rebuilt([capture.stand_in for capture in placeholders], numbers)

        def call() -> Any:
            with tracing(trace), set_grad_enabled(context.grad_enabled):
                return function(*args, **kwargs)

        return trace, placeholders, call, [("an argument", value) for value in (*args, *kwargs.values())]

    with _substituted(settings, iter(numbers[len(arguments.numbers) :])):
        trace, placeholders, call, passed = run()
        reach = Reach([*roots, *passed])
        snapshot = Snapshot(reach)
        try:
            result = call()
            if complaint := snapshot.complaint():
                snapshot.restore(everything=True)
                _, _, call, passed = run()
                snapshot = Snapshot(Reach([*roots, *passed]))
                raise find_line(call, snapshot, complaint) from None
        except BaseException as error:
            snapshot.restore(everything=True)
            if isinstance(error, TraceError) and (located := at_users_line(error)) is not error:
                raise located.with_traceback(error.__traceback__) from None
            raise
        flags = snapshot.flags()
        snapshot.restore(everything=False)
    results: list[Any] = []
    structure = trees.flatten(result, results, _holds_placeholders)
    hooks = [("a hook", real._hooks) for real, _ in trace.reached()]
    guard = _guard(Reach([*roots, *hooks]), trace, settings)
    return Recording(trace, placeholders, structure, results, guard, flags, settings, assumptions)


def _is_live(place: Place, varying: Mapping[Hashable, Place]) -> bool:
    """Optimizer settings are expected to change. Other numbers are taken as fixed until they are seen to."""
    is_optimizers = isinstance(place.holder, dict) and isinstance(place.holder.get("params"), list)
    return is_setting(place.get()) and (is_optimizers or place.identity in varying)


def flat_numbers(settings: list[Place]) -> list[Any]:
    numbers: list[Any] = []
    for place in settings:
        value = place.holder.get(place.key) if type(place.holder) is dict else place.get()
        if type(value) is tuple:
            numbers += value
        else:
            numbers.append(value)
    return numbers


def _numbers(values: list[Any], assumptions: dict[Recipe, Any]) -> list[Number]:
    return [Number(value, ("live", position), assumptions) for position, value in enumerate(values)]


@contextmanager
def _substituted(settings: list[Place], numbers: Iterator[Number]) -> Iterator[None]:
    originals = [place.get() for place in settings]
    try:
        for place, value in zip(settings, originals):
            place.set(tuple(next(numbers) for _ in value) if type(value) is tuple else next(numbers))
        yield
    finally:
        for place, value in zip(settings, originals):
            place.set(value)


def _placeholder(trace: Trace, argument: Any) -> Capture:
    node = Node(INPUT, shape=argument.shape, dtype=argument.dtype)
    stand_in = cell.wrap(node)
    stand_in._requires_grad = isinstance(argument, Tensor) and argument.requires_grad
    return Capture(stand_in, stand_in, node)


def _holds_placeholders(value: Any, depth: int = 4) -> bool:
    """Whether a result is an object, such as a distribution, that must be rebuilt around real tensors."""
    if isinstance(value, Tensor | type) or type(value) is Number or not depth:
        return False
    parts = (
        value.values()
        if isinstance(value, dict)
        else value
        if isinstance(value, list | tuple)
        else getattr(value, "__dict__", {}).values()
    )
    return any((isinstance(p, Tensor) and type(p._value) is Node) or _holds_placeholders(p, depth - 1) for p in parts)


def _guard(reach: Reach, trace: Trace, settings: list[Place]) -> Guard:
    live = {place.identity for place in settings}
    places = [place for place in reach.places if place.identity not in live]
    places += [Place(real, "_requires_grad", "") for real, _ in trace.reached()]
    places += [Place(real, "_hooks", "") for real, _ in trace.reached() if real._requires_grad]
    for view, _ in trace.views.values():
        places += [Place(view, "_base", ""), Place(view._base, "tensor", "")]
    return Guard(places, [holder for _, holder in reach.containers], [holder for _, holder in reach.opaque])

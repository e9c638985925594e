"""Watching a function run, for changes to Python state, which a replay would not make."""

from __future__ import annotations

import linecache
import pickle
import random
import sys
import traceback
import types
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy.random  # NumPy loads it on first use, which could be while the function is being recorded.

from ranvier.core.context import untraced
from ranvier.core.errors import TraceError
from ranvier.core.graph import Node
from ranvier.core.tensor import Tensor
from ranvier.runtime.naming import PACKAGE, is_library_file
from ranvier.runtime.places import Place, contents, same
from ranvier.runtime.reach import Reach, public_attributes

_CHANGED = """The compiled function changes {name}, which would happen only once, while it is being recorded.
Do that outside the function, with a value that it returns; or keep the state in a tensor and change it in place, as in
`self.total += loss.detach()` or `self.hidden.copy_(new)`."""
_DREW = """The compiled function draws Python's or NumPy's random numbers, which would be the same on every call.
Use rv.rand, rv.randn or rv.randint, or draw them outside and pass them in."""


class Watch:
    """As each piece of code is about to run, note what the places that it names hold."""

    def __init__(self, roots: Iterable[tuple[str, Any]], on_place: Callable[[Place], None]) -> None:
        self.reach = Reach(roots, on_place)
        self._values: list[Any] = []
        self._items: list[list[Any]] = []
        self._contents: list[Any] = []
        self._attributes: list[list[str]] = []
        self._states: list[bytes] = []
        # Another thread may draw from the shared generators meanwhile, so they count only if the code speaks of them.
        self._shared = [(generator, _state_of(generator)) for generator in (random._inst, numpy.random.mtrand._rand)]
        self._may_draw = False
        self._note_what_is_new()

    def _note_what_is_new(self) -> None:
        reach = self.reach
        self._values += [place.get() for place in reach.places[len(self._values) :]]
        self._items += [list(holder) for _, holder in reach.containers[len(self._items) :]]
        self._contents += [contents(holder) for _, holder in reach.opaque[len(self._contents) :]]
        self._attributes += [public_attributes(tensor) for _, tensor in reach.tensors[len(self._attributes) :]]
        self._states += map(_state_of, reach.generators[len(self._states) :])

    @contextmanager
    def running(self, on_line: Callable[[types.FrameType, str, Any], Any] | None = None) -> Iterator[None]:
        """`on_line`, if given, traces the lines of the user's code. Otherwise a debugger keeps doing so."""
        previous, entered = sys.gettrace(), self.reach.entered

        def on_call(frame: types.FrameType, event: Any, argument: Any) -> Any:
            code = frame.f_code
            if code not in entered:
                with untraced():
                    if self.reach.enter(code, frame.f_globals):
                        self._may_draw |= not code.co_filename.startswith(PACKAGE) and "random" in str(code.co_names)
                        self._note_what_is_new()
            if on_line is not None:
                is_generated = frame.f_globals.get("__name__", "").startswith("namedtuple_")
                return None if is_generated or is_library_file(code.co_filename) else on_line
            local = previous and previous(frame, event, argument)
            sys.settrace(on_call)  # A tracer written in C, such as coverage's, puts itself back when it is called.
            return local

        sys.settrace(on_call)
        try:
            yield
        finally:
            sys.settrace(previous)

    def flags(self) -> list[tuple[Place, bool]]:
        """The booleans that have been flipped, as `model.train()` does. A replay can do that too."""
        now = ((place, old, place.get()) for place, old in zip(self.reach.places, self._values) if type(old) is bool)
        return [(place, new) for place, old, new in now if type(new) is bool and new != old]

    def complaint(self) -> str | None:
        reach = self.reach
        generators = [*zip(reach.generators, self._states), *(self._shared if self._may_draw else ())]
        if any(_state_of(generator) != state for generator, state in generators):
            return _DREW
        names = [
            name for (name, holder), old in zip(reach.containers, self._items) if not _only_gained_state(holder, old)
        ]
        names += [name for (name, holder), old in zip(reach.opaque, self._contents) if contents(holder) != old]
        tensors = zip(reach.tensors, self._attributes)
        names += [f"an attribute of {name}" for (name, tensor), old in tensors if public_attributes(tensor) != old]
        for place, old in zip(reach.places, self._values):
            new = place.get()
            if not same(old, new) and not type(old) is type(new) is bool and not (old is None and _is_real_state(new)):
                names.append(place.name)
        return _CHANGED.format(name=names[0]) if names else None

    def restore(self, everything: bool) -> None:
        """Put the flags back, or all that can be."""
        flipped = {place.identity for place, _ in self.flags()}
        if everything:
            for (_, holder), old in zip(self.reach.containers, self._items):
                if isinstance(holder, list):
                    holder[:] = old
                else:
                    for key in set(holder) - set(old):
                        del holder[key]
            for (_, tensor), old in zip(self.reach.tensors, self._attributes):
                for key in set(public_attributes(tensor)) - set(old):
                    delattr(tensor, key)
        for place, value in zip(self.reach.places, self._values):
            if (everything or place.identity in flipped) and place.get() is not value:
                place.set(value)

    def find_line(self, run: Callable[[], object]) -> TraceError | None:
        """Run a function that is known to change something, looking for the change after each of the user's lines."""
        last: list[tuple[str, int]] = []
        found: list[TraceError] = []

        def on_line(frame: types.FrameType, event: str, _: Any) -> Any:
            if last and not found and (message := self.complaint()):
                found.append(_located(message, *last[-1]))
            caller = frame.f_back if event == "return" else frame
            if caller is not None and not is_library_file(caller.f_code.co_filename):
                last[:] = [(caller.f_code.co_filename, caller.f_lineno)]
            return None if found else on_line

        with suppress(Exception), self.running(on_line):  # The first run's complaint stands, whatever this one does.
            run()
        return found[0] if found else None


def _state_of(generator: Any) -> bytes:
    with suppress(NotImplementedError):
        return pickle.dumps(generator)
    raise TraceError(_DREW)  # The system's generator has no state to compare.


def _only_gained_state(holder: dict[Any, Any] | list[Any], old: list[Any]) -> bool:
    if not isinstance(holder, dict) or len(holder) <= len(old):
        return len(holder) == len(old)
    return all(map(_is_real_state, list(holder.values())[len(old) :]))


def _is_real_state(value: Any) -> bool:
    """Whether `value` is state that was made on first use, outside the trace, as an optimizer's moments are."""
    if isinstance(value, dict):
        return all(map(_is_real_state, value.values()))
    return isinstance(value, Tensor) and not isinstance(value._value, Node)


def _located(message: str, file: str, line: int | None) -> TraceError:
    return TraceError(f"{file}, line {line}:\n    {linecache.getline(file, line or 0).strip()}\n{message}")


def at_users_line(error: TraceError) -> TraceError:
    """`error`, headed by the line of the user's code that led to it."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not is_library_file(frame.filename)]
    return _located(str(error), frames[-1].filename, frames[-1].lineno) if frames else error

"""Noticing that a function changed Python state, which a replay would not do, and saying on which line."""

from __future__ import annotations

import linecache
import pickle
import sys
import traceback
import types
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ranvier.core.errors import TraceError
from ranvier.core.graph import Node
from ranvier.core.tensor import Tensor
from ranvier.runtime.places import Place, contents, same
from ranvier.runtime.reach import Reach, is_library_file

_CHANGED = """The compiled function changes {name}, which would happen only once, while it is being recorded.
Do that outside the function, with a value that it returns; or keep the state in a tensor and change it in place, as in
`self.total += loss.detach()` or `self.hidden.copy_(new)`."""
_DREW = """The compiled function draws Python's or NumPy's random numbers, which would be the same on every call.
Use rv.rand, rv.randn or rv.randint, or draw them outside and pass them in."""


class Snapshot:
    def __init__(self, reach: Reach) -> None:
        self._values = [(place, place.get()) for place in reach.places]
        self._containers = [(name, holder, list(holder)) for name, holder in reach.containers]
        self._contents = [(name, holder, contents(holder)) for name, holder in reach.opaque]
        self._generators = [(generator, _state_of(generator)) for generator in reach.generators]

    def flags(self) -> list[tuple[Place, bool]]:
        """The booleans that have been flipped, as `model.train()` does. A replay can do that too."""
        now = ((place, old, place.get()) for place, old in self._values if isinstance(old, bool))
        return [(place, new) for place, old, new in now if isinstance(new, bool) and new != old]

    def complaint(self) -> str | None:
        if any(_state_of(generator) != state for generator, state in self._generators):
            return _DREW
        names = [name for name, holder, old in self._containers if not _only_gained_state(holder, old)]
        names += [name for name, holder, old in self._contents if contents(holder) != old]
        for place, old in self._values:
            new = place.get()
            if not same(old, new) and not type(old) is type(new) is bool and not (old is None and _is_real_state(new)):
                names.append(place.name)
        return _CHANGED.format(name=names[0]) if names else None

    def restore(self, everything: bool) -> None:
        """Put the flags back, or all that can be."""
        flipped = {place.identity for place, _ in self.flags()}
        for _, holder, old in self._containers if everything else ():
            if isinstance(holder, list):
                holder[:] = old
            else:
                for key in set(holder) - set(old):
                    del holder[key]
        for place, value in self._values:
            if (everything or place.identity in flipped) and place.get() is not value:
                place.set(value)


def _state_of(generator: Any) -> bytes:
    with suppress(NotImplementedError):
        return pickle.dumps(generator)
    raise TraceError(_DREW)  # The system's generator has no state to compare.


def _only_gained_state(holder: dict[Any, Any] | list[Any], old: list[Any]) -> bool:
    if len(holder) == len(old):
        return True
    return (
        isinstance(holder, dict)
        and len(holder) > len(old)
        and all(map(_is_real_state, list(holder.values())[len(old) :]))
    )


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


def find_line(run: Callable[[], object], snapshot: Snapshot, complaint: str) -> TraceError:
    """Run the function again, looking after each of the user's lines for the change that it is known to make."""
    last: list[tuple[str, int]] = []
    found: list[TraceError] = []

    def step(frame: types.FrameType, event: str, _: Any) -> Any:
        if found or is_library_file(frame.f_code.co_filename):
            return None
        if last and (message := snapshot.complaint()):
            found.append(_located(message, *last[-1]))
        caller = frame.f_back if event == "return" else frame
        if caller is not None and not is_library_file(caller.f_code.co_filename):
            last[:] = [(caller.f_code.co_filename, caller.f_lineno)]
        return step

    previous = sys.gettrace()
    sys.settrace(step)
    try:
        with suppress(Exception):  # The first run's complaint stands, whatever the second does.
            run()
    finally:
        sys.settrace(previous)
    return found[0] if found else TraceError(complaint)

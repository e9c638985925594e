"""Places where Python keeps a value, and a fast check that they still hold what they did."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterable, Sized
from keyword import iskeyword
from typing import Any, NamedTuple

import numpy as np

MISSING: Any = object()
_BY_VALUE = (int, float, complex, str, bytes, range, np.generic)


class Place(NamedTuple):
    """An item of a dict or list, or an attribute of anything else. `name` is how the user's code reaches it."""

    holder: Any
    key: Any
    name: str

    @property
    def identity(self) -> Hashable:
        return id(self.holder), self.key

    def get(self) -> Any:
        try:
            if isinstance(self.holder, dict):
                return dict.get(self.holder, self.key, MISSING)
            return self.holder[self.key] if isinstance(self.holder, list) else getattr(self.holder, self.key)
        except (IndexError, AttributeError, ValueError):
            return MISSING

    def set(self, value: Any) -> None:
        if isinstance(self.holder, dict | list):
            self.holder[self.key] = value
        else:
            setattr(self.holder, self.key, value)


def same(first: Any, second: Any) -> bool:
    """Whether code could tell the two apart, other than by `is`."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(same, first, second))
    return isinstance(first, _BY_VALUE) and bool(first == second)


def contents(holder: Any) -> Any:
    """A copy of an array, a set or the like, to compare with a later one."""
    if hasattr(type(holder), "__array__"):
        array = np.asarray(holder)
        return array.shape, array.dtype, array.tobytes()
    return copy.copy(holder)


class Guard:
    """Whether places, lengths and contents are as they were."""

    def __init__(self, places: Iterable[Place], sized: Iterable[Sized] = (), opaque: Iterable[Any] = ()) -> None:
        self.places = list(places)
        self._lengths = [(holder, len(holder)) for holder in sized]
        self._contents = [(holder, contents(holder)) for holder in opaque]
        # This runs on every call, and one long expression is three times faster than a loop.
        tests = [f"len(c{n}) == {length}" for n, (_, length) in enumerate(self._lengths)]
        tests += [f"{_reading(place, n)} is v{n}" for n, place in enumerate(self.places)]
        self._names: dict[str, Any] = {f"c{n}": holder for n, (holder, _) in enumerate(self._lengths)}
        for n, place in enumerate(self.places):
            self._names |= {f"h{n}": place.holder, f"k{n}": place.key}
        self._is_identical = eval(compile(f"lambda: {' and '.join(tests) or True}", "<guard>", "eval"), self._names)
        self.accept()

    def accept(self) -> None:
        """Take what the places hold now as right."""
        self.values = [place.get() for place in self.places]
        self._names.update((f"v{n}", value) for n, value in enumerate(self.values))

    def holds(self) -> bool:
        try:
            is_identical = self._is_identical()
        except (LookupError, AttributeError, ValueError):
            return False
        if not is_identical:
            if any(len(holder) != length for holder, length in self._lengths):
                return False
            if not all(same(place.get(), value) for place, value in zip(self.places, self.values)):
                return False
            self.accept()
        return not self._contents or all(contents(holder) == kept for holder, kept in self._contents)


def _reading(place: Place, n: int) -> str:
    """Source for reading a place. Of the user's names, only plain identifiers get into it."""
    if type(place.holder) in (dict, list):
        return f"h{n}[k{n}]"
    if isinstance(place.holder, dict | list):  # A subclass may do more on a lookup, as defaultdict does.
        return f"dict.get(h{n}, k{n})" if isinstance(place.holder, dict) else f"list.__getitem__(h{n}, k{n})"
    return f"h{n}.{place.key}" if place.key.isidentifier() and not iskeyword(place.key) else f"getattr(h{n}, k{n})"

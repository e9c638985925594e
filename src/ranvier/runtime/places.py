"""Places where Python keeps a value, and a fast check that they still hold what they did."""

from __future__ import annotations

import copy
import operator
from collections.abc import Hashable, Iterable, Sized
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
    """Whether places, lengths and contents are as they were. It runs on every call, so its loops are all in C."""

    def __init__(self, places: Iterable[Place], sized: Iterable[Sized], opaque: Iterable[Any]) -> None:
        kinds: tuple[list[Place], ...] = [], [], []
        for place in places:
            kinds[0 if isinstance(place.holder, dict) else 1 if isinstance(place.holder, list) else 2].append(place)
        self.places = [place for kind in kinds for place in kind]
        self._columns = [([p.holder for p in kind], [p.key for p in kind]) for kind in kinds]
        self.values = self._read()
        self._sized = list(sized)
        self._lengths = list(map(len, self._sized))
        self._contents = [(holder, contents(holder)) for holder in opaque]

    def _read(self) -> list[Any]:
        dicts, lists, objects = self._columns
        return [*map(dict.get, *dicts), *map(operator.getitem, *lists), *map(getattr, *objects)]

    def holds(self) -> bool:
        if list(map(len, self._sized)) != self._lengths:
            return False
        try:
            now = self._read()
        except (AttributeError, ValueError):
            return False
        if not all(map(operator.is_, now, self.values)):
            if not all(map(same, now, self.values)):
                return False
            self.values = now
        return not self._contents or all(contents(holder) == kept for holder, kept in self._contents)

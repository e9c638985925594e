"""Places where Python keeps a value, and a fast check that they still hold what they did."""

from __future__ import annotations

import array
from collections import deque
from collections.abc import Callable, Hashable, ItemsView, KeysView, Sequence, Sized, ValuesView
from contextvars import ContextVar
from keyword import iskeyword
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

MISSING: Any = object()
_COLLECTIONS = (set, bytearray, deque, array.array, KeysView, ValuesView, ItemsView, MappingProxyType)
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
            is_item = isinstance(self.holder, list | MappingProxyType)
            return self.holder[self.key] if is_item else getattr(self.holder, self.key)
        except (LookupError, AttributeError, ValueError):
            return MISSING

    def set(self, value: Any) -> None:
        if isinstance(self.holder, dict | list):
            self.holder[self.key] = value
        else:
            setattr(self.holder, self.key, value)


def field_of(tensor: Any, name: str) -> Place:
    """One of a tensor's own fields, made an attribute of the instance, which is quicker to read than a default."""
    setattr(tensor, name, getattr(tensor, name))
    return Place(tensor, name, name)


def same(first: Any, second: Any) -> bool:
    """Whether code could tell the two apart, other than by `is`."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(same, first, second))
    return isinstance(first, _BY_VALUE) and bool(first == second)


def is_compared_whole(value: Any) -> bool:
    return hasattr(type(value), "__array__") or isinstance(value, (*_COLLECTIONS, ContextVar))


def contents(holder: Any) -> Any:
    """A copy of an array, a set or the like, to compare with a later one."""
    if isinstance(holder, ContextVar):
        return _identities([holder.get(None)])
    if isinstance(holder, _COLLECTIONS):
        return _identities(holder.values() if isinstance(holder, MappingProxyType) else holder)
    values = np.asarray(holder)
    return values.shape, values.dtype, values.tobytes()


def _identities(items: Any) -> list[Any]:
    """The items, in a form that compares by value where that is safe, and otherwise by identity."""
    return [item if isinstance(item, (*_BY_VALUE, tuple)) else (id(item), item) for item in items]


class Guard:
    """Whether places, lengths, contents, and the shapes and types of tensors are as they were."""

    def __init__(
        self, places: list[Place], sized: Sequence[Sized] = (), opaque: Sequence[Any] = (), tensors: Sequence[Any] = ()
    ) -> None:
        self.places = places
        self._contents = [(holder, contents(holder)) for holder in opaque]
        self._names = _names_for(places) | {f"c{n}": holder for n, holder in enumerate(sized)}
        for n, tensor in enumerate(tensors):
            self._names |= {f"t{n}": tensor, f"d{n}": tensor.dtype}
        sizes = [f"len(c{n}) == {len(holder)}" for n, holder in enumerate(sized)]
        sizes += [f"t{n}._value.shape == {tuple(t.shape)} and t{n}._value.dtype == d{n}" for n, t in enumerate(tensors)]
        self._has_same_sizes = _function(" and ".join(sizes) or "True", self._names)
        tests = " and ".join(f"{_reading(place, n)} is v{n}" for n, place in enumerate(places))
        self.is_identical = _function(tests or "True", self._names)
        self.accept()

    def accept(self) -> None:
        """Take what the places hold now as right."""
        self.values = [place.get() for place in self.places]
        self._names.update((f"v{n}", value) for n, value in enumerate(self.values))

    def holds(self) -> bool:
        if not self._has_same_sizes():
            return False
        try:
            is_identical = self.is_identical()
        except (LookupError, AttributeError, ValueError):
            return False
        if not is_identical:
            if not all(same(place.get(), value) for place, value in zip(self.places, self.values)):
                return False
            self.accept()
        return not self._contents or all(contents(holder) == kept for holder, kept in self._contents)


def reader(places: list[Place]) -> Callable[[], list[Any]]:
    """A function that gives what `places` hold, with the items of each tuple in its stead."""
    readings = ("*" * (type(place.get()) is tuple) + _reading(place, n) for n, place in enumerate(places))
    return _function(f"[{', '.join(readings)}]", _names_for(places))


def _function(expression: str, names: dict[str, Any]) -> Callable[[], Any]:
    """These run on every call, and one long expression is three times faster than a loop."""
    return eval(compile(f"lambda: {expression}", "<guard>", "eval"), names)


def _names_for(places: list[Place]) -> dict[str, Any]:
    return {f"{kind}{n}": part for n, place in enumerate(places) for kind, part in zip("hk", place)}


def _reading(place: Place, n: int) -> str:
    """Source for reading a place. Of the user's names, only plain identifiers get into it."""
    if type(place.holder) in (dict, list, MappingProxyType):
        return f"h{n}[k{n}]"
    if isinstance(place.holder, dict | list):  # A subclass may do more on a lookup, as defaultdict does.
        return f"dict.get(h{n}, k{n})" if isinstance(place.holder, dict) else f"list.__getitem__(h{n}, k{n})"
    return f"h{n}.{place.key}" if place.key.isidentifier() and not iskeyword(place.key) else f"getattr(h{n}, k{n})"

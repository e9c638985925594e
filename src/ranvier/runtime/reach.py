"""Everything that running code can reach by the names in it: closures, globals, attributes and containers."""

from __future__ import annotations

import datetime
import functools
import inspect
import io
import logging
import os
import random
import sys
import threading
import time
import types
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from ranvier.core.errors import TraceError
from ranvier.core.number import Number
from ranvier.core.tensor import Tensor
from ranvier.runtime.naming import PACKAGE, function_of, is_users, is_users_class, names_in, used_by_library
from ranvier.runtime.places import MISSING, Place, is_compared_whole

MOST_PLACES = 200_000
_SCALARS = (Number, type(None), int, float, complex, str, bytes, range, slice, Enum, np.generic, np.dtype, PurePath)
_OUTPUT = (io.IOBase, logging.Logger)  # Like print, these act only while the function is being recorded.
_CLOCKS = ("time", "perf_counter", "monotonic", "process_time")
# These give another answer on each call, and keep no state in which that would show.
_IMPURE = (
    *(getattr(time, clock + unit) for clock in _CLOCKS for unit in ("", "_ns")),
    *(datetime.datetime.now, os.urandom, random.Random, np.random.default_rng, np.random.RandomState),
)
_ENVIRONMENT = type(os.environ).__getitem__.__code__


class Wrapper:
    """A base for objects that only stand in front of their `__wrapped__`."""

    __slots__ = ()


class _Waiting(NamedTuple):
    """An attribute that counts once some code names it."""

    place: Place
    is_guarded: bool  # Or else only what lies behind it is, as in a library's module.


def _is_part(holder: Any, place: Place) -> bool:
    """Whether an attribute is found by what it is, as layers, parameters and buffers are, and not by its name."""
    return _holds_parts(place.get()) or (
        hasattr(type(holder), "named_buffers") and place.key in holder._buffer_is_saved
    )


def _holds_parts(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return any(map(_holds_parts, value.values() if isinstance(value, dict) else value))
    return (isinstance(value, Tensor) and type(value) is not Tensor) or hasattr(type(value), "named_parameters")


class Reach:
    """The places that code can read, starting from `roots`. It grows as `enter` tells it of code that is about to run.

    An attribute counts only if such code names it, so a list of losses kept beside a model costs nothing.
    `on_place` sees each place before its value is followed.
    """

    def __init__(
        self, roots: Iterable[tuple[str, Any]], on_place: Callable[[Place], None] = lambda place: None
    ) -> None:
        self.places: list[Place] = []
        self.containers: list[tuple[str, dict[Any, Any] | list[Any]]] = []
        self.namespaces: list[Any] = []  # Of the user's classes and modules, which may gain a name.
        self.opaque: list[tuple[str, Any]] = []  # Arrays, sets and the like, which are compared whole.
        self.tensors: list[tuple[str, Tensor]] = []
        self.generators: list[Any] = []
        self.entered: dict[types.CodeType, dict[str, Any]] = {}
        self._on_place, self._pending = on_place, list(roots)
        self._seen: dict[int, Any] = {}
        self._attributes: set[str] = set()
        self._is_dynamic = False
        self._waiting: dict[str, list[_Waiting]] = defaultdict(list)
        self._functions: dict[types.CodeType, list[tuple[types.FunctionType, Place | None]]] = defaultdict(list)
        self._follow()

    def enter(self, code: types.CodeType, namespace: dict[str, Any]) -> bool:
        """Take in what `code` names, with `namespace` as its globals. Say whether there is anything new."""
        if code in self.entered:
            return False
        self.entered[code] = namespace
        functions = self._functions.pop(code, [])
        if code.co_filename.startswith(PACKAGE) and not functions:
            return False
        names = names_in(code)
        if code is _ENVIRONMENT:
            self._pending.append(("os.environ", vars(os.environ)["_data"]))
        if is_users(namespace):
            self._name(names.attributes)
            for name in names.globals:  # One that is not a global is a built-in, or a module imported inside.
                self._add(Place(namespace if name in namespace else sys.modules, name, name))
        for function, place in functions:
            self._open(function, place)
        if names.is_dynamic and not self._is_dynamic and not code.co_filename.startswith(PACKAGE):
            self._is_dynamic = True
            for waiting in [w for some in self._waiting.values() for w in some]:
                self._add_if_dynamic(waiting)
        self._follow()
        return True

    def _follow(self) -> None:
        while self._pending:
            self._visit(*self._pending.pop())

    def _name(self, attributes: frozenset[str]) -> None:
        for name in attributes - self._attributes:
            for waiting in self._waiting.pop(name, ()):
                self._add(*waiting)
        self._attributes |= attributes

    def _add_if_named(self, place: Place, is_guarded: bool = True) -> None:
        if place.key in self._attributes:
            self._add(place, is_guarded)
        else:
            self._waiting[place.key].append(_Waiting(place, is_guarded))
            if self._is_dynamic:
                self._add_if_dynamic(self._waiting[place.key][-1])

    def _add_if_dynamic(self, waiting: _Waiting) -> None:
        place, is_guarded = waiting
        if is_guarded and not place.key.startswith("__") and not isinstance(place.get(), Iterator):
            self._waiting[place.key] = [other for other in self._waiting[place.key] if other is not waiting]
            self._add(place)

    def _add(self, place: Place, is_guarded: bool = True) -> None:
        if place.get() is MISSING:
            return
        if is_guarded:
            self._on_place(place)
            self.places.append(place)
        self._pending.append((place.name, place.get()))
        if len(self.places) > MOST_PLACES:
            raise TraceError(f"{place.name} is one of over {MOST_PLACES:,} values to check on each call. Use a tensor.")

    def _visit(self, name: str, value: Any) -> None:
        kind = type(value)
        if issubclass(kind, _SCALARS + _OUTPUT) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if any(kind is type(impure) and value == impure for impure in _IMPURE):
            raise TraceError(
                f"The compiled function uses {name}, which would give the same answer on every call.\n"
                "Pass the value in as an argument, or draw random numbers with rv.rand and rv.randn."
            )
        if issubclass(kind, Wrapper):
            self._pending.append((name, value.__wrapped__))
        elif issubclass(kind, Tensor):
            self.tensors.append((name, value))
            for key in public_attributes(value):
                self._add_if_named(Place(vars(value), key, f"{name}.{key}"))
        elif kind is types.FunctionType:
            self._visit_function(value)
        elif kind in (types.MethodType, types.BuiltinMethodType, functools.partial, weakref.ref):
            self._visit_binding(name, value)
        elif kind is types.ModuleType:
            is_guarded = is_users(vars(value))
            self.namespaces += [vars(value)] if is_guarded else []
            for key in list(vars(value)):
                self._add_if_named(Place(vars(value), key, f"{name}.{key}"), is_guarded)
        elif isinstance(value, type):
            self._visit_class(value)
        elif isinstance(value, random.Random) or kind.__module__.startswith("numpy.random"):
            self.generators.append(value)
        elif isinstance(value, Iterator):
            raise TraceError(
                f"The compiled function uses the iterator {name}, which would advance only while it is recorded.\n"
                "Call next() outside the function, and pass in what it gives."
            )
        elif is_compared_whole(value):
            self.opaque.append((name, value))
        else:
            self._visit_data(name, value)

    def _visit_binding(self, name: str, value: Any) -> None:
        parts = [value()] if isinstance(value, weakref.ref) else []
        parts += [getattr(value, part, None) for part in ("__func__", "__self__", "func", "args", "keywords")]
        self._pending += [(name, part) for part in parts if not inspect.ismodule(part)]

    def _visit_function(self, function: types.FunctionType, place: Place | None = None) -> None:
        if function.__code__ in self.entered:
            self._open(function, place)
        else:
            self._functions[function.__code__].append((function, place))

    def _open(self, function: types.FunctionType, place: Place | None) -> None:
        """Follow what a function that runs holds itself. `place` is where its class keeps it, if it is a method."""
        code, name = function.__code__, function.__name__
        for variable, cell in zip(code.co_freevars, function.__closure__ or ()):
            self._add(Place(cell, "cell_contents", variable))
        if function.__closure__ and code.co_filename.startswith(PACKAGE):
            self._name(names_in(code).attributes)
        if is_users(function.__globals__):
            self.places += [Place(function, "__code__", name), *([place] if place else [])]
            self._pending += [(name, function.__defaults__), (name, function.__kwdefaults__)]
            for key in vars(function):
                self._add_if_named(Place(vars(function), key, f"{name}.{key}"))
        elif place is not None:
            self.places.append(place)

    def _visit_class(self, kind: type) -> None:
        for base in filter(is_users_class, kind.__mro__):
            self.namespaces.append(vars(base))
            for key, member in vars(base).items():
                name, function = f"{base.__name__}.{key}", function_of(member)
                if isinstance(function, types.FunctionType):
                    self._visit_function(function, Place(vars(base), key, name))
                elif isinstance(member, Wrapper):
                    self._pending.append((name, member))
                elif not hasattr(type(member), "__get__") and not key.startswith("__"):
                    (self._add if key in used_by_library(kind) else self._add_if_named)(Place(base, key, name))

    def _visit_data(self, name: str, value: Any) -> None:
        kind: type = type(value)
        if isinstance(value, dict | list):
            self.containers.append((name, value))
            for key in list(value) if isinstance(value, dict) else range(len(value)):
                self._add(Place(value, key, f"{name}[{'...' if isinstance(key, Tensor) else repr(key)}]"))
        elif isinstance(value, tuple | frozenset):
            self._pending += [(f"{name}[{index}]", item) for index, item in enumerate(value)]
        attributes = getattr(value, "__dict__", None)
        if attributes is not None:
            self.containers.append((f"an attribute of {name}", attributes))
        holder = value if isinstance(value, threading.local) else attributes  # Each thread has its own __dict__.
        places = [Place(holder, key, f"{name}.{key}") for key in attributes or ()]
        slots = (m for base in kind.__mro__ if "__slots__" in vars(base) for m in vars(base).values())
        places += [Place(value, m.__name__, f"{name}.{m.__name__}") for m in slots if inspect.ismemberdescriptor(m)]
        self._pending.append((name, kind))
        for place in places:
            (self._add if place.key in used_by_library(kind) or _is_part(value, place) else self._add_if_named)(place)


def public_attributes(tensor: Tensor) -> list[str]:
    """Those that the user has added, as in `p.velocity = ...`."""
    return [key for key in vars(tensor) if not key.startswith("_")]

"""Everything that a function can reach by the names in its code: closures, globals, attributes and containers."""

from __future__ import annotations

import array
import datetime
import dis
import functools
import inspect
import io
import logging
import os
import random
import sys
import sysconfig
import time
import types
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from enum import Enum
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import numpy as np
import numpy.random  # NumPy loads it on first use, which could be while the function is being recorded.

from ranvier.core.errors import TraceError
from ranvier.core.number import Number
from ranvier.core.tensor import Tensor
from ranvier.runtime.places import MISSING, Place

MOST_PLACES = 200_000
_PACKAGE = str(Path(__file__).parents[1]) + os.sep
_INSTALLED = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))
_INERT = (
    Tensor,
    Number,
    type(None),
    int,
    float,
    complex,
    str,
    bytes,
    range,
    slice,
    Enum,
    np.generic,
    np.dtype,
    PurePath,
)
_COMPARED_WHOLE = (set, bytearray, deque, array.array)
_OUTPUT = (io.IOBase, logging.Logger)  # Like print, these act only while the function is being recorded.
_CLOCKS = (time.time, time.time_ns, time.perf_counter, time.monotonic, datetime.datetime.now, os.urandom)
_DYNAMIC = frozenset({"getattr", "hasattr", "vars", "__dict__", "attrgetter", "asdict"})
_NOT_RUN = frozenset({"__init__", "__post_init__", "__new__", "__init_subclass__", "__repr__", "__str__", "__del__"})


class Wrapper:
    """A base for objects that only stand in front of their `__wrapped__`."""

    __slots__ = ()


class _Names(NamedTuple):
    globals: frozenset[str]
    attributes: frozenset[str]


@functools.lru_cache(maxsize=4096)
def _names(code: types.CodeType) -> _Names:
    nested = [_names(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)]
    named = [
        (i.opname.endswith(("_GLOBAL", "_NAME")), i.argval)
        for i in dis.get_instructions(code)
        if i.opcode in dis.hasname
    ]
    return _Names(
        frozenset(name for is_global, name in named if is_global).union(*(n.globals for n in nested)),
        frozenset(name for is_global, name in named if not is_global).union(*(n.attributes for n in nested)),
    )


def is_library_file(file: str) -> bool:
    return file.startswith((_PACKAGE, *_INSTALLED, "<frozen"))


def _is_users(namespace: dict[str, Any]) -> bool:
    """Whether a module may hold the user's settings: it is not installed, or it is built on Ranvier."""
    name, file = namespace.get("__name__", ""), namespace.get("__file__") or ""
    if file.startswith(_PACKAGE) or (not file and name.partition(".")[0] in sys.builtin_module_names):
        return False
    imported = (
        value for value in list(namespace.values()) if type(value) in (types.ModuleType, type, types.FunctionType)
    )
    homes = (value.__name__ if inspect.ismodule(value) else str(value.__module__) for value in imported)
    return not is_library_file(file) or any(home.startswith("ranvier") for home in homes)


def _is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return module is None or _is_users(vars(module))


def _functions_of(member: Any) -> list[Any]:
    if isinstance(member, property):
        return [member.fget]
    return [getattr(member, "__func__", None) or getattr(member, "func", member)]


@functools.lru_cache(maxsize=1024)
def _used_by_library(kind: type) -> frozenset[str]:
    """The attributes that the library classes among the bases of `kind` name."""
    members = (m for base in kind.__mro__ if not _is_users_class(base) for m in vars(base).values())
    functions = (inspect.unwrap(f) for m in members for f in _functions_of(m) if isinstance(f, types.FunctionType))
    return frozenset().union(*(_names(f.__code__).attributes for f in functions if hasattr(f, "__code__")))


def _holds_tensors(value: Any) -> bool:
    """Whether `value` is found by what it is, as layers and parameters are, and not by its name."""
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return any(map(_is_trainable, items)) or any(
            _holds_tensors(i) for i in items if isinstance(i, list | tuple | dict)
        )
    return _is_trainable(value)


def _is_trainable(value: Any) -> bool:
    return (isinstance(value, Tensor) and type(value) is not Tensor) or hasattr(type(value), "named_parameters")


def _is_generator(value: Any) -> bool:
    return isinstance(value, random.Random) or type(value).__module__.startswith("numpy.random")


class Reach:
    """The places that some functions and objects can read.

    An attribute counts if any code that was reached names it, so a list of losses kept beside a model costs nothing.
    """

    def __init__(self, roots: Iterable[tuple[str, Any]]) -> None:
        self.places: list[Place] = []
        self.containers: list[tuple[str, dict[Any, Any] | list[Any]]] = []
        self.opaque: list[tuple[str, Any]] = []  # Arrays, sets and the like, which are compared whole.
        self.generators: list[Any] = [random._inst, numpy.random.mtrand._rand]
        self._seen: dict[int, Any] = {}
        self._attributes = {"forward"}
        self._unnamed: list[tuple[Place, bool]] = []  # With whether to guard the place, or only look behind it.
        self._pending = list(roots)
        while self._pending:
            while self._pending:
                self._visit(*self._pending.pop())
            self._take_named()

    def _take_named(self) -> None:
        waiting, self._unnamed = self._unnamed, []
        is_dynamic = not _DYNAMIC.isdisjoint(self._attributes)
        for place, is_guarded in waiting:
            is_data = is_guarded and not place.key.startswith("__") and not callable(place.get())
            if place.key in self._attributes or (is_dynamic and is_data):
                self._add(place, is_guarded)
            else:
                self._unnamed.append((place, is_guarded))

    def _add(self, place: Place, is_guarded: bool = True) -> None:
        value = place.get()
        if value is not MISSING:
            self._pending.append((place.name, value))
            self.places += [place] if is_guarded else []
        if len(self.places) > MOST_PLACES:
            raise TraceError(
                f"{place.name} is one of over {MOST_PLACES:,} values to check on every call. Use a tensor."
            )

    def _visit(self, name: str, value: Any) -> None:
        kind = type(value)
        if issubclass(kind, _INERT + _OUTPUT) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if issubclass(kind, Wrapper):
            self._pending.append((name, value.__wrapped__))
        elif kind is types.FunctionType:
            self._visit_function(name, value)
        elif kind in (types.MethodType, types.BuiltinMethodType, functools.partial, weakref.ref):
            self._visit_binding(name, value)
        elif kind is types.ModuleType:
            is_users = _is_users(vars(value))
            self._unnamed += [(Place(vars(value), key, f"{name}.{key}"), is_users) for key in list(vars(value))]
        elif isinstance(value, type):
            self._visit_class(value)
        elif _is_generator(value):
            self.generators.append(value)
        elif isinstance(value, Iterator):
            raise TraceError(
                f"The compiled function uses the iterator {name}, which would advance only while it is recorded.\n"
                "Call next() outside the function, and pass in what it gives."
            )
        else:
            self._visit_data(name, value)

    def _visit_binding(self, name: str, value: Any) -> None:
        if value in _CLOCKS or getattr(value, "__name__", "") == "default_rng":
            self._refuse_impure(name)
        parts = [value()] if isinstance(value, weakref.ref) else []
        parts += [getattr(value, part, None) for part in ("__func__", "__self__", "func", "args", "keywords")]
        self._pending += [(name, part) for part in parts if not inspect.ismodule(part)]

    def _refuse_impure(self, name: str) -> None:
        raise TraceError(
            f"The compiled function uses {name}, which would give the same answer on every call.\n"
            "Pass the value in as an argument, or draw random numbers with rv.rand and rv.randn."
        )

    def _visit_function(self, name: str, function: types.FunctionType) -> None:
        code, is_users = function.__code__, _is_users(function.__globals__)
        for variable, cell in zip(code.co_freevars, function.__closure__ or ()):
            self._add(Place(cell, "cell_contents", variable))
        if is_users or (function.__closure__ and code.co_filename.startswith(_PACKAGE)) or name == "":
            names = _names(code)
            self._attributes |= names.attributes | (names.globals & _DYNAMIC if is_users else set())
        if is_users:
            for variable in _names(code).globals:
                is_imported_inside = variable not in function.__globals__
                self._add(Place(sys.modules if is_imported_inside else function.__globals__, variable, variable))
            self._pending += [(name, function.__defaults__), (name, function.__kwdefaults__)]
            self._unnamed += [(Place(vars(function), key, f"{name}.{key}"), True) for key in vars(function)]

    def _visit_class(self, kind: type) -> None:
        for base in filter(_is_users_class, kind.__mro__):
            for key, member in vars(base).items():
                name = f"{base.__name__}.{key}"
                if not hasattr(type(member), "__get__"):
                    self._unnamed += [] if key.startswith("__") else [(Place(base, key, name), True)]
                    continue
                functions = {key: _functions_of(member)[0]}
                if (key.startswith("__") and key not in _NOT_RUN) or key in _used_by_library(kind):
                    self._add(Place(functions, key, name), is_guarded=False)
                else:
                    self._unnamed.append((Place(functions, key, name), False))

    def _visit_data(self, name: str, value: Any) -> None:
        kind: type = type(value)
        if getattr(value, "__name__", None) == "default_rng":
            self._refuse_impure(name)
        if isinstance(value, dict | list):
            self.containers.append((name, value))
            for key in list(value) if isinstance(value, dict) else range(len(value)):
                self._add(Place(value, key, f"{name}[{'...' if isinstance(key, Tensor) else repr(key)}]"))
        elif isinstance(value, tuple | frozenset):
            self._pending += [(f"{name}[{index}]", item) for index, item in enumerate(value)]
        elif hasattr(kind, "__array__") or isinstance(value, _COMPARED_WHOLE):
            self.opaque.append((name, value))
            return
        attributes = getattr(value, "__dict__", None)
        places = [Place(attributes, key, f"{name}.{key}") for key in attributes or ()]
        slots = (m for base in kind.__mro__ if "__slots__" in vars(base) for m in vars(base).values())
        places += [Place(value, m.__name__, f"{name}.{m.__name__}") for m in slots if inspect.ismemberdescriptor(m)]
        if attributes is not None:
            self.containers.append((name, attributes))
        self._pending.append((name, kind))
        for place in places:
            if place.key in _used_by_library(kind) or _holds_tensors(place.get()):
                self._add(place)
            else:
                self._unnamed.append((place, True))

"""What a piece of code names, and whether it is the user's or a library's."""

from __future__ import annotations

import dis
import inspect
import itertools
import os
import sys
import sysconfig
import types
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

PACKAGE = str(Path(__file__).parents[1]) + os.sep
_INSTALLED = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))
_ANY_ATTRIBUTE = frozenset({"vars", "__dict__", "attrgetter", "__reduce_ex__"})


class Names(NamedTuple):
    globals: frozenset[str]
    attributes: frozenset[str]
    is_dynamic: bool  # It may read attributes that it does not spell out.


@lru_cache(maxsize=4096)
def names_in(code: types.CodeType) -> Names:
    instructions = list(dis.get_instructions(code))
    globals_: set[str] = set()
    attributes: set[str] = set()
    is_dynamic = False
    for position, instruction in enumerate(instructions):
        if instruction.opcode in dis.hasname:
            is_global = instruction.opname.endswith(("_GLOBAL", "_NAME"))
            (globals_ if is_global else attributes).add(instruction.argval)
            if instruction.argval in ("getattr", "hasattr"):
                name = _second_argument(instructions[position + 1 :])
                attributes |= {name} if name else set()
                is_dynamic |= not name
    is_dynamic |= not _ANY_ATTRIBUTE.isdisjoint(code.co_names)
    return Names(frozenset(globals_), frozenset(attributes), is_dynamic)


def _second_argument(instructions: list[dis.Instruction]) -> str | None:
    """The string in `f(a.b.c, "string")`, given what follows `f`; None for a call of any other form."""
    arguments = itertools.takewhile(lambda i: "CALL" not in i.opname, instructions)
    loads = [i for i in arguments if i.opname not in ("LOAD_ATTR", "PUSH_NULL", "EXTENDED_ARG")]
    is_plain = len(loads) > 1 and all(i.opname.startswith("LOAD_") and i.opname.count("LOAD") == 1 for i in loads)
    return loads[1].argval if is_plain and loads[1].opname == "LOAD_CONST" else None


def is_library_file(file: str) -> bool:
    return file.startswith((PACKAGE, *_INSTALLED, "<frozen"))


def is_users(namespace: dict[str, Any]) -> bool:
    """Whether a module may hold the user's settings: it is not installed, or it is built on Ranvier."""
    name, file = namespace.get("__name__", ""), str(namespace.get("__file__") or "")
    if file.startswith(PACKAGE) or (not file and name.partition(".")[0] in sys.builtin_module_names):
        return False
    kinds = (types.ModuleType, type, types.FunctionType)
    imported = (value for value in list(namespace.values()) if type(value) in kinds)
    homes = (value.__name__ if inspect.ismodule(value) else str(value.__module__) for value in imported)
    return not is_library_file(file) or any(home.startswith("ranvier") for home in homes)


def is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return module is None or is_users(vars(module))


def function_of(member: Any) -> Any:
    """The function behind a method, a property or another descriptor."""
    inner = (getattr(member, name, None) for name in ("fget", "__func__", "func"))
    return next((function for function in inner if function is not None), member)


@lru_cache(maxsize=1024)
def used_by_library(kind: type) -> frozenset[str]:
    """The attributes that the library classes among the bases of `kind` name."""
    members = (member for base in kind.__mro__ if not is_users_class(base) for member in vars(base).values())
    functions = (inspect.unwrap(f) for f in map(function_of, members) if isinstance(f, types.FunctionType))
    codes = [function.__code__ for function in functions if hasattr(function, "__code__")]
    for code in codes:
        codes += (constant for constant in code.co_consts if isinstance(constant, types.CodeType))
    return frozenset().union(*(names_in(code).attributes for code in codes))

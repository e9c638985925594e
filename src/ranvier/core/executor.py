"""The slot through which eager code hands its heavy operations to a compiler, which nothing in `core` imports."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

from ranvier.core.context import Function, context
from ranvier.core.dtypes import float64

if TYPE_CHECKING:
    from ranvier.core.tensor import Tensor

    # Given a function, its tensors and its settings, what the function returns.
    Executor = Callable[[Callable[..., Any], tuple[Tensor | None, ...], dict[str, Any]], Any]

# Elements. Below this, a script would seldom win back the time that it takes to load the compiler and compile.
LEAST_HEAVY = 4096

_load: Callable[[], Executor] | None = None


def install(load: Callable[[], Executor]) -> None:
    """Fill the slot. `load` is called when heavy work first comes."""
    global _load
    _load = functools.cache(load)


@contextmanager
def reference() -> Iterator[None]:
    """Empty the slot for all threads, so that eager code runs on NumPy alone. Kernels are tested against this."""
    global _load
    installed, _load = _load, None
    try:
        yield
    finally:
        _load = installed


@contextmanager
def declining() -> Iterator[None]:
    """For an executor that runs a heavy function plainly: the heavy functions that it calls stay on NumPy too."""
    context.declined = True
    try:
        yield
    finally:
        context.declined = False


def is_heavy(tensors: Iterable[Tensor | None], least: int = LEAST_HEAVY) -> bool:
    """Whether eager work on `tensors` is for native code. Only shapes and types count, so a run repeats exactly."""
    if _load is None or context.trace is not None or context.declined:
        return False
    for tensor in tensors:
        if tensor is not None:
            if tensor._value.dtype == float64:
                return False
            least -= tensor._value.size
    return least <= 0


def heavy(least: int = LEAST_HEAVY) -> Callable[[Function], Function]:
    """Let a function run as one native call, and its gradient as another, on `least` elements or more.

    It must be pure. It takes tensors or None by position and hashable settings by keyword, and returns a new tensor or
    a tuple of them.
    """

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*tensors: Tensor | None, **settings: Any) -> Any:
            if (load := _load) is not None and is_heavy(tensors, least):
                return load()(function, tensors, settings)
            return function(*tensors, **settings)

        return cast(Function, call)

    return decorate

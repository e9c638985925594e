"""What the current thread is doing: recording gradients or not, and tracing or running."""

from __future__ import annotations

import contextvars
import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import numpy as np

if TYPE_CHECKING:
    from ranvier.core.trace import Trace

Function = TypeVar("Function", bound=Callable[..., Any])


class _Context(threading.local):
    grad_enabled = True
    trace: Trace | None = None
    declined = False  # Inside a heavy function that the executor has left to NumPy.
    rows_of_batch = (0, 1)  # The first, and how many, when this process has only some of a batch.

    def __init__(self) -> None:
        # Overflow and 0/0 are values here, not warnings. A prepared context is far cheaper than errstate.
        self.quiet = contextvars.Context()
        self.quiet.run(np.seterr, all="ignore")


context = _Context()


def is_grad_enabled() -> bool:
    return context.grad_enabled


def is_tracing() -> bool:
    """Whether `rv.compile` is recording operations, in which case tensors have shapes but no values."""
    return context.trace is not None


class set_grad_enabled:
    """Turn the recording of gradients on or off: as a plain call, a `with` block or a decorator."""

    def __init__(self, mode: bool) -> None:
        self.mode, self.previous = mode, context.grad_enabled
        context.grad_enabled = mode

    def __enter__(self) -> None:
        context.grad_enabled = self.mode

    def __exit__(self, *_: object) -> None:
        context.grad_enabled = self.previous

    def __call__(self, function: Function) -> Function:
        context.grad_enabled = self.previous
        return _in_mode(self.mode, function)


def _in_mode(mode: bool, function: Function) -> Function:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with set_grad_enabled(mode):
            return function(*args, **kwargs)

    @functools.wraps(function)
    def generator(*args: Any, **kwargs: Any) -> Any:
        """The mode holds while the function runs, and not while its caller uses what it yielded."""
        with closing(function(*args, **kwargs)) as items:
            resume, reply = _in_mode(mode, items.send), None
            while True:
                try:
                    item = resume(reply)
                except StopIteration as end:
                    return end.value
                reply = yield item

    return cast(Function, generator if inspect.isgeneratorfunction(function) else wrapper)


class no_grad:
    """Record no gradients inside this `with` block or decorated function."""

    mode = False

    def __new__(cls, mode: Any = None) -> Self:
        """As a decorator it needs no brackets."""
        return cast(Self, cls()(mode)) if callable(mode) else super().__new__(cls)

    def __enter__(self) -> None:
        self.switch = set_grad_enabled(self.mode)

    def __exit__(self, *_: object) -> None:
        self.switch.__exit__()

    def __call__(self, function: Function) -> Function:
        return _in_mode(self.mode, function)


class enable_grad(no_grad):
    """Record gradients inside this `with` block or decorated function, even within `no_grad`."""

    mode = True


class inference_mode(no_grad):
    """`no_grad` under its newer name. Tensors made inside it are ordinary ones."""

    def __init__(self, mode: bool = True) -> None:
        self.mode = not mode


@contextmanager
def tracing(trace: Trace | None) -> Iterator[None]:
    previous, context.trace = context.trace, trace
    try:
        yield
    finally:
        context.trace = previous


@contextmanager
def untraced() -> Iterator[None]:
    """Make real tensors even under `rv.compile`, for state that is created on first use, as an optimizer's is."""
    with tracing(None):
        yield

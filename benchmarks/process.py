"""A child process that runs functions on request. Nothing here may import NumPy, which reads the environment."""

import importlib
import multiprocessing
import os
import signal
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Self, TypeVar

Result = TypeVar("Result")

# These tie NumPy's BLAS to one processor's kernels, whatever the host has.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


class Failure(Exception):
    """A library raised an error, crashed or gave a wrong result."""


class Child:
    """A fresh interpreter with these environment variables. It ends when its parent does."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self.environment = dict(environment or {})
        self._launch()

    def _launch(self) -> None:
        spawn = multiprocessing.get_context("spawn")
        self.connection, theirs = spawn.Pipe()
        self.process = spawn.Process(target=_serve, args=(theirs, self.environment))
        self.process.start()
        theirs.close()

    def restart(self) -> None:
        self.__exit__()
        self._launch()

    def start(self, function: Callable[..., object], *arguments: Any) -> None:
        """Set the child to work without waiting for it."""
        self.connection.send((function, arguments))

    def call(self, function: Callable[..., Result], *arguments: Any, seconds: float | None = None) -> Result:
        self.start(function, *arguments)
        if not self.connection.poll(seconds):
            raise Failure(f"The process gave no answer in {seconds} seconds.")
        try:
            error, result = self.connection.recv()
        except EOFError:
            self.process.join()
            raise Failure(f"The process ended with status {self.process.exitcode}.") from None
        if error:
            raise Failure(error)
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.join()


def alone(function: Callable[..., Result], *arguments: Any, **environment: str) -> Result:
    """Call the function in a process of its own."""
    with Child(environment) as child:
        return child.call(function, *arguments)


def _serve(connection: Connection, environment: dict[str, str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for name in UNSET:
        os.environ.pop(name, None)
    os.environ.update(environment)
    with suppress(EOFError, BrokenPipeError):
        while True:
            function, arguments = connection.recv()
            try:
                reply = None, function(*arguments)
            except Exception as error:
                traceback.print_exc()
                reply = f"{type(error).__name__}: {error}".splitlines()[0], None
            connection.send(reply)


def import_seconds(*modules: str) -> float:
    start = time.perf_counter()
    for module in modules:
        importlib.import_module(module)
    return time.perf_counter() - start


def cpu_use(seconds: float) -> float:
    """The cores that this process's other threads keep busy while this one sleeps."""
    start = time.process_time()
    time.sleep(seconds)
    return (time.process_time() - start) / seconds


def settle() -> None:
    """Wait until this process's thread pools stop spinning, so that they cannot slow the next library."""
    if all(cpu_use(0.02) > 0.05 for _ in range(250)):
        raise Failure("Threads were still running five seconds after the last step.")


def spin() -> None:
    """Keep one core busy for as long as the parent lives."""
    parent = os.getppid()
    while os.getppid() == parent:
        sum(range(100_000))

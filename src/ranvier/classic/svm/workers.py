"""Threads for work that releases the interpreter, which all stop when one fails or is interrupted."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Self, TypeVar

from threadpoolctl import ThreadpoolController

from ranvier.settings import get_num_threads

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    threads: int
    pool: ThreadPoolExecutor
    failures: list[BaseException] = field(default_factory=list)

    def alone(self) -> Self:
        """For work that already has a thread to itself."""
        return replace(self, threads=1)

    def check(self) -> None:
        """Long loops call this, to end with the first thread that failed."""
        if self.failures:
            raise self.failures[0]

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        results: list[Any] = [None] * len(items)
        queue = enumerate(items)

        def work() -> None:
            try:
                for place, item in queue:
                    self.check()
                    results[place] = function(item)
            except BaseException as error:
                self.failures.append(error)

        helpers = [self.pool.submit(work) for _ in range(min(self.threads, len(items)) - 1)]
        work()
        for helper in helpers:
            helper.result()
        self.check()
        return results


@contextmanager
def hire() -> Iterator[Workers]:
    threads = get_num_threads()
    with _serial_blas(), ThreadPoolExecutor(threads, "ranvier-svm") as pool:
        workers = Workers(threads, pool)
        try:
            yield workers
        except BaseException as error:
            workers.failures.append(error)
            raise


class _SerialBlas:
    """Keeps BLAS on one thread while any caller is inside, since its threads would fight ours for the cores."""

    def __init__(self) -> None:
        self.libraries, self.lock, self.callers, self.undo = ThreadpoolController(), threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if not self.callers:
                self.undo.enter_context(self.libraries.limit(limits=1, user_api="blas"))
            self.callers += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.callers -= 1
            if not self.callers:
                self.undo.close()


_serial_blas = cache(_SerialBlas)


def spans(count: int, size: int) -> list[slice]:
    """Slices of at most `size` that cover range(count)."""
    size = max(1, size)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]

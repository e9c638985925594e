"""The worker threads. They are Python threads that spend their time in native code, and sleep on a lock when idle."""

from __future__ import annotations

import ctypes
import math
import os
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from ranvier.backends.cpu import cache as kernel_cache
from ranvier.backends.cpu.loader import Library
from ranvier.backends.cpu.machine import host
from ranvier.backends.cpu.scheduler import LINE, Pool, write_scheduler
from ranvier.backends.memory import aligned_zeros
from ranvier.core import ranks
from ranvier.core.dtypes import int64

_QUOTA_FILES = [
    ["/sys/fs/cgroup/cpu.max"],
    ["/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us"],
]


def available_threads() -> int:
    """RANVIER_THREADS, or else this process's cores, within OMP_NUM_THREADS and its rank's share of the quota."""
    if chosen := os.environ.get("RANVIER_THREADS"):
        if not chosen.isdigit() or int(chosen) < 1:
            raise ValueError(f"RANVIER_THREADS must be a positive whole number, but is {chosen!r}.")
        return int(chosen)
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    with suppress(KeyError, ValueError):  # joblib sets this in its workers, to divide the cores among them.
        limits.append(int(os.environ["OMP_NUM_THREADS"]))
    sharers = ranks.count_on_this_host()
    shared = [os.cpu_count() or 1] * (sharers > 1)
    for files in _QUOTA_FILES:
        with suppress(OSError, ValueError):
            quota, period = (int(word) for file in files for word in Path(file).read_text().split())
            shared.append(math.ceil(quota / period))
    limits += [max(1, cores // sharers) for cores in shared if cores > 0]
    return min(limit for limit in limits if limit > 0)


class _Native:
    def __init__(self) -> None:
        machine = host()
        scheduler = kernel_cache.compiled((tuple.__basicsize__, object.__basicsize__), write_scheduler, machine)
        library = Library([scheduler.code], machine)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))  # Workers may still be in this code when Python exits.
        signature = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.py_object)
        self.run = signature(library.address(scheduler.name))
        self.work = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)(library.address("work"))
        probe = np.empty(1)
        if ctypes.c_size_t.from_address(id(probe) + object.__basicsize__).value != probe.ctypes.data:
            raise RuntimeError("rv.compile needs CPython's and NumPy's usual layout of objects in memory.")


native = cache(_Native)


def _ways_to_wait() -> list[int | None]:
    if sys.platform == "win32":
        functions = [ctypes.WinDLL("kernel32").SwitchToThread] * 2
    else:
        functions = [ctypes.CDLL(None).sched_yield, ctypes.CDLL(None).usleep]
    return [ctypes.cast(function, ctypes.c_void_p).value for function in functions]


class Team:
    """The calling thread and `threads - 1` workers. One caller uses it at a time, holding `lock`."""

    def __init__(self, threads: int) -> None:
        self.threads, self.lock = threads, threading.Lock()
        self.asleep: list[threading.Lock] = []
        self._fields = aligned_zeros(Pool.QUEUES + LINE * threads, int64)
        self._fields[[Pool.THREADS, Pool.YIELD, Pool.NAP]] = threads, *_ways_to_wait()
        self.address = self._fields.ctypes.data
        for number in range(1, threads):
            threading.Thread(target=self._work, args=(number,), name=f"ranvier-{number}", daemon=True).start()

    def _work(self, number: int) -> None:
        alarm, work = threading.Lock(), native().work
        alarm.acquire()
        while True:
            self.asleep.append(alarm)
            alarm.acquire()
            work(self.address, number)

    def wake(self) -> None:
        while self.asleep:
            self.asleep.pop().release()


@cache
def team() -> Team:
    native()
    return Team(available_threads())


@cache
def alone() -> Team:
    """A team with no workers, which any number of callers can use at once."""
    return Team(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=team.cache_clear)  # Threads do not survive a fork.

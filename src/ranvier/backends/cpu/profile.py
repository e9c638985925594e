"""Timing a program's kernels, and measuring what the processor could do at best."""

from __future__ import annotations

import ctypes
import math
import time
import timeit
from functools import cache
from typing import NamedTuple

import numpy as np

from ranvier.backends.cpu import loader, threads
from ranvier.backends.cpu.builder import POINTER, Builder, Variable
from ranvier.backends.cpu.functions import fma
from ranvier.backends.cpu.machine import Machine
from ranvier.backends.cpu.program import Program
from ranvier.core.dtypes import float32
from ranvier.core.graph import Array
from ranvier.passes.kernels import HostCall, Kernel, Task

_SECONDS, _FEWEST_RUNS, _MOST_RUNS = 0.3, 3, 200
_UNNAMED = frozenset({"load", "store", "literal", "position", "cast"})


class Timing(NamedTuple):
    description: str
    seconds: float
    flops: int  # Of contractions, padding included.
    tasks: int


def _kernels(task: Task) -> list[Kernel]:
    return [] if isinstance(task, HostCall) else [task] if isinstance(task, Kernel) else task.kernels


def _describe(task: Task) -> str:
    if isinstance(task, HostCall):
        return f"{task.node.primitive} in NumPy"
    parts = []
    for kernel in _kernels(task):
        exprs = [*([] if kernel.is_product else kernel.inside), *kernel.outside]
        names = " ".join(dict.fromkeys(expr.op for expr in exprs if expr.op not in _UNNAMED)) or "copy"
        shape, depth = ("x".join(str(size) for size in sizes if size > 1) for sizes in (kernel.shape, kernel.depth))
        parts.append(f"[{shape}]{f' over [{depth}]' if depth else ''} {names}")
    return "; ".join(parts)


def time_stages(program: Program, arrays: tuple[Array, ...]) -> list[Timing]:
    """The median time of each stage of a repeated call, run in order, so that each finds the cache as it then would."""
    count = len(program.tasks)
    stages = [program.segment(n, n + (not isinstance(task, HostCall))) for n, task in enumerate(program.tasks)]
    nothing = program.segment(count, count)
    runs: list[list[float]] = []
    deadline = time.perf_counter() + _SECONDS
    while len(runs) < _FEWEST_RUNS or (len(runs) < _MOST_RUNS and time.perf_counter() < deadline):
        runs.append([])
        for segment in (*stages, nothing):
            began = time.perf_counter()
            program.run_part(arrays, segment)
            runs[-1].append(time.perf_counter() - began)
    *medians, overhead = np.median(runs, axis=0)
    flops = [sum(2 * math.prod(k.shape + k.depth) for k in _kernels(task) if k.is_product) for task in program.tasks]
    return [
        Timing(_describe(task), max(seconds - overhead, 1e-8), work, tasks)
        for task, seconds, work, tasks in zip(program.tasks, medians, flops, program.task_counts)
    ][program.prepared :]


@cache
def peak_flops(machine: Machine) -> float:
    """The rate of multiply-adds that wait for nothing, on one core, times the number of threads."""
    code, steps, chains = Builder(machine), 200_000, 12
    with code.function("peak", POINTER) as (memory,):
        factor = memory.load(float32, machine.lanes)
        sums = [Variable(memory.at(n, float32).load(float32, machine.lanes)) for n in range(chains)]
        with code.loop(0, steps):
            for total in sums:
                total.value = fma(factor, factor, total.value)
        for n, total in enumerate(sums):
            memory.at(n * machine.lanes, float32).store(total.value)
    library = loader.Library([loader.assemble(str(code), machine)], machine)
    run, data = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(library.address("peak")), np.zeros(1024, float32)
    best = min(timeit.repeat(lambda: run(data.ctypes.data), number=1, repeat=20))
    return 2 * steps * chains * machine.lanes / best * threads.team().threads

"""A graph as native code: its passes, its kernels, its arena, and the table of stages that one call runs."""

from __future__ import annotations

import os
import threading
import weakref
from time import perf_counter
from typing import NamedTuple

import numpy as np

from ranvier.backends.cpu import cache, threads
from ranvier.backends.cpu.loader import Library
from ranvier.backends.cpu.machine import Machine
from ranvier.backends.cpu.pace import Pace
from ranvier.backends.cpu.routines import write_routine
from ranvier.backends.cpu.scheduler import Call, Stage
from ranvier.backends.memory import aligned_zeros, layout
from ranvier.core.dtypes import int64, uint8
from ranvier.core.graph import Array, Graph
from ranvier.passes.kernels import HostCall, Task
from ranvier.passes.nests import flatten
from ranvier.passes.pipeline import plan
from ranvier.passes.views import Buffer, View

_SMALLEST_TASK = 3000  # Cycles. Handing out less costs more than it saves.
_SHORT_PROGRAM = 1_000_000  # Cycles, below which sharing may not pay at all.
_TASKS_PER_THREAD = 8  # So that a thread that falls behind is helped out.


class _Segment(NamedTuple):
    """Stages that run in one native call, and the call to NumPy that follows them, if any."""

    call: Array
    address: int
    host: HostCall | None


class Program:
    def __init__(self, graph: Graph, machine: Machine, bfloat16: bool) -> None:
        self.machine = machine
        self._threads = threads.team().threads
        planned = plan(graph, machine.lanes, self._threads, bfloat16 and machine.has_bfloat16)
        self.tasks, arguments, status, (self._offsets, size, self._share_bytes), self.prepared = planned
        nodes = [*graph.inputs, *graph.outputs]
        self.layouts = {n: layout(nodes[n].shape, nodes[n].dtype, arguments[n].strides) for n in graph.free}
        self._arguments = len(arguments)
        self.arena = aligned_zeros(size, uint8)
        start = self.arena.ctypes.data
        self._addresses = np.array([0] * len(arguments) + [start + offset for offset in self._offsets.values()], int64)
        self._stages = self._link(status)
        self.task_counts: list[int] = self._stages[:, Stage.TASKS].tolist()
        self._is_parallel = self._threads > 1 and max(self.task_counts, default=0) > 1
        self._pace = Pace() if self._is_parallel and self._cycles < _SHORT_PROGRAM else None
        stops = [number for number, task in enumerate(self.tasks) if isinstance(task, HostCall)]
        self._whole, self._rest = (
            [self.segment(a + 1, b) for a, b in zip([first - 1, *stops], [*stops, len(self.tasks)])]
            for first in (0, self.prepared)
        )
        self._stamp: object = None  # Of the steady inputs from which the prepared buffers were filled.
        self._native, self._alone = threads.native().run, threads.alone()
        self.lock = threading.Lock()
        _programs.add(self)

    def _link(self, status: Buffer | None) -> Array:
        numbers = {buffer: self._arguments + n for n, buffer in enumerate(self._offsets)}
        kernels, self._slots = {}, {}
        for position, task in enumerate(self.tasks):
            if not isinstance(task, HostCall):
                routine, buffers = flatten(task)
                kernels[position] = cache.compiled(routine, write_routine, self.machine)
                self._slots[position] = np.array(
                    [*(numbers.get(b, b.argument) for b in buffers), self._share_bytes], int64
                )
        self._library = Library({kernel.name: kernel.code for kernel in kernels.values()}.values(), self.machine)
        self._cycles = sum(kernel.cycles for kernel in kernels.values())
        stages = np.zeros((len(self.tasks), len(Stage)), int64)
        for position, kernel in kernels.items():
            stage = stages[position]
            stage[Stage.ROUTINE] = self._library.address(kernel.name)
            stage[Stage.SLOTS] = self._slots[position].ctypes.data
            stage[Stage.TILES], stage[Stage.TASKS] = kernel.tiles, _tasks(kernel.tiles, kernel.cycles, self._threads)
            if status in self.tasks[position].writes:
                stage[Stage.STATUS] = self._addresses[numbers[status]]
        return stages

    def segment(self, first: int, stop: int) -> _Segment:
        """The stages from `first` up to `stop`, and stage `stop` too if it is a call to NumPy."""
        call = np.zeros(len(Call), int64)
        call[Call.STAGES], call[Call.COUNT] = self._stages.ctypes.data + first * self._stages.strides[0], stop - first
        call[Call.ADDRESSES], call[Call.ARGUMENTS] = self._addresses.ctypes.data, self._arguments
        following: Task | None = self.tasks[stop] if stop < len(self.tasks) else None
        return _Segment(call, call.ctypes.data, following if isinstance(following, HostCall) else None)

    def run(self, arrays: tuple[Array, ...], stamp: object = None) -> bool:
        with self.lock:
            segments = self._whole if stamp is None or stamp != self._stamp else self._rest
            pace, self._stamp = self._pace, None
            if pace is None:
                has_succeeded = (self._share if self._is_parallel else self._run)(arrays, segments)
            elif pace.untimed:
                pace.untimed -= 1
                has_succeeded = (self._share if pace.shares else self._run)(arrays, segments)
            else:
                began = perf_counter()
                has_succeeded = (self._share if pace.shares else self._run)(arrays, segments)
                pace.note(perf_counter() - began)
            self._stamp = stamp
            return has_succeeded

    def run_part(self, arrays: tuple[Array, ...], segment: _Segment) -> None:
        with self.lock:
            self._stamp = None
            (self._share if self._is_parallel else self._run)(arrays, [segment])

    def _share(self, arrays: tuple[Array, ...], segments: list[_Segment]) -> bool:
        team = threads.team()
        if team.lock.locked() or team.threads > self._threads:
            return self._run(arrays, segments)
        with team.lock:
            if team.asleep:
                team.wake()
            return self._run(arrays, segments, team)

    def _run(self, arrays: tuple[Array, ...], segments: list[_Segment], team: threads.Team | None = None) -> bool:
        for _, call, host in segments:
            if self._native((team or self._alone).address, call, arrays):
                return False
            if host is not None:
                operands = [self._array(view, arrays) for view in host.inputs]
                with np.errstate(all="ignore"):
                    self._array(host.output, arrays)[...] = host.node.primitive.compute(*operands, **host.node.attrs)
        return True

    def _array(self, view: View, arrays: tuple[Array, ...]) -> Array:
        buffer = view.buffer
        assert buffer is not None
        if buffer.argument is None:
            whole = self.arena[self._offsets[buffer] :][: buffer.size * buffer.dtype.itemsize].view(buffer.dtype)
        else:
            whole = np.lib.stride_tricks.as_strided(arrays[buffer.argument], [buffer.size], [buffer.dtype.itemsize])
        strides = [stride * buffer.dtype.itemsize for stride in view.strides]
        return np.lib.stride_tricks.as_strided(whole[view.offset :], view.shape, strides)


def _tasks(tiles: int, cycles: int, count: int) -> int:
    tasks = min(tiles, cycles // _SMALLEST_TASK, count * _TASKS_PER_THREAD)
    return max(1, tasks - tasks % count if tasks > count and tasks < tiles else tasks)


_programs: weakref.WeakSet[Program] = weakref.WeakSet()


def _unlock_programs() -> None:
    for program in _programs:
        program.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_programs)  # The thread that held one is not in the child.

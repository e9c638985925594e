"""Runs native code with each of its buffers against a page that cannot be touched, so that a stray access crashes."""

import ctypes
import mmap
from unittest import mock

import numpy as np

from ranvier.backends.cpu.program import Program
from ranvier.backends.cpu.scheduler import Stage
from ranvier.passes.kernels import HostCall

_run = Program.run


def guarded(size, side):
    """Zero bytes that have a guard page right "before" or right "after" them."""
    room = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * mmap.PAGESIZE), np.uint8)
    for start in (0, mmap.PAGESIZE + room):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), mmap.PAGESIZE, 0) == 0
    return memory[mmap.PAGESIZE + (room - size) * (side == "after") :][:size]


def _guarded_copy(array, side):
    low, high = np.lib.array_utils.byte_bounds(array)
    copy = np.ndarray(array.shape, array.dtype, guarded(high - low, side), array.ctypes.data - low, array.strides)
    copy[...] = array
    return copy


def guard_pages(side):
    """In this block, every argument, weight, result and scratch buffer of a program has pages of its own."""

    def run(program, arrays, stamp=None):
        addresses, stages, scratch = program._addresses.copy(), program._stages.copy(), []
        is_native = not any(isinstance(task, HostCall) for task in program.tasks)  # NumPy finds scratch in the arena.
        for number, buffer in enumerate(program._offsets if is_native else (), program._arguments):
            others = program._share_bytes * (program._threads - 1) * buffer.is_private
            scratch.append(guarded(others + buffer.size * buffer.dtype.itemsize, side))
            scratch[-1][:] = 0 if buffer.border else 0xFF  # NaNs show up a read of what was never written.
            program._addresses[number] = scratch[-1].ctypes.data
        for stage, task in zip(program._stages, program.tasks):
            for number, buffer in enumerate(program._offsets, program._arguments):
                if stage[Stage.STATUS] == addresses[number] and buffer in task.writes:
                    stage[Stage.STATUS] = program._addresses[number]
        copies = tuple(_guarded_copy(array, side) for array in arrays)
        try:
            return _run(program, copies)
        finally:
            program._addresses[:], program._stages[:] = addresses, stages
            for array, copy in zip(arrays, copies):
                if array.tobytes() != copy.tobytes():
                    array[...] = copy

    return mock.patch.object(Program, "run", run)

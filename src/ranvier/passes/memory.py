"""Place all scratch buffers in one arena, reusing the memory of each after its last reader."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

from ranvier.passes.kernels import Task
from ranvier.passes.views import Buffer


def plan_memory(tasks: list[Task], lasting: set[Buffer], threads: int) -> tuple[dict[Buffer, int], int]:
    """The offset in bytes of each scratch buffer, and the size of an arena that must start out as zeros."""
    lives: dict[Buffer, range] = {}
    for time, task in enumerate(tasks):
        for buffer in sorted(task.reads | task.writes, key=lambda buffer: buffer.serial):
            if buffer.argument is None:
                start = lives[buffer].start if buffer in lives else time
                lives[buffer] = range(start, len(tasks) if buffer in lasting else time + 1)
    pools: dict[Hashable, list[Buffer]] = defaultdict(list)
    for buffer in lives:
        pools[buffer.border].append(buffer)
    sizes = {buffer: buffer.bytes * (threads if buffer.is_private else 1) for buffer in lives}
    offsets: dict[Buffer, int] = {}
    end = 0
    for pool in pools.values():
        placed = _first_fit(pool, lives, sizes)
        offsets |= {buffer: end + offset for buffer, offset in placed.items()}
        end += max(offset + sizes[buffer] for buffer, offset in placed.items())
    return offsets, end


def _first_fit(buffers: list[Buffer], lives: dict[Buffer, range], sizes: dict[Buffer, int]) -> dict[Buffer, int]:
    """Give each buffer, in order of birth, the lowest offset that is free."""
    offsets: dict[Buffer, int] = {}
    alive: list[Buffer] = []
    for buffer in buffers:
        alive = sorted((other for other in alive if lives[other].stop > lives[buffer].start), key=offsets.__getitem__)
        offset = 0
        for other in alive:
            if offset + sizes[buffer] <= offsets[other]:
                break
            offset = offsets[other] + sizes[other]
        offsets[buffer] = offset
        alive.append(buffer)
    return offsets

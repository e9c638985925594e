"""Place all scratch buffers in one arena, reusing the memory of each after its last reader."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from ranvier.passes.kernels import Task
from ranvier.passes.views import Buffer


class Arena(NamedTuple):
    """Memory that must start out as zeros, measured in bytes.

    Each thread has one stretch for all its private buffers, which therefore never move to another core's cache.
    """

    offsets: dict[Buffer, int]  # For a private buffer, that of the first thread's.
    size: int
    share: int  # From one thread's stretch to the next.


def plan_memory(tasks: list[Task], lasting: set[Buffer], threads: int) -> Arena:
    lives: dict[Buffer, range] = {}
    for time, task in enumerate(tasks):
        for buffer in sorted(task.reads | task.writes, key=lambda buffer: buffer.serial):
            if buffer.argument is None:
                start = lives[buffer].start if buffer in lives else time
                lives[buffer] = range(start, len(tasks) if buffer in lasting else time + 1)
    shared, start = _placed([buffer for buffer in lives if not buffer.is_private], lives, 0)
    private, end = _placed([buffer for buffer in lives if buffer.is_private], lives, start)
    return Arena(shared | private, start + threads * (end - start), end - start)


def _placed(buffers: list[Buffer], lives: dict[Buffer, range], start: int) -> tuple[dict[Buffer, int], int]:
    """The offsets of `buffers` from `start` on, and where the last ends."""
    pools: dict[Hashable, list[Buffer]] = defaultdict(list)
    for buffer in buffers:
        pools[buffer.border].append(buffer)
    offsets: dict[Buffer, int] = {}
    for pool in pools.values():
        placed = _first_fit(pool, lives)
        offsets |= {buffer: start + offset for buffer, offset in placed.items()}
        start += max(offset + buffer.bytes for buffer, offset in placed.items())
    return offsets, start


def _first_fit(buffers: list[Buffer], lives: dict[Buffer, range]) -> dict[Buffer, int]:
    """Give each buffer, in order of birth, the lowest offset that is free."""
    offsets: dict[Buffer, int] = {}
    alive: list[Buffer] = []
    for buffer in buffers:
        alive = sorted((other for other in alive if lives[other].stop > lives[buffer].start), key=offsets.__getitem__)
        offset = 0
        for other in alive:
            if offset + buffer.bytes <= offsets[other]:
                break
            offset = offsets[other] + other.bytes
        offsets[buffer] = offset
        alive.append(buffer)
    return offsets

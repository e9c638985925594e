"""Large results in memory that earlier results have finished with.

The system's allocator hands such memory back between steps, and touching it afresh takes longer than most kernels.
"""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ranvier.backends.memory import Layout, aligned_zeros
from ranvier.core.dtypes import uint8
from ranvier.core.graph import Array

SMALLEST, MOST_IDLE = 2**18, 2**28  # Bytes.

_idle: dict[int, list[Array]] = {}  # Blocks by their size.


@lru_cache(maxsize=1024)
def allocator(layout: Layout) -> Callable[[], Array]:
    """What makes unfilled arrays in `layout`."""
    size = layout._bytes
    if size < SMALLEST:
        return layout.empty
    grain = 1 << (size.bit_length() - 4)  # Similar sizes share blocks, at most an eighth of which is spare.
    return partial(_take, layout, size + -size % grain)


def _take(layout: Layout, size: int) -> Array:
    try:
        block = _idle[size].pop()
    except LookupError:
        block = aligned_zeros(size, uint8)
    lease: Any = (ctypes.c_char * size).from_buffer(block.data)  # The array and all views of it keep this alive.
    weakref.finalize(lease, _give_back, block)
    return np.ndarray(layout.shape, layout.dtype, lease, 0, layout.steps)


def _give_back(block: Array) -> None:
    if idle_bytes() + len(block) > MOST_IDLE:
        _idle.clear()  # Sizes that are no longer asked for must not keep out those that are.
    if len(block) <= MOST_IDLE:
        _idle.setdefault(len(block), []).append(block)


def idle_bytes() -> int:
    return sum(size * len(blocks) for size, blocks in _idle.copy().items())

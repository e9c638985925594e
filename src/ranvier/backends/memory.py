"""Arrays laid out the way that a back end wants them."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from ranvier.core.dtypes import DType
from ranvier.core.graph import Array, Shape

_ALIGNMENT = 128


def _first_aligned(raw: Array) -> int:
    """Memory starts on a cache line, so that no load of a whole vector register spans two."""
    return -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % _ALIGNMENT  # Several times faster than raw.ctypes.


def aligned_zeros(size: int, dtype: DType) -> Array:
    raw = np.zeros(size * dtype.itemsize + _ALIGNMENT, np.uint8)
    return np.ndarray(size, dtype, raw, _first_aligned(raw))


@dataclass(frozen=True, eq=False)
class Layout:
    """Strides for a shape, in elements. Get one from `layout`, so that equal layouts are one object."""

    shape: Shape
    dtype: DType
    strides: tuple[int, ...]

    @cached_property
    def steps(self) -> tuple[int, ...]:
        """The strides in bytes."""
        return tuple(stride * self.dtype.itemsize for stride in self.strides)

    @cached_property
    def _bytes(self) -> int:
        return self.dtype.itemsize + sum((size - 1) * step for size, step in zip(self.shape, self.steps))

    def empty(self) -> Array:
        raw = np.empty(self._bytes + _ALIGNMENT, np.uint8)
        return np.ndarray(self.shape, self.dtype, raw, _first_aligned(raw), self.steps)

    def copy(self, array: Array) -> Array:
        result = self.empty()
        result[...] = array
        return result

    def holds(self, array: Array) -> bool:
        sides = zip(self.shape, array.strides, self.steps)
        agrees = array.strides == self.steps or all(size == 1 or has == wants for size, has, wants in sides)
        return agrees and array.flags.aligned


layout = cache(Layout)

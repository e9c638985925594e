"""Arrays laid out the way that a back end wants them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from ranvier.core.dtypes import DType
from ranvier.core.graph import Array, Shape

_ALIGNMENT = 128


def aligned_zeros(size: int, dtype: DType) -> Array:
    """A vector that starts on a cache line, so that no load of a whole vector register spans two."""
    raw = np.zeros(size * dtype.itemsize + _ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    return raw[start : start + size * dtype.itemsize].view(dtype)


@dataclass(frozen=True, eq=False)
class Layout:
    """Strides for a shape, in elements. Get one from `layout`, so that equal layouts are one object."""

    shape: Shape
    dtype: DType
    strides: tuple[int, ...]

    def over(self, memory: Array) -> Array:
        return np.ndarray(self.shape, self.dtype, memory, strides=[s * self.dtype.itemsize for s in self.strides])

    def empty(self) -> Array:
        extent = 1 + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides))
        return self.over(aligned_zeros(extent, self.dtype))

    def copy(self, array: Array) -> Array:
        result = self.empty()
        result[...] = array
        return result

    def holds(self, array: Array) -> bool:
        steps = zip(self.shape, array.strides, self.strides)
        return array.flags.aligned and all(size == 1 or has == wants * array.itemsize for size, has, wants in steps)


layout = cache(Layout)

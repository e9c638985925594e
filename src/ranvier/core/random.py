"""Random numbers from a counter: element i of draw n is a hash of (seed, n, i).

The hash is ordinary tensor arithmetic, so every layout, thread count and back end draws the same values.
"""

from __future__ import annotations

import math
import operator
import os
from typing import Any

import numpy as np

from ranvier.core import cell
from ranvier.core.dtypes import DType, as_dtype, float32, float64, int32, uint32, uint64
from ranvier.core.graph import Shape
from ranvier.core.ops.creation import arange, tensor
from ranvier.core.ops.movement import as_shape
from ranvier.core.tensor import Tensor


class Generator:
    """A stream of random numbers. Its whole state is one tensor, which a compiled step advances like any other."""

    def __init__(self) -> None:
        self._state = cell.wrap(np.zeros(2, uint64))  # The seed, and the number of draws so far.
        self.manual_seed(int.from_bytes(os.urandom(8)))

    def manual_seed(self, seed: int) -> Generator:
        self.set_state(tensor(np.array([operator.index(seed) % 2**64, 0], uint64)))
        return self

    def initial_seed(self) -> int:
        return int(self._state[0].item())

    def get_state(self) -> Tensor:
        return self._state.clone()

    def set_state(self, state: Tensor) -> None:
        self._state.copy_(state)

    def bits(self, shape: Shape) -> Tensor:
        """32 random bits for each element."""
        key = _mix64(_mix64(self._state[0]) + (self._state[1] + 1) * 0x9E3779B97F4A7C15)
        self._state += arange(2, dtype=uint64)
        places = arange(math.prod(shape), dtype=uint32).reshape(shape)
        return _mix32(_mix32(places + key.to(uint32)) ^ (key >> 32).to(uint32))


def _mix64(x: Tensor) -> Tensor:
    """The finaliser of SplitMix64. Steele, Lea and Flood, 2014."""
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    return x ^ (x >> 31)


def _mix32(x: Tensor) -> Tensor:
    """A 32-bit mixer with the constants of Wellons's lowbias32."""
    x = (x ^ (x >> 16)) * 0x7FEB352D
    x = (x ^ (x >> 15)) * 0x846CA68B
    return x ^ (x >> 16)


default_generator = Generator()


def manual_seed(seed: int) -> Generator:
    """Make all later random numbers repeatable."""
    return default_generator.manual_seed(seed)


def rand(
    *size: Any, generator: Generator | None = None, dtype: DType | None = None, requires_grad: bool = False
) -> Tensor:
    """Uniform numbers from 0 up to but not including 1."""
    shape, stream = as_shape(size), generator or default_generator
    dtype = float32 if dtype is None else as_dtype(dtype)
    # As many bits as the type holds exactly, so that nothing rounds up to 1.
    result = (stream.bits(shape) >> 8).to(int32).to(dtype) * 2.0**-24
    if dtype == float64:
        result = result + (stream.bits(shape) >> 3).to(dtype) * 2.0**-53
    return result.requires_grad_(requires_grad)


def randn(
    *size: Any, generator: Generator | None = None, dtype: DType | None = None, requires_grad: bool = False
) -> Tensor:
    """Standard normal numbers, by the Box-Muller transform."""
    radius = (-2 * (1 - rand(*size, generator=generator, dtype=dtype)).log()).sqrt()
    angle = 2 * math.pi * rand(*size, generator=generator, dtype=dtype)
    return (radius * angle.cos()).requires_grad_(requires_grad)

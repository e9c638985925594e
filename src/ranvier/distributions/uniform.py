"""The uniform distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Self

from ranvier.core.ops.arrangement import broadcast_tensors
from ranvier.core.ops.elementwise import promoted, where
from ranvier.core.random import rand
from ranvier.core.tensor import Tensor
from ranvier.distributions.distribution import Distribution


class Uniform(Distribution):
    """Any number from `low` up to but not including `high`."""

    has_rsample = True

    def __init__(self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None) -> None:
        self.low, self.high = broadcast_tensors(*promoted(low, high, floating=True))
        super().__init__(self.low.shape, validate_args)
        self._require(self.low < self.high, "a low that is below its high")

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low) ** 2 / 12

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.low + (self.high - self.low) * rand((*sample_shape, *self.batch_shape), dtype=self.low.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._require((value >= self.low) & (value <= self.high), "values from low to high")
        return where((value >= self.low) & (value < self.high), -self.entropy(), -math.inf)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()

    def _divergence(self, other: Self) -> Tensor:
        return where((other.low > self.low) | (other.high < self.high), math.inf, other.entropy() - self.entropy())

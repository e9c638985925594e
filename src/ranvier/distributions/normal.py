"""The normal distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Self

from ranvier.core.ops.arrangement import broadcast_tensors
from ranvier.core.ops.elementwise import promoted
from ranvier.core.random import randn
from ranvier.core.tensor import Tensor
from ranvier.distributions.distribution import Distribution

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class Normal(Distribution):
    """The normal distribution with mean `loc` and standard deviation `scale`."""

    has_rsample = True

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_tensors(*promoted(loc, scale, floating=True))
        self.mean = self.mode = self.loc
        super().__init__(self.loc.shape, validate_args)
        self._require(~self.loc.isnan() & (self.scale > 0), "a loc that is not NaN and a scale above 0")

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale**2

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.loc + self.scale * randn((*sample_shape, *self.batch_shape), dtype=self.loc.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        z = (value - self.loc) / self.scale
        self._require(value == value, "values that are not NaN")
        return -z * z / 2 - self.scale.log() - LOG_ROOT_TWO_PI

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw below `value`."""
        return (1 + ((value - self.loc) / (self.scale * math.sqrt(2))).erf()) / 2

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + LOG_ROOT_TWO_PI)

    def _divergence(self, other: Self) -> Tensor:
        ratio, distance = (self.scale / other.scale) ** 2, (self.loc - other.loc) / other.scale
        return (ratio + distance**2 - 1 - ratio.log()) / 2

"""Several distributions taken as one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from ranvier.core.ops.creation import Size
from ranvier.core.tensor import Tensor
from ranvier.distributions.distribution import Distribution
from ranvier.distributions.kl import kl_divergence


class Independent(Distribution):
    """A batch of distributions, of which the last dimensions make one draw with independent parts."""

    def __init__(
        self, base_distribution: Distribution, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        shape, count = base_distribution.batch_shape, reinterpreted_batch_ndims
        if not 0 <= count <= len(shape):
            raise ValueError(f"Independent cannot take {count} dimensions from a batch of shape {shape}.")
        self.base_dist: Any = base_distribution
        self.reinterpreted_batch_ndims, self.has_rsample = count, base_distribution.has_rsample
        self.event_shape = Size((*shape[len(shape) - count :], *base_distribution.event_shape))
        super().__init__(shape[: len(shape) - count], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def _total(self, parts: Tensor) -> Tensor:
        count = self.reinterpreted_batch_ndims
        return parts.sum(tuple(range(-count, 0))) if count else parts

    def log_prob(self, value: Tensor) -> Tensor:
        return self._total(self.base_dist.log_prob(value))

    def entropy(self) -> Tensor:
        return self._total(self.base_dist.entropy())

    def _divergence(self, other: Self) -> Tensor:
        if self.event_shape != other.event_shape:
            raise ValueError(f"A divergence needs draws of one shape, not {self.event_shape} and {other.event_shape}.")
        return self._total(kl_divergence(self.base_dist, other.base_dist))

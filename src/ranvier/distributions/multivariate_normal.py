"""The normal distribution of vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from ranvier.core.errors import ShapeError
from ranvier.core.ops.creation import Size
from ranvier.core.ops.elementwise import broadcast_shapes
from ranvier.core.ops.matrices import cholesky, solve
from ranvier.core.random import randn
from ranvier.core.tensor import Tensor
from ranvier.distributions.distribution import Distribution
from ranvier.distributions.normal import LOG_ROOT_TWO_PI


class MultivariateNormal(Distribution):
    """Vectors with mean `loc`, and a covariance that is given whole or as its lower Cholesky factor."""

    has_rsample = True

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        *,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = [matrix for matrix in (covariance_matrix, scale_tril) if matrix is not None]
        if len(given) != 1:
            raise ValueError("Give either covariance_matrix or scale_tril, but not both.")
        [matrix] = given
        if not loc.ndim or matrix.shape[-2:] != loc.shape[-1:] * 2:
            raise ShapeError(f"A mean of shape (..., n) needs (..., n, n), but got {loc.shape} and {matrix.shape}.")
        super().__init__(broadcast_shapes(loc.shape[:-1], matrix.shape[:-2]), validate_args)
        self.event_shape = Size(loc.shape[-1:])
        self.loc = self.mean = self.mode = loc.expand(*self.batch_shape, -1)
        self._require(~loc.isnan(), "a loc that is not NaN")
        if scale_tril is None:
            self._require(matrix.isclose(matrix.mT, atol=1e-6), "a symmetric covariance")
        self.scale_tril = cholesky(matrix) if scale_tril is None else scale_tril
        self._diagonal = self.scale_tril.diagonal(0, -2, -1)
        self._require((self.scale_tril.triu(1) == 0).all(-1) & (self._diagonal > 0), "a lower Cholesky factor")

    @property
    def covariance_matrix(self) -> Tensor:
        return self.scale_tril @ self.scale_tril.mT

    @property
    def variance(self) -> Tensor:
        return self.scale_tril.square().sum(-1).expand_as(self.loc)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = randn((*sample_shape, *self.loc.shape, 1), dtype=self.loc.dtype)
        return self.loc + (self.scale_tril @ noise).squeeze(-1)

    def _half_log_det(self) -> Tensor:
        return self._diagonal.log().sum(-1)

    def _whitened_square(self, columns: Tensor) -> Tensor:
        # `solve` would take a batch of columns that happens to be as long as the factor for vectors.
        factor = self.scale_tril.expand(*broadcast_shapes(self.scale_tril.shape[:-2], columns.shape[:-2]), -1, -1)
        return solve(factor, columns.expand(*factor.shape[:-1], -1)).square().sum((-2, -1))

    def log_prob(self, value: Tensor) -> Tensor:
        if value.shape[-1:] != self.event_shape:
            raise ShapeError(f"Values must end in shape {self.event_shape}, but got {value.shape}.")
        distance = self._whitened_square((value - self.loc).unsqueeze(-1))
        return -distance / 2 - self._half_log_det() - self.event_shape[0] * LOG_ROOT_TWO_PI

    def entropy(self) -> Tensor:
        return (self._half_log_det() + self.event_shape[0] * (0.5 + LOG_ROOT_TWO_PI)).expand(self.batch_shape)

    def _divergence(self, other: Self) -> Tensor:
        spread = other._whitened_square(self.scale_tril) + other._whitened_square((self.loc - other.loc).unsqueeze(-1))
        return other._half_log_det() - self._half_log_det() + (spread - self.event_shape[0]) / 2

"""The Bernoulli distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Self

from ranvier.core.ops.elementwise import promoted, where
from ranvier.core.ops.formulas import logaddexp, logit
from ranvier.core.tensor import Tensor
from ranvier.distributions.distribution import Distribution, clamped, require_one


class Bernoulli(Distribution):
    """1 with probability `probs`, or sigmoid(`logits`), and otherwise 0."""

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        require_one(probs, logits)
        [given] = promoted(logits if probs is None else probs, floating=True)
        self.probs: Tensor = given.sigmoid() if probs is None else given
        self.logits: Tensor = given if probs is None else logit(clamped(given))
        self.mean = self.probs
        super().__init__(given.shape, validate_args)
        self._require((self.probs >= 0) & (self.probs <= 1), "probabilities from 0 to 1, and no NaN")

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.probs.expand((*sample_shape, *self.batch_shape)).bernoulli()

    def _surprises(self) -> tuple[Tensor, Tensor]:
        """-log p(0) and -log p(1)."""
        return logaddexp(0, self.logits), logaddexp(0, -self.logits)

    def _expectation(self, of_zero: Tensor, of_one: Tensor) -> Tensor:
        return (1 - self.probs) * where(self.probs == 1, 0, of_zero) + self.probs * where(self.probs == 0, 0, of_one)

    def log_prob(self, value: Tensor) -> Tensor:
        self._require((value == 0) | (value == 1), "values of 0 or 1")
        of_zero, of_one = self._surprises()
        share = value * 1.0
        return -where(share == 1, 0, of_zero) * (1 - share) - where(share == 0, 0, of_one) * share

    def entropy(self) -> Tensor:
        return self._expectation(*self._surprises())

    def _divergence(self, other: Self) -> Tensor:
        (own_zero, own_one), (of_zero, of_one) = self._surprises(), other._surprises()
        return self._expectation(
            where(other.probs == 1, math.inf, of_zero - own_zero), where(other.probs == 0, math.inf, of_one - own_one)
        )

"""The categorical distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Self

from ranvier.core.dispatch import as_operand
from ranvier.core.errors import ShapeError
from ranvier.core.ops.creation import arange
from ranvier.core.ops.elementwise import promoted, where
from ranvier.core.random import race
from ranvier.core.tensor import Tensor
from ranvier.distributions.distribution import Distribution, clamped, require_one


class Categorical(Distribution):
    """A position along the last dimension, in proportion to `probs` or to exp(`logits`)."""

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        require_one(probs, logits)
        [given] = promoted(logits if probs is None else probs, floating=True)
        if not given.ndim:
            raise ShapeError("Categorical needs a last dimension with one number for each category, but got none.")
        if probs is None:
            self.logits = given.log_softmax(-1)
            self.probs = self.logits.exp()
        else:
            self.probs = given / given.sum(-1, keepdim=True)
            self.logits = clamped(self.probs).log()
        super().__init__(given.shape[:-1], validate_args)
        self._require(
            (self.probs >= 0) & ((self.probs if probs is None else given) >= 0),
            "probabilities that are neither negative nor NaN, and not all 0",
        )

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return race(self.probs.detach().expand((*sample_shape, *self.probs.shape))).argmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        count = self.probs.shape[-1]
        chosen = as_operand(value).unsqueeze(-1) == arange(count)
        self._require(chosen.any(-1), f"values that are whole numbers from 0 to {count - 1}")
        return where(chosen, self.logits, 0).sum(-1)

    def entropy(self) -> Tensor:
        return -self._expectation(self.logits)

    def _expectation(self, values: Tensor) -> Tensor:
        """A category that cannot occur adds nothing, even where its value is infinite."""
        return (self.probs * where(self.probs == 0, 0, values)).sum(-1)

    def _divergence(self, other: Self) -> Tensor:
        return self._expectation(where(other.probs == 0, math.inf, self.logits - other.logits))

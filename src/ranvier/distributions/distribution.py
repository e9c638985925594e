"""What all distributions share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ranvier.core.dispatch import require
from ranvier.core.ops.creation import Size
from ranvier.core.tensor import Tensor


class Distribution(ABC):
    """A batch of distributions. Parameters and values are checked unless `validate_args=False`."""

    has_rsample = False
    event_shape = Size()

    def __init__(self, batch_shape: Sequence[int], validate_args: bool | None) -> None:
        self.batch_shape, self._validates = Size(batch_shape), validate_args is not False

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    @property
    def variance(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no variance.")

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws that gradients flow through, to the parameters: the reparameterisation trick."""
        raise NotImplementedError(f"Gradients cannot flow through draws from {type(self).__name__}. Use sample().")

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws of shape `sample_shape + batch_shape + event_shape`, which gradients do not flow through."""
        return self.rsample(sample_shape).detach()

    @abstractmethod
    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the probability, or of the density, at `value`."""

    @abstractmethod
    def entropy(self) -> Tensor:
        """The entropy of each distribution, in nats."""

    @abstractmethod
    def _divergence(self, other: Self) -> Tensor: ...

    def _require(self, holds: Tensor, rule: str) -> None:
        if self._validates:
            name = type(self).__name__
            require(holds, lambda: ValueError(f"{name} needs {rule}."))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_shape={self.batch_shape})"


def require_one(probs: Any, logits: Any) -> None:
    if (probs is None) == (logits is None):
        raise ValueError("Give either probs or logits, but not both.")


def clamped(probs: Tensor) -> Tensor:
    """Probabilities kept off 0 and 1, so that their logarithms are finite."""
    margin = float(np.finfo(probs.dtype).eps)
    return probs.clamp(margin, 1 - margin)

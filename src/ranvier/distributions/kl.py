"""The divergence of one distribution from another."""

from ranvier.core.tensor import Tensor
from ranvier.distributions.distribution import Distribution


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """KL(p || q), the expectation under p of log p - log q, for two distributions of one kind."""
    if not isinstance(q, type(p)) and not isinstance(p, type(q)):
        raise NotImplementedError(f"There is no formula for KL({type(p).__name__} || {type(q).__name__}).")
    return p._divergence(q)

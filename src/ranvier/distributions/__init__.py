"""Probability distributions, under the names of `torch.distributions`."""

from ranvier.distributions.bernoulli import Bernoulli
from ranvier.distributions.categorical import Categorical
from ranvier.distributions.distribution import Distribution, kl_divergence
from ranvier.distributions.normal import Normal

__all__ = ["Bernoulli", "Categorical", "Distribution", "Normal", "kl_divergence"]

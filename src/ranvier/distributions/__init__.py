"""Probability distributions, under the names of `torch.distributions`."""

from ranvier.distributions.bernoulli import Bernoulli
from ranvier.distributions.categorical import Categorical
from ranvier.distributions.distribution import Distribution
from ranvier.distributions.independent import Independent
from ranvier.distributions.kl import kl_divergence
from ranvier.distributions.multivariate_normal import MultivariateNormal
from ranvier.distributions.normal import Normal
from ranvier.distributions.uniform import Uniform

__all__ = [
    "Bernoulli",
    "Categorical",
    "Distribution",
    "Independent",
    "MultivariateNormal",
    "Normal",
    "Uniform",
    "kl_divergence",
]

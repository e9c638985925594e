"""Maximum-likelihood fits. Each is also the minimum of a loss, because that loss is the negative log-likelihood."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlog1py, xlogy

from ranvier.core.graph import Array


@dataclass(frozen=True, eq=False)
class Gaussian:
    """The log-likelihood is -Σ (x - mean)² / (2 variance) plus a constant, so the best mean has least squared error."""

    mean: float | Array
    variance: float | Array

    def log_likelihood(self, x: Any) -> float:
        if np.any(np.less_equal(self.variance, 0)):
            raise ValueError("A Gaussian with no variance has no density. Its sample needs two different values.")
        squared_errors = (_numbers(x) - self.mean) ** 2
        return float(-np.sum(squared_errors / self.variance + np.log(2 * np.pi * self.variance)) / 2)


@dataclass(frozen=True, eq=False)
class Bernoulli:
    """The log-likelihood is Σ x log p + (1 - x) log(1 - p): minus the binary cross-entropy."""

    probability: float | Array

    def log_likelihood(self, x: Any) -> float:
        x = _bits(x)
        return float(np.sum(xlogy(x, self.probability) + xlog1py(1 - x, -self.probability)))


@dataclass(frozen=True, eq=False)
class Categorical:
    """The log-likelihood is Σ log p[x]: minus the cross-entropy."""

    categories: Array
    probabilities: Array

    def log_likelihood(self, x: Any) -> float:
        known = dict(zip(np.asarray(self.categories).tolist(), self.probabilities))
        seen, counts = _counts(x)
        return float(xlogy(counts, [known.get(category, 0.0) for category in seen.tolist()]).sum())


def fit_gaussian(x: Any) -> Gaussian:
    """The mean and variance of a sample, or of each column of one. The variance divides by n, not by n - 1."""
    x = _numbers(x)
    return Gaussian(x.mean(0), x.var(0))


def fit_bernoulli(x: Any) -> Bernoulli:
    """The share of ones in a sample of zeros and ones, or in each column of one."""
    return Bernoulli(_bits(x).mean(0))


def fit_categorical(x: Any) -> Categorical:
    """The sorted categories in a sample of labels, and the share of each."""
    categories, counts = _counts(x)
    return Categorical(categories, counts / counts.sum())


def _sample(x: Array) -> Array:
    if x.ndim == 0 or x.size == 0:
        raise ValueError(f"A sample is a sequence of one or more values, but got shape {x.shape}.")
    return x


def _numbers(x: Any) -> Array:
    x = _sample(np.asarray(x, np.float64))
    if not np.isfinite(x).all():
        raise ValueError("The sample holds NaN or infinity. Drop or fill those values.")
    return x


def _bits(x: Any) -> Array:
    x = _numbers(x)
    if len(others := x[(x != 0) & (x != 1)]):
        raise ValueError(f"A Bernoulli sample holds only 0 and 1, but this one holds {others[0]:g}.")
    return x


def _counts(x: Any) -> tuple[Array, Array]:
    x = _sample(np.asarray(x))
    if x.ndim != 1:
        raise ValueError(f"A categorical sample is one label a row, but got shape {x.shape}.")
    if np.any((x != x) | (x == None)):  # noqa: E711
        raise ValueError("The sample holds a missing label. Drop it, or give it a name.")
    return np.unique(x, return_counts=True)

"""Several classes, by one machine for each pair. Scores are (pairs, rows), in the order (0, 1), (0, 2) ... (1, 2) ...

As in LIBSVM, a positive score is a vote for the first class of the pair, unless there are only two classes.
"""

from functools import cache

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from ranvier.core.graph import Array


@cache
def rivals(classes: int) -> tuple[Array, Array]:
    """For each pair, the class that a positive score votes for, and the other."""
    first, second = np.triu_indices(classes, 1)
    return (second, first) if classes == 2 else (first, second)


def votes(scores: Array, classes: int) -> Array:
    """(rows, classes)."""
    wins = scores > 0
    return _totals(wins, ~wins, classes)


def ranking(scores: Array, classes: int) -> Array:
    """The votes, with ties broken by the summed scores, squeezed so that they outweigh no vote."""
    confidence = _totals(scores, -scores, classes)
    return votes(scores, classes) + confidence / (3 * (np.abs(confidence) + 1))


def _totals(for_first: Array, for_second: Array, classes: int) -> Array:
    totals, start = np.zeros((classes, for_first.shape[1])), 0
    for first in range(classes - 1):
        pairs = slice(start, start := start + classes - 1 - first)
        totals[first] += for_first[pairs].sum(0)
        totals[first + 1 :] += for_second[pairs]
    return totals.T


def fit_sigmoid(scores: Array, signs: Array, weights: Array) -> Array:
    """The slope and offset that turn held-out scores into log-odds. The targets stop short of 0 and 1. Platt, 1999."""
    positive, negative = weights[signs > 0].sum(), weights[signs < 0].sum()
    targets, shares = np.where(signs > 0, 1 - 1 / (positive + 2), 1 / (negative + 2)), weights / weights.sum()
    scales = np.array([np.abs(scores).max() or 1.0, 1.0])
    inputs = np.column_stack([scores, np.ones(len(scores))]) / scales

    def cross_entropy(line: Array) -> tuple[float, Array]:
        odds = inputs @ line
        return shares @ ((1 - targets) * odds - log_expit(odds)), (shares * (expit(odds) - targets)) @ inputs

    return minimize(cross_entropy, np.zeros(2), jac=True, tol=1e-8).x / scales


def probabilities(scores: Array, sigmoids: Array, classes: int) -> Array:
    """The p that agrees best with each pair's odds: it minimises Σ (r_ji p_i - r_ij p_j)². Wu, Lin and Weng, 2004."""
    first, second = rivals(classes)
    chances = expit(sigmoids[:, :1] * scores + sigmoids[:, 1:]).T.clip(1e-7, 1 - 1e-7)
    beats = np.zeros((len(chances), classes, classes))  # r
    beats[:, first, second], beats[:, second, first] = chances, 1 - chances
    # Since Σ p = 1, adding 1 to every entry of the quadratic form moves no minimum, and makes it invertible.
    form = 1 - beats * beats.transpose(0, 2, 1) + np.eye(classes) * (beats**2).sum(1)[:, None]
    shares = np.linalg.solve(form, np.ones((classes, 1)))[..., 0].clip(0)
    return shares / shares.sum(1, keepdims=True)

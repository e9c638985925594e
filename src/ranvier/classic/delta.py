"""The delta rule: gradient descent on a smooth unit's squared error, one row at a time."""

import math
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numba.extending import register_jitable
from scipy import sparse
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

from ranvier.backends.jit import native
from ranvier.classic.base import LinearClassifier
from ranvier.classic.rows import BURST, Matrix, Rows, add, dot, row_cost, squared_norms
from ranvier.core.graph import Array

ACTIVATIONS = ("sigmoid", "tanh", "linear")
SIGMOID, TANH, LINEAR = range(3)
PATIENCE = 10  # Passes without progress.
COOLINGS = 5  # How often the automatic rate is lowered before training ends.
NEGLIGIBLE = 0.005  # A fall in the mean squared error of outputs from 0 to 1.


class DeltaRule(LinearClassifier):
    """A smooth unit that learns by w += rate * x * (desired - out) * out'. Widrow and Hoff, 1960.

    Unlike the perceptron it settles on any data. More than two classes get a unit each, against the rest.

    Args:
        activation: "sigmoid", with desired outputs 0 and 1, or "tanh" or "linear" (Adaline), with -1 and 1.
        learning_rate: A constant, or "auto": a rate that cannot diverge, lowered whenever progress stops.
        max_iter: The most passes over the rows.
        tol: Training has converged when ten passes in a row lower the loss by less than this.
        fit_intercept: Whether to learn a bias.
        shuffle: Whether each pass takes the rows in a new order.
        random_state: The seed of that order.

    Fitting sets `coef_`, `intercept_`, `converged_`, `n_iter_` and `loss_curve_` (each pass's mean squared error).
    """

    _parameter_constraints: ClassVar = {
        "activation": [StrOptions(set(ACTIVATIONS))],
        "learning_rate": [StrOptions({"auto"}), Interval(Real, 0, None, closed="neither")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "fit_intercept": ["boolean"],
        "shuffle": ["boolean"],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        *,
        activation: str = "sigmoid",
        learning_rate: float | str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-5,
        fit_intercept: bool = True,
        shuffle: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.activation, self.learning_rate, self.max_iter, self.tol = activation, learning_rate, max_iter, tol
        self.fit_intercept, self.shuffle, self.random_state = fit_intercept, shuffle, random_state

    def fit(self, X: Any, y: Any, coef_init: Any = None, intercept_init: Any = None) -> Self:
        """Pass over the rows until the loss stops falling, or `max_iter` times. The weights start at zero."""
        x, labels = self._training_data(X, y)
        units = len(self.classes_) if len(self.classes_) > 2 else 1
        self._start(units, coef_init, intercept_init)
        rows, activation = Rows.of(x), ACTIVATIONS.index(self.activation)
        if self.learning_rate == "auto":
            # At most this rate, no correction carries an output past its target. The sigmoid's slope is 1/4.
            rate, coolings = (16 if activation == SIGMOID else 1) / (squared_norms(x).max() + 1), COOLINGS
        else:
            rate, coolings = float(self.learning_rate), 0
        generator, order = check_random_state(self.random_state), np.arange(len(labels))
        bursts = np.array_split(order, math.ceil(len(order) * units * row_cost(x) / BURST))  # Views of `order`.
        losses: list[float] = []
        best, stalled = math.inf, 0
        while stalled < PATIENCE and len(losses) < self.max_iter:
            if self.shuffle:
                generator.shuffle(order)
            settings = self.coef_, self.intercept_, activation, rate, rate * self.fit_intercept
            losses.append(sum(_learn(rows, labels, burst, *settings) for burst in bursts) / (len(order) * units))
            if not losses[-1] < 1e6 * (1 + losses[0]) < 1e100:
                raise ValueError(f"The weights diverged at a rate of {rate:g}. Lower it, or scale the features.")
            stalled = stalled + 1 if losses[-1] > best - self.tol else 0
            best = min(best, losses[-1])
            if stalled == PATIENCE and coolings:
                rate, coolings, stalled = rate / 2.5, coolings - 1, 0
        self.loss_curve_, self.n_iter_ = np.array(losses), len(losses)
        if stalled < PATIENCE:
            complaint = f"the loss was still falling after {self.n_iter_:,} passes. Raise max_iter, or"
        else:
            complaint = "its steps no longer lower the loss, though other weights would. Change learning_rate, or"
        is_settled = stalled == PATIENCE and self._gain_in_sight(x, labels, activation) < NEGLIGIBLE + self.tol
        self._finish(is_settled, f"{complaint} scale the features.")
        return self

    def _gain_in_sight(self, x: Matrix, labels: Array, activation: int) -> float:
        """The most that refitting one weight and the bias would lower the loss. Unlike a step, it ignores scale."""
        is_target = labels[:, None] == (np.arange(len(self.coef_)) if len(self.coef_) > 1 else 1)
        low = 0 if activation == SIGMOID else -1
        out, slope = _activate(x @ self.coef_.T + self.intercept_, activation)
        deltas, curves = (np.where(is_target, 1, low) - out) * slope, slope**2 + 1e-12
        means = x.T @ curves / curves.sum(0) * self.fit_intercept
        squares = (x.power(2) if sparse.issparse(x) else x * x).T @ curves
        spreads = squares * (1 + 1e-12) - means**2 * curves.sum(0) + 1e-300
        return float(np.max((x.T @ deltas - means * deltas.sum(0)) ** 2 / spreads)) / (len(labels) * (1 - low) ** 2)


@register_jitable
def _activate(sums: Any, activation: int) -> tuple[Any, Any]:
    """The output and its slope, for a number or an array."""
    if activation == LINEAR:
        return sums, 1 + 0 * sums
    if activation == TANH:
        out = np.tanh(sums)
        return out, 1 - out * out
    out = (1 + np.tanh(sums / 2)) / 2
    return out, out * (1 - out)


@native
def _learn(
    x: Rows, labels: Array, order: Array, coef: Array, intercept: Array, activation: int, rate: float, bias_rate: float
) -> float:
    """Apply the rule to these rows in turn. Returns the sum of their squared errors."""
    loss, low = 0.0, 0.0 if activation == SIGMOID else -1.0
    for row in order:
        for unit in range(len(coef)):
            desired = 1.0 if labels[row] == (1 if len(coef) == 1 else unit) else low
            out, slope = _activate(dot(x, row, coef[unit]) + intercept[unit], activation)
            add(x, row, rate * (desired - out) * slope, coef[unit])
            intercept[unit] += bias_rate * (desired - out) * slope
            loss += (desired - out) ** 2
    return loss

"""Learning by correcting mistakes: the perceptron, and the linear machine that extends it to rival classes."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval

from ranvier.backends.jit import native
from ranvier.classic.base import LinearClassifier
from ranvier.classic.rows import BURST, Matrix, Rows, add, dense, dot, row_cost
from ranvier.core.graph import Array

# Up to this many rows, the pocket tries every set of weights. Beyond, that would cost a pass for each mistake.
FEW_ROWS = 1000
LARGEST_RECORD = 100_000_000  # Numbers.


class _ErrorCorrecting(LinearClassifier):
    _competes: ClassVar[bool]
    _parameter_constraints: ClassVar = {
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
    } | {flag: ["boolean"] for flag in ("pocket", "record", "fit_intercept", "shuffle")}

    def __init__(
        self,
        *,
        learning_rate: float = 1.0,
        max_iter: int = 1000,
        pocket: bool = False,
        record: bool = False,
        fit_intercept: bool = True,
        shuffle: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.learning_rate, self.max_iter, self.pocket, self.record = learning_rate, max_iter, pocket, record
        self.fit_intercept, self.shuffle, self.random_state = fit_intercept, shuffle, random_state

    def fit(self, X: Any, y: Any, coef_init: Any = None, intercept_init: Any = None) -> Self:
        """Pass over the rows until a pass makes no mistake, or `max_iter` times. The weights start at zero."""
        x, labels = self._training_data(X, y)
        classes = len(self.classes_)
        self._start(classes if self._competes or classes > 2 else 1, coef_init, intercept_init)
        training, generator = _Training(self, x, labels), check_random_state(self.random_state)
        order = np.arange(len(labels))
        for epoch in range(self.max_iter):
            if self.shuffle:
                generator.shuffle(order)
            if not training.run(order, epoch):
                break
        self.mistakes_ = np.array(training.mistakes)
        self.n_iter_, self.n_updates_ = len(self.mistakes_), int(self.mistakes_.sum())
        self.updates_ = training.record() if self.record else None
        if not np.isfinite(x @ self.coef_.T).all():
            raise ValueError("The weighted sums overflowed. Scale the features, or lower learning_rate.")
        if self.pocket and self.mistakes_[-1]:
            training.offer_to_pocket()
            self.coef_, self.intercept_ = training.pocket
        advice = "" if self.pocket else " pocket=True keeps the best weights seen."
        self._finish(
            self.mistakes_[-1] == 0,
            f"pass {self.n_iter_:,} still made {self.mistakes_[-1]:,} mistakes. It stops only on classes that a "
            f"plane separates, and late if the features are badly scaled.{advice}",
        )
        return self


class Perceptron(_ErrorCorrecting):
    """A threshold unit that, on each mistake, does w += rate * y * x with y = ±1. Rosenblatt, 1958.

    A row on the boundary is a mistake. More than two classes get a unit each, against the rest.

    Args:
        learning_rate: The size of a correction. From zero weights it changes no decision.
        max_iter: The most passes over the rows.
        pocket: If training does not converge, end with the weights that misclassified fewest rows. Gallant, 1990.
        record: Keep each update in `updates_`: its "epoch" and "row", and the "coef" and "intercept" that it left.
        fit_intercept: Whether to learn a bias.
        shuffle: Whether each pass takes the rows in a new order.
        random_state: The seed of that order.

    Fitting sets `coef_`, `intercept_`, `converged_`, `n_iter_`, `n_updates_` and `mistakes_` (a count for each pass).
    """

    _competes = False


class LinearMachine(_ErrorCorrecting):
    """One discriminant a class, and the largest wins. Nilsson, 1965.

    A mistake adds the row to its own class's weights, and subtracts it from those of the strongest rival. This ends
    whenever some linear machine fits the rows. The arguments and results are those of `Perceptron`.
    """

    _competes = True


class _Training:
    """The state of one fit. The model's weights change in place."""

    def __init__(self, model: _ErrorCorrecting, x: Matrix, labels: Array) -> None:
        self.model, self.x, self.rows, self.labels = model, x, Rows.of(x), labels
        self.weights = model.coef_, model.intercept_
        self.initial, self.pocket = [(model.coef_.copy(), model.intercept_.copy()) for _ in range(2)]
        self.tally = np.array([0, 0, len(labels) + 1])
        self.rates = float(model.learning_rate), float(model.learning_rate * model.fit_intercept)
        self.burst = max(1, BURST // (row_cost(x) * len(model.coef_)))
        self.mistakes: list[int] = []
        self.history: list[tuple[Array, Array, Array]] = []  # Epochs, rows and corrections.

    def run(self, order: Array, epoch: int) -> int:
        """One pass. Returns its number of mistakes."""
        model, mistakes = self.model, 0
        while len(order):
            corrections = np.zeros((min(len(order), self.burst), len(model.coef_)), np.int8)
            pocket = model.pocket, self.pocket, self.tally
            done = _learn(self.rows, self.labels, order, self.weights, self.rates, model._competes, pocket, corrections)
            wrong = np.flatnonzero(corrections.any(1))
            if model.record:
                self.history.append((np.full(len(wrong), epoch), order[wrong], corrections[wrong]))
            order, mistakes = order[done:], mistakes + len(wrong)
        self.mistakes.append(mistakes)
        if model.record and sum(self.mistakes) * (model.coef_.size + 4) > LARGEST_RECORD:
            raise ValueError(f"The record of updates would pass {LARGEST_RECORD:,} numbers. Lower max_iter.")
        return mistakes

    def offer_to_pocket(self) -> None:
        _offer(self.rows, self.labels, self.weights, self.pocket, self.tally)

    def record(self) -> dict[str, Array]:
        epochs, rows, corrections = map(np.concatenate, zip(*self.history))
        steps = self.rates[0] * corrections[:, :, None] * dense(self.x[rows])[:, None]
        coef, intercept = steps.cumsum(0) + self.initial[0], self.rates[1] * corrections.cumsum(0) + self.initial[1]
        return {"epoch": epochs, "row": rows, "coef": coef, "intercept": intercept}


Weights = tuple[Array, Array]  # Coefficients and intercepts.
RUN, POCKET_RUN, POCKET_ERRORS = range(3)  # Places in the tally. A run counts the rows passed without a mistake.


@native
def _learn(
    x: Rows,
    labels: Array,
    order: Array,
    weights: Weights,
    rates: tuple[float, float],
    competes: bool,
    pocket: tuple[bool, Weights, Array],
    corrections: Array,  # Out: -1, 0 or 1 for each row and unit.
) -> int:
    """Visit rows in order, for one burst of work. Returns how many were visited."""
    coef, intercept = weights
    has_pocket, pocketed, tally = pocket
    units, work = len(coef), 0
    sums = np.empty(units)
    for place in range(len(corrections)):
        row, label, is_wrong = order[place], labels[order[place]], False
        for unit in range(units):
            sums[unit] = dot(x, row, coef[unit]) + intercept[unit]
        if competes:
            own, sums[label] = sums[label], -np.inf
            rival = _winner(sums)
            if sums[rival] >= own:
                corrections[place, label], corrections[place, rival], is_wrong = 1, -1, True
        else:
            for unit in range(units):
                target = 1 if label == (1 if units == 1 else unit) else -1
                if target * sums[unit] <= 0:
                    corrections[place, unit], is_wrong = target, True
        if not is_wrong:
            tally[RUN] += 1
            continue
        if has_pocket and (len(labels) <= FEW_ROWS or tally[RUN] > tally[POCKET_RUN]):
            _offer(x, labels, weights, pocketed, tally)
            work += units * (len(x.values) + 8 * len(labels))
        tally[RUN] = 0
        for unit in range(units):
            if corrections[place, unit]:
                add(x, row, rates[0] * corrections[place, unit], coef[unit])
                intercept[unit] += rates[1] * corrections[place, unit]
        if work > BURST:
            return place + 1
    return len(corrections)


@native
def _winner(sums: Array) -> int:
    if len(sums) == 1:
        return 1 if sums[0] > 0 else 0
    best = 0
    for unit in range(1, len(sums)):
        if sums[unit] > sums[best]:
            best = unit
    return best


@native
def _offer(x: Rows, labels: Array, weights: Weights, pocketed: Weights, tally: Array) -> None:
    """Put the weights in the pocket if they misclassify fewer rows than those there."""
    coef, intercept = weights
    sums, errors = np.empty(len(coef)), 0
    for row in range(len(labels)):
        for unit in range(len(coef)):
            sums[unit] = dot(x, row, coef[unit]) + intercept[unit]
        errors += _winner(sums) != labels[row]
        if errors >= tally[POCKET_ERRORS]:
            return
    tally[POCKET_RUN], tally[POCKET_ERRORS] = tally[RUN], errors
    for unit in range(len(coef)):
        pocketed[1][unit] = intercept[unit]
        for column in range(coef.shape[1]):
            pocketed[0][unit, column] = coef[unit, column]

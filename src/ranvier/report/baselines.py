"""What a model must beat, and which of its inputs it leans on."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ranvier.core.graph import Array

MOST_CELLS = 20_000_000  # A linear model gains little from more, and should not take longer than the network.


def linear_probabilities(x: Any, labels: Array, x_test: Any, classes: int) -> Array:
    """What logistic regression predicts for `x_test`. The inputs are already on one scale."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    probabilities, seen = np.zeros((x_test.shape[0], classes)), np.unique(labels)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = LogisticRegression(max_iter=200).fit(x, labels) if len(seen) > 1 else None
    probabilities[:, seen] = fitted.predict_proba(x_test) if fitted else 1
    return probabilities


def linear_values(x: Any, values: Array, x_test: Any) -> Array:
    """What ridge regression predicts for `x_test`. The inputs are already on one scale."""
    from sklearn.linear_model import Ridge

    return Ridge().fit(x, values).predict(x_test)


def some_rows(rows: int, most: int) -> Array:
    """At most `most` row numbers, in order, and the same each time."""
    return np.sort(np.random.default_rng(0).permutation(rows)[: max(most, 1)])


def importance(loss: Callable[[Any, Array], float], columns: Iterable[Any], rows: int) -> dict[str, float]:
    """How much the loss rises with each column shuffled. `loss(column, order)` puts that column's rows in `order`."""
    generator, columns = np.random.default_rng(0), list(columns)
    usual, repeats = loss(columns[0], np.arange(rows)), int(np.clip(20_000 // (rows * len(columns)), 1, 5))
    return {
        str(column): float(np.mean([loss(column, generator.permutation(rows)) for _ in range(repeats)]) - usual)
        for column in columns
    }

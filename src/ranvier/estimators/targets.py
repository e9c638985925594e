"""What is to be predicted: how targets become numbers, the loss on them, and how outputs become answers again."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse, special
from sklearn.utils import check_array

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import Tensor
from ranvier.core.graph import Array

MOST_CLASSES = 1000
_LARGEST = 1e150  # The squares of larger amounts overflow.


def target_array(y: Any) -> Array:
    """`y` with one or two dimensions, and no blanks."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    array = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if array.dtype.kind == "U" and isinstance(y, list) and pd.isna(np.array(y, object)).any():
        array = np.array(y, object)  # NumPy would take NaN among text for a class called "nan".
    if (blanks := np.argwhere(pd.isna(np.atleast_1d(array)))).size:
        raise ValueError(
            f"y has blanks (NaN): {len(blanks):,} in all, the first in row {blanks[0, 0]}. Leave those rows out."
        )
    return check_array(array, ensure_2d=False, dtype=None, input_name="y")


def _as_columns(y: Array, expected: int | None = None) -> Array:
    columns = y.reshape(len(y), -1)
    if expected not in (None, columns.shape[1]):
        raise ValueError(f"y has {columns.shape[1]} columns, but training began with {expected}.")
    return columns


@dataclass
class Amounts:
    """Targets of regression, standardised, under squared error."""

    means: Array
    scales: Array

    are_classes: ClassVar = False

    @classmethod
    def of(cls, y: Array, weights: Array) -> Self:
        columns = cls._read(y)
        if abs(columns).max() > _LARGEST:
            raise ValueError(f"A target has the size {abs(columns).max():g}. If that marks a blank, leave its row out.")
        means = np.average(columns, 0, weights)
        spreads = np.sqrt(np.average(np.square(columns - means), 0, weights))
        return cls(means, np.where(np.ptp(columns[weights > 0], axis=0) > 0, spreads, 1))

    @staticmethod
    def _read(y: Array, expected: int | None = None) -> Array:
        if y.dtype.kind in "mM":  # As floats, they would be in whichever unit their type happened to have.
            raise ValueError(
                "y holds dates or durations. Turn them into numbers in a unit of your choice, such as days."
            )
        try:
            return _as_columns(check_array(y.astype(np.float64), ensure_2d=False, input_name="y"), expected)
        except ValueError as error:
            error.add_note("Regression needs finite numbers as targets. For classes, use NeuralClassifier.")
            raise

    @property
    def outputs(self) -> int:
        return len(self.means)

    def encoded(self, y: Array) -> Array:
        return ((self._read(y, self.outputs) - self.means) / self.scales).astype(np.float32)

    def decoded(self, outputs: Array) -> Array:
        return outputs * self.scales + self.means

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """From (..., rows, outputs) and (rows, targets) to (..., rows)."""
        return (outputs - targets).square().mean(-1)


@dataclass
class Classes:
    """Targets that are classes: one logit each if all are yes-or-no, and otherwise a softmax for each."""

    labels: list[Array]  # Sorted, for each column of y.

    are_classes: ClassVar = True

    @classmethod
    def of(cls, columns: Any) -> Self:
        labels = [_sorted_labels(np.asarray(column)) for column in columns]
        if len(labels) > 1 and all(set(known.tolist()) <= {0, 1} for known in labels):
            labels = [np.array([0, 1], known.dtype) for known in labels]  # A label may be on no row, or on every row.
        if (most := max(map(len, labels))) > MOST_CLASSES:
            raise ValueError(
                f"y has {most:,} classes, and the limit is {MOST_CLASSES:,}. For amounts, use NeuralRegressor."
            )
        return cls(labels)

    def __post_init__(self) -> None:
        self.count, self.most = len(self.labels), max(map(len, self.labels))

    @property
    def are_flags(self) -> bool:
        """Whether the task is multi-label: several columns of 0 and 1."""
        return self.count > 1 and all(labels.tolist() == [0, 1] for labels in self.labels)

    @property
    def outputs(self) -> int:
        return self.count * (self.most if self.most > 2 else 1)

    def encoded(self, y: Array) -> Array:
        columns = _as_columns(y, self.count)
        numbers = np.stack([pd.Index(known).get_indexer(column) for known, column in zip(self.labels, columns.T)], 1)
        if (numbers < 0).any():
            raise ValueError(f"y has the label {columns[numbers < 0].tolist()[0]!r}, which is not among the classes.")
        return numbers.astype(np.float32)

    def probabilities(self, outputs: Array) -> list[Array]:
        """For each target, (..., its classes) from (..., outputs)."""
        logits = outputs.astype(np.float64).reshape(*outputs.shape[:-1], self.count, -1)
        if self.most <= 2:
            logits = np.concatenate([np.zeros_like(logits), logits], -1)
        return [special.softmax(logits[..., i, : len(labels)], -1) for i, labels in enumerate(self.labels)]

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """From (..., rows, outputs) and (rows, targets) to (..., rows)."""
        if self.most <= 2:
            return F.binary_cross_entropy_with_logits(outputs, targets.expand_as(outputs), reduction="none").mean(-1)
        logits = outputs.unflatten(-1, (self.count, self.most))
        return (logits.logsumexp(-1) - self._of_target(logits, targets)).mean(-1)

    def hits(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The share of each row's targets that each member has right."""
        if self.most <= 2:
            return ((outputs > 0) == (targets > 0)).float().mean(-1)
        logits = outputs.unflatten(-1, (self.count, self.most))
        return (self._of_target(logits, targets) >= logits.amax(-1)).float().mean(-1)

    def _of_target(self, logits: Tensor, targets: Tensor) -> Tensor:
        return (logits * (targets[..., None] == rv.arange(self.most))).sum(-1)


def _sorted_labels(column: Array) -> Array:
    try:
        labels = np.sort(pd.unique(column)).astype(column.dtype)
    except TypeError:
        raise ValueError(
            "Unknown label type: y mixes text and numbers. Make all the labels one or the other."
        ) from None
    fractions = [label for label in labels.tolist() if isinstance(label, float) and not label.is_integer()]
    # Grades such as 0.5 and 1.5 are classes, since they repeat. Measurements are not.
    if fractions and len(labels) > min(20, len(column) // 4):
        raise ValueError(
            f"Unknown label type: continuous. y has {len(labels):,} different values, such as {fractions[0]}.\n"
            "For amounts, use NeuralRegressor. If they are classes, pass them as text."
        )
    return labels


Targets = Amounts | Classes

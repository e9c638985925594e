"""`TableModel`: how a table was read, and the estimator that was trained on it."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import optimize, sparse, special
from sklearn.base import clone, is_classifier

from ranvier.core.graph import Array
from ranvier.data.tables import Column, Schema, TableReader
from ranvier.data.tables.files import Source
from ranvier.data.tables.names import listed, tidy
from ranvier.data.tables.sheets import MOST_COLUMNS
from ranvier.estimators import TableEncoder
from ranvier.report.scores import class_scores, value_scores
from ranvier.training import hold_out

_ROWS_AT_A_TIME, _MOST_DENSE = 10_000, 256
_FEWEST_CALIBRATED = 50


class Answers(NamedTuple):
    """True and predicted values; or true class numbers and probabilities, with the `classes` that those stand for."""

    truth: Array
    predicted: Array
    classes: list[str]

    def scores(self, guesses: Array | None = None) -> dict[str, float]:
        if self.classes:
            return class_scores(self.truth, self.predicted, guesses)
        return value_scores(self.truth, self.predicted)


def one_hot(encoder: TableEncoder, x: pd.DataFrame) -> Any:
    """The matrix that a linear model reads. It is sparse where many categories would make it large."""
    blocks = (encoder.transform(x.iloc[start : start + _ROWS_AT_A_TIME]) for start in range(0, len(x), _ROWS_AT_A_TIME))
    if sum(encoder.category_counts) <= _MOST_DENSE:
        return np.concatenate(list(blocks))
    return sparse.vstack(list(map(sparse.csr_matrix, blocks)), "csr")


def inputs_of(rows: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """The columns that an estimator sees. As text, a category such as "12" would be taken for a number."""
    labelled = {column.name: "category" for column in schema.columns if column.kind == "category"}
    return rows[[column.name for column in schema.columns]].astype(labelled)


class TableModel:
    """An estimator with the `schema` of its table. `predict` and its like take a file or a pandas frame as it is.

    The other methods take `rows` that have been read already. An estimator that needs numbers is given an `encoder`.
    """

    def __init__(self, estimator: Any, schema: Schema, encoder: TableEncoder | None = None) -> None:
        self.estimator, self.schema, self.encoder = estimator, schema, encoder
        self.temperature = 1.0  # It turns scores into probabilities, if the estimator has none of its own.

    @classmethod
    def of(cls, model: Any) -> "TableModel":
        """`model`, if it is one already; or else a fitted estimator, with what that knows of its columns."""
        if isinstance(model, TableModel):
            return model
        if seen := getattr(getattr(model, "encoder_", None), "columns_", None):
            names = [each.name for each in seen]
            columns = [Column(each.name, each.kind, each.categories) for each in seen]
        elif model.n_features_in_ > MOST_COLUMNS:
            raise ValueError(f"The model takes {model.n_features_in_:,} columns, over a table's {MOST_COLUMNS:,}.")
        else:
            names = list(getattr(model, "feature_names_in_", [f"x{place}" for place in range(model.n_features_in_)]))
            columns = [Column(name, "number") for name in names]
        return cls(model, Schema([column for column in columns if column.kind != "ignored"], None, names))

    @property
    def columns(self) -> list[Column]:
        return self.schema.columns

    @property
    def is_classifier(self) -> bool:
        return bool(is_classifier(self.estimator))

    @property
    def classes_(self) -> Array:
        return self.estimator.classes_

    # Files and frames

    def predict(self, data: Source) -> Array:
        return self._for_all(data, lambda rows: self.estimator.predict(self.inputs(rows)))

    def predict_proba(self, data: Source) -> Array:
        return self._for_all(data, self.probabilities)

    def predict_interval(self, data: Source, coverage: float = 0.9) -> tuple[Array, Array]:
        low, high = self._for_all(data, lambda rows: np.stack(self.interval(rows, coverage), 1)).T
        return low, high

    def _for_all(self, data: Source, function: Any) -> Array:
        parts = [function(rows) for _, rows in TableReader(data, self.schema).chunks()]
        return np.concatenate(parts) if parts else np.empty(0)

    # Rows

    def inputs(self, rows: pd.DataFrame) -> Any:
        x = inputs_of(rows, self.schema)
        if self.encoder is not None:
            return one_hot(self.encoder, x)
        if not self.is_bare:
            return x
        x = x.reindex(columns=self.schema.names)
        for column in getattr(getattr(self.estimator, "encoder_", None), "columns_", ()):
            if column.zone:
                x[column.name] = x[column.name].dt.tz_localize("UTC")
        return x if self.has_names else x.set_axis(range(x.shape[1]), axis=1)

    @property
    def is_bare(self) -> bool:
        """Whether the estimator was fitted in Python, on a table that no reader has seen."""
        return self.schema.target is None or self.schema.target.name not in self.schema.names

    @property
    def has_names(self) -> bool:
        return not self.is_bare or hasattr(getattr(self.estimator, "encoder_", self.estimator), "feature_names_in_")

    def targets(self, rows: pd.DataFrame) -> Array:
        assert self.schema.target is not None
        y = rows[self.schema.target.name].to_numpy()
        if self.is_classifier and y.dtype.kind == "f":
            are_whole = ((y % 1 == 0) & (abs(y) < 2**63)).all()
            return y.astype(np.int64) if are_whole else np.array(list(map(tidy, y)), object)
        return y

    def fit(self, rows: pd.DataFrame, groups: Array | None = None) -> Self:
        if self.encoder is not None:
            self.encoder.fit(inputs_of(rows, self.schema))
        x, y = self.inputs(rows), self.targets(rows)
        self.estimator.fit(x, y, **({} if groups is None or self.encoder else {"groups": groups}))
        if self.is_classifier and not hasattr(self.estimator, "predict_proba") and len(y) >= _FEWEST_CALIBRATED:
            self.temperature = self._calibrated(x, y, groups)
        return self

    def _calibrated(self, x: Any, y: Array, groups: Array | None) -> float:
        """The temperature with the least log loss on held-out rows, for a twin that has not seen them."""
        train, held = hold_out(y.astype(str), groups=groups)
        if len(set(y[train])) < len(self.classes_):
            return 1.0
        twins, own = (
            _class_scores(each, x[held]) for each in (clone(self.estimator).fit(x[train], y[train]), self.estimator)
        )
        scores = twins * own.std() / (twins.std() or 1)  # A perceptron's weights grow with the rows that it has seen.
        true = np.arange(len(held)), np.searchsorted(self.classes_, y[held])

        def loss(log_temperature: float) -> float:
            logs = special.log_softmax(scores / np.exp(log_temperature), axis=1)
            smoothing = 1 / (len(held) + 2)  # Without it, rows that are all right would make every answer certain.
            return -(1 - smoothing) * logs[true].mean() - smoothing * logs.mean()

        return float(np.exp(optimize.minimize_scalar(loss, bounds=(-12, 12)).x))

    def probabilities(self, rows: pd.DataFrame) -> Array:
        x = self.inputs(rows)
        if hasattr(self.estimator, "predict_proba"):
            return self.estimator.predict_proba(x)
        return special.softmax(_class_scores(self.estimator, x) / self.temperature, axis=1)

    def interval(self, rows: pd.DataFrame, coverage: float) -> tuple[Array, Array]:
        return self.estimator.predict_interval(self.inputs(rows), coverage)

    def answers(self, rows: pd.DataFrame, classes: list[str] | None = None) -> Answers:
        """Predictions beside the truth. A class that training lacked has probability 0, and so is always a mistake."""
        y = self.targets(rows)
        if not self.is_classifier:
            return Answers(y, self.estimator.predict(self.inputs(rows)).ravel(), [])
        codes, found = pd.factorize(y)
        known, found = list(map(tidy, self.classes_)), list(map(tidy, found))
        if classes is None and set(known).isdisjoint(found):
            raise ValueError(f"The model knows the classes {listed(known)}, but these rows have {listed(found)}.")
        places = pd.Index(dict.fromkeys([*(classes or known), *found]))
        probabilities = np.zeros((len(y), len(places)))
        probabilities[:, places.get_indexer(known)] = self.probabilities(rows)
        return Answers(places.get_indexer(found)[codes], probabilities, list(places))

    def scores(self, rows: pd.DataFrame) -> dict[str, float]:
        return self.answers(rows).scores()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "schema": dataclasses.asdict(self.schema)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, schema=Schema.from_dict(state["schema"]))


def _class_scores(estimator: Any, x: Any) -> Array:
    scores = estimator.decision_function(x)
    return np.stack([np.zeros_like(scores), scores], 1) if scores.ndim == 1 else scores

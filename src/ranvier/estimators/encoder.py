"""From a table as users have it to what a network can read."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ranvier.core.graph import Array
from ranvier.estimators.columns import FIRST_CATEGORY, Column, understood
from ranvier.estimators.frames import Frame, Values
from ranvier.training.batches import check_count

MOST_COLUMNS, MOST_SPARSE_COLUMNS, MOST_CATEGORIES = 20_000, 200_000, 30_000
CLIP = 3.0  # Scaled numbers approach this size and never pass it.
FARTHEST = 1e6  # Clipping gives the limit here already, and infinity would give NaN.
_VALUES_AT_A_TIME = 1 << 18


class Encoded(NamedTuple):
    """A table as `TableNetwork` reads it."""

    numbers: Any  # (rows, numbers) of float32, scaled. Sparse if the table was, and never without a column.
    codes: Array  # (rows, category columns) of int16.

    def take(self, rows: Any) -> "Encoded":
        return Encoded(self.numbers[rows], self.codes[rows])

    def followed_by(self, other: "Encoded") -> "Encoded":
        stack = sparse.vstack if sparse.issparse(self.numbers) else np.vstack
        return Encoded(stack([self.numbers, other.numbers]), np.vstack([self.codes, other.codes]))


class TableEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Understands each column of an array, a sparse matrix or a pandas or Polars frame, and turns it into numbers.

    Numbers are centred on their median, divided by the distance between their quartiles, and smoothly clipped to ±3
    (Holzmüller et al., 2024). A blank becomes the median, and sets a flag if training had blanks. A date gives its
    time, and its place in the year, week and day. Identifiers and constant columns are ignored.

    Args:
        max_categories: How many of a column's commonest values are told apart. The rest, those that came only once
            and new ones share one code.
        keep_constant: Keep columns that do not vary, as they may yet in later data.

    Attributes:
        columns_: A `Column` for each one of the table, with its `name`, `kind` and `description`. Empty if sparse.
    """

    def __init__(self, *, max_categories: int = 1000, keep_constant: bool = False) -> None:
        self.max_categories, self.keep_constant = max_categories, keep_constant

    def fit(self, X: Any, y: Any = None) -> Self:
        check_count("max_categories", self.max_categories)
        if self.max_categories > MOST_CATEGORIES:
            raise ValueError(f"max_categories is at most {MOST_CATEGORIES:,}, but got {self.max_categories:,}.")
        frame = Frame(X)
        if frame.width > (most := MOST_SPARSE_COLUMNS if frame.is_sparse else MOST_COLUMNS):
            raise ValueError(
                f"The table has {frame.width:,} columns, and the limit is {most:,}.\n"
                "Select some, or reduce them with sklearn.decomposition.TruncatedSVD."
            )
        columns: list[Column] = []
        spreads: list[tuple[float, float]] = []
        for position in range(0 if frame.is_sparse else frame.width):
            name, values = frame.names[position] if frame.names else f"x{position}", frame.column(position)
            with _naming(name):
                column = understood(name, values, self.max_categories, self.keep_constant)
                spreads += map(_centre_and_scale, column.numbers(values) if column.number_names else [])
            columns.append(column)
        self.columns_, self.n_features_in_, self.is_sparse_ = columns, frame.width, frame.is_sparse
        self.centres_, self.scales_ = _sparse_spreads(frame.data) if frame.is_sparse else _unzipped(spreads)
        self.__dict__.pop("feature_names_in_", None)
        if frame.names:
            self.feature_names_in_ = np.array(frame.names, object)
        return self

    @property
    def category_counts(self) -> list[int]:
        """The number of codes in each column of categories."""
        return [FIRST_CATEGORY + len(column.categories) for column in self.columns_ if column.kind == "category"]

    def encode(self, X: Any, reader: str = "TableEncoder") -> Encoded:
        """The scaled numbers and the category codes. Columns are matched by name, if both tables have names."""
        check_is_fitted(self)
        frame = Frame(X)
        values_of = self._matched(frame, reader)
        if self.is_sparse_:
            return Encoded(self._scaled_sparse(frame.data), np.empty((frame.rows, 0), np.int16))
        amounts, codes = [], []
        for position, column in enumerate(self.columns_):
            with _naming(column.name):
                if column.kind == "category":
                    codes.append(column.codes(values_of(position)))
                elif column.kind != "ignored":
                    amounts += column.numbers(values_of(position))
        numbers = np.zeros((frame.rows, len(amounts) or 1), np.float32)
        step = max(1024, _VALUES_AT_A_TIME // numbers.shape[1])
        for start in range(0, frame.rows if amounts else 0, step):
            block = np.array([amount[start : start + step] for amount in amounts], np.float64).T
            numbers[start : start + step] = _scaled(block, self.centres_, self.scales_)
        return Encoded(numbers, np.stack(codes, 1) if codes else np.empty((frame.rows, 0), np.int16))

    def transform(self, X: Any) -> Any:
        """A float32 matrix of the scaled numbers and then one column a category. It is sparse if training was."""
        encoded = self.encode(X)
        return encoded.numbers if self.is_sparse_ else self.one_hot(encoded)

    def one_hot(self, encoded: Encoded) -> Array:
        """The dense matrix that `transform` makes of encoded rows."""
        numbers, codes = encoded
        *starts, width = np.cumsum([numbers.shape[1], *self.category_counts])
        matrix = np.zeros((len(codes), width), np.float32)
        matrix[:, : numbers.shape[1]] = numbers.toarray() if sparse.issparse(numbers) else numbers
        np.put_along_axis(matrix, codes + np.array(starts, int), 1, axis=1)
        return matrix

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A name for each column that `transform` gives. A pipeline passes `input_features` for an array's columns."""
        check_is_fitted(self)
        known = getattr(self, "feature_names_in_", [f"x{position}" for position in range(self.n_features_in_)])
        given = list(map(str, known if input_features is None else input_features))
        if hasattr(self, "feature_names_in_") and given != list(known):
            raise ValueError("input_features is not equal to feature_names_in_, the names that training had.")
        if len(given) != len(known):
            raise ValueError(f"input_features should have length equal to {len(known)}, but has {len(given)} names.")
        if self.is_sparse_:
            return np.array(given, object)
        columns = [replace(column, name=name) for column, name in zip(self.columns_, given)]
        names = [name for column in columns for name in column.number_names] or ["zero"]
        for column in columns:
            if column.kind == "category":
                names += [f"{column.name}: other", f"{column.name}: blank"]
                names += [f"{column.name}={category}" for category in column.categories]
        return np.array(names, object)

    def _matched(self, frame: Frame, reader: str) -> Callable[[int], Values]:
        """A function from a column's position in training to its values in `frame`."""
        if frame.names is None or not hasattr(self, "feature_names_in_"):
            if frame.width != self.n_features_in_:
                raise ValueError(
                    f"X has {frame.width} features, but {reader} is expecting {self.n_features_in_} features as input."
                )
            if hasattr(self, "feature_names_in_") and not all(map(str.isdecimal, self.feature_names_in_)):
                warnings.warn(
                    f"X does not have valid feature names, but {reader} was fitted with feature names. "
                    "Its columns are taken to be in the same order.",
                    stacklevel=2,
                )
            return frame.column
        positions = {name: position for position, name in enumerate(frame.names)}
        if missing := [c.name for c in self.columns_ if c.kind != "ignored" and c.name not in positions]:
            more = f" and {len(missing) - 10:,} more" if len(missing) > 10 else ""
            raise ValueError(f"The table lacks columns that training had: {', '.join(map(repr, missing[:10]))}{more}.")
        return lambda position: frame.column(positions[self.columns_[position].name])

    def _scaled_sparse(self, data: Any) -> Any:
        matrix = sparse.csr_array(data if sparse.issparse(data) else np.asarray(data, float), dtype=float, copy=True)
        matrix.sum_duplicates()
        matrix.data = _scaled(matrix.data, 0.0, self.scales_[matrix.indices]).astype(np.float32)
        return matrix

    def __sklearn_tags__(self) -> Any:
        tags = accepting_any_table(super().__sklearn_tags__())
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | ({"columns_": list(map(asdict, self.columns_))} if "columns_" in state else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        columns = {"columns_": [Column(**fields) for fields in state["columns_"]]} if "columns_" in state else {}
        super().__setstate__(state | columns)


def accepting_any_table(tags: Any) -> Any:
    tags.input_tags.allow_nan = tags.input_tags.sparse = True
    return tags


@contextmanager
def _naming(column: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(f"In column {column!r}, {error}") from None


def _centre_and_scale(amounts: Array) -> tuple[float, float]:
    finite = amounts[np.isfinite(amounts)].astype(np.float64)
    if not len(finite):
        return 0.0, 1.0
    least, lower, median, upper, most = np.quantile(finite, [0, 0.25, 0.5, 0.75, 1])
    return median, (upper - lower) or (most / 2 - least / 2) or abs(median) or 1.0


def _unzipped(spreads: list[tuple[float, float]]) -> tuple[Array, Array]:
    return np.array([centre for centre, _ in spreads]), np.array([scale for _, scale in spreads])


def _sparse_spreads(matrix: Any) -> tuple[Array, Array]:
    """Zeros must stay zeros, so columns are only shrunk to within ±1. Enlarging small ones would undo TF-IDF."""
    largest = np.zeros(matrix.shape[1])
    np.maximum.at(largest, matrix.indices, np.abs(np.nan_to_num(matrix.data.astype(float), posinf=0, neginf=0)))
    return np.zeros_like(largest), np.maximum(largest, min(1, largest.max()) or 1)


def _scaled(amounts: Array, centres: Array | float, scales: Array) -> Array:
    with np.errstate(over="ignore"):
        z = ((amounts - centres) / scales).clip(-FARTHEST, FARTHEST)
    z[np.isnan(z)] = 0
    return z / np.sqrt(1 + np.square(z / CLIP))

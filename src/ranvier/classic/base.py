"""What the classifiers share of scikit-learn's contract."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ranvier.classic.rows import Matrix, canonical
from ranvier.core.graph import Array


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Takes dense or sparse rows and labels of any type, and says whether it converged."""

    def _training_data(self, x: Any, y: Any) -> tuple[Matrix, Array]:
        """The rows, and each label's place in `classes_`."""
        self._validate_params()
        if self.__sklearn_is_fitted__():  # If this fit fails, the last one's weights must not meet its shapes.
            del self.converged_
        x, y = validate_data(self, x, y, accept_sparse="csr", dtype=np.float64, order="C")
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"{type(self).__name__} needs two or more classes, but y holds one class: {y[0]}.")
        return _checked(x), labels

    def _new_data(self, x: Any) -> Matrix:
        check_is_fitted(self)
        return _checked(validate_data(self, x, accept_sparse="csr", dtype=np.float64, order="C", reset=False))

    def _finish(self, converged: bool, otherwise: str) -> None:
        self.converged_: bool = bool(converged)
        if not converged:
            warnings.warn(f"{type(self).__name__} did not converge: {otherwise}", ConvergenceWarning, stacklevel=3)

    def __sklearn_is_fitted__(self) -> bool:
        return "converged_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _checked(x: Matrix) -> Matrix:
    """SciPy takes a matrix's indices on trust, and so do native loops."""
    if sparse.issparse(x) and len(x.indices):
        least, most = x.indices.min(), x.indices.max()
        if least < 0 or most >= x.shape[1]:
            raise ValueError(f"X has {x.shape[1]:,} columns, but entries in columns from {least:,} to {most:,}.")
        if (np.diff(x.indptr) < 0).any():
            raise ValueError("X is not a valid sparse matrix: its indptr falls.")
    return canonical(x)


class LinearClassifier(Classifier):
    """Units that each take a weighted sum. One alone decides by its sign; among several, the largest wins."""

    coef_: Array  # (units, features)
    intercept_: Array  # (units,)

    def discriminants(self, X: Any) -> Array:
        """Each unit's weighted sum w·x + b, as (rows, units)."""
        return self._new_data(X) @ self.coef_.T + self.intercept_

    def decision_function(self, X: Any) -> Array:
        """A score for each class or, with two classes, one score that is positive for the second."""
        sums = self.discriminants(X)
        if len(self.classes_) > 2:
            return sums
        return sums[:, 0] if sums.shape[1] == 1 else sums[:, 1] - sums[:, 0]

    def predict(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return self.classes_[scores.argmax(1) if scores.ndim == 2 else (scores > 0).astype(int)]

    def _start(self, units: int, coef: Any, intercept: Any) -> None:
        """Set the weights to those given, or to zero."""
        self.coef_, self.intercept_ = np.zeros((units, self.n_features_in_)), np.zeros(units)
        for name, given, weights in [("coef_init", coef, self.coef_), ("intercept_init", intercept, self.intercept_)]:
            if given is not None:
                values = np.array(given, np.float64, ndmin=weights.ndim)
                if values.shape != weights.shape or not np.isfinite(values).all():
                    raise ValueError(f"{name} must be finite and of shape {weights.shape}, but is {given!r}.")
                weights[:] = values

"""`NeuralClassifier`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_consistent_length

from ranvier.core.graph import Array
from ranvier.estimators.base import NeuralEstimator
from ranvier.estimators.targets import Classes, target_array


@dataclass(kw_only=True, eq=False, repr=False)
class NeuralClassifier(ClassifierMixin, NeuralEstimator):  # type: ignore[misc]
    """Predicts classes from a table as it is: binary, multi-class, multi-label, or several targets at once.

    `class_weight` is "balanced", a dict from labels to weights, or a list of dicts for several targets. `classes_`
    holds the labels, or a list of them for several targets, or the column numbers for multi-label.
    """

    __doc__ = f"{__doc__}\n    {NeuralEstimator.__doc__}"

    class_weight: Any = None

    def _learn_targets(self, y: Array, weights: Array, classes: Any) -> None:
        columns: Any = y.reshape(len(y), -1).T
        if classes is not None and len(columns) == 1:
            columns = [classes]
        elif classes is not None and np.ndim(classes[0]):  # Otherwise these are a multi-label task's column numbers.
            columns = classes
        targets = Classes.of(columns)
        self.labels_ = labels = targets.labels
        self.classes_ = np.arange(len(labels)) if targets.are_flags else labels[0] if len(labels) == 1 else labels

    @property
    def _targets(self) -> Classes:
        return Classes(self.labels_)

    def _class_weights(self, y: Array, training_y: Array) -> Array | float:
        if self.class_weight is None:
            return 1.0
        given = self.class_weight if isinstance(self.class_weight, list) else [self.class_weight] * len(self.labels_)
        if len(given) != len(self.labels_):
            raise ValueError(
                f"class_weight needs a dict for each of {len(self.labels_)} targets, but has {len(given)}."
            )
        numbers, trained = (self._targets.encoded(part).T.astype(int) for part in (y, training_y))
        by_class = map(_by_class, given, self.labels_, trained)
        return np.prod([weights[classes] for weights, classes in zip(by_class, numbers)], axis=0)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows. The first call needs all the `classes`, and fixes the encoder."""
        if self.class_weight == "balanced":
            raise ValueError('class_weight="balanced" needs all the rows at once. Give partial_fit a dict instead.')
        if not self.__sklearn_is_fitted__():
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
        elif classes is not None and len(self.labels_) == 1 and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes is {classes!r}, but training began with {self.classes_!r}.")
        return self._partial_fit(X, y, sample_weight, classes)

    def predict(self, X: Any) -> Array:
        """The likeliest label for each row, or for each row and target."""
        outputs = self._outputs(X)
        each = [labels[p.argmax(1)] for labels, p in zip(self.labels_, self._targets.probabilities(outputs))]
        return each[0] if len(each) == 1 else np.stack(each, 1)

    def predict_proba(self, X: Any) -> Any:
        """Probabilities as (rows, classes), or (rows, labels) for multi-label, or a list for several targets."""
        return self._probabilities(self._outputs(X))

    def predict_log_proba(self, X: Any) -> Any:
        p = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return list(map(np.log, p)) if isinstance(p, list) else np.log(p)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose labels are all right."""
        predicted, y = self.predict(X), target_array(y)
        check_consistent_length(predicted, y, sample_weight)
        if isinstance(y.flat[0], str) != isinstance(predicted.flat[0], str):
            raise ValueError(f"y has labels such as {y.item(0)!r}, but training had such as {predicted.item(0)!r}.")
        is_right = (predicted == y.reshape(predicted.shape)).reshape(len(y), -1).all(1)
        return float(np.average(is_right, weights=sample_weight))

    def mc_dropout(self, X: Any, samples: int = 100) -> Any:
        """Probabilities as (samples, rows, classes), each from one member with dropout on. Their spread is doubt."""
        return self._probabilities(self._sampled_outputs(X, samples))

    def _probabilities(self, outputs: Array) -> Any:
        each = self._targets.probabilities(outputs)
        if self._targets.are_flags:
            return np.stack([p[..., 1] for p in each], -1)
        return each[0] if len(each) == 1 else each

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _by_class(class_weight: Any, labels: Array, classes: Array) -> Array:
    if class_weight == "balanced":
        return len(classes) / len(labels) / np.maximum(1, np.bincount(classes, minlength=len(labels)))
    if not isinstance(class_weight, dict):
        raise ValueError(f'class_weight is "balanced" or a dict from labels to weights, but got {class_weight!r:.80}.')
    known = labels.tolist()
    # A fold may lack a class, so an unknown key is a mistake only if some class is left without a weight.
    if (unknown := [key for key in class_weight if key not in known]) and not class_weight.keys() >= set(known):
        raise ValueError(f"class_weight names {unknown[0]!r}, which is not among the classes {known!r:.200}.")
    return np.array([class_weight.get(label, 1) for label in known], float)

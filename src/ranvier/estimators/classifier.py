"""`NeuralClassifier`."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_sample_weight

from ranvier.core.graph import Array
from ranvier.estimators.base import NeuralEstimator
from ranvier.estimators.targets import Classes


class NeuralClassifier(ClassifierMixin, NeuralEstimator):  # type: ignore[misc]
    def __init__(
        self,
        *,
        hidden_layers=None,
        members=None,
        dropout=None,
        batch_norm=False,
        learning_rate=None,
        weight_decay=None,
        epochs=None,
        batch_size=None,
        patience=None,
        validation_fraction=None,
        validation_split="random",
        class_weight=None,
        time_limit=None,
        checkpoint=None,
        module=None,
        encoder=None,
        verbose=False,
        random_state=None,
    ) -> None:
        vars(self).update({name: value for name, value in locals().items() if name != "self"})

    def _learn_targets(self, y: Array, classes: Any = None) -> None:
        labels = Classes.of(y.reshape(len(y), -1).T).labels
        self.classes_ = labels[0] if len(labels) == 1 else labels

    @property
    def _targets(self) -> Classes:
        return Classes(self.classes_ if isinstance(self.classes_, list) else [self.classes_])

    def _weights(self, y: Array, sample_weight: Any) -> Array:
        return super()._weights(y, sample_weight) * compute_sample_weight(self.class_weight, y)

    def predict_proba(self, X: Any) -> Any:
        outputs = self._outputs(X)
        each = self._targets.probabilities(outputs)
        return each[0] if len(each) == 1 else each

    def predict(self, X: Any) -> Array:
        outputs = self._outputs(X)
        each = [labels[p.argmax(1)] for labels, p in zip(self._targets.labels, self._targets.probabilities(outputs))]
        return each[0] if len(each) == 1 else np.stack(each, 1)

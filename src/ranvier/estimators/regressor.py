"""`NeuralRegressor`."""

import math
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from ranvier.core.graph import Array
from ranvier.estimators.base import NeuralEstimator
from ranvier.estimators.targets import Amounts


class NeuralRegressor(RegressorMixin, NeuralEstimator):  # type: ignore[misc]
    def _learn_targets(self, y: Array, classes: Any = None) -> None:
        amounts = Amounts.of(y)
        self.target_means_, self.target_scales_, self.target_shape_ = amounts.means, amounts.scales, y.shape[1:]
        self.errors_ = np.empty((0, amounts.outputs))

    @property
    def _targets(self) -> Amounts:
        return Amounts(self.target_means_, self.target_scales_)

    def _calibrate(self, outputs: Array, targets: Array) -> None:
        self.errors_ = np.sort(abs(outputs - targets), 0) * self.target_scales_

    def predict(self, X: Any) -> Array:
        outputs = self._outputs(X)
        return self._targets.decoded(outputs).reshape(-1, *self.target_shape_)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Array, Array]:
        middle = self.predict(X)
        rank = math.ceil((len(self.errors_) + 1) * coverage)
        if rank > len(self.errors_):
            raise ValueError("Too few rows were held out.")
        return middle - self.errors_[rank - 1], middle + self.errors_[rank - 1]

"""`NeuralRegressor`."""

import math
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from ranvier.core.graph import Array
from ranvier.estimators.base import NeuralEstimator
from ranvier.estimators.examples import Examples
from ranvier.estimators.targets import Amounts
from ranvier.estimators.trainer import Trainer


class NeuralRegressor(RegressorMixin, NeuralEstimator):  # type: ignore[misc]
    """Predicts one amount or several from a table as it is.

    The loss in `history_` is the squared error of the standardised target, so predicting the mean scores 1.
    """

    __doc__ = f"{__doc__}\n    {NeuralEstimator.__doc__}"

    def _learn_targets(self, y: Array, weights: Array, classes: Any) -> None:
        amounts = Amounts.of(y, weights)
        self.target_means_, self.target_scales_ = amounts.means, amounts.scales

    @property
    def _targets(self) -> Amounts:
        return Amounts(self.target_means_, self.target_scales_)

    def _calibrate(self, trainer: Trainer, examples: Examples) -> None:
        outputs, targets = trainer.held_out_outputs(examples)
        self.errors_ = np.sort(abs(outputs - targets), 0) * self.target_scales_

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows. The first call fixes the encoder and the scale of the targets."""
        return self._partial_fit(X, y, sample_weight)

    def predict(self, X: Any) -> Array:
        """The expected amount for each row, or for each row and target."""
        return self._amounts(self._outputs(X))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Array, Array]:
        """Lower and upper bounds that hold the truth for that share of new rows, if they are like the held-out ones.

        This is conformal prediction: the half-width is a quantile of the errors on the held-out rows.
        """
        if not 0 < coverage < 1:
            raise ValueError(f"coverage is a share between 0 and 1, such as 0.9, but got {coverage!r}.")
        middle = self.predict(X)
        rank = max(1, math.ceil(round((len(self.errors_) + 1) * coverage, 9)))
        if rank > len(self.errors_):
            raise ValueError(
                f"An interval with coverage {coverage:g} needs {math.ceil(round(coverage / (1 - coverage), 9)):,} "
                f"held-out rows, but the last training had {len(self.errors_):,}."
            )
        return middle - self.errors_[rank - 1], middle + self.errors_[rank - 1]

    def mc_dropout(self, X: Any, samples: int = 100) -> Array:
        """Predictions as (samples, rows), each from one member with dropout on. Their spread is the model's doubt."""
        return self._amounts(self._sampled_outputs(X, samples))

    def _amounts(self, outputs: Array) -> Array:
        amounts = self._targets.decoded(outputs)
        return amounts[..., 0] if self._targets.outputs == 1 else amounts

"""Neural networks for tables, as scikit-learn estimators."""

from ranvier.estimators.classifier import NeuralClassifier
from ranvier.estimators.columns import Column
from ranvier.estimators.encoder import TableEncoder
from ranvier.estimators.network import TableNetwork
from ranvier.estimators.regressor import NeuralRegressor

__all__ = ["Column", "NeuralClassifier", "NeuralRegressor", "TableEncoder", "TableNetwork"]

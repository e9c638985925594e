"""Optimizers, and schedules for their learning rates."""

# Everything imported here is the public interface.
# ruff: noqa: F401
# mypy: implicit-reexport

from ranvier.optim import lr_scheduler
from ranvier.optim.adam import Adam, Adamax, AdamW
from ranvier.optim.adaptive import Adadelta, Adagrad, RMSprop
from ranvier.optim.lbfgs import LBFGS
from ranvier.optim.optimizer import Optimizer
from ranvier.optim.sgd import SGD

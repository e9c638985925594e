"""Training a model, using it, judging it and looking inside it."""

from ranvier.training.backprop import BackpropStep, backprop_step
from ranvier.training.fitting import fit
from ranvier.training.history import History
from ranvier.training.layer_table import Summary, summary
from ranvier.training.objective import L1, L2, DivergenceError
from ranvier.training.prediction import mc_dropout, predict
from ranvier.training.run import Run
from ranvier.training.selection import Tuning, cross_validate, evaluate, tune_penalty
from ranvier.training.splits import Split, hold_out

__all__ = [
    "L1",
    "L2",
    "BackpropStep",
    "DivergenceError",
    "History",
    "Run",
    "Split",
    "Summary",
    "Tuning",
    "backprop_step",
    "cross_validate",
    "evaluate",
    "fit",
    "hold_out",
    "mc_dropout",
    "predict",
    "summary",
    "tune_penalty",
]

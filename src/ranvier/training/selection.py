"""Judging models and choosing between them, on data that they were not trained on."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ranvier.core.graph import Array
from ranvier.core.random import default_generator
from ranvier.nn import Module
from ranvier.report.table import Table, Tabular
from ranvier.training.batches import as_columns, labelled
from ranvier.training.fitting import fit
from ranvier.training.history import History
from ranvier.training.objective import L2, Loss, Metrics, Objective, Penalty, choose_loss, choose_metrics
from ranvier.training.probe import check_model
from ranvier.training.scoring import Scorer
from ranvier.training.splits import Split, folds_of


def evaluate(
    model: Module,
    x: Any,
    y: Any = None,
    *,
    loss: str | Loss | None = None,
    metrics: Metrics | None = None,
    compile: bool = True,
) -> dict[str, float]:
    """The mean loss and metrics of `model` on some data. The arguments are those of `fit`."""
    check_model(model)
    data = labelled(x, y, None, model)
    loss = choose_loss(loss, loss is None and data.has_labels)
    return Scorer(model, Objective(loss, choose_metrics(metrics, loss), False), compile)(data.batches())


def _trainer(build: Callable[[], Module], x: Any, y: Any, options: dict[str, Any]) -> Callable[..., Any]:
    """A function that trains a new model, with `options` for `fit` and any more that it is given."""
    if isinstance(build, Module):
        raise TypeError("Each training needs a new model. Pass a function that makes one, such as its class.")
    if options.get("checkpoint") is not None:
        raise ValueError("Several models are trained here, so they cannot share one checkpoint. Leave it out.")
    trained: list[Any] = []

    def train(**more: Any) -> tuple[Module, History]:
        model = build()
        check_model(model)
        if not set(trained).isdisjoint(model.parameters()):
            raise ValueError("The function gave layers that are already trained. Make all of them anew inside it.")
        trained[:] = [parameter for parameter in model.parameters() if parameter.requires_grad]
        arguments: dict[str, Any] = {"progress": False, **options, **more}
        return model, fit(model, x, y, **arguments)

    return train


def _final(history: History) -> dict[str, float]:
    """The figures of the weights that training ended with."""
    place = -1 if history.best_epoch is None else history["epoch"].index(history.best_epoch)
    return {name: values[place] for name, values in history.items()}


def cross_validate(
    build: Callable[[], Module], x: Any, y: Any, *, folds: Any = 5, groups: Any = None, **options: Any
) -> dict[str, Array]:
    """Train a new model from `build()` for each fold, and give each of the history's figures as an array by fold.

    `folds` is a number (shuffled and stratified, or keeping each of `groups` whole), "leave-one-out", or a
    scikit-learn splitter. `options` go to `fit`.
    """
    for name in ("validation", "patience"):
        if options.get(name) is not None:
            raise ValueError(f"{name} cannot be used here: a fold's score is fair only if it guided no choice.")
    train = _trainer(build, x, y, options)
    results = [train(validation=split)[1].last for split in folds_of(as_columns(y, "y")[0], folds, groups)]
    return {name: np.array([result[name] for result in results]) for name in results[0] if name not in ("epoch", "lr")}


@dataclass(frozen=True, repr=False)
class Tuning(Tabular):
    """The validation loss of each strength, the best strength, and the model refitted with it."""

    losses: dict[float, float]
    strength: float
    model: Module
    history: History

    @property
    def table(self) -> Table:
        rows = [(f"{s:g}", f"{loss:.4g}", "chosen" * (s == self.strength)) for s, loss in self.losses.items()]
        return Table("Penalty", ("Strength", "Validation loss", ""), rows, text_columns=0)


def tune_penalty(
    build: Callable[[], Module],
    x: Any,
    y: Any,
    strengths: Sequence[float] = (0, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1),
    *,
    penalty: Callable[[float], Penalty] = L2,
    validation: float | Split = 0.2,
    **options: Any,
) -> Tuning:
    """Find the strength with the lowest validation loss, then train a new model with it on all of `x` and `y`.

    Every trial has the same split and random numbers. With `patience`, the refit runs for the best trial's best
    number of epochs. `options` go to `fit`.
    """
    if not len(strengths):
        raise ValueError("strengths is empty. Give some to choose from, such as [0, 1e-4, 1e-3, 1e-2].")
    if not isinstance(validation, float | Split):
        raise ValueError(
            "The refit uses the validation rows too, so validation is a fraction or a hold_out(...) split."
        )
    train, stream = _trainer(build, x, y, options), default_generator.get_state()
    trials = {}
    for strength in map(float, strengths):
        default_generator.set_state(stream)
        trials[strength] = _final(train(penalty=penalty(strength), validation=validation)[1])
    best = min(trials, key=lambda strength: trials[strength]["val_loss"])
    default_generator.set_state(stream)
    epochs = math.ceil(trials[best]["epoch"])
    model, history = train(penalty=penalty(best), epochs=epochs, patience=None, monitor=None, maximize=None)
    return Tuning({strength: trial["val_loss"] for strength, trial in trials.items()}, best, model, history)

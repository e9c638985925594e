"""Judging models and choosing between them, on data that they were not trained on."""

import math
from collections.abc import Callable, Iterable, Sequence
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
from ranvier.training.probe import Snapshot, check_model, seeded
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


@dataclass(frozen=True)
class _Trainer:
    """Trains new models, here or in one of joblib's workers, with `options` for `fit`."""

    build: Callable[[], Module]
    x: Any
    y: Any
    options: dict[str, Any]

    def __post_init__(self) -> None:
        if isinstance(self.build, Module):
            raise TypeError("Each training needs a new model. Pass a function that makes one, such as its class.")
        if self.options.get("checkpoint") is not None:
            raise ValueError("Several models are trained here, so they cannot share one checkpoint. Leave it out.")
        with Snapshot():
            first, second = self.build(), self.build()
        check_model(first)
        if not set(first.parameters()).isdisjoint(p for p in second.parameters() if p.requires_grad):
            raise ValueError("The function gave layers that are already trained. Make all of them anew inside it.")

    def train(self, seed: int, **more: Any) -> tuple[Module, History]:
        with seeded(seed):
            model, arguments = self.build(), {"progress": False, **self.options, **more}
            return model, fit(model, self.x, self.y, **arguments)

    def history(self, trial: dict[str, Any]) -> History:
        return self.train(**trial)[1]

    def histories(self, trials: Iterable[dict[str, Any]], n_jobs: int | None) -> list[History]:
        from joblib import Parallel, delayed

        return Parallel(n_jobs)([delayed(self.history)(trial) for trial in trials])


def _seed() -> int:
    return int(default_generator.bits(()).item())


def cross_validate(
    build: Callable[[], Module],
    x: Any,
    y: Any,
    *,
    folds: Any = 5,
    groups: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> dict[str, Array]:
    """Train a new model from `build()` for each fold, and give each of the history's figures as an array by fold.

    `folds` is a number (shuffled and stratified, or keeping each of `groups` whole), "leave-one-out", or a
    scikit-learn splitter. `n_jobs` is joblib's, and changes no result. `options` go to `fit`.
    """
    for name in ("validation", "patience"):
        if options.get(name) is not None:
            raise ValueError(f"{name} cannot be used here: a fold's score is fair only if it guided no choice.")
    trainer = _Trainer(build, x, y, options)
    trials = [{"seed": _seed(), "validation": split} for split in folds_of(as_columns(y, "y")[0], folds, groups)]
    results = [history.last for history in trainer.histories(trials, n_jobs)]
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
    n_jobs: int | None = None,
    **options: Any,
) -> Tuning:
    """Find the strength with the lowest validation loss, then train a new model with it on all of `x` and `y`.

    Every trial has the same split and random numbers. With `patience`, the refit runs for the best trial's best
    number of epochs. `n_jobs` is joblib's, and `options` go to `fit`.
    """
    if not len(strengths):
        raise ValueError("strengths is empty. Give some to choose from, such as [0, 1e-4, 1e-3, 1e-2].")
    if not isinstance(validation, float | Split):
        raise ValueError(
            "The refit uses the validation rows too, so validation is a fraction or a hold_out(...) split."
        )
    trainer, seed = _Trainer(build, x, y, options), _seed()
    settings = [{"seed": seed, "penalty": penalty(float(strength)), "validation": validation} for strength in strengths]
    trials = {float(s): history.kept for s, history in zip(strengths, trainer.histories(settings, n_jobs))}
    best = min(trials, key=lambda strength: trials[strength]["val_loss"])
    epochs = math.ceil(trials[best]["epoch"])
    model, history = trainer.train(
        seed, penalty=penalty(best), epochs=epochs, patience=None, monitor=None, maximize=None
    )
    return Tuning({strength: trial["val_loss"] for strength, trial in trials.items()}, best, model, history)

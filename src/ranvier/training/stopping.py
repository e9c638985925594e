"""Early stopping: watching one figure, and keeping the weights with which it was best."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from ranvier.nn import Module
from ranvier.training.probe import Weights, copy_weights

_HIGHER_IS_BETTER = {"loss": False, "mse": False, "mae": False, "accuracy": True}


@dataclass(frozen=True)
class Monitor:
    """The figure that says which epoch was best."""

    name: str
    maximize: bool

    @classmethod
    def of(cls, name: str | None, maximize: bool | None, figures: Collection[str]) -> "Monitor":
        if name is None:
            name = "val_loss" if "val_loss" in figures else "loss"
        if name not in figures:
            hint = " Figures that start with val_ need validation=." if "val_loss" not in figures else ""
            raise ValueError(f"monitor is one of {list(figures)}, but got {name!r}.{hint}")
        if maximize is None and (maximize := _HIGHER_IS_BETTER.get(name.removeprefix("val_"))) is None:
            raise ValueError(f"Say whether a higher {name} is better: pass maximize=True or maximize=False.")
        return cls(name, maximize)


@dataclass
class Best:
    """The best epoch so far, and how many have gone by since."""

    score: float = math.inf  # Lower is better.
    epoch: float | None = None
    weights: Weights | None = None
    waited: int = 0

    def consider(self, figures: dict[str, float], monitor: Monitor, model: Module) -> None:
        score = -figures[monitor.name] if monitor.maximize else figures[monitor.name]
        if score < self.score:
            self.score, self.epoch, self.weights, self.waited = score, figures["epoch"], copy_weights(model), 0
        else:
            self.waited += 1

"""Measuring a model on data without training it."""

from collections.abc import Callable, Iterable

from ranvier.core.graph import Array
from ranvier.nn import Module
from ranvier.training.batches import Batch
from ranvier.training.objective import Objective
from ranvier.training.parallel import Alone
from ranvier.training.probe import Snapshot, in_mode
from ranvier.training.steps import flattened, runnable, scoring_step


class Scorer:
    """Gives the mean loss and metrics of batches, in evaluation mode. It leaves the random stream where it was."""

    def __init__(
        self, model: Module, objective: Objective, is_compiled: bool, prepare: Callable[[Array], Array] | None = None
    ) -> None:
        self.model, self.objective, self.prepare = model, objective, prepare
        self.step = flattened(scoring_step(model, objective), lambda step: runnable(step, model, is_compiled))
        self.latest: Batch | None = None

    def __call__(self, batches: Iterable[Batch], prefix: str = "", team: Alone | None = None) -> dict[str, float]:
        self.objective.reset()
        self.latest, team = None, team or Alone()
        with in_mode(self.model, training=False), Snapshot():
            for batch in team.own(batches):
                self.latest = batch if self.prepare is None else batch.with_first(self.prepare(batch.inputs[0]))
                self.step(*self.latest)
        if not team.any(self.latest is not None):
            raise ValueError("There are no examples to evaluate on.")
        team.add_up(self.objective.totals)
        return self.objective.means(prefix)

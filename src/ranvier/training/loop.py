"""The training loop: its epochs, its checkpoint, and how it ends."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from ranvier.core.errors import TraceError
from ranvier.core.random import default_generator
from ranvier.core.tensor import Tensor
from ranvier.io import FormatError, load
from ranvier.nn import Module
from ranvier.optim import Optimizer
from ranvier.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau
from ranvier.training.batches import Augmentation, Batch, Rows, Source
from ranvier.training.history import History
from ranvier.training.interrupt import DeferredInterrupt
from ranvier.training.objective import DivergenceError, Objective
from ranvier.training.parallel import Alone
from ranvier.training.probe import Snapshot, Weights, copy_weights
from ranvier.training.progress import Progress
from ranvier.training.scoring import Scorer
from ranvier.training.steps import Step
from ranvier.training.stopping import Best, Monitor
from ranvier.training.timetable import Timetable

Callback = Callable[[History], Any]

_STEPS_BETWEEN_COPIES = 500  # Of the weights, to go back to if an update ruins them.
_GENERATORS_AT_ONCE = 16


@dataclass
class Place:
    """How far training has come. The order of rows and their augmentation follow from this alone."""

    seed: int
    epoch: int = 0
    batch: int = 0
    lr: float = 0.0  # As the epoch began.
    streams: list[Tensor] = field(default_factory=list)  # A DataLoader's random streams, as the epoch began.

    def generators(self) -> Iterator[np.random.Generator]:
        """One to augment each remaining batch. Making them is far quicker without a step in between."""
        for first in itertools.count(self.batch + 1, _GENERATORS_AT_ONCE):
            numbers = range(first, first + _GENERATORS_AT_ONCE)
            yield from [np.random.default_rng((self.seed, self.epoch, number)) for number in numbers]


@dataclass(kw_only=True)
class Loop:
    """One call of `fit`, once its arguments have been understood."""

    model: Module
    optimizer: Optimizer
    objective: Objective
    step: Step
    is_compiled: bool
    data: Source
    augment: Augmentation | None
    scorer: Scorer
    validation: Source | None
    epochs: int
    scheduler: LRScheduler | None
    schedules_batches: bool
    monitor: Monitor
    patience: int | None
    callbacks: Sequence[Callback]
    timetable: Timetable
    checkpoint: Path | None
    identity: dict[str, Any]  # What must be the same for a checkpoint to be of this training.
    progress: Progress
    place: Place
    team: Alone

    def __post_init__(self) -> None:
        self.history, self.best, self.interrupt = History(), Best(), DeferredInterrupt(is_patient=self.team.size > 1)
        self.generators = self.data.generators or (default_generator,)
        self.is_between_steps = True  # Whether the state is whole, and so fit to be saved.
        self.shapes_seen: set[tuple[int, ...]] = set()
        self.steps = 0
        self.good_weights: Weights | None = None
        self.good_batch: Batch | None = None

    def run(self) -> History:
        with self.interrupt, self.team.failing_together():
            try:
                self._train()
            except KeyboardInterrupt:
                if self.is_between_steps:
                    self._save()
                raise
            self._check_weights()
            self._save()
            if self.place.batch:  # This part of an epoch is reported, but the checkpoint goes on from within it.
                share = self.place.batch / self.data.count if self.data.count else 1
                self._record(self._figures(self.place.epoch + share))
            if self.best.weights is not None:
                self.model.load_state_dict(self.best.weights)
            self.history.best_epoch, self.history.seconds = self.best.epoch, self.timetable.seconds
        self.progress.flush()
        if self.history.stopped:
            self.progress.say(f"Stopped early: {self.history.stopped}.")
        if self.best.epoch is not None:
            self.progress.say(f"Kept the weights of epoch {self.best.epoch:g}, with the best {self.monitor.name}.")
        return self.history

    def _train(self) -> None:
        while self.place.epoch < self.epochs and not self.history.stopped:
            if self.patience is not None and self.best.waited >= self.patience:
                self.history.stopped = "patience"
            elif (self.steps and self._is_late()) or not self._finishes_epoch():
                self.history.stopped = "time limit"
            else:
                self._close_epoch()

    def _is_late(self) -> bool:
        """Whether the time is up. This is also where a Ctrl-C that was put off takes effect."""
        is_late, is_interrupted = self.team.agreed(self.timetable.is_late(), self.interrupt.pending)
        if is_interrupted:
            raise KeyboardInterrupt
        return is_late

    def _batches(self) -> Iterator[Batch]:
        place, generators = self.place, self.data.generators
        if not place.batch:
            place.streams = [generator.get_state() for generator in generators]
            place.lr = float(self.optimizer.param_groups[0]["lr"])
            return self.data.batches((place.seed, place.epoch))
        # A DataLoader finds its place again by repeating the epoch's draws from the start.
        with Snapshot(streams=generators), self.interrupt.allowed():
            for generator, state in zip(generators, place.streams):
                generator.set_state(state)
            return self.data.batches((place.seed, place.epoch), place.batch)

    def _finishes_epoch(self) -> bool:
        place, count, timetable = self.place, self.data.count, self.timetable
        generators = place.generators()
        for batch in self._batches():
            if self.augment is not None:
                batch = batch.with_first(self.augment(batch.inputs[0], next(generators)))
            self._take_step(batch)
            if self._is_late() and place.batch != count:
                return False
            if timetable.is_time_to_show():
                done = place.epoch + place.batch / (count or math.inf)
                timetable.show(self.progress, done, self.objective.means()["loss"])
                timetable.foretell(self.progress, done)
            if self.checkpoint and timetable.is_time_to_save():
                self._save()
        if not place.batch:
            raise ValueError("The DataLoader gave no batches. Is it empty, or smaller than one batch with drop_last?")
        return True

    def _take_step(self, batch: Batch) -> None:
        weights = None if self.steps % _STEPS_BETWEEN_COPIES else copy_weights(self.model)
        self.is_between_steps = False
        try:
            if batch.inputs[0].shape in self.shapes_seen:
                self.step(*batch)
            else:
                self._take_first_step(batch)
        except DivergenceError as error:
            self._diverged(f"{error} in epoch {self.place.epoch + 1}, batch {self.place.batch + 1}", batch)
        self.good_batch, self.good_weights = batch, weights or self.good_weights
        self.steps += 1
        self.place.batch += 1
        if self.schedules_batches:
            self.scheduler.step()  # type: ignore[union-attr]
        self.is_between_steps = True

    def _take_first_step(self, batch: Batch) -> None:
        """A new shape is compiled first, which is too long a wait for Ctrl-C."""
        self.shapes_seen.add(batch.inputs[0].shape)
        if not self.is_compiled:
            self.step(*batch)
            return
        before = self.objective.totals.tolist()
        try:
            with self.interrupt.allowed():
                self.step(*batch)
        except TraceError as error:
            error.add_note("rv.fit(..., compile=False) trains without compiling.")
            raise
        except KeyboardInterrupt:
            # A compiled step happens wholly or not at all, but a DataLoader has already drawn for this batch.
            self.is_between_steps = isinstance(self.data, Rows) and self.objective.totals.tolist() == before
            raise

    def _figures(self, epoch: float) -> dict[str, float]:
        figures = {"epoch": epoch, "lr": self.place.lr} | self.objective.means()
        if self.validation is not None:
            try:
                with self.interrupt.allowed():
                    figures |= self.scorer(self.validation.batches(), "val_", self.team)
            except DivergenceError as error:
                self._diverged(f"{error} on the validation data after epoch {epoch:g}", self.scorer.latest)
        return figures

    def _record(self, figures: dict[str, float]) -> None:
        self.history.add(figures)
        if self.patience is not None:
            self.best.consider(figures, self.monitor, self.model)
        self.progress.epoch_ended(figures)

    def _close_epoch(self) -> None:
        figures = self._figures(self.place.epoch + 1)
        self.is_between_steps = False
        self._record(figures)
        if isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step(figures[self.monitor.name])
        elif self.scheduler is not None and not self.schedules_batches:
            self.scheduler.step()
        self.objective.reset()
        self.place.epoch, self.place.batch = self.place.epoch + 1, 0
        self.is_between_steps = True
        for callback in self.callbacks:
            with self.interrupt.allowed():
                answer = callback(self.history)
            if self.team.any(answer is True or answer is np.True_):
                self.history.stopped = "callback"
        if self.place.epoch == 1 or self.timetable.is_time_to_save():
            self._save()

    # When numbers stop being finite

    def _has_finite_weights(self) -> bool:
        return all(np.isfinite(parameter.detach().numpy()).all() for parameter in self.model.parameters())

    def _check_weights(self) -> None:
        """The last update has no loss after it to give it away."""
        if not self._has_finite_weights():
            self._diverged(f"Some weights are not finite after step {self.steps}", None)

    def _diverged(self, where: str, batch: Batch | None) -> NoReturn:
        """Stop with an explanation, and with weights that still work."""
        kept = "The weights are as they were before this batch."
        # A step that finds a bad loss changes nothing, but the update before it may have done the damage.
        if self.good_weights and self.good_batch and not (self._has_finite_weights() and self._passes(self.good_batch)):
            self.model.load_state_dict(self.good_weights)
            self.optimizer.state.clear()
            copied = self.steps - (self.steps - 1) % _STEPS_BETWEEN_COPIES
            kept = f"The weights were put back to those before step {copied} of {self.steps}, whose loss was finite."
        if batch is not None and not batch.is_finite:
            cause = "The data holds NaN or infinite values: fill them in, or leave out their rows."
        else:
            cause = "Lower the learning rate, scale the inputs or pass clip_norm=, and look for a log or root of 0."
        raise DivergenceError(f"{where}. {kept}\n{cause}") from None

    def _passes(self, batch: Batch) -> bool:
        try:
            self.scorer([batch])
        except DivergenceError:
            return False
        return True

    # The checkpoint

    def _save(self) -> None:
        if self.checkpoint is not None:
            self.timetable.save(self._state, self.checkpoint)

    def _state(self) -> dict[str, Any]:
        self._check_weights()
        return {
            "training": self.identity,
            "model": dict(self.model.state_dict()),
            "optimizer": self.optimizer.state_dict(),
            "scheduler": self.scheduler and self.scheduler.state_dict(),
            "streams": [generator.get_state() for generator in self.generators],
            "place": vars(self.place),
            "totals": self.objective.totals.clone(),
            "best": vars(self.best),
            "history": dict(self.history),
        }

    def resume(self) -> None:
        """Go on from the checkpoint, if there is one."""
        path = self.checkpoint
        state = self.team.from_first(load(path) if path and path.exists() else ...)
        if state is ...:
            return
        if not isinstance(state, dict) or not isinstance(state.get("training"), dict):
            raise ValueError(f"{path} is not a checkpoint that rv.fit wrote. Read a saved model with rv.load.")
        for name, value in self.identity.items():
            if (saved := state["training"].get(name)) != value:
                raise ValueError(
                    f"{path} is of another training: its {name} was {saved!r:.200}, and is now {value!r:.200}.\n"
                    "Resume with the arguments that it began with, or choose another checkpoint."
                )
        try:
            self._restore(state)
        except (LookupError, TypeError, AttributeError) as error:
            raise FormatError.damaged(path, error) from error
        self.progress.say(f"Resuming at epoch {self.place.epoch + 1}, batch {self.place.batch + 1}.")

    def _restore(self, state: dict[str, Any]) -> None:
        try:
            self.model.load_state_dict(state["model"])
        except RuntimeError as error:
            raise FormatError(f"{self.checkpoint} is of another model. {error}") from None
        self.optimizer.load_state_dict(state["optimizer"])
        if self.scheduler is not None:
            self.scheduler.load_state_dict(state["scheduler"])
        for generator, stream in zip(self.generators, state["streams"]):
            generator.set_state(stream)
        self.objective.totals.copy_(state["totals"])
        self.place, self.history = Place(**state["place"]), History(state["history"])
        self.best = Best(**state["best"]) if self.patience is not None else Best()
        self.timetable.resume(state)

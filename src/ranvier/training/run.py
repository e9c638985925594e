"""One run of a command that trains, from its seed to its folder of results."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic

from ranvier.core.random import manual_seed
from ranvier.io import load, save
from ranvier.nn import Module
from ranvier.report.console import show
from ranvier.report.folder import RunFolder, Settings
from ranvier.report.page import Picture, Section, write_report
from ranvier.report.table import Table
from ranvier.settings import set_default_device
from ranvier.training.fitting import fit
from ranvier.training.history import History
from ranvier.training.objective import DivergenceError
from ranvier.training.practice import Learner, practise


class Run(Generic[Settings]):
    """Gives `--seed`, `--out`, `--time-limit`, `--resume` and `--device` the same meaning in every command.

    Read the settings back from `settings`: those of a resumed run are the ones that it began with.
    """

    def __init__(self, system: str, settings: Settings) -> None:
        self.folder = RunFolder(system, settings)
        self.settings, self.history = self.folder.settings, History()
        manual_seed(self.settings.seed)
        if self.settings.device:
            set_default_device(self.settings.device)

    show = staticmethod(show)

    def fit(self, model: Module, x: Any, y: Any = None, *, keep: Module | None = None, **options: Any) -> History:
        """`rv.fit` with the run's checkpoint and time limit. The model is saved even if training is interrupted.

        `keep` is the part of the model to save, if not all of it.
        """
        keep = model if keep is None else keep
        limit = self.settings.time_limit
        with self._training(keep) as checkpoint:
            try:
                self.history = fit(model, x, y, checkpoint=checkpoint, resume=True, time_limit=limit, **options)
            except KeyboardInterrupt:
                # Only the checkpoint is sure to be whole: the model may be half updated, or not yet resumed.
                if checkpoint.exists():
                    state = load(checkpoint)
                    model.load_state_dict(state["best"]["weights"] or state["model"])
                    self.history = History(state["history"])
                raise
        return self.history

    def practise(self, learner: Learner, keep: Module) -> History:
        """As `fit`, for a learner that makes its own data. `keep` is the model to save."""
        with self._training(keep) as checkpoint:
            practise(learner, self.history, checkpoint, self.settings.time_limit)
        return self.history

    @contextmanager
    def _training(self, keep: Module) -> Iterator[Path]:
        """Claim the folder, give the checkpoint's path, and record how training ended."""
        folder = self.folder
        folder.require_checkpoint()
        folder.claim()
        try:
            yield folder.checkpoint
        except DivergenceError:
            folder.record("diverged", history={}, metrics={})
            raise
        except KeyboardInterrupt as interrupt:
            save(keep, folder.model)
            folder.record("interrupted", history=self.history, metrics={})
            interrupt.add_note(f"Saved in {folder.path}. {self._how_to_resume}")
            raise
        save(keep, folder.model)

    @property
    def _how_to_resume(self) -> str:
        return f"Go on with: {self.folder.resume_flags}"

    @property
    def is_cut_short(self) -> bool:
        return self.history.stopped == "time limit"

    def curves(self) -> Picture:
        from ranvier.report.sections import curves

        return curves(self.history, self.history.best_epoch)

    def record(self, metrics: dict[str, float], results: Table) -> None:
        """Write result.json and show the results. This comes before the report, which takes a while to draw."""
        status = "time limit" if self.is_cut_short else "finished"
        self.folder.record(status, seconds=round(self.history.seconds, 2), history=self.history, metrics=metrics)
        self.show(results)

    def report(self, title: str, sections: Sequence[Section]) -> None:
        """Write report.html, with the settings after `sections`."""
        rows = [(name, str(value)) for name, value in self.folder.recorded_settings.items() if value not in (None, [])]
        warnings = [f"The time limit cut training short. {self._how_to_resume}"] if self.is_cut_short else []
        write_report(self.folder.report, title, [*warnings, *sections, Table("Settings", ("Name", "Value"), rows)])
        self.show(f"The model, result.json and report.html are in {self.folder.path}", *warnings)

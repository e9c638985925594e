"""The loop for a learner that makes its own data as it goes, as an agent does: checkpoints, progress and stopping."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from ranvier.io import FormatError, load
from ranvier.training.history import History
from ranvier.training.interrupt import DeferredInterrupt
from ranvier.training.progress import progress_for
from ranvier.training.timetable import Timetable


class Learner(Protocol):
    epochs: int  # In all.
    done: float  # Epochs so far. It is `epochs` once there is nothing left to do.

    @property
    def loss(self) -> float: ...

    def advance(self, poll: Callable[[], None]) -> dict[str, float] | None:
        """Do a little work, and give the figures of an epoch if it ends one.

        Long work must call `poll` often, which may raise. It does so only where the state is fit to be saved.
        """

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class _TimeIsUp(Exception):
    pass


def practise(learner: Learner, history: History, checkpoint: Path, time_limit: float | None) -> None:
    """Advance the learner, from the checkpoint if there is one, and fill `history`."""
    timetable, interrupt = Timetable(time_limit), DeferredInterrupt()

    def state() -> dict[str, Any]:
        return {"learner": learner.state_dict(), "history": dict(history)}

    def poll() -> None:
        if interrupt.pending or timetable.is_late():
            history.stopped = "time limit"
            raise _TimeIsUp

    # A Ctrl-C is raised as this block ends. It waits for the resuming too, or an untrained model would be saved.
    with interrupt, progress_for(learner.epochs, True) as progress:
        if checkpoint.exists():
            _resume(learner, history, timetable, checkpoint)
        with suppress(_TimeIsUp):
            while learner.done < learner.epochs:
                poll()
                if figures := learner.advance(poll):
                    history.add(figures)
                    progress.epoch_ended(figures)
                    timetable.foretell(progress, learner.done)  # Within an epoch, games end in bursts.
                if timetable.is_time_to_show():
                    timetable.show(progress, learner.done, learner.loss)
                if timetable.is_time_to_save():
                    timetable.save(state, checkpoint)
        history.seconds = timetable.seconds
        timetable.save(state, checkpoint)


def _resume(learner: Learner, history: History, timetable: Timetable, checkpoint: Path) -> None:
    state = load(checkpoint)
    try:
        learner.load_state_dict(state["learner"])
        history.update(state["history"])
        timetable.resume(state)
    except (LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise FormatError.damaged(checkpoint, error) from error

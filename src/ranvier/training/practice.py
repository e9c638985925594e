"""The loop for a learner that makes its own data as it goes, as an agent does: checkpoints, progress and stopping."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from ranvier.io import load, save
from ranvier.training.history import History
from ranvier.training.interrupt import DeferredInterrupt
from ranvier.training.progress import progress_for

_SECONDS_BETWEEN_CHECKPOINTS = 60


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
    started = saved_at = time.monotonic()
    deadline, next_showing, interrupt = started + (time_limit or math.inf), 0.0, DeferredInterrupt()
    if checkpoint.exists():
        state = load(checkpoint)
        learner.load_state_dict(state["learner"])
        history.update(state["history"])
        started -= state["seconds"]

    def keep() -> None:
        history.seconds = time.monotonic() - started
        save({"learner": learner.state_dict(), "history": dict(history), "seconds": history.seconds}, checkpoint)

    def poll() -> None:
        if interrupt.pending or time.monotonic() >= deadline:
            history.stopped = "time limit"
            raise _TimeIsUp

    with interrupt, progress_for(learner.epochs, True) as progress:  # A Ctrl-C is raised as this block ends.
        with suppress(_TimeIsUp):
            while learner.done < learner.epochs:
                poll()
                if figures := learner.advance(poll):
                    history.add(figures)
                    progress.epoch_ended(figures)
                if (now := time.monotonic()) >= next_showing:
                    progress.advance(learner.done, learner.loss)
                    progress.foretell(learner.done, deadline)
                    next_showing = now + progress.interval
                if now - saved_at >= _SECONDS_BETWEEN_CHECKPOINTS:
                    keep()
                    saved_at = time.monotonic()
        keep()

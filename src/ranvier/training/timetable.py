"""The clock of a training: its deadline, and when to show progress and to write a checkpoint."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ranvier.io import save
from ranvier.training.progress import Progress

# So that short epochs and large models do not spend their time waiting for the disk.
_SECONDS_BETWEEN_CHECKPOINTS, _SHARE_FOR_CHECKPOINTS = 5, 0.01


class Timetable:
    """The time limit counts from the moment that this is made."""

    def __init__(self, time_limit: float | None) -> None:
        self._started = time.monotonic()
        self._deadline = self._started + (math.inf if time_limit is None else time_limit)
        self._next_showing, self._next_saving = -math.inf, self._started + _SECONDS_BETWEEN_CHECKPOINTS

    @property
    def seconds(self) -> float:
        """Over all resumptions."""
        return time.monotonic() - self._started

    def resume(self, checkpoint: dict[str, Any]) -> None:
        self._started -= checkpoint["seconds"]

    def is_late(self) -> bool:
        return time.monotonic() >= self._deadline

    def is_time_to_show(self) -> bool:
        return time.monotonic() >= self._next_showing

    def is_time_to_save(self) -> bool:
        return time.monotonic() >= self._next_saving

    def show(self, progress: Progress, done: float, loss: float) -> None:
        progress.advance(done, loss)
        self._next_showing = time.monotonic() + progress.interval

    def foretell(self, progress: Progress, done: float) -> None:
        progress.foretell(done, self._deadline)

    def save(self, state: Callable[[], dict[str, Any]], path: Path) -> None:
        began = time.monotonic()
        save(state() | {"seconds": self.seconds}, path)
        now = time.monotonic()
        self._next_saving = now + max(_SECONDS_BETWEEN_CHECKPOINTS, (now - began) / _SHARE_FOR_CHECKPOINTS)

"""Progress to suit its place: a live bar in a terminal, a rewritten line in a notebook, plain lines in a log."""

import sys
import time
from typing import Self

from ranvier.report.table import printable

_SECONDS_TO_JUDGE_PACE = 3


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 6000 else f"{seconds / 3600:.1f} hours"


class Progress:
    """Shows nothing, and defines what the others are told."""

    interval = float("inf")  # Seconds between calls to `advance`.

    def __init__(self, epochs: int) -> None:
        self.epochs = epochs
        self.started = self.last_line = time.monotonic()
        self.held_back: dict[str, float] | None = None
        self._first: tuple[float, float] | None = None  # The time and the epochs done, once compiling is over.
        self._has_foretold = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()

    def flush(self) -> None:
        """Show the latest epoch's line, if that has not been done."""
        if figures := self.held_back:
            self.held_back, self.last_line = None, time.monotonic()
            values = [f"{printable(name)} {x:.4g}" for name, x in figures.items() if name not in ("epoch", "lr")]
            epoch, seconds = round(figures["epoch"], 2), self.last_line - self.started
            self.say("  ".join([f"epoch {epoch:.10g}/{self.epochs}", *values, f"{seconds:.1f} s"]))

    def say(self, line: str) -> None:
        """Show a line that stays."""

    def advance(self, done: float, loss: float) -> None:
        """Show that `done` epochs, with a fraction, are over."""

    def foretell(self, done: float, deadline: float) -> None:
        """Say once how long the rest should take, from the pace of the first seconds."""
        now = time.monotonic()
        began, before = self._first = self._first or (now, done)
        if not self._has_foretold and now - began >= _SECONDS_TO_JUDGE_PACE and done > before:
            self._has_foretold = True
            seconds = min((self.epochs - done) * (now - began) / (done - before), deadline - now)
            self.say(f"At this pace, training will take about {duration(seconds)} more.")

    def epoch_ended(self, figures: dict[str, float]) -> None:
        """Give an epoch its line, though of very many short epochs only some."""
        if figures["epoch"] == 1:  # Its last batch and its validation were compiled, which says nothing of the pace.
            self._first = None
        self.held_back = figures
        if figures["epoch"] % (self.epochs // 50 or 1) == 0 or time.monotonic() - self.last_line > 10:
            self.flush()

    def _status(self, done: float, loss: float) -> str:
        return f"epoch {min(int(done) + 1, self.epochs)}/{self.epochs}  {done % 1:4.0%}  loss {loss:.4g}"


class _Log(Progress):
    interval = 1

    def say(self, line: str) -> None:
        print(line, file=sys.stderr, flush=True)

    def advance(self, done: float, loss: float) -> None:
        if time.monotonic() - self.last_line > 30:
            self.last_line = time.monotonic()
            self.say(self._status(done, loss))


class _Notebook(Progress):
    """Writes to standard output, since a notebook shows standard error as a warning."""

    interval = 0.25
    _width = 0

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        print(" " * self._width, end="\r", flush=True)

    def say(self, line: str) -> None:
        print(line.ljust(self._width), flush=True)

    def advance(self, done: float, loss: float) -> None:
        line = self._status(done, loss).ljust(self._width)
        self._width = len(line)
        print(line, end="\r", flush=True)


class _Terminal(Progress):
    interval = 0.2

    def __enter__(self) -> Self:
        from rich import console, progress

        # It is redrawn from the training loop: a thread of its own would take turns at the interpreter with it.
        self.bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TimeRemainingColumn(),
            console=console.Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )
        self.task = self.bar.add_task("starting", total=self.epochs)
        self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self.bar.stop()

    def say(self, line: str) -> None:
        self.bar.console.print(line, markup=False, highlight=False, emoji=False)

    def advance(self, done: float, loss: float) -> None:
        self.bar.update(self.task, completed=done, description=self._status(done, loss), refresh=True)


def progress_for(epochs: int, wanted: bool) -> Progress:
    if not wanted:
        return Progress(epochs)
    from rich.console import Console

    console = Console(stderr=True)
    return (_Notebook if console.is_jupyter else _Terminal if console.is_interactive else _Log)(epochs)

"""Making Ctrl-C wait for the end of a step, so that what is saved is never half of one."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self


class DeferredInterrupt:
    """While entered, a first Ctrl-C only sets `pending`. A second one is raised at once.

    With `is_patient`, the first waits even where it is `allowed`: ranks must all stop at the same step.
    """

    def __init__(self, is_patient: bool = False) -> None:
        self._is_patient = is_patient
        self.pending = self._is_allowed = self._is_installed = False

    def __enter__(self) -> Self:
        # Only the main thread gets signals, and a program with a handler of its own keeps it.
        is_main = threading.current_thread() is threading.main_thread()
        self._is_installed = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if self._is_installed:
            signal.signal(signal.SIGINT, self._handle)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._is_installed:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if kind is None and self.pending:
            raise KeyboardInterrupt

    def _handle(self, *_: object) -> None:
        if self.pending or self._is_allowed:
            raise KeyboardInterrupt
        self.pending = True

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """Let Ctrl-C through, for work that may be long and can be done again."""
        self._is_allowed = not self._is_patient
        try:
            if self.pending and self._is_allowed:
                raise KeyboardInterrupt
            yield
        finally:
            self._is_allowed = False

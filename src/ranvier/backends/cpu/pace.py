"""Whether a short program runs faster shared among threads or alone. The results are the same either way.

It depends on how far apart the system has put the threads, which changes while a process runs: between two chiplets,
handing over a tile can take longer than computing it.
"""

from __future__ import annotations

import math

_TRIAL_CALLS = 12  # Enough for a worker to wake and for the data to move to it.
_STEADY_CALLS = {True: 2000, False: 300}  # Sharing is tried again soon, since a worker that slept may wake closer by.


class Pace:
    def __init__(self) -> None:
        self.shares = True
        self.untimed = 0  # Calls to go before the next trial.
        self._fastest: dict[bool, float] = {}
        self._timed = 0

    def note(self, seconds: float) -> None:
        """Take the time of a call made while `untimed` was 0."""
        self._fastest[self.shares] = min(seconds, self._fastest.get(self.shares, math.inf))
        self._timed += 1
        if self._timed == _TRIAL_CALLS:
            self.shares = not self.shares
        elif self._timed == 2 * _TRIAL_CALLS:
            self.shares = self._fastest[True] < self._fastest[False]
            self.untimed, self._fastest, self._timed = _STEADY_CALLS[self.shares], {}, 0

"""One library's step on one workload, ready to run, and how it is timed."""

import itertools
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

# Steps are timed in blocks this long, so that a sample includes the occasional stall and JAX can queue its calls.
BLOCK_SECONDS = 0.02


@dataclass
class Job:
    step: Callable[..., Any]
    arguments: Sequence[Sequence[Any]]  # For each argument of the step, the values that it takes in turn.
    read: Callable[[Any], np.ndarray] = np.asarray  # Waits for a step's result.
    activate: Callable[[], object] = lambda: None  # Applies settings that are global to the library.

    def __post_init__(self) -> None:
        self.batches: Iterable[tuple[Any, ...]] = zip(*map(itertools.cycle, self.arguments))

    def first_results(self) -> np.ndarray:
        """The results of three steps on one batch. The losses fall, so they check the gradients and update too."""
        self.activate()
        batch = [values[0] for values in self.arguments]
        return np.array([self.read(self.step(*batch)) for _ in range(3)])

    def run(self, steps: int) -> float:
        """The mean seconds that the next steps take."""
        self.activate()
        step, start = self.step, time.perf_counter()
        for batch in itertools.islice(self.batches, steps):
            result = step(*batch)
        self.read(result)
        return (time.perf_counter() - start) / steps

    def sample(self, seconds: float) -> list[float]:
        """Seconds a step, for each block that fits in the time, after a warm-up."""
        steps = 1
        while self.run(steps) * steps < BLOCK_SECONDS:
            steps *= 2
        deadline = time.perf_counter() + seconds
        samples = [self.run(steps)]
        while time.perf_counter() < deadline:
            samples.append(self.run(steps))
        return samples

"""Timing libraries side by side: a trial of each one's modes, a check that they agree, then alternating rounds."""

import statistics
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from benchmarks import measure
from benchmarks.process import Child, Failure
from benchmarks.settings import Settings
from benchmarks.sides import Task
from benchmarks.workloads import Workload

ROUND_SECONDS, LONGEST_TRIAL_SECONDS = 0.25, 300


@dataclass(frozen=True)
class Entrant:
    title: str
    library: str
    task: Task = "train"


@dataclass
class Trial:
    """What each of a library's modes took and computed, by the mode's description."""

    times: dict[str, float] = field(default_factory=dict)
    results: dict[str, np.ndarray] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def best(self) -> str:
        return min(self.times, key=self.times.__getitem__)


@dataclass
class Result:
    """One workload's median seconds a step, and the trials behind them, by entrant's title. Or why there are none."""

    workload: Workload
    seconds: dict[str, float] = field(default_factory=dict)
    trials: dict[str, Trial] = field(default_factory=dict)
    failure: str | None = None


def race(
    workloads: Sequence[Workload],
    entrants: Sequence[Entrant],
    settings: Settings,
    environment: Mapping[str, str] | None = None,
) -> Iterator[Result]:
    entrants = [entrant for entrant in entrants if settings.runs(entrant.library)]
    with ExitStack() as stack:
        libraries = {entrant.library for entrant in entrants}
        children = {library: stack.enter_context(Child(environment)) for library in libraries}
        for workload in workloads:
            try:
                yield _run(workload, {entrant: children[entrant.library] for entrant in entrants}, settings)
            except Failure as failure:
                yield Result(workload, failure=str(failure))
                for child in children.values():
                    child.restart()


def _trial(workload: Workload, entrant: Entrant, child: Child, settings: Settings, failures: dict[str, str]) -> Trial:
    trial = Trial(failures=failures)
    child.call(measure.begin_trial, entrant.library, workload, entrant.task)
    while mode := child.call(measure.next_mode, entrant.task):
        if mode in failures or (mode.startswith("torch.compile") and not settings.torch_compile):
            continue
        try:
            trial.times[mode], results = child.call(measure.try_mode, entrant.task, seconds=LONGEST_TRIAL_SECONDS)
        except Failure as failure:
            if not trial.times:
                raise Failure(f"{entrant.title}: {failure}") from None
            # A peer keeps its other modes. PyTorch crashes or hangs on some channels-last strided 1x1 convolutions.
            child.restart()
            return _trial(workload, entrant, child, settings, failures | {mode: str(failure)})
        if results is not None:
            trial.results[mode] = results
    return trial


def _run(workload: Workload, children: dict[Entrant, Child], settings: Settings) -> Result:
    trials = {entrant.title: _trial(workload, entrant, child, settings, {}) for entrant, child in children.items()}
    computed = {f"{title} ({mode})": values for title in trials for mode, values in trials[title].results.items()}
    check_agreement(computed, rounding=1e-2 if any(entrant.task == "bfloat16" for entrant in children) else 1e-4)
    samples: dict[str, list[float]] = {title: [] for title in trials}
    for _ in range(settings.rounds):
        for entrant, child in children.items():
            samples[entrant.title] += child.call(measure.sample, entrant.task, ROUND_SECONDS)
    seconds = {title: statistics.median(values) for title, values in samples.items()}
    print(workload.name, *(f"{title} {1e3 * seconds[title]:.4g} ms" for title in seconds), sep="  ", file=sys.stderr)
    return Result(workload, seconds, trials)


def check_agreement(computed: Mapping[str, np.ndarray], rounding: float = 1e-4) -> None:
    """Raise `Failure` unless all the results of three steps are those of the first entry."""
    (first, expected), *others = computed.items()
    # Adam turns the rounding error of a tiny gradient into a full step, so a loss may be off by 1% of its change.
    tolerance = rounding * np.abs(expected).max() + 0.01 * np.maximum.accumulate(np.abs(expected - expected[0]))
    for name, values in others:
        if values.shape != expected.shape or not (np.abs(values - expected) <= tolerance).all():
            raise Failure(f"{first} gives {expected.ravel()[:3]}, but {name} gives {values.ravel()[:3]}.")

"""The measurements, as functions that run in a library's own process."""

import importlib
import re
import statistics
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.job import Job
from benchmarks.process import cpu_use, settle
from benchmarks.sides import Task
from benchmarks.workloads import Workload

TRIAL_SECONDS = 0.15

_trials: dict[Task, "_Trial"] = {}


def _side(library: str) -> ModuleType:
    return importlib.import_module(f"benchmarks.sides.{library}")


class _Trial:
    """A walk through a library's modes that keeps the fastest job."""

    fastest: Job

    def __init__(self, library: str, workload: Workload, task: Task) -> None:
        self.side, self.workload, self.task = _side(library), workload, task
        self.times: dict[Any, float] = {}
        self.modes = self.side.modes(workload, task, self.times)
        self.mode = None


def begin_trial(library: str, workload: Workload, task: Task) -> None:
    _trials[task] = _Trial(library, workload, task)


def next_mode(task: Task) -> str | None:
    """Move on to the next mode and describe it, so that the parent knows which one to blame for a crash."""
    trial = _trials[task]
    trial.mode = next(trial.modes, None)
    return None if trial.mode is None else str(trial.mode)


def try_mode(task: Task) -> tuple[float, np.ndarray | None]:
    """The mode's seconds a step, and its first results if they can be compared with another library's."""
    trial = _trials[task]
    job = trial.side.prepare(trial.workload, task, trial.mode)
    results: np.ndarray | None = job.first_results()
    if trial.workload.dropout and task != "predict":
        # Each library draws its own masks, so its plainest mode is checked without dropout instead.
        without = replace(trial.workload, dropout=False)
        results = None if trial.times else trial.side.prepare(without, task, trial.mode).first_results()
    seconds = trial.times[trial.mode] = statistics.median(job.sample(TRIAL_SECONDS))
    if seconds == min(trial.times.values()):
        trial.fastest = job
    settle()
    return seconds, results


def sample(task: Task, seconds: float) -> list[float]:
    samples = _trials[task].fastest.sample(seconds)
    settle()
    return samples


def count_modes(library: str, workload: Workload, task: Task) -> int:
    return len(list(_side(library).modes(workload, task, {})))


def _job(library: str, workload: Workload, task: Task = "train", mode: int = 0) -> Job:
    side = _side(library)
    return side.prepare(workload, task, list(side.modes(workload, task, {}))[mode])


def first_step(library: str, workload: Workload) -> float:
    job = _job(library, workload)
    settle()
    return job.run(1)


def idle_cpu(library: str, workload: Workload) -> float:
    """The share of a core that is used in the second after the last step."""
    _job(library, workload).run(10)
    return cpu_use(1.0)


def _megabytes(name: str) -> float:
    return int(re.findall(rf"{name}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) / 1024


def peak_memory(library: str, workload: Workload, task: Task = "train", mode: int = 0) -> float:
    """The most megabytes that the model, its batches and five steps add to the process, after the imports."""
    _side(library)
    after_imports = _megabytes("VmRSS")
    _job(library, workload, task, mode).run(5)
    return _megabytes("VmHWM") - after_imports


def resident_sizes(workload: Workload, checkpoints: list[int]) -> list[float]:
    """Ranvier's megabytes after each of these numbers of steps."""
    job, sizes = _job("ranvier", workload), []
    for done, due in zip([0, *checkpoints], checkpoints):
        job.run(due - done)
        sizes.append(_megabytes("VmRSS"))
    return sizes


def explain(workload: Workload, task: Task) -> str:
    job = _job("ranvier", workload, task)
    job.run(1)
    seconds = statistics.median(job.sample(0.5))
    return f"{workload}\n{job.step.explain()}\nMedian step: {seconds * 1e3:.4g} ms"

"""Repeating a trial over seeds. A trial is a function that returns its measurements in a dict."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

import ranvier as rv
from ranvier.core.graph import Array

Runs = dict[str, dict[Any, Array]]  # runs[measurement][condition] has a row for each seed.


def repeat(trial: Callable[[], Mapping[str, Any]], seeds: int) -> dict[str, Array]:
    """Each measurement with a row for each seed, counting up from the study's own."""
    first, results = rv.initial_seed(), []
    for seed in range(first, first + seeds):
        rv.manual_seed(seed)
        results.append(trial())
    rv.manual_seed(first)
    return {name: np.array([result[name] for result in results]) for name in results[0]}


def compare(trial: Callable[[Any], Mapping[str, Any]], conditions: Iterable[Any], seeds: int) -> Runs:
    """Repeat `trial(condition)` for each condition. All get the same seeds, so their rows can be compared in pairs."""
    runs: Runs = {}
    for condition in conditions:
        for name, values in repeat(partial(trial, condition), seeds).items():
            runs.setdefault(name, {})[condition] = values
    return runs


def generator() -> np.random.Generator:
    """NumPy's random numbers, drawn from the present seed."""
    return np.random.default_rng(rv.randint(2**31, (2,)).tolist())


def along(values: Mapping[Any, Array]) -> Array:
    """One measurement as (seeds, conditions), to plot against the conditions."""
    return np.stack(list(values.values()), 1)

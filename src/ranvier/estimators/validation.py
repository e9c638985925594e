"""Which rows judge the training, and which members of the ensemble they are hidden from."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ranvier.core.graph import Array
from ranvier.training.splits import hold_out, strata

EVERY_MEMBER, NO_MEMBER = -1, -2

_FEWEST_ROWS = 20  # With fewer, validation would be noise, and would cost rows that training needs.
_MOST_ROTATED = 8_000  # With more, a tenth is enough to judge by and is hardly missed.
_MOST_HELD_OUT = 20_000  # More would not choose a better epoch.


class Validation(NamedTuple):
    hidden_from: Array  # For each row, a member's number, EVERY_MEMBER or NO_MEMBER.
    description: str


def unvalidated(rows: int) -> Validation:
    return Validation(np.full(rows, NO_MEMBER), "No rows were held out.")


def planned(
    weights: Array, labels: Array | None, groups: Any, fraction: float | None, by_time: bool, members: int, seed: int
) -> Validation:
    """The plan for the rows that weigh anything. Class `labels` are kept in proportion."""
    rows, hidden_from = np.flatnonzero(weights), np.full(len(weights), NO_MEMBER)
    labels = np.zeros(len(rows)) if labels is None else labels[rows]
    groups = None if groups is None else _group_numbers(groups, len(weights))[rows]
    is_free = fraction is None and not by_time and groups is None
    if fraction == 0 or (is_free and len(rows) < _FEWEST_ROWS):
        return unvalidated(len(weights))
    if is_free and members >= 4 and len(rows) <= _MOST_ROTATED:
        hidden_from[rows] = _dealt(labels, members, seed)
        return Validation(hidden_from, f"Each of {members} networks was validated on its own 1/{members} of the rows.")
    if fraction is None:
        fraction = 0.2 if len(rows) <= _MOST_ROTATED else min(0.1, _MOST_HELD_OUT / len(rows))
    held = rows[hold_out(labels, fraction, groups=groups, by_time=by_time, seed=seed).validation]
    hidden_from[held] = EVERY_MEMBER
    how = "the last ones" if by_time else "at random" if groups is None else "in whole groups"
    return Validation(hidden_from, f"{len(held):,} of {len(rows):,} rows were held out to validate on, {how}.")


def _group_numbers(groups: Any, rows: int) -> Array:
    labels = np.asarray(groups)
    if labels.shape != (rows,):
        raise ValueError(f"groups needs a label for each of {rows:,} rows, but has shape {labels.shape}.")
    numbers, found = pd.factorize(labels, use_na_sentinel=False)
    if len(found) < 2:
        raise ValueError("Every row is in the same group, so no group can be held out.")
    return numbers


def _dealt(labels: Array, members: int, seed: int) -> Array:
    """Cross-validation within the ensemble: each row judges one member and trains the others."""
    order = np.random.default_rng(seed).permutation(len(labels))
    if (classes := strata(labels, len(labels))) is not None:
        order = order[np.argsort(classes[order], kind="stable")]
    hidden_from = np.empty(len(labels), int)
    hidden_from[order] = np.arange(len(labels)) % members
    return hidden_from

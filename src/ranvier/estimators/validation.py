"""Which rows judge the training, and which members of the ensemble they are hidden from."""

from typing import Any, NamedTuple

import numpy as np

from ranvier.core.graph import Array
from ranvier.training.splits import hold_out, strata

EVERY_MEMBER, NO_MEMBER = -1, -2

_FRACTION = 0.1
_MOST_HELD_OUT = 20_000  # More rows would not choose a better epoch.
_FEWEST_ROWS = 20  # With fewer, validation would be noise, and would cost rows that training needs.
_MOST_ROTATED = 8_000


class Validation(NamedTuple):
    hidden_from: Array  # For each row, a member's number, EVERY_MEMBER or NO_MEMBER.
    description: str


def unvalidated(rows: int) -> Validation:
    return Validation(np.full(rows, NO_MEMBER), "No rows were held out.")


def planned(labels: Array, fraction: float | None, by_time: bool, groups: Any, members: int, seed: int) -> Validation:
    """`labels` are the targets if those are classes, and otherwise anything with a value for each row."""
    rows, is_free = len(labels), fraction is None and not by_time and groups is None
    if fraction == 0 or (is_free and rows < _FEWEST_ROWS):
        return unvalidated(rows)
    if is_free and members >= 4 and rows <= _MOST_ROTATED:
        return _rotated(labels, members, seed)
    if fraction is None:
        fraction = min(_FRACTION if rows > _MOST_ROTATED else 2 * _FRACTION, _MOST_HELD_OUT / rows)
    held = hold_out(labels, fraction, groups=groups, by_time=by_time, seed=seed).validation
    hidden_from = np.full(rows, NO_MEMBER)
    hidden_from[held] = EVERY_MEMBER
    how = "the last ones" if by_time else "at random" if groups is None else "in whole groups"
    return Validation(hidden_from, f"{len(held):,} of {rows:,} rows were held out, {how}.")


def _rotated(labels: Array, members: int, seed: int) -> Validation:
    """Cross-validation within the ensemble: every row judges one member and trains the others."""
    order = np.random.default_rng(seed).permutation(len(labels))
    classes = strata(labels, len(labels))
    if classes is not None:
        order = order[np.argsort(classes[order], kind="stable")]
    hidden_from = np.empty(len(labels), int)
    hidden_from[order] = np.arange(len(labels)) % members
    return Validation(hidden_from, f"Each of the {len(labels):,} rows was held out from one of {members} networks.")

"""Choosing the rows to validate on. The splitters are scikit-learn's, which is imported only when one is needed."""

import math
from typing import Any, NamedTuple

import numpy as np

from ranvier.core.graph import Array


class Split(NamedTuple):
    """Row numbers to train on and to validate on."""

    train: Array
    validation: Array


def strata(targets: Array, most: int) -> Array | None:
    """A class number for each row, if `targets` are labels or one-hot rows of at most `most` classes."""
    if targets.ndim == 2 and targets.shape[1] == 1:
        targets = targets[:, 0]
    elif targets.ndim == 2 and ((targets == 1).sum(1) == 1).all() and ((targets != 0).sum(1) == 1).all():
        targets = targets.argmax(1)
    if targets.ndim != 1 or (targets.dtype.kind == "f" and (targets != targets.round()).any()):
        return None
    classes, numbers = np.unique(targets, return_inverse=True)
    return numbers if len(classes) <= most else None


def hold_out(y: Any, fraction: float = 0.2, *, groups: Any = None, by_time: bool = False, seed: int = 0) -> Split:
    """Set `fraction` of the rows aside, at random and, if the targets `y` are classes, in proportion from each.

    With `groups`, one label a row, that fraction of the groups is set aside whole. With `by_time` it is the last rows.
    """
    targets = np.asarray(y)
    rows = np.arange(len(targets))
    size = math.ceil(round(fraction * len(rows), 6))
    if not 0 < fraction < 1 or size >= len(rows):
        raise ValueError(
            f"The validation fraction must be between 0 and 1 and leave some of the {len(rows)} rows to train on, "
            f"but got {fraction}."
        )
    if by_time:
        if groups is not None:
            raise ValueError("A split is by time or by groups, but both were asked for.")
        return Split(rows[:-size], rows[-size:])

    from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit, StratifiedShuffleSplit

    classes = None if groups is not None else strata(targets, min(size, (len(rows) - size) // 2))
    if groups is not None:
        _, chosen = next(GroupShuffleSplit(1, test_size=fraction, random_state=seed).split(rows, groups=groups))
    elif classes is None:
        _, chosen = next(ShuffleSplit(1, test_size=size, random_state=seed).split(rows))
    else:
        shared = rows[np.bincount(classes)[classes] > 1]  # A class with one row keeps it for training.
        splitter = StratifiedShuffleSplit(1, test_size=size, random_state=seed)
        chosen = shared[next(splitter.split(shared, classes[shared]))[1]]
    return Split(np.delete(rows, chosen), np.sort(chosen))


def folds_of(y: Any, folds: Any, groups: Any = None) -> list[Split]:
    """The splits of `folds`: a number of shuffled folds, "leave-one-out" or any scikit-learn splitter."""
    from sklearn.model_selection import GroupKFold, KFold, LeaveOneGroupOut, LeaveOneOut, StratifiedKFold

    targets = np.asarray(y)
    classes = strata(targets, len(targets) // 2)
    if hasattr(folds, "split") and not isinstance(folds, str):
        splitter = folds
    elif folds == "leave-one-out":
        splitter = LeaveOneOut() if groups is None else LeaveOneGroupOut()
    elif not isinstance(folds, int | np.integer):
        raise ValueError(f'folds is a number, "leave-one-out" or a scikit-learn splitter, but got {folds!r}.')
    elif groups is not None:
        splitter = GroupKFold(folds)
    else:
        is_even = classes is not None and np.bincount(classes).max() >= folds
        splitter = (StratifiedKFold if is_even else KFold)(folds, shuffle=True, random_state=0)
    return [Split(*rows) for rows in splitter.split(targets, targets if classes is None else classes, groups)]

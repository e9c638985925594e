"""Hebb's rule: a weight grows when the units at its two ends are active together."""

from typing import Any

import numpy as np
from scipy import sparse

from ranvier.core.graph import Array


def hebb(x: Any, y: Any, learning_rate: float = 1.0) -> Array:
    """The weights that w += rate * y * x leaves, from zero, after one pass over the rows. Hebb, 1949.

    `x` is (rows, inputs), dense or sparse. `y` is the outputs' activity, usually ±1: (rows,) gives weights (inputs,),
    and (rows, outputs) gives (outputs, inputs). For a bias, add a column of ones to `x`.

    The rule never looks at an error, so it recalls exactly only where the rows are orthogonal. It is local: it needs
    the activity at both ends of a weight, and so has no target for a hidden unit.
    """
    x, y = x if sparse.issparse(x) else np.asarray(x, np.float64), np.asarray(y, np.float64)
    if x.ndim != 2 or y.ndim not in (1, 2) or len(y) != x.shape[0]:
        expected = "x as (rows, inputs), and y as (rows,) or (rows, outputs)"
        raise ValueError(f"hebb needs {expected}, but got {x.shape} and {y.shape}.")
    weights = learning_rate * (x.T @ y).T
    if not np.isfinite(weights).all():
        raise ValueError("hebb needs finite numbers, but x or y holds NaN or infinity.")
    return weights

"""What a plane can separate: Cover's counting function, and a test for one set of labelled points."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from ranvier.core.graph import Array


def cover_count(points: int, dimensions: int, *, bias: bool = True) -> int:
    """How many of the 2^points ways to label points in general position a plane can separate. Cover, 1965.

    That is 2 Σ C(points - 1, k), over k below the number of weights. A bias counts as one weight.
    """
    if points < 1 or dimensions < 0:
        raise ValueError(f"Cover's function needs points >= 1 and dimensions >= 0, but got {points} and {dimensions}.")
    return 2 * sum(math.comb(points - 1, k) for k in range(min(dimensions + bias, points)))


def cover_probability(points: int, dimensions: int, *, bias: bool = True) -> float:
    """The chance that random labels can be separated. It is 1/2 at two points for each weight."""
    return cover_count(points, dimensions, bias=bias) / 2 ** int(points)


def simulate_cover(points: int, dimensions: int, trials: int = 200, *, bias: bool = True, seed: Any = 0) -> float:
    """The share of `trials` sets of Gaussian points with random labels that turn out to be separable."""
    if trials < 1:
        raise ValueError(f"trials must be at least 1, but is {trials}.")
    generator = np.random.default_rng(seed)
    draws = ((generator.normal(size=(points, dimensions)), generator.integers(2, size=points)) for _ in range(trials))
    return sum(separable(x, y, bias=bias) for x, y in draws) / trials


def separable(x: Any, y: Any, *, bias: bool = True) -> bool:
    """Whether a plane or, for more than two classes, a linear machine classifies every row with room to spare."""
    return separator(x, y, bias=bias) is not None


def separator(x: Any, y: Any, *, bias: bool = True) -> tuple[Array, Array] | None:
    """Weights (classes, features) and biases (classes,) that give each row's own class the largest sum, or None.

    Classes are in sorted order, and the first has zero weights: with two, the second's are the separating plane.
    One class alone is taken to be the second of two.
    """
    x, labels = _checked(x, y)
    # Moving and stretching the axes changes no answer, and keeps the solver's tolerances meaningful.
    is_full = np.bincount(x.indices, minlength=x.shape[1]) == len(labels)
    origin = x.mean(0) * is_full * bias
    x.data -= origin[x.indices]
    scale = abs(x).max(0).toarray().ravel()
    scale[scale == 0] = 1
    x.data /= scale[x.indices]
    leads = _leads(sparse.hstack([x, np.full((len(labels), 1), float(bias))], format="coo"), labels)
    if (solution := _positive_solution(leads)) is None:
        return None
    weights = np.pad(solution.reshape(-1, x.shape[1] + 1), ((1, 0), (0, 0)))
    coef = weights[:, :-1] / scale
    return coef, bias * weights[:, -1] - coef @ origin


def _checked(x: Any, y: Any) -> tuple[Any, Array]:
    x, y = x if sparse.issparse(x) else np.asarray(x, np.float64), np.asarray(y)
    if x.ndim != 2 or y.shape != x.shape[:1] or 0 in x.shape:
        raise ValueError(f"x must be (rows, features) and y (rows,), but they are {x.shape} and {y.shape}.")
    x = sparse.csr_array(x, dtype=np.float64, copy=True)
    x.sum_duplicates()
    if not np.isfinite(x.data).all() or np.any(y != y):
        raise ValueError("x or y holds NaN or infinity. Drop or fill those values.")
    classes, labels = np.unique(y, return_inverse=True)
    return x, labels + (len(classes) == 1)


def _leads(x: Any, labels: Array) -> Any:
    """Kesler's construction: the matrix that takes all weights to each row's lead over each rival class."""
    (rows, width), classes = x.shape, labels.max() + 1
    blocks = []
    for shift in range(1, classes):
        own, rival = labels[x.row], (labels[x.row] + shift) % classes
        places = np.tile(x.row, 2), np.concatenate([own * width + x.col, rival * width + x.col])
        blocks.append(sparse.csr_array((np.concatenate([x.data, -x.data]), places), (rows, classes * width)))
    return sparse.vstack(blocks, format="csr")[:, width:]


def _positive_solution(a: Any) -> Array | None:
    """A w with a @ w > 0, if there is one.

    By Gordan's theorem there is none exactly when some mix of the rows is zero. The linear program seeks the heaviest
    such mix with shares up to 1. Its value is 0 or at least 1, and its multipliers are the w that is wanted.
    """
    result = linprog(-np.ones(a.shape[0]), A_eq=a.T, b_eq=np.zeros(a.shape[1]), bounds=(0, 1))
    if not result.success:
        raise ArithmeticError(f"The linear program failed. {result.message}")
    solution = -result.eqlin.marginals
    return solution if (a @ solution > 0).all() and result.fun > -0.5 else None

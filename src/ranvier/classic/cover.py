"""What a plane can separate: Cover's counting function, and a test for one set of labelled points."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from ranvier.core.graph import Array

ROUNDING = 2e-15  # Of a sum, as a share of its terms' sizes.
REFINEMENTS, WIDEST_REFINED = 4, 1000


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
    """A w with a @ w > 0, if there is one. By Gordan's theorem there is none just when some mix of the rows is zero.

    The solver's tolerance is about 1e-7, so its answer is checked. If the mix is only nearly zero, the margin may be
    very thin: the directions in which those rows are thin are stretched, and the program is solved again.
    """
    stretched, stretch = a, sparse.eye_array(a.shape[1])
    for _ in range(REFINEMENTS):
        lengths = np.sqrt((stretched * stretched).sum(1))
        if not lengths.all():
            break
        shares, multipliers = _heaviest_zero_mix(sparse.diags_array(1 / lengths) @ stretched)
        solution, mix = stretch @ multipliers, shares / lengths
        if (a @ solution > ROUNDING * (abs(a) @ abs(solution))).all():
            return solution
        if (abs(mix @ a) <= ROUNDING * (mix @ abs(a))).all() or a.shape[1] > WIDEST_REFINED:
            break
        mixed = sparse.diags_array(mix) @ stretched
        _, sizes, directions = np.linalg.svd(
            sparse.csr_array(mixed[np.flatnonzero(mix)]).toarray(), full_matrices=False
        )
        thin = (sizes > ROUNDING * sizes[0]) & (sizes < 1e-4 * sizes[0])
        if not thin.any():
            break
        stretch = stretch @ (np.eye(a.shape[1]) + directions[thin].T * (sizes[0] / sizes[thin]) @ directions[thin])
        stretched = a @ stretch
    return None


def _heaviest_zero_mix(a: Any) -> tuple[Array, Array]:
    """The rows' shares, up to 1 each, and the multipliers. If the shares are all 0, a @ multipliers >= 1."""
    rows, columns = a.shape
    program = {"c": np.repeat([-1.0, 0.0], a.shape), "b_eq": np.zeros(columns)}
    program["A_eq"] = sparse.hstack([sparse.csr_array(a.T), sparse.eye_array(columns)])
    for play in 0, 1e-6:  # A margin near the tolerance can defeat the solver, unless the mix has some play.
        result = linprog(**program, bounds=np.repeat([[0, 1], [-play, play]], [rows, columns], axis=0))
        if result.success:
            return result.x[:rows].clip(0), -result.eqlin.marginals
    raise ValueError(f"The linear program failed. {result.message}")

"""The linear system of one Newton step, solved in whichever of three ways is cheapest."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ranvier.backends.jit import native
from ranvier.classic.rows import BURST, Matrix, Rows, dense, row_cost, squared_norms
from ranvier.classic.svm.workers import Workers, spans
from ranvier.core.graph import Array

LARGEST_FACTOR = 2500  # Rows of a matrix that is factorised.
MOST_ITERATIONS = 250  # Of conjugate gradients.
OUTSIZE = 100  # Times the usual spread of a column.
BLAS_ADVANTAGE = 10  # Multiplications in a factorisation that cost as much as one in a product with a vector.


class Hessian:
    """Of |w|²/2 + sigma/2 Σ (w·x_i + b)², over some of the rows."""

    def __init__(self, x: Matrix, rows: Rows, workers: Workers) -> None:
        self.x, self.rows, self.norms, self.workers = x, rows, squared_norms(x), workers
        self.was_exact = True
        self.summed = np.zeros(x.shape[0], bool)  # The rows in `moments` and `total`.
        self.moments, self.total, self.peak = np.zeros((0, 0)), np.zeros(0), np.zeros(0)

    def solve(self, chosen: Array, sigma: float, pull: Array, push: float) -> tuple[Array, float]:
        """The steps of w and b. Eliminating b leaves the matrix I + sigma Σ (x - mean)(x - mean)ᵀ."""
        count, width = int(np.count_nonzero(chosen)), self.x.shape[1]
        self.was_exact = count > 0
        if not count:
            return pull, push / sigma
        # Dot products of rows lose their small features when others are far larger.
        by_rows = count < width / 1.5 and width > 200 and sigma * self.norms[chosen].max() < 1e10
        size = count if by_rows else width
        iteration_cost = 2 * count * row_cost(self.x) + 5 * width + 30_000
        if size > LARGEST_FACTOR or size**3 / 6 > BLAS_ADVANTAGE * MOST_ITERATIONS * iteration_cost:
            step, mean = self._iterate(self.x[chosen], sigma, pull, push)
        elif by_rows:
            step, mean = _by_rows(self.x[chosen], sigma, pull, push)
        else:
            step, mean = self._by_columns(chosen, count, sigma, pull, push)
        return step, push / (sigma * count) - mean @ step

    def _by_columns(self, chosen: Array, count: int, sigma: float, pull: Array, push: float) -> tuple[Array, Array]:
        width = self.x.shape[1]
        if not len(self.total) or np.count_nonzero(chosen != self.summed) > count:
            self.moments, self.total, self.peak = np.zeros((width, width)), np.zeros(width), np.zeros(width)
            self.summed = np.zeros_like(chosen)
        self._accumulate(np.flatnonzero(chosen & ~self.summed), 1.0)
        self.peak = np.maximum(self.peak, self.moments.diagonal())
        self._accumulate(np.flatnonzero(self.summed & ~chosen), -1.0)
        self.summed, mean = chosen.copy(), self.total / count
        matrix = self.moments - np.outer(self.total, mean)
        return _solve(matrix, 1 / sigma, self.peak, pull - push * mean) / sigma, mean

    def _accumulate(self, rows: Array, sign: float) -> None:
        is_sparse, cost = sparse.issparse(self.x), row_cost(self.x) ** 2
        for span in spans(len(rows), BURST // cost if is_sparse else min(4096, 40 * BURST // cost)):
            self.workers.check()
            if is_sparse:
                _add_outer_products(self.rows, rows[span], sign, self.moments, self.total)
            else:
                part = self.x[rows[span]]
                self.moments += sign * (part.T @ part)
                self.total += sign * part.sum(0)

    def _iterate(self, x: Matrix, sigma: float, pull: Array, push: float) -> tuple[Array, Array]:
        """Conjugate gradients. Only outsize columns are rescaled: the rest share the eigenvalue 1, which helps more."""
        self.was_exact, transposed = False, x.T
        mean = transposed @ np.full(x.shape[0], 1 / x.shape[0])
        spreads = (x * x).sum(0) - x.shape[0] * mean**2
        usual = np.median(spreads[spreads > 0]) if spreads.max() > 0 else 0
        diagonal = np.maximum(1, sigma * spreads / (1 + OUTSIZE * sigma * usual))
        step, rest = np.zeros_like(pull), pull - push * mean
        direction = rest / diagonal
        size = first = rest @ direction
        for _ in range(MOST_ITERATIONS):
            self.workers.check()
            if size <= 1e-4 * first:
                break
            sums = x @ direction
            image = direction + sigma * (transposed @ (sums - sums.mean()))
            length = size / (direction @ image)
            step += length * direction
            rest -= length * image
            scaled = rest / diagonal
            size, before = rest @ scaled, size
            direction = scaled + size / before * direction
        return step, mean


def _by_rows(x: Matrix, sigma: float, pull: Array, push: float) -> tuple[Array, Array]:
    """Woodbury's identity trades the columns' matrix for that of the rows."""
    x = dense(x) if 30 * x.size > x.shape[0] * x.shape[1] else x
    mean = x.T @ np.full(x.shape[0], 1 / x.shape[0])
    right, dots = pull - push * mean, dense(x @ x.T)
    peak, means, sums = dots.diagonal().copy(), dots.mean(0), x @ right
    dots -= means[:, None] + (means - means.mean())
    factors = _solve(dots, 1 / sigma, peak, sums - sums.mean())
    return right - x.T @ (factors - factors.mean()), mean


def _solve(matrix: Array, ridge: float, peak: Array, right: Array) -> Array:
    """Solve (matrix + ridge I) x = right, from the lower triangle. `peak` is the scale of each row's rounding."""
    for safety in 1e-15, 1e-12, 1e-9, 1e-6:
        damped = matrix.copy()
        damped.flat[:: len(matrix) + 1] += ridge + safety * peak
        _, solution, failed = lapack.dposv(damped.T, right, overwrite_a=True)
        if not failed:
            return solution
    return right / (ridge + peak)


@native
def _add_outer_products(x: Rows, rows: Array, sign: float, moments: Array, total: Array) -> None:
    """For sparse rows with their entries in order. Only the lower triangle is filled."""
    for row in rows:
        start = x.starts[row]
        for entry in range(start, x.starts[row + 1]):
            value, out = sign * x.values[entry], moments[x.columns[entry]]
            total[x.columns[entry]] += value
            for other in range(start, entry + np.uint64(1)):
                out[x.columns[other]] += value * x.values[other]

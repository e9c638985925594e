"""The proximal point method, with each round solved by Newton's method. Scaling and conditioning hardly slow it.

A round maximises the dual less |β - anchor|² / (2 sigma). That is the same as minimising the primal with each hinge's
corner rounded, where β = clip(anchor + sigma residual). The Hessian involves only the few rows on their corners.
"""

import math
from collections.abc import Iterator

import numpy as np

from ranvier.backends.jit import native
from ranvier.classic.rows import Matrix, Rows, add
from ranvier.classic.svm.hessian import Hessian
from ranvier.classic.svm.workers import Workers
from ranvier.core.graph import Array

ROUNDS, STEPS_IN_ROUND = 80, 60
GROWTH = 3  # Of sigma, from one round to the next. Faster growth takes fewer rounds, but more steps in all.
LOOSE, TIGHT = 1e-2, 1e-10  # What a round may leave undone, as a share of what it does: early, and near the end.
NEAR = 1e-5  # A violation that is worth offering, in case rounding puts a finer aim out of reach.
UNBOUNDED = 1e24  # β |x|², beyond which no digit of a sum is left. A hard margin that does not exist leads here.


class Newton:
    """Maximises targets·β - |Σ β_i x_i|²/2, with Σ β = 0 and low <= β <= high."""

    def __init__(self, x: Matrix, targets: Array, low: Array, high: Array, workers: Workers) -> None:
        self.x, self.rows, self.targets, self.low, self.high, self.workers = x, Rows.of(x), targets, low, high, workers
        self.hessian, self.steps = Hessian(x, self.rows, workers), 0
        self.start(np.zeros(len(targets)), 0.0)

    def start(self, beta: Array, intercept: float) -> None:
        # w is a variable of its own: with large features, Σ β_i x_i would lose it to cancellation.
        self.beta, self.intercept, self.weights = beta, intercept, self.x.T @ beta
        self.sums = self.x @ self.weights

    def rounds(self, aim: float, max_steps: float) -> Iterator[Array]:
        """Better and better β, from where the violation nears `aim`. The last is given however poor it is."""
        widths, size = self.high - self.low, self.hessian.norms.mean() + 1e-100
        sigma = min(float(widths[widths > 0].mean()), 100 / size)
        for _ in range(ROUNDS):
            violation = self._round(sigma, aim, max_steps)
            if self.steps >= max_steps or not np.abs(self.beta).max() * size < UNBOUNDED:
                break
            if violation <= max(aim, NEAR):
                yield self.beta
            # β is known only to sigma times the rounding of a residual.
            sigma = min(GROWTH * sigma, 1e7 * np.abs(self.beta).max() + sigma / 2)
        yield self.beta

    def _round(self, sigma: float, aim: float, max_steps: float) -> float:
        """Returns how far the residuals are from those that the new β needs."""
        anchor, self.beta, is_exact = self.beta, self.beta.copy(), False
        mix, unclipped, on_corner = self.x.T @ anchor, np.empty(len(anchor)), np.empty(len(anchor), bool)
        box, results = (self.low, self.high), (self.beta, unclipped, on_corner, mix)
        for step in range(STEPS_IN_ROUND + 1):
            self.workers.check()
            largest, squares, push = _clip(
                self.rows, self.targets, self.sums, self.intercept, anchor, sigma, box, results
            )
            if is_exact or step == STEPS_IN_ROUND or self.steps >= max_steps:
                break
            pull = mix - self.weights  # With `push`, minus the gradients of w and b.
            direction, shift = self.hessian.solve(on_corner, sigma, pull, push)
            if (
                direction @ pull + shift * push
                <= (LOOSE if largest > sigma * max(aim, NEAR) else TIGHT) * squares / sigma
            ):
                break
            moves = self.x @ direction
            norm = float(direction @ self.weights), float(direction @ direction)
            length, crossings = _line_search(unclipped, moves, shift, box, sigma, norm)
            self.weights = self.weights + length * direction
            self.sums += length * moves
            self.intercept += length * shift
            self.steps += 1
            # If no row left its piece, the function was one quadratic all the way.
            is_exact = not crossings and self.hessian.was_exact
        return largest / sigma


@native
def _clip(
    x: Rows,
    targets: Array,
    sums: Array,
    intercept: float,
    anchor: Array,
    sigma: float,
    box: tuple[Array, Array],
    results: tuple[Array, Array, Array, Array],
) -> tuple[float, float, float]:
    """Bring β and mix = Σ β x up to date. Returns the largest |β - anchor|, the sum of their squares, and Σ β."""
    (low, high), (beta, unclipped, on_corner, mix) = box, results
    largest = squares = total = 0.0
    for row in range(len(beta)):
        unclipped[row] = value = anchor[row] + sigma * (targets[row] - intercept - sums[row])
        on_corner[row] = (low[row] < value) & (value < high[row])
        new = min(max(value, low[row]), high[row])
        if new != beta[row]:
            add(x, row, new - beta[row], mix)
            beta[row] = new
        change = new - anchor[row]
        largest, squares, total = max(largest, abs(change)), squares + change * change, total + new
    return largest, squares, total


@native
def _line_search(
    unclipped: Array, moves: Array, shift: float, box: tuple[Array, Array], sigma: float, norm: tuple[float, float]
) -> tuple[float, int]:
    """The best step length, and how many rows it takes on or off a corner. The slope is piecewise linear in it."""
    (low, high), (slope_of_norm, curve_of_norm) = box, norm
    length, shortest, longest, crossings = 1.0, 0.0, math.inf, 0
    for _ in range(100):
        slope, curve, crossings = slope_of_norm + length * curve_of_norm, 0.0, 0
        for row in range(len(moves)):
            move, before = moves[row] + shift, unclipped[row]
            after = before - sigma * length * move
            is_low, is_high = after <= low[row], after >= high[row]
            slope -= move * (low[row] if is_low else high[row] if is_high else after)
            curve += 0.0 if is_low | is_high else move * move
            crossings += (is_low != (before <= low[row])) | (is_high != (before >= high[row]))
        if slope > 0:
            longest = length
        else:
            shortest = length
        guess = length - slope / (curve_of_norm + sigma * curve)
        if slope == 0 or abs(guess - length) < 1e-4 * length or longest - shortest < 1e-9 * length:
            break
        if not shortest < guess < longest:
            guess = (shortest + longest) / 2 if longest < math.inf else 4 * length
        length = guess
    return length, crossings

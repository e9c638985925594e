"""The problem that every solver is given, and how near an answer is to its optimum.

    primal:  minimise |w|²/2 + Σ C_i max(0, 1 - y_i (w·x_i + b))
    dual:    maximise y·β - β·Kβ/2,  with Σ β = 0 and low <= β <= high

Here β_i = y_i alpha_i, so its box is [0, C_i] or [-C_i, 0], and w = Σ β_i x_i. A row's sum is w·x_i = (Kβ)_i, and its
residual, y_i less that sum, is the dual's slope. At the optimum every row inside its box has the residual b.
"""

import math
from dataclasses import dataclass

import numpy as np

from ranvier.backends.jit import native
from ranvier.core.graph import Array

FINEST = 1e-10  # No violation below this is chased.


@dataclass(frozen=True)
class Solution:
    beta: Array
    sums: Array
    intercept: float
    squared_norm: float  # |w|²
    objective: float  # The primal's.
    gap: float  # The optimum is at most this far below the objective.
    violation: float  # Of the conditions for an optimum, in units of the margin.
    steps: int
    weights: Array | None  # w, if the kernel is linear.


@dataclass(frozen=True)
class Problem:
    signs: Array
    low: Array
    high: Array
    tol: float  # The largest relative gap that counts as solved.
    aim: float  # The largest violation.
    max_steps: float

    @property
    def is_hard(self) -> bool:
        return self.high.max() == math.inf

    def is_solved_by(self, solution: Solution) -> bool:
        is_near = solution.gap <= self.tol * (solution.objective - solution.gap)
        return solution.violation <= (self.aim if is_near else min(self.aim, FINEST))

    def needed_after(self, solution: Solution) -> float:
        """The violation to aim for next. Near the optimum the gap is about proportional to it."""
        if solution.gap == math.inf or not solution.beta.any():
            return self.aim
        closing = solution.violation * self.tol * solution.objective / (solution.gap + 1e-300)
        return min(self.aim, max(closing, FINEST), solution.violation) * 0.6

    def assess(self, beta: Array, sums: Array, steps: int, weights: Array | None = None) -> Solution:
        violation, intercept, norm, gain, loss, slack = _figures(self.signs, sums, beta, self.low, self.high)
        squared_norm = norm if weights is None else float(weights @ weights)
        if self.is_hard:
            # Stretching w until no row has slack gives a feasible point, and so a bound.
            objective = squared_norm / 2
            bound = objective / (1 - slack) ** 2 if slack < 1 else math.inf
        else:
            objective = bound = squared_norm / 2 + loss
        gap, violation = max(bound - (gain - squared_norm / 2), 0.0), violation if math.isfinite(norm) else math.inf
        return Solution(beta, sums, intercept, squared_norm, objective, gap, violation, steps, weights)


@native
def _figures(signs: Array, sums: Array, beta: Array, low: Array, high: Array) -> tuple[float, ...]:
    """The violation, the intercept, β·Kβ, y·β, the cost of all slack, and the largest slack that has a cost."""
    residuals = np.empty(len(beta))
    inside = total = norm = gain = loss = largest = 0.0
    for row in range(len(beta)):
        residuals[row] = signs[row] - sums[row]
        is_inside = (low[row] < beta[row]) & (beta[row] < high[row])
        inside, total = inside + is_inside, total + (residuals[row] if is_inside else 0.0)
        norm, gain = norm + beta[row] * sums[row], gain + beta[row] * signs[row]
    top, bottom = extremes(residuals, beta, low, high)
    intercept = total / inside if inside else (top + bottom) / 2
    for row in range(len(beta)):
        slack = max(signs[row] * (residuals[row] - intercept), 0.0) if low[row] < high[row] else 0.0
        loss, largest = loss + (high[row] - low[row]) * slack, max(largest, slack)
    return max(top - bottom, 0.0), intercept, norm, gain, loss, largest


@native
def extremes(residuals: Array, beta: Array, low: Array, high: Array) -> tuple[float, float]:
    """The largest residual whose β can rise, and the least whose β can fall. At the optimum they do not cross."""
    top, bottom = -math.inf, math.inf
    for row in range(len(beta)):
        top = max(top, residuals[row] if beta[row] < high[row] else -math.inf)
        bottom = min(bottom, residuals[row] if beta[row] > low[row] else math.inf)
    return top, bottom


def balanced(beta: Array, low: Array, high: Array) -> Array:
    """β with Σ β = 0, by shrinking the heavier class. Rows at their bound stay there, if the others are enough."""
    excess = beta.sum()
    heavy = beta * excess > 0
    inside = heavy & (low < beta) & (beta < high)
    movable = inside if abs(beta @ inside) > abs(excess) else heavy
    return beta - beta * movable * (excess / (beta @ movable)) if excess else beta.copy()

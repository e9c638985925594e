"""The textbook's solver: stochastic subgradient descent on |w|²/2 + C Σ hinge, at a falling rate.

The subgradient is w less C y x for each row inside the margin. So w stays a mix of the rows, Σ β x with β in the dual's
box, and the dual's value there bounds how far the objective is from its least.
"""

import math
from dataclasses import replace

import numpy as np

from ranvier.backends.jit import native
from ranvier.classic.rows import BURST, Matrix, Rows, add, dot, row_cost, squared_norms
from ranvier.classic.svm.problem import Problem, Solution, balanced
from ranvier.classic.svm.workers import Workers, spans
from ranvier.core.graph import Array

VISITS = 20_000_000  # To rows, when no limit is given.
FEWEST_PASSES, MOST_PASSES = 100, 20_000


def solve(problem: Problem, x: Matrix, generator: np.random.Generator, workers: Workers) -> Solution:
    rows, (count, width), pulls = Rows.of(x), x.shape, problem.low + problem.high  # C y
    limit = problem.max_steps if problem.max_steps < math.inf else np.clip(VISITS // count, FEWEST_PASSES, MOST_PASSES)
    beta, weights, intercept, size = np.zeros(count), np.zeros(width), 0.0, squared_norms(x).mean()
    delay = 1 + size * np.abs(pulls).mean()  # So that even the first steps move a row by about one margin.
    average, last_inside = np.zeros(count), np.zeros(count, np.int64)
    best, floor, due = _assess(problem, x, average.copy(), 0), 0.0, 1
    for epoch in range(1, int(limit) + 1):
        rate, order = 2 / (epoch + delay), generator.permutation(count)
        weights *= 1 - rate
        beta *= 1 - rate
        for span in spans(count, BURST // row_cost(x)):
            workers.check()
            intercept = _learn(rows, order[span], pulls, weights, intercept, rate, size / 4, beta, last_inside, epoch)
        average += (beta - average) * 20 / (epoch + 19)  # Of recent passes, whose steps zigzag round the optimum.
        if epoch in (due, limit):
            # Rows that have long been outside the margin are no support vectors, whatever trace they left in w.
            solution = replace(_assess(problem, x, average, epoch), beta=average * (2 * last_inside > epoch))
            best = min(best, solution, key=lambda candidate: candidate.objective)
            floor = max(floor, solution.objective - solution.gap)
            best = replace(best, steps=epoch, gap=max(0.0, best.objective - floor))
            if best.gap <= problem.tol * floor:
                break
            due += 1 + epoch // 10
    return best


def _assess(problem: Problem, x: Matrix, beta: Array, epoch: int) -> Solution:
    """The answer with w = Σ β x and the best intercept for it."""
    weights = x.T @ beta
    sums, costs = x @ weights, problem.high - problem.low
    residuals = problem.signs - sums
    order = np.argsort(residuals)
    # The hinges' slope in b starts at minus the positive rows' cost, and each residual that b passes adds its row's.
    intercept = residuals[order[min(np.searchsorted(costs[order].cumsum(), problem.high.sum()), len(order) - 1)]]
    objective = weights @ weights / 2 + costs @ np.maximum(problem.signs * (residuals - intercept), 0)
    feasible = balanced(beta, problem.low, problem.high)
    mix = x.T @ feasible
    gap = objective - (problem.signs @ feasible - mix @ mix / 2)
    return Solution(beta, sums, intercept, weights @ weights, objective, gap, math.nan, epoch, weights)


@native
def _learn(
    x: Rows,
    order: Array,
    pulls: Array,
    weights: Array,
    intercept: float,
    rate: float,
    bias_rate: float,
    beta: Array,
    last_inside: Array,
    epoch: int,
) -> float:
    for row in order:
        if (dot(x, row, weights) + intercept) * pulls[row] < abs(pulls[row]):  # y f(x) < 1
            add(x, row, rate * pulls[row], weights)
            intercept += bias_rate * rate * pulls[row]
            beta[row] += rate * pulls[row]
            last_inside[row] = epoch
    return intercept

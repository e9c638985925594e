"""The solver for the linear kernel, which keeps w itself.

It starts with dual coordinate descent (Hsieh and others, 2008), which is quick on wide, well-conditioned rows and
crawls on others. Once that has used a share of the time that Newton's method would take, Newton's method finishes.
"""

import math
from dataclasses import replace

import numpy as np

from ranvier.backends.jit import native
from ranvier.classic.rows import BURST, Matrix, Rows, add, dot, row_cost, squared_norms
from ranvier.classic.svm.newton import Newton
from ranvier.classic.svm.problem import Problem, Solution, balanced
from ranvier.classic.svm.workers import Workers
from ranvier.core.graph import Array

SMALL = 50_000  # Entries. Below this, assessing an answer costs as much as many passes.
STIFFNESS = 0.1  # Of the penalty on Σ β, as a share of the mean |x|².


def solve(problem: Problem, x: Matrix, workers: Workers) -> Solution:
    solution = _descend(problem, x, workers)
    if problem.is_solved_by(solution) or solution.steps >= problem.max_steps:
        return solution
    newton, passes = Newton(x, problem.signs, problem.low, problem.high, workers), solution.steps
    if solution.gap < 0.5 * solution.objective:
        newton.start(solution.beta, solution.intercept)
    for beta in newton.rounds(problem.aim, problem.max_steps - passes):
        beta, weights = balanced(beta, problem.low, problem.high), newton.weights
        new = problem.assess(beta, x @ weights, passes + newton.steps, weights)
        # The dual's value is that of Σ β x, which differs from w if the last round was cut short.
        error = x.T @ beta - weights
        gap, mismatch = new.gap + error @ (weights + error / 2), error @ error / (2 * new.objective + 1e-300)
        new = replace(new, gap=max(gap, 0.0), violation=max(new.violation, mismatch))
        if problem.is_solved_by(new):
            return new
        solution = min(solution, new, key=lambda offer: (not offer.violation <= problem.tol, offer.gap))
    return replace(solution, steps=passes + newton.steps)


def _descend(problem: Problem, x: Matrix, workers: Workers) -> Solution:
    (count, width), cost = x.shape, row_cost(x)
    beta, weights, order = np.zeros(count), np.zeros(width), np.arange(count)
    # Newton's cost is that of its factorisations, or else of its conjugate gradients. A visit here also misses cache.
    visits = int(min(min(count, width) ** 3 / 2, 300 * count * cost) + 1e6) // (cost + 30)
    if visits < 5 * count:
        return problem.assess(beta, np.zeros(count), 0, weights)
    norms, box = squared_norms(x), (problem.low, problem.high)
    given = Rows.of(x), norms, problem.signs, box, STIFFNESS * norms.mean() + 1e-100
    intercept, steps, aim = 0.0, 0, 0.1 if x.size > SMALL else 1e-3
    while True:
        workers.check()
        burst = min(visits, 4 * BURST // (cost + 30) + 1)
        limits = aim, int(min(problem.max_steps - steps, burst)), burst
        intercept, passes, used = _passes(*given, beta, weights, order, intercept, *limits)
        steps, visits = steps + passes, visits - used - count
        feasible = balanced(beta, *box)
        mix = x.T @ feasible
        solution = problem.assess(feasible, x @ mix, steps, mix)
        if problem.is_solved_by(solution) or visits <= 0 or steps >= problem.max_steps:
            return solution
        if used < burst:
            aim = max(problem.needed_after(solution) / 2, aim / 30 if x.size > SMALL else 0)


@native
def _passes(
    x: Rows,
    norms: Array,
    signs: Array,
    box: tuple[Array, Array],
    stiffness: float,
    beta: Array,
    weights: Array,
    order: Array,
    intercept: float,
    aim: float,
    max_passes: int,
    max_visits: int,
) -> tuple[float, int, int]:
    """Optimise one β at a time, in place. Returns the intercept, and the numbers of passes and of visits to rows.

    The intercept is the multiplier of Σ β = 0 in an augmented Lagrangian, so it is not penalised.
    """
    (low, high), active, passes, visits, excess = box, len(order), 0, 0, 0.0
    for row in range(len(beta)):
        excess += beta[row]
    random, worst = np.uint64(max_visits), math.inf
    while worst > aim and passes < max_passes and visits < max_visits:
        for place in range(active - 1):
            random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = place + np.int64((random >> np.uint64(32)) * np.uint64(active - place) >> np.uint64(32))
            order[place], order[other] = order[other], order[place]
        passes, visits, kept, safe, worst = passes + 1, visits + active + 1, 0, worst, 0.0
        for place in range(active):
            row = order[place]
            residual = signs[row] - dot(x, row, weights) - intercept - stiffness * excess
            if beta[row] <= low[row] if residual < 0 else beta[row] >= high[row]:
                if abs(residual) > safe:  # Pressed hard against its bound, so left out of later passes.
                    continue
            else:
                worst = max(worst, abs(residual))
                new = min(max(beta[row] + residual / (norms[row] + stiffness), low[row]), high[row])
                add(x, row, new - beta[row], weights)
                excess, beta[row] = excess + (new - beta[row]), new
            order[kept], order[place] = row, order[kept]
            kept += 1
        active, intercept, worst = kept, intercept + stiffness * excess, max(worst, stiffness * abs(excess))
    return intercept, passes, visits

"""The solver for kernels. It optimises a working set of rows at a time, then brings every residual up to date.

Kernel values are thus needed many rows at a time, as matrix products, and the whole matrix is never held.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from ranvier.classic.rows import BURST
from ranvier.classic.svm import small
from ranvier.classic.svm.kernels import Kernel, Points
from ranvier.classic.svm.matrix import KernelMatrix
from ranvier.classic.svm.newton import Newton
from ranvier.classic.svm.problem import Problem, Solution, extremes
from ranvier.classic.svm.smo import Gram, smo
from ranvier.classic.svm.workers import Workers
from ranvier.core.graph import Array

SMALLEST_SET, LARGEST_SET = 400, 2500  # Rows. Factorising the largest takes a good part of a second.
STALLS = 4  # Rounds in a row that may achieve nothing.
REDUCTION = 0.1  # Of the violation, in one working set. More would be undone by the rows outside it.


def solve(problem: Problem, kernel: Kernel, points: Points, megabytes: float, workers: Workers) -> Solution:
    if kernel.kind == "rbf" and (answer := small.solve(problem, points, kernel.gamma)):
        return answer
    rows, room = len(points), int(megabytes * 2**20 / 8)
    largest = int(np.clip(math.sqrt(room / 4), SMALLEST_SET, LARGEST_SET))
    matrix = KernelMatrix(kernel, points, 0 if rows <= SMALLEST_SET else room * 3 // 4 + 1, workers)
    beta, sums = np.zeros(rows), np.zeros(rows)
    solution, generator = problem.assess(beta, sums, 0), np.random.default_rng(0)
    working, gram = np.arange(0), np.empty((0, 0))
    stalls, least = 0, math.inf
    while not problem.is_solved_by(solution) and solution.steps < problem.max_steps and stalls < STALLS:
        if len(working) < rows:
            working = _working_set(problem, solution, largest, generator) if rows > SMALLEST_SET else np.arange(rows)
            working, gram = matrix.among(working)
        aim = max(problem.needed_after(solution), (len(working) < rows) * REDUCTION * solution.violation)
        old, residuals = beta[working], (problem.signs - sums)[working]
        box, allowed = (problem.low[working], problem.high[working]), problem.max_steps - solution.steps
        new, steps, is_stuck = _optimise(gram, residuals, old, box, aim, allowed, kernel.kind != "sigmoid", workers)
        beta[working] = new
        if len(working) == rows:
            sums[working] += gram @ (new - old)
        else:
            sums += matrix.times(working, new - old, _inside(problem, beta))
        solution = problem.assess(beta, sums, solution.steps + steps)
        # The sums cannot be known more closely than this.
        rounding = 2e-16 * float(np.linalg.norm(new * gram.diagonal()))
        if rounding > solution.violation or (problem.is_hard and (rounding > problem.tol or is_stuck)):
            return replace(solution, violation=max(rounding, solution.violation))
        gain = (new - old) @ (residuals + (problem.signs - sums)[working]) / 2
        has_gained = gain > 1e-12 * abs(problem.signs @ beta) and not is_stuck
        stalls = 0 if has_gained or solution.violation < least / 2 else stalls + 1
        least = min(least, solution.violation)
    return solution


def _inside(problem: Problem, beta: Array) -> Array:
    return (problem.low < beta) & (beta < problem.high)


def _working_set(problem: Problem, solution: Solution, largest: int, generator: np.random.Generator) -> Array:
    """The rows inside their boxes, which any change disturbs, and the worst violators on each side."""
    beta, residuals = solution.beta, problem.signs - solution.sums
    inside = np.flatnonzero(_inside(problem, beta))
    fresh = int(np.clip(max(len(beta) // 16, len(inside) // 2), SMALLEST_SET // 2, largest // 2))
    chosen = np.zeros(len(beta), bool)
    chosen[generator.permutation(inside)[: largest - fresh]] = True
    for score, can_move in (residuals, beta < problem.high), (-residuals, beta > problem.low):
        candidates = generator.permutation(np.flatnonzero(can_move & ~chosen))  # So that ties are a fair sample.
        if len(candidates) > fresh // 2:
            candidates = candidates[np.argpartition(-score[candidates], fresh // 2)[: fresh // 2]]
        chosen[candidates] = True
    return np.flatnonzero(chosen)


def _optimise(
    gram: Array,
    residuals: Array,
    old: Array,
    box: tuple[Array, Array],
    aim: float,
    max_steps: float,
    is_definite: bool,
    workers: Workers,
) -> tuple[Array, int, bool]:
    """A working set's new β, the steps taken, and whether rounding defeated them.

    SMO goes first. If it crawls, as it does on a badly conditioned matrix, Newton's method takes over.
    """
    rows, (low, high), beta, residuals, steps = len(old), box, old.copy(), residuals.copy(), 0
    # About as many steps as take the time that Newton's method would.
    patience = int(min(max_steps, 20 * rows + rows**2 // 20 + 3_000_000 // (rows + 50)))
    whole = Gram.whole(gram)
    while steps < patience:
        workers.check()
        burst = min(patience - steps, BURST // rows)
        steps += (taken := smo(whole, residuals, beta, low, high, aim, burst))
        if taken < burst:
            return beta, steps, False
    if steps >= max_steps or not is_definite:
        return beta, steps, False
    newton = Newton(_features(gram), residuals, low - beta, high - beta, workers)
    for change in newton.rounds(aim, max_steps - steps):
        new = np.select([change <= newton.low, change >= newton.high], [low, high], beta + change)
        top, bottom = extremes(residuals - newton.sums, new, low, high)
        if top - bottom <= aim:
            break
    gain = change @ (residuals - newton.intercept - gram @ change / 2)
    is_better = gain > 0 and abs(change.sum()) <= 1e-6 * abs(new).max()
    return new if is_better else beta, steps + newton.steps, not (is_better and top - bottom <= aim)


def _features(gram: Array) -> Array:
    """Rows whose dot products are `gram`, with as few columns as its rank allows."""
    factor, pivots, rank, _ = lapack.dpstrf(gram, lower=True, tol=1e-15 * gram.diagonal().max())
    features = np.tril(factor[:, :rank])[np.argsort(pivots)]
    return np.ascontiguousarray(features - features.mean(0))

"""Training a machine for each pair of classes, and saying in words what went wrong with any."""

import math
import sys
from dataclasses import dataclass

import numpy as np

from ranvier.classic.rows import Matrix
from ranvier.classic.svm import pairs
from ranvier.classic.svm.problem import FINEST, Problem, Solution
from ranvier.classic.svm.spaces import Trainer
from ranvier.classic.svm.workers import Workers, hire
from ranvier.core.graph import Array

FEW_ROWS = 100  # Up to here the answer is taken to full precision, which costs nothing.
FOLDS = 5
FALLBACK_C = 1.0


@dataclass(frozen=True, slots=True)
class Machine:
    support: Array  # Row numbers.
    beta: Array  # One for each of those.
    weights: Matrix
    intercept: float
    margin: float
    objective: float
    gap: float
    steps: int
    sigmoid: Array | None
    complaint: str  # Empty if it converged.


@dataclass(frozen=True)
class Training:
    trainer: Trainer
    labels: Array
    factors: Array  # Of C, for each row.
    C: float
    tol: float
    max_steps: float
    verbose: bool

    def machines(self, probability_weights: Array | None, seed: int) -> list[Machine]:
        members = [np.flatnonzero(self.labels == label) for label in range(self.labels.max() + 1)]
        rivals = list(zip(*pairs.rivals(len(members))))
        with hire() as workers:
            outer, inner = (workers, workers.alone()) if len(rivals) > workers.threads else (workers.alone(), workers)

            def train(pair: tuple[int, int]) -> Machine:
                rows = np.sort(np.concatenate([members[pair[0]], members[pair[1]]]))
                signs = np.where(self.labels[rows] == pair[0], 1.0, -1.0)
                machine = self._machine(rows, signs, probability_weights, seed, inner)
                if self.verbose:
                    counts = f"{machine.steps:,} steps, {len(machine.support):,} support vectors"
                    print(
                        f"Classes {min(pair)} and {max(pair)}: {counts}, objective {machine.objective:.6g}",
                        file=sys.stderr,
                    )
                return machine

            return outer.map(train, rivals)

    def _machine(self, rows: Array, signs: Array, weights: Array | None, seed: int, workers: Workers) -> Machine:
        costs = self.C * self.factors[rows]
        solution = self._solve(rows, signs, costs, workers)
        complaint = self._complaint(solution)
        if complaint and math.isinf(self.C) and solution.steps < self.max_steps:
            costs = FALLBACK_C * self.factors[rows]
            solution = self._solve(rows, signs, costs, workers)
            complaint = f"it found no hard margin between the classes. This is the soft margin with C={FALLBACK_C:g}."
        sigmoid = None
        if weights is not None:
            sigmoid = pairs.fit_sigmoid(self._held_out_scores(rows, signs, costs, seed, workers), signs, weights[rows])
        used = np.flatnonzero(solution.beta)
        margin = solution.squared_norm**-0.5 if solution.squared_norm > 0 else math.inf
        figures = solution.intercept, margin, solution.objective, solution.gap, solution.steps
        return Machine(rows[used], solution.beta[used], solution.weights, *figures, sigmoid, complaint)

    def _solve(self, rows: Array, signs: Array, costs: Array, workers: Workers) -> Solution:
        aim = min(self.tol, FINEST) if len(self.labels) <= FEW_ROWS else self.tol
        low, high = np.where(signs < 0, -costs, 0), np.where(signs > 0, costs, 0)
        with np.errstate(all="ignore"):  # The search for a hard margin that does not exist may overflow.
            return self.trainer(Problem(signs, low, high, self.tol, aim, self.max_steps), rows, workers)

    def _held_out_scores(self, rows: Array, signs: Array, costs: Array, seed: int, workers: Workers) -> Array:
        """Each row's score from a machine in which it costs nothing. The only row of a class has to stay in."""
        folds = np.empty(len(rows), int)
        folds[np.lexsort([np.random.default_rng(seed).random(len(rows)), signs])] = np.arange(len(rows)) % FOLDS
        has_company = np.where(signs > 0, np.sum(signs > 0), np.sum(signs < 0)) > 1
        scores = np.empty(len(rows))
        for fold in np.unique(folds):
            solution = self._solve(rows, signs, np.where((folds == fold) & has_company, 0, costs), workers)
            scores[folds == fold] = solution.sums[folds == fold] + solution.intercept
        return scores

    def _complaint(self, solution: Solution) -> str:
        is_near = solution.gap <= self.tol * (solution.objective - solution.gap)
        by_subgradient = math.isnan(solution.violation)
        if is_near if by_subgradient else solution.violation <= self.tol:
            return ""
        state = f"after {solution.steps:,} steps the objective is {solution.objective:.6g}"
        if by_subgradient:
            advice = "Raise max_iter, scale the features, or use solver='dual'."
        elif solution.steps >= self.max_steps:
            advice = "Raise max_iter."
        else:
            advice = "Rounding errors hide any further progress: scale the features, or lower C."
        return f"{state}, at most {solution.gap:.3g} above its least. {advice}"

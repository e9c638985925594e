"""A first try at a small problem with the RBF kernel: SMO on all rows, working out only the kernel values it asks for.

Most rows never move, so this spares most of the matrix.
"""

import numpy as np

from ranvier.classic.svm.kernels import Points
from ranvier.classic.svm.problem import Problem, Solution
from ranvier.classic.svm.smo import Gram, smo

MOST_ROWS, MOST_COLUMNS = 1000, 128  # Beyond these, matrix products on all threads are as quick.
PATIENCE = 10  # Steps for each row.
LARGEST_TOTAL = 1e6  # Of |β|, beyond which the rounding of the sums could show.


def solve(problem: Problem, points: Points, gamma: float) -> Solution | None:
    """None if the problem is not small, or not easy."""
    rows, columns = points.x.shape
    if points.is_sparse or rows > MOST_ROWS or columns > MOST_COLUMNS:
        return None
    gram = Gram(np.empty((rows, rows)), np.ones(rows), np.zeros(rows, bool), points.x.T.copy(), gamma)
    beta, residuals, aim = np.zeros(rows), problem.signs.copy(), problem.aim
    steps, most_steps = 0, int(min(problem.max_steps, PATIENCE * rows))
    while taken := smo(gram, residuals, beta, problem.low, problem.high, aim, most_steps - steps):
        steps += taken
        solution = problem.assess(beta, problem.signs - residuals, steps)
        if problem.is_solved_by(solution):
            return solution if np.abs(beta).sum() < LARGEST_TOTAL else None
        aim = problem.needed_after(solution)
    return None

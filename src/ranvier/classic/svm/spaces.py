"""The ways to compare rows. Each can train one machine on some rows, and score new rows with all the machines."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from ranvier.classic.rows import BURST, Matrix, dense, row_cost
from ranvier.classic.svm import decomposition, linear, pairs, subgradient
from ranvier.classic.svm.frame import Frame
from ranvier.classic.svm.kernels import DENSE_BLOCK, Kernel, Points
from ranvier.classic.svm.problem import Problem, Solution
from ranvier.classic.svm.workers import Workers
from ranvier.core.graph import Array

Trainer = Callable[[Problem, Array, Workers], Solution]  # Given the problem, and which rows it is about.


def linear_trainer(x: Matrix, subgradient_seed: int | None) -> Trainer:
    def train(problem: Problem, rows: Array, workers: Workers) -> Solution:
        part = x if len(rows) == x.shape[0] else x[rows]
        frame = Frame(part, centred=True, for_kernel=False)
        if subgradient_seed is None:
            solution = linear.solve(problem, frame.place(part), workers)
        else:
            solution = subgradient.solve(problem, frame.place(part), np.random.default_rng(subgradient_seed), workers)
        assert solution.weights is not None
        offset = float(frame.origin @ solution.weights)
        weights = frame.restored(solution.weights, x.shape[1]) if sparse.issparse(x) else solution.weights[None]
        return replace(solution, weights=weights, sums=solution.sums + offset, intercept=solution.intercept - offset)

    return train


def kernel_trainer(x: Matrix, kernel: Kernel, megabytes: float) -> Trainer:
    if kernel.kind == "precomputed":
        kernel, points = _lookup(x), _numbered(np.arange(x.shape[0]))
    else:
        points = Points(_placer(x, kernel)(x))

    def train(problem: Problem, rows: Array, workers: Workers) -> Solution:
        part = points if len(rows) == len(points) else points[rows]
        return decomposition.solve(problem, kernel, part, megabytes, workers)

    return train


class LinearScorer:
    def __init__(self, coef: Matrix) -> None:
        is_thin = sparse.issparse(coef) and coef.shape[0] * coef.shape[1] > 10 * coef.nnz + 1_000_000
        self.columns = sparse.csr_array(coef.T) if is_thin else np.ascontiguousarray(dense(coef).T)

    def batch(self, x: Matrix) -> int:
        return 10 * BURST // (row_cost(x) * self.columns.shape[1])

    def sums(self, x: Matrix, _: Workers) -> Array:
        return dense(x @ self.columns).T


class KernelScorer:
    """`coefficients` are in LIBSVM's layout: a column for each vector, with a row for each class but its own."""

    def __init__(self, kernel: Kernel, vectors: Matrix, support: Array, counts: Array, coefficients: Array) -> None:
        self.kernel, self.coefficients, self.classes = kernel, coefficients, len(counts)
        if kernel.kind == "precomputed":
            self.panels = _numbered(support).panels()
        else:
            self.place = _placer(vectors, kernel)
            self.panels = Points(self.place(vectors)).panels()
        labels = np.repeat(np.arange(self.classes), counts)
        self.runs = [_runs(labels[span]) for span, _ in self.panels]
        own, other = np.array(pairs.rivals(self.classes)), np.array(pairs.rivals(self.classes))[::-1]
        self.halves = own, other - (other > own)

    def batch(self, _: Matrix) -> int:
        return 2 * DENSE_BLOCK[0]

    def sums(self, x: Matrix, workers: Workers) -> Array:
        if self.kernel.kind == "precomputed":
            kernel, points = _lookup(x), _numbered(np.arange(x.shape[0]))
        else:
            kernel, points = self.kernel, Points(self.place(x))
        by_class, strips = np.zeros((self.classes, self.classes - 1, len(points))), points.strips()
        for (columns, panel), runs in zip(self.panels, self.runs):
            coefficients = self.coefficients[:, columns]
            for rows, strip in strips:
                workers.check()
                block = kernel.block(strip, panel)
                for label, run in runs:
                    by_class[label, :, rows] += (block[:, run] @ coefficients[:, run].T).T
        return by_class[self.halves].sum(0)


def _runs(labels: Array) -> list[tuple[int, slice]]:
    return [(label, slice(start, start + count)) for label, start, count in zip(*np.unique(labels, True, False, True))]


def _placer(x: Matrix, kernel: Kernel) -> Callable[[Matrix], Matrix]:
    if callable(kernel.kind) or not x.shape[0]:
        return lambda rows: rows
    return Frame(x, centred=kernel.kind == "rbf", for_kernel=True).place


def _numbered(rows: Array) -> Points:
    """With a precomputed kernel, a row stands for itself by its number."""
    return Points(rows[:, None])


def _lookup(values: Matrix) -> Kernel:
    return Kernel(lambda a, b: values[np.ix_(a[:, 0], b[:, 0])])

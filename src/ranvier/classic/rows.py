"""The rows of a dense or sparse matrix, in one form that native loops can read."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from ranvier.backends.jit import native
from ranvier.core.graph import Array

Matrix = Any  # A NumPy array or a SciPy CSR matrix, of float64.

# Python sees Ctrl-C only between native calls, so each one stops after about this many multiplications.
BURST = 50_000_000


class Rows(NamedTuple):
    """Row i is `values[starts[i]:starts[i + 1]]`, in those `columns`. A dense matrix lists no columns."""

    values: Array
    columns: Array
    starts: Array

    @classmethod
    def of(cls, x: Matrix) -> Self:
        if sparse.issparse(x):
            values, columns, starts = x.data, x.indices, x.indptr
        else:
            values, columns, starts = x.ravel(), np.empty(0), np.arange(len(x) + 1) * x.shape[1]
        # Always read-only, so that each loop compiles once, and unsigned, so that no index is tested for wrapping.
        values = np.ascontiguousarray(values, np.float64).view()
        values.flags.writeable = False
        return cls(values, columns.astype(np.uint32), starts.astype(np.uint64))


@native
def dot(x: Rows, row: int, weights: Array) -> float:
    """x[row] @ weights."""
    start, stop, total = x.starts[row], x.starts[row + 1], 0.0
    if len(x.columns):
        while start < stop:
            total += x.values[start] * weights[x.columns[start]]
            start += np.uint64(1)
    else:
        for column in range(stop - start):
            total += x.values[start + column] * weights[column]
    return total


@native
def add(x: Rows, row: int, factor: float, weights: Array) -> None:
    """weights += factor * x[row]."""
    start, stop = x.starts[row], x.starts[row + 1]
    if len(x.columns):
        for entry in range(start, stop):
            weights[x.columns[entry]] += factor * x.values[entry]
    else:
        for column in range(stop - start):
            weights[column] += factor * x.values[start + column]


def canonical(x: Matrix) -> Matrix:
    """The same matrix, with sparse entries in order and none stored twice."""
    if sparse.issparse(x) and not x.has_canonical_format:
        x = x.copy()
        x.sum_duplicates()
    return x


def dense(x: Matrix) -> Array:
    return x.toarray() if sparse.issparse(x) else x


def squared_norms(x: Matrix) -> Array:
    if sparse.issparse(x):
        return sparse.csr_array((x.data**2, x.indices, x.indptr), x.shape) @ np.ones(x.shape[1])
    return np.einsum("ij,ij->i", x, x)


def row_cost(x: Matrix) -> int:
    """About how many multiplications one visit to a row is worth."""
    return x.size // max(x.shape[0], 1) + 8

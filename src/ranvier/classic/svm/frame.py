"""Putting rows in the form that is quickest and most accurate to compute with, whichever form they came in."""

import numpy as np
from scipy import sparse

from ranvier.classic.rows import Matrix, canonical, dense
from ranvier.core.graph import Array

# How many dense multiplications cost as much as a sparse one: in a product of matrices, and with a vector.
MATRIX_ADVANTAGE, VECTOR_ADVANTAGE = 12, 4


class Frame:
    """Chooses, from the rows of `x`, dense or sparse storage, the columns to keep, and an origin.

    Moving the origin changes neither distances nor a plane with a free intercept, and spares them cancellation.
    """

    def __init__(self, x: Matrix, *, centred: bool, for_kernel: bool) -> None:
        rows, width = x.shape
        self.columns: Array | None = None
        if not sparse.issparse(x):
            fill = np.count_nonzero(sample := x[:: 1 + rows // 1000], axis=0) / len(sample)
        elif width > x.nnz + 1000:
            self.columns, counts = np.unique(np.append(x.indices, 0), return_counts=True)
            fill = np.append(counts / rows, 0)
        else:
            fill = np.bincount(x.indices, minlength=width) / rows
        self.is_sparse = (MATRIX_ADVANTAGE * fill @ fill if for_kernel else VECTOR_ADVANTAGE * fill.sum()) < len(fill)
        moved = centred & ((fill > 0.99) | (not self.is_sparse))
        self.origin = moved * np.asarray(self._narrowed(x).mean(0)).ravel() if moved.any() else np.zeros(len(fill))
        self.is_moved = self.origin.any()

    def place(self, x: Matrix) -> Matrix:
        x = self._narrowed(x)
        if not self.is_sparse:
            return dense(x) - self.origin if self.is_moved else dense(x)
        x = _sparse(x)
        return canonical(x - _sparse(np.ones((x.shape[0], 1))) @ _sparse(self.origin[None]) if self.is_moved else x)

    def _narrowed(self, x: Matrix) -> Matrix:
        """The kept columns, and one more with the length of all the rest, which keeps every distance right."""
        if self.columns is None:
            return x
        entries, last = _sparse(x).tocoo(), len(self.columns)
        places = np.searchsorted(self.columns, entries.col).clip(max=last - 1)
        kept = self.columns[places] == entries.col
        rest = np.sqrt(np.bincount(entries.row[~kept], entries.data[~kept] ** 2, x.shape[0]))
        inner = sparse.csr_array((entries.data[kept], (entries.row[kept], places[kept])), (x.shape[0], last))
        return sparse.hstack([inner, _sparse(rest[:, None])], format="csr")

    def restored(self, weights: Array, width: int) -> Matrix:
        """Weights on placed rows, as one sparse row of weights on the original columns."""
        used = np.flatnonzero(weights)
        columns = used if self.columns is None else self.columns[used]
        return sparse.csr_array((weights[used], columns, [0, len(used)]), (1, width))


def _sparse(x: Matrix) -> Matrix:
    if sparse.issparse(x):
        return x if isinstance(x, sparse.csr_array) else sparse.csr_array(x)
    # Several times quicker than SciPy's way, which goes through coordinates.
    flat = np.flatnonzero(x != 0)
    starts = np.searchsorted(flat, np.arange(len(x) + 1) * x.shape[1])
    return sparse.csr_array((x.ravel()[flat], flat % x.shape[1], starts), x.shape)

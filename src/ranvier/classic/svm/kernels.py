"""Kernel values, a block at a time. A block stays in cache from its matrix product to its last use."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ranvier.backends.jit import native
from ranvier.classic.rows import BURST, Matrix, Rows, dense, row_cost, squared_norms
from ranvier.classic.svm.workers import spans
from ranvier.core.graph import Array

# Rows and columns of a block. BLAS likes them square; the sparse product likes long rows.
DENSE_BLOCK, SPARSE_BLOCK = (256, 512), (64, 2048)
# Beyond this gamma |x|², the rounding of |x|² + |z|² - 2 x·z would show in the RBF kernel.
FAR = 1e6


class Points:
    """Rows, with what kernels need to know of them worked out once."""

    def __init__(self, x: Matrix, norms: Array | None = None) -> None:
        self.x, self.is_sparse = x, sparse.issparse(x)
        self.squared_norms = squared_norms(x) if norms is None else norms
        self.block_shape = SPARSE_BLOCK if self.is_sparse else DENSE_BLOCK

    def __len__(self) -> int:
        return self.x.shape[0]

    def __getitem__(self, rows: Array | slice) -> "Points":
        return Points(self.x[rows], self.squared_norms[rows])

    def panels(self) -> list[tuple[slice, "Points"]]:
        """The parts that serve as the columns of blocks."""
        return self.parts(self.block_shape[1])

    def strips(self) -> list[tuple[slice, "Points"]]:
        """The parts that serve as the rows of blocks."""
        return self.parts(self.block_shape[0])

    def parts(self, size: int) -> list[tuple[slice, "Points"]]:
        size = min(size, 20 * BURST // (self.block_shape[0] * row_cost(self.x)) + 16)  # For Ctrl-C.
        return [(span, self if size >= len(self) else self[span]) for span in spans(len(self), size)]

    @cached_property
    def reach(self) -> float:
        return float(self.squared_norms.max())

    @cached_property
    def by_row(self) -> Rows:
        return Rows.of(self.x)

    @cached_property
    def by_column(self) -> Rows:
        return Rows.of(self.x.tocsc())

    def dots(self, other: "Points") -> Array:
        if not self.is_sparse:
            return self.x @ other.x.T
        products = np.empty((len(self), len(other)))
        _sparse_dots(self.by_row, other.by_column, products)
        return products


@dataclass(frozen=True)
class Kernel:
    """One of the named kernels, or the user's own function of two matrices."""

    kind: str | Callable[[Matrix, Matrix], Any]
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    def block(self, a: Points, b: Points) -> Array:
        if callable(self.kind):
            values = np.asarray(dense(self.kind(a.x, b.x)), np.float64)
            if values.shape != (len(a), len(b)):
                raise ValueError(f"The kernel should return shape {len(a), len(b)}, but returned {values.shape}.")
            return values
        values = a.dots(b)
        if self.kind == "rbf":
            if self.gamma * max(a.reach, b.reach) < FAR:
                _gaussian(values, a.squared_norms, b.squared_norms, self.gamma)
                return values
            return self._far_gaussian(a, b, values)
        if self.kind == "poly":
            _polynomial(values, self.gamma, self.coef0, self.degree)
            return values
        return np.tanh(self.gamma * values + self.coef0, out=values)

    def _far_gaussian(self, a: Points, b: Points, dots: Array) -> Array:
        """Measures again, by subtraction, the distances that rounding leaves in doubt."""
        sizes = self.gamma * (a.squared_norms[:, None] + b.squared_norms)
        exponents = sizes - 2 * self.gamma * dots
        rows, columns = np.nonzero((sizes > FAR) & (exponents < 40 + 1e-12 * sizes))
        for span in spans(len(rows), 1_000_000 // row_cost(a.x)):
            exponents[rows[span], columns[span]] = self.gamma * squared_norms(a.x[rows[span]] - b.x[columns[span]])
        return np.exp(-exponents)


@native
def _sparse_dots(a: Rows, columns_of_b: Rows, products: Array) -> None:
    """Gustavson's product, which multiplies only where both sides have an entry."""
    for row in range(len(products)):
        out = products[row]
        for column in range(len(out)):
            out[column] = 0
        for entry in range(a.starts[row], a.starts[row + 1]):
            value, feature = a.values[entry], a.columns[entry]
            for other in range(columns_of_b.starts[feature], columns_of_b.starts[feature + 1]):
                out[columns_of_b.columns[other]] += value * columns_of_b.values[other]


@native
def _polynomial(dots: Array, gamma: float, coef0: float, degree: int) -> None:
    bases = np.empty(dots.shape[1])
    for row in range(len(dots)):
        out = dots[row]
        for column in range(len(out)):
            bases[column], out[column] = gamma * out[column] + coef0, 1
        for _ in range(degree):
            for column in range(len(out)):
                out[column] *= bases[column]


@native
def _gaussian(dots: Array, norms_of_a: Array, norms_of_b: Array, gamma: float) -> None:
    for row in range(len(dots)):
        out, norm = dots[row], norms_of_a[row]
        for column in range(len(out)):
            out[column] = decay(gamma * (norm + norms_of_b[column] - 2 * out[column]))


@native
def decay(x: float) -> float:
    """exp(-x) for x >= 0, to 1e-15. Unlike the C library's, it is plain arithmetic, so loops over it are vectorised."""
    x = x if x < 400 else 400.0  # Products of anything smaller would be subnormal, and slow.
    halvings = np.int32(x * 1.4426950408889634 + 0.5)
    r = halvings * 0.6931471805599453 - x  # exp(-x) = exp(r) / 2^halvings, with |r| <= 0.35
    square = r * r
    even = odd = 0.0
    for term in range(len(_TAYLOR) - 2, -1, -2):
        even, odd = even * square + _TAYLOR[term], odd * square + _TAYLOR[term + 1]
    return (even + r * odd) * np.int64((1023 - np.int64(halvings)) << 52).view(np.float64)


_TAYLOR = 1 / np.cumprod([1.0, *range(1, 14)])

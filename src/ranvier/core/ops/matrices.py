"""Solving and factorising matrices, which lie in the last two dimensions. A compiled function hands these to NumPy."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ranvier.core.cell import peek, wrap
from ranvier.core.context import context
from ranvier.core.dispatch import apply
from ranvier.core.errors import GradientError, ShapeError
from ranvier.core.graph import Array, Primitive
from ranvier.core.ops.creation import eye
from ranvier.core.ops.elementwise import broadcast_shapes, promoted

if TYPE_CHECKING:
    from ranvier.core.tensor import Tensor


def _solve_gradient(at: int, g: Tensor, out: Tensor, a: Tensor, b: Tensor) -> Tensor:
    pulled = apply(SOLVE, a.mT, g)
    return pulled if at else -pulled @ out.mT


def _cholesky_gradient(_: int, g: Tensor, factor: Tensor, a: Tensor) -> Tensor:
    """Murray, 2016."""
    inner, inverse = (factor.mT @ g).tril(), inv(factor)
    return inverse.mT @ ((inner + inner.tril(-1).mT) / 2) @ inverse


SOLVE = Primitive("solve", lambda a, b: (b.shape, b.dtype), np.linalg.solve, _solve_gradient)
CHOLESKY = Primitive("cholesky", lambda a: (a.shape, a.dtype), np.linalg.cholesky, _cholesky_gradient)
DETERMINANT = Primitive(
    "determinant",
    lambda a: (a.shape[:-2], a.dtype),
    np.linalg.det,
    lambda _, g, out, a: (g * out)[..., None, None] * inv(a).mT,
)


def _matrices(A: Tensor, who: str, square: bool = True) -> Tensor:
    if A.ndim < 2 or (square and A.shape[-2] != A.shape[-1]):
        raise ShapeError(f"{who} needs {'square ' if square else ''}matrices, but got shape {A.shape}.")
    if not A.is_floating_point():
        raise TypeError(f"{who} needs floats, but got {A.dtype}. Convert them with .float().")
    return A


def _are_vectors(A: Tensor, B: Tensor) -> bool:
    return B.ndim == 1 or B.shape == A.shape[:-1]


def solve(A: Tensor, B: Tensor) -> Tensor:
    """X such that A @ X is B, which holds matrices or vectors."""
    a, b = promoted(_matrices(A, "solve"), B.unsqueeze(-1) if _are_vectors(A, B) else B)
    if b.shape[-2:-1] != a.shape[-1:]:
        raise ShapeError(f"solve needs a row of B for each row of A, but got shapes {A.shape} and {B.shape}.")
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    x = apply(SOLVE, a.expand(*batch, -1, -1), b.expand(*batch, -1, -1))
    return x.squeeze(-1) if _are_vectors(A, B) else x


def inv(A: Tensor) -> Tensor:
    """The inverse."""
    return solve(A, eye(_matrices(A, "inv").shape[-1], dtype=A.dtype).expand_as(A))


def det(A: Tensor) -> Tensor:
    """The determinant. Its gradient needs an inverse."""
    return apply(DETERMINANT, _matrices(A, "det"))


def cholesky(A: Tensor) -> Tensor:
    """The lower triangular L such that L @ L.mT is A, which is symmetric and positive definite."""
    return apply(CHOLESKY, _matrices(A, "cholesky"))


# The rest are eager only, and have no gradient.


class Singular(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


class Eigen(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class LeastSquares(NamedTuple):
    solution: Tensor


def _values(A: Tensor, who: str, square: bool = False) -> Array:
    if A.requires_grad and context.grad_enabled:
        raise GradientError(f"Gradients do not pass through {who}. Call .detach() first.")
    return peek(_matrices(A, who, square), who)


def svd(A: Tensor, full_matrices: bool = True) -> Singular:
    """A as U @ diag(S) @ Vh, with the largest singular value first."""
    return Singular(*map(wrap, np.linalg.svd(_values(A, "svd"), full_matrices)))


def eigh(A: Tensor) -> Eigen:
    """The eigenvalues of a symmetric matrix, smallest first, and its eigenvectors as columns."""
    return Eigen(*map(wrap, np.linalg.eigh(_values(A, "eigh", square=True))))


def pinv(A: Tensor) -> Tensor:
    """The pseudo-inverse. Singular values within rounding of zero count as zero."""
    values = _values(A, "pinv")
    return wrap(np.linalg.pinv(values, rtol=max(A.shape[-2:]) * np.finfo(A.dtype).eps))


def lstsq(A: Tensor, B: Tensor) -> LeastSquares:
    """The shortest X that brings A @ X nearest to B."""
    return LeastSquares((pinv(A) @ B.unsqueeze(-1)).squeeze(-1) if _are_vectors(A, B) else pinv(A) @ B)

"""Norms, solvers and factorisations, under the names of `torch.linalg`."""

from ranvier.core.dtypes import DType
from ranvier.core.ops import statistics
from ranvier.core.ops.matrices import cholesky, det, eigh, inv, lstsq, pinv, solve, svd
from ranvier.core.ops.reduction import Dims, as_dims
from ranvier.core.tensor import Tensor

__all__ = ["cholesky", "det", "eigh", "inv", "lstsq", "norm", "pinv", "solve", "svd", "vector_norm"]


def vector_norm(
    x: Tensor, ord: float = 2, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """sum(|x|^ord)^(1/ord), with the elements along `dim` taken as one vector."""
    return statistics.norm(x, ord, dim, keepdim, dtype)


def norm(
    A: Tensor, ord: float | str | None = None, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """Any norm of a vector, or the Frobenius norm of a matrix."""
    if ord not in (None, "fro") and len(as_dims(dim, A.ndim)) != 1:
        raise ValueError(f"The matrix norm ord={ord!r} is not supported. For that of the elements, use vector_norm.")
    return statistics.norm(A, ord, dim, keepdim, dtype)

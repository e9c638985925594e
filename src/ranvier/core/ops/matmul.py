"""Matrix products."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ranvier.core.dispatch import apply, as_operand
from ranvier.core.dtypes import DType, float32, promote
from ranvier.core.errors import ShapeError
from ranvier.core.executor import heavy
from ranvier.core.graph import Primitive, Shape
from ranvier.core.ops.elementwise import broadcast_shapes, cast
from ranvier.core.ops.movement import expand, reshape, squeeze, transpose, unsqueeze

if TYPE_CHECKING:
    from ranvier.core.dispatch import Operand
    from ranvier.core.tensor import Tensor

    Product = Callable[[Tensor, Tensor], Tensor]


def _infer(a: Any, b: Any) -> tuple[Shape, DType]:
    return (*a.shape[:-1], b.shape[-1]), a.dtype


def _gradient(position: int, g: Tensor, out: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return apply(MATMUL, transpose(a, -1, -2), g) if position else apply(MATMUL, g, transpose(b, -1, -2))


# (..., n, k) by (..., k, m), with the same leading dimensions.
MATMUL = Primitive("matmul", _infer, np.matmul, _gradient)


def matched(first: Operand, second: Operand) -> tuple[Tensor, Tensor]:
    """Two factors in one type. Of two float types the narrower wins, so NumPy's float64 data suits float32 weights."""
    a, b = as_operand(first), as_operand(second)
    if a.dtype == b.dtype:
        return a, b
    dtype = min(a.dtype, b.dtype) if a.dtype.kind == b.dtype.kind == "f" else promote(a.dtype, b.dtype)
    return cast(a, dtype), cast(b, dtype)


def matmul(input: Operand, other: Operand) -> Tensor:
    """The matrix product over the last two dimensions, broadcast over the others. A vector acts as a row or column."""
    a, b = matched(input, other)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(2, b.ndim)]:
        raise ShapeError(
            f"Shapes {a.shape} and {b.shape} cannot be multiplied.\n"
            "The first needs as many columns as the second has rows."
        )
    if b.ndim == 1:
        return squeeze(matmul(a, unsqueeze(b, 1)), -1)
    if a.ndim == 1:
        return squeeze(matmul(unsqueeze(a, 0), b), -2)
    return (_heavy_matmul if a.dtype == float32 else _matmul)(a, b)


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    if a.ndim == b.ndim == 2:
        return apply(MATMUL, a, b)
    if b.ndim == 2:  # One tall product is faster than many short ones, and so is its gradient.
        rows = reshape(a, math.prod(a.shape[:-1]), a.shape[-1])
        return reshape(apply(MATMUL, rows, b), (*a.shape[:-1], b.shape[-1]))
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return apply(MATMUL, expand(a, batch + a.shape[-2:]), expand(b, batch + b.shape[-2:]))


# From about this size BLAS starts threads of its own, which then spin on the cores that ours need.
_heavy_matmul = heavy(8192)(_matmul)


def _product(name: str, ranks: tuple[int, int], doc: str) -> Product:
    def function(input: Tensor, other: Tensor) -> Tensor:
        if (input.ndim, other.ndim) != ranks or input.shape[:-2] != other.shape[:-2]:
            raise ShapeError(f"{name} is for {doc}, but got shapes {input.shape} and {other.shape}. Use matmul.")
        return matmul(input, other)

    function.__name__, function.__qualname__, function.__doc__ = name, name, f"The product of {doc}."
    return function


dot: Product = _product("dot", (1, 1), "two vectors")
mv: Product = _product("mv", (2, 1), "a matrix and a vector")
mm: Product = _product("mm", (2, 2), "two matrices")
bmm: Product = _product("bmm", (3, 3), "two equally long batches of matrices")


def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * input + alpha * mat1 @ mat2."""
    return beta * input + alpha * mm(mat1, mat2)


def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The matrix of each element of one vector times each element of another."""
    if (input.ndim, vec2.ndim) != (1, 1):
        raise ShapeError(f"outer is for two vectors, but got shapes {input.shape} and {vec2.shape}.")
    return unsqueeze(input, 1) * vec2

"""Sorting."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ranvier.core.dispatch import apply
from ranvier.core.dtypes import int64
from ranvier.core.graph import Primitive
from ranvier.core.ops.movement import as_dim

if TYPE_CHECKING:
    from ranvier.core.tensor import Tensor

ARGSORT = Primitive("argsort", lambda x, dim: (x.shape, int64), lambda x, dim: x.argsort(dim, kind="stable"))


def argsort(input: Tensor, dim: int = -1) -> Tensor:
    return apply(ARGSORT, input, dim=as_dim(dim, input.ndim))

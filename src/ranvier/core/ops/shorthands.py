"""Functions that are a line or two of the others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

from ranvier.core.dispatch import as_operand
from ranvier.core.dtypes import bool_, float32, float64
from ranvier.core.ops.creation import Options, chosen_dtype, eye, finished, linspace
from ranvier.core.ops.elementwise import where
from ranvier.core.ops.movement import cat

if TYPE_CHECKING:
    from ranvier.core.dispatch import Operand
    from ranvier.core.tensor import Tensor


def logspace(start: Any, end: Any, steps: int, base: float = 10.0, **options: Unpack[Options]) -> Tensor:
    """`base` to evenly spaced powers."""
    powers = base ** linspace(start, end, steps, dtype=float64)
    return finished(powers.to(chosen_dtype(float32, **options)), options)


def ravel(input: Tensor) -> Tensor:
    """All the elements as a vector."""
    return input.reshape(-1)


def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Matrices side by side, where a vector counts as a column."""
    return cat([x.reshape(-1, 1) if x.ndim < 2 else x for x in tensors], 1)


def diag_embed(input: Tensor) -> Tensor:
    """A diagonal matrix for each vector along the last dimension."""
    return where(eye(input.size(-1), dtype=bool_), input.unsqueeze(-1), input.new_zeros(()))


def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """`k` quarter turns, from the first of `dims` towards the second."""
    turned = input.clone()
    for _ in range(k % 4):
        turned = turned.flip(dims[1]).transpose(dims[0], dims[1])
    return turned


def diff(input: Tensor, n: int = 1, dim: int = -1) -> Tensor:
    """Each element less the one before it along `dim`, `n` times over."""
    for _ in range(min(n, input.size(dim))):
        size = input.size(dim) - 1
        input = input.narrow(dim, 1, size) - input.narrow(dim, 0, size)
    return input


def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The p-norm of the difference."""
    return (input - other).norm(p)


def isin(elements: Operand, test_elements: Operand, *, invert: bool = False) -> Tensor:
    """Whether each element is among `test_elements`."""
    found = (as_operand(elements).unsqueeze(-1) == ravel(as_operand(test_elements))).any(-1)
    return ~found if invert else found

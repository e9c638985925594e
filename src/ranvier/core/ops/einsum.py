"""Einstein summation, as a chain of batched matrix products."""

from __future__ import annotations

import math
import re
from collections.abc import Container
from typing import TYPE_CHECKING, Any, NamedTuple

from ranvier.core.dispatch import as_operand
from ranvier.core.errors import ShapeError
from ranvier.core.ops.arrangement import diagonal
from ranvier.core.ops.matmul import matmul

if TYPE_CHECKING:
    from ranvier.core.tensor import Tensor

_TERM = r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*"


class _Term(NamedTuple):
    """A tensor with a name for each dimension."""

    tensor: Tensor
    names: list[str]

    def ordered(self, names: list[str]) -> Tensor:
        return self.tensor.permute([self.names.index(name) for name in names])

    def summed(self, keep: Container[str]) -> _Term:
        dims = [dim for dim, name in enumerate(self.names) if name not in keep]
        total = self.tensor.sum(dims, dtype=self.tensor.dtype) if dims else self.tensor
        return _Term(total, [name for name in self.names if name in keep])


def _names(letters: str, unnamed: int) -> list[str]:
    """The dimensions that "..." stands for are named by number from the right, so that they broadcast."""
    before, dots, after = letters.partition("...")
    return [*before, *(map(str, range(unnamed, 0, -1)) if dots else ()), *after]


def _term(letters: str, x: Tensor) -> _Term:
    names = _names(letters, x.ndim - len(letters.replace("...", "")))
    if len(names) != x.ndim:
        raise ShapeError(f"The subscripts {letters!r} do not match a tensor of shape {x.shape}.")
    while repeated := [name for name in names if names.count(name) > 1]:
        first, second = [dim for dim, name in enumerate(names) if name == repeated[0]][:2]
        if x.shape[first] != x.shape[second]:
            raise ShapeError(f"Subscript {repeated[0]!r} is repeated for dimensions that differ, in shape {x.shape}.")
        x = diagonal(x, 0, first, second)
        names = [*(name for dim, name in enumerate(names) if dim not in (first, second)), repeated[0]]
    return _Term(x, names)


def _contract(a: _Term, b: _Term, keep: set[str], sizes: dict[str, int]) -> _Term:
    a, b = a.summed(keep | set(b.names)), b.summed(keep | set(a.names))
    batch = [name for name in a.names if name in b.names and name in keep]
    inner = [name for name in a.names if name in b.names and name not in keep]
    rows, columns = [name for name in a.names if name not in b.names], [name for name in b.names if name not in a.names]

    def matrices(term: _Term, first: list[str], second: list[str]) -> Tensor:
        shape = [sizes[name] for name in batch], [math.prod(sizes[name] for name in side) for side in (first, second)]
        return term.ordered(batch + first + second).reshape(*shape[0], *shape[1])

    names = batch + rows + columns
    left, right = matrices(a, rows, inner), matrices(b, inner, columns)
    return _Term((matmul(left, right) if inner else left * right).reshape([sizes[name] for name in names]), names)


def einsum(equation: str, *operands: Any) -> Tensor:
    """Multiply tensors, and sum over the subscripts that the result lacks: "ik,kj->ij" is a matrix product."""
    tensors = operands[0] if len(operands) == 1 and isinstance(operands[0], list | tuple) else operands
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    inputs = given.split(",")
    if len(inputs) != len(tensors) or not all(re.fullmatch(_TERM, letters) for letters in (*inputs, wanted)):
        raise ValueError(f"{equation!r} is not an equation for {len(tensors)} tensors, such as 'ik,kj->ij' is for 2.")
    terms = [_term(letters, as_operand(x)) for letters, x in zip(inputs, tensors)]
    sizes: dict[str, int] = {}
    for name, size in (pair for term in terms for pair in zip(term.names, term.tensor.shape)):
        if size != 1 and sizes.get(name, 1) not in (1, size):
            raise ShapeError(f"Subscript {name!r} of {equation!r} has both size {sizes[name]} and size {size}.")
        sizes[name] = sizes.get(name, 1) if size == 1 else size
    if not arrow:
        wanted = "..." + "".join(sorted(name for name in sizes if given.count(name) == 1))
    result = _names(wanted, sum(map(str.isdigit, sizes)))
    if len(set(result)) != len(result) or not set(result) <= set(sizes):
        raise ValueError(f"Each subscript after the arrow in {equation!r} must appear once there, and also before it.")

    total, *rest = [_Term(term.tensor.expand([sizes[name] for name in term.names]), term.names) for term in terms]
    for done, term in enumerate(rest, 1):
        total = _contract(total, term, set(result).union(*(later.names for later in rest[done:])), sizes)
    return total.summed(result).ordered(result)

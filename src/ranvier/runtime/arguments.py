"""Sorting the arguments of a call into arrays, numbers and the rest, with a signature that picks a recording."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ranvier.core import cell
from ranvier.core.context import context
from ranvier.core.dtypes import as_dtype
from ranvier.core.tensor import Tensor
from ranvier.runtime import trees

_PLAIN = frozenset({np.ndarray, Tensor, float, int, bool})
_BY_VALUE = (type(None), int, str, bytes, range, np.dtype)


def _is_batch(value: Any) -> bool:
    """Whether `value` is a dataclass of arrays and plain values, which is made anew for each call."""
    if not hasattr(type(value), "__dataclass_fields__"):
        return False
    kinds = set(map(type, trees.fields(value).values()))
    return kinds <= {*_PLAIN, str, type(None)} and not kinds.isdisjoint({Tensor, np.ndarray})


class Arguments:
    """Arrays and floats are read on every call. Whole numbers are too once `varying` lists their position.

    Anything else is part of the signature: by value if it is immutable, and otherwise by identity. So is a tensor
    that is state and not just data: one with a gradient or a hook, or that `pinned` lists because it has another name.
    """

    __slots__ = ("arrays", "given", "leaves", "numbers", "roles", "roots", "signature", "structure")

    def __init__(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], varying: Container[int], pinned: Container[int] = ()
    ) -> None:
        self.given = args, kwargs
        self.leaves: Sequence[Any] = args
        self.structure: trees.Structure = None
        if kwargs or not _PLAIN.issuperset(map(type, args)):
            self.leaves = []
            self.structure = trees.flatten(self.given, self.leaves, _is_batch)
        self.arrays: list[Any] = []
        self.numbers: list[Any] = []
        self.roots: dict[int, int] = {}  # For each tensor that is data, the id of the cell that holds its value.
        self.roles: list[tuple[Any, ...]] = []
        for position, leaf in enumerate(self.leaves):
            role: tuple[Any, ...]
            if isinstance(leaf, Tensor) and leaf._grad is None and not leaf._hooks and position not in pinned:
                value = cell.current(leaf)._value
                self.roots[position] = id(leaf if leaf._base is None else leaf._base.tensor)
                self.arrays.append(leaf)
                role = "array", value.shape, value.dtype, leaf._requires_grad
            elif isinstance(leaf, np.ndarray):
                self.arrays.append(leaf)
                role = "array", leaf.shape, leaf.dtype, False
            else:
                role = self._other(leaf.item() if isinstance(leaf, np.generic) else leaf, position in varying)
            self.roles.append(role)
        self.signature = context.grad_enabled, self.structure, *self.roles

    def again(self, varying: Container[int], pinned: Iterable[int] = ()) -> Arguments:
        """The same call, with more of its numbers varying or more of its tensors pinned."""
        already = (position for position, role in enumerate(self.roles) if role[0] == "object")
        return Arguments(*self.given, varying, {*already, *pinned})

    def _other(self, leaf: Any, is_varying: bool) -> tuple[Any, ...]:
        if isinstance(leaf, float) or (type(leaf) is int and is_varying):
            self.numbers.append(leaf)
            return "number", type(leaf)
        return ("value", type(leaf), leaf) if isinstance(leaf, _BY_VALUE) else ("object", id(leaf))

    def objects(self) -> list[tuple[str, Any]]:
        """The arguments that are known by identity, whose contents need guards."""
        return [(type(leaf).__name__, leaf) for leaf, role in zip(self.leaves, self.roles) if role[0] == "object"]

    def rebuilt(self, arrays: Sequence[Tensor], numbers: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments with other arrays and numbers in them."""
        for array in self.arrays:
            as_dtype(array.dtype)
        sources: dict[Hashable, Iterator[Any]] = {"array": iter(arrays), "number": iter(numbers)}
        kinds = [role[0] for role in self.roles]
        leaves = (next(sources[kind]) if kind in sources else leaf for leaf, kind in zip(self.leaves, kinds))
        return (tuple(leaves), {}) if self.structure is None else trees.unflatten(self.structure, leaves)

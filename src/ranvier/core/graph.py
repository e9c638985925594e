"""Primitives, the graphs built from them, and the NumPy interpreter that defines what a graph means."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ranvier.core.dtypes import DType

Array = NDArray[Any]
Shape = tuple[int, ...]


def xp(array: Any) -> Any:
    """NumPy, or the library of another kind of array, so that one implementation serves several back ends."""
    return np if type(array) is np.ndarray else array.__array_namespace__()


@dataclass(frozen=True, eq=False)
class Primitive:
    """One operation that back ends must know. Everything else is a composition of these.

    `infer(*inputs, **attrs)` gives the result's shape and type, or raises. `compute(*arrays, **attrs)` is the
    reference implementation. `gradient(position, g, out, *inputs, **attrs)` gives the gradient of the input at
    `position`, and is written in tensor operations, so that a backward pass is ordinary graph.
    """

    name: str
    infer: Callable[..., tuple[Shape, DType]]
    compute: Callable[..., Any]
    gradient: Callable[..., Any] | None = None
    elementwise: bool = False

    def __repr__(self) -> str:
        return self.name


class Node:
    """The result of a primitive that has been recorded instead of run. `attrs` are hashable and never change."""

    __slots__ = ("attrs", "dtype", "inputs", "primitive", "serial", "shape")
    _serials = itertools.count()

    def __init__(self, primitive: Primitive, *inputs: Node, **attrs: Any) -> None:
        self.primitive, self.inputs, self.attrs = primitive, inputs, attrs
        self.shape, self.dtype = primitive.infer(*inputs, **attrs)
        self.serial = next(self._serials)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"<{self.primitive} {self.dtype}{list(self.shape)}>"


def _unbound(shape: Shape, dtype: DType) -> Array:
    raise LookupError(f"The graph reads a {dtype}{list(shape)} input that it was not given.")


INPUT = Primitive("input", lambda shape, dtype: (shape, dtype), _unbound)
# The value is kept as bytes, so that 0.0 differs from -0.0 and NaN equals itself.
LITERAL = Primitive(
    "literal", lambda bits, dtype: ((), dtype), lambda bits, dtype: np.frombuffer(bits, dtype).reshape(())
)
# A primitive with several results computes a tuple, from which these nodes pick.
ITEM = Primitive("item", lambda _, index, shape, dtype: (shape, dtype), lambda results, index, **_: results[index])


def literal(value: Any, dtype: DType) -> Node:
    return Node(LITERAL, bits=np.asarray(value, dtype).tobytes(), dtype=dtype)


def ancestors(roots: Iterable[Node], stop: Iterable[Node] = ()) -> list[Node]:
    """Every node that `roots` need, short of `stop`, in the order in which they were made."""
    found, excluded = set(), set(stop)
    pending = list(roots)
    while pending:
        node = pending.pop()
        if node not in found and node not in excluded:
            found.add(node)
            pending.extend(node.inputs)
    return sorted(found, key=lambda node: node.serial)


@dataclass(frozen=True, eq=False)
class Graph:
    """A pure function from inputs to outputs, and what a back end may assume about its arguments.

    Arguments are numbered through the inputs and then the outputs, and are row-major unless `strides` says how they
    lie, in elements. For those in `free`, such as weights, the back end may choose another layout. `updates` gives
    some inputs new values, which are written only if the boolean `condition` holds.
    """

    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]
    updates: tuple[tuple[int, Node], ...] = ()
    condition: Node | None = None
    free: frozenset[int] = frozenset()
    strides: tuple[tuple[int, tuple[int, ...]], ...] = ()
    precision: str = "float32"  # Or a shorter format, to which the factors of large products may be rounded.
    device: str = "cpu"
    steady: frozenset[int] = frozenset()  # Inputs that seldom change from one call to the next.

    @property
    def roots(self) -> list[Node]:
        return [*self.outputs, *(node for _, node in self.updates), *([self.condition] if self.condition else [])]

    @cached_property
    def nodes(self) -> list[Node]:
        """The operations, each after its inputs."""
        return ancestors(self.roots, stop=self.inputs)

    @cached_property
    def structure(self) -> Hashable:
        """Equal for two graphs exactly when they are the same function, written the same way."""
        number = {node: position for position, node in enumerate([*self.inputs, *self.nodes])}
        return (
            tuple((node.shape, node.dtype) for node in self.inputs),
            tuple((n.primitive, tuple(number[i] for i in n.inputs), tuple(n.attrs.items())) for n in self.nodes),
            tuple(number[node] for node in self.roots),
            (
                len(self.outputs),
                self.free,
                self.strides,
                self.precision,
                self.device,
                self.steady,
                tuple(position for position, _ in self.updates),
            ),
        )

    def rewrite(self, rule: Callable[[Node, tuple[Node, ...]], Node | None]) -> Graph:
        """Replace each node by `rule(node, its inputs as already replaced)`. None keeps its operation."""
        new = {node: node for node in self.inputs}
        for node in self.nodes:
            inputs = tuple(new[source] for source in node.inputs)
            new[node] = rule(node, inputs) or Node(node.primitive, *inputs, **node.attrs)
        return replace(
            self,
            outputs=tuple(new[node] for node in self.outputs),
            updates=tuple((position, new[node]) for position, node in self.updates),
            condition=self.condition and new[self.condition],
        )

    @cached_property
    def _last_reader(self) -> dict[Node, Node | None]:
        return {source: node for node in self.nodes for source in node.inputs} | dict.fromkeys(self.roots)

    def evaluate(self, arrays: Sequence[Array]) -> list[Array]:
        """The value of each of `roots`, computed by NumPy."""
        values = dict(zip(self.inputs, arrays, strict=True))
        with np.errstate(all="ignore"):
            for node in self.nodes:
                value = node.primitive.compute(*[values[source] for source in node.inputs], **node.attrs)
                values[node] = value if isinstance(value, tuple) else np.asarray(value)  # type: ignore[assignment]
                for source in node.inputs:
                    if self._last_reader[source] is node:
                        values.pop(source, None)
        return [values[node] for node in self.roots]

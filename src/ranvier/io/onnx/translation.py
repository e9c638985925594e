"""From traces that lie side by side to one ONNX graph."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ranvier.core.dtypes import int64
from ranvier.core.graph import Array, Node
from ranvier.io.onnx.errors import ExportError
from ranvier.io.onnx.pooling import POOL
from ranvier.io.onnx.probing import Dynamic, Probes, Step, probe
from ranvier.io.onnx.rules import translate
from ranvier.io.onnx.writer import Axes, Value, Writer

_MOST_GROWTH = 1024  # Elements that a constant may gain by being worked out in advance.


class Translation:
    """Adds a probed function to a graph, as applied to `inputs`."""

    def __init__(self, onnx: Writer, probes: Probes, inputs: Sequence[Value], dynamic: Dynamic) -> None:
        self.onnx, self.probes = onnx, probes
        self._places = {name: (x, axis) for x, axes in zip(inputs, dynamic) for axis, name in axes.items()}
        self._formulas: dict[tuple[int, ...], Value] = {}
        values: dict[Step, Any] = dict(zip(probes.inputs, inputs))
        for step in probes.steps:
            values[step] = self._value(step, [values[source] for source in step.inputs])
        self.outputs: list[Value] = [values[step] for step in probes.outputs]

    def axes(self, step: Step) -> Axes:
        names = {tuple(sizes): name for name, sizes in self.probes.sizes.items()}
        sizes = zip(*(node.shape for node in step.nodes))
        return [found[0] if len(set(found)) == 1 else names.get(found) for found in sizes]

    def sizes(self, step: Step, read: Callable[[Node], Sequence[int]]) -> Value:
        """Whole numbers that may depend on the sizes of the inputs, as a vector."""
        if not step.varies(read):
            return np.array(read(step.node), int64)
        parts = [self._formula(found) for found in zip(*map(read, step.nodes))]
        return self.onnx("Concat", *parts, axis=0)

    def _formula(self, found: tuple[int, ...]) -> Value:
        """A vector of one number that is `found` in the traces: a sum of whole multiples of products of the sizes."""
        if len(set(found)) == 1:
            return np.array(found[:1], int64)
        if found not in self._formulas:
            onnx, sizes = self.onnx, self.probes.sizes
            terms = [term for count in range(len(sizes) + 1) for term in itertools.combinations(sizes, count)]
            table = np.stack([math.prod((sizes[n] for n in term), start=np.ones(len(found))) for term in terms], 1)
            factors = np.linalg.lstsq(table, np.array(found, float))[0].round()
            if not np.array_equal(table @ factors, found):
                raise ExportError.varying("a number in it is neither fixed nor in proportion to the size")
            products = [
                self._chain("Mul", [np.array([factor], int64), *map(self._size, term)])
                for term, factor in zip(terms, factors)
                if factor
            ]
            total = self._chain("Add", products)
            # x[-5:] of three rows starts at 0, and not at -2.
            self._formulas[found] = onnx("Max", total, [0]) if min(found) >= 0 > factors.min() else total
        return self._formulas[found]

    def _chain(self, operator: str, values: Sequence[Value]) -> Value:
        return functools.reduce(lambda a, b: self.onnx(operator, a, b), values)

    def _size(self, name: str) -> str:
        x, axis = self._places[name]
        return self.onnx("Shape", x, start=axis, end=axis + 1)

    def _value(self, step: Step, inputs: list[Any]) -> Any:
        if step.constants is not None:
            return self._constant(step, step.constants)
        node = step.node
        is_known = all(isinstance(x, np.ndarray) for x in inputs) and not step.varies(lambda node: node.attrs)
        is_small = node.size <= sum(x.size for x in node.inputs) + _MOST_GROWTH
        if is_known and is_small and node.primitive is not POOL:
            with np.errstate(all="ignore"):
                value = node.primitive.compute(*inputs, **node.attrs)
            return value if isinstance(value, tuple) else np.asarray(value)
        return translate(self, step, inputs)

    def _constant(self, step: Step, found: list[Array]) -> Value:
        """A weight or a number, or else what the model made from a size: the count in a mean, or np.zeros(len(x))."""
        first = found[0]
        if all(np.array_equal(first, other, equal_nan=True) for other in found[1:]):
            return first
        if not first.ndim and all(number == number.round() for number in found):
            count = self.onnx("Squeeze", self._formula(tuple(map(int, found))))
            return self.onnx.cast(count, first.dtype)
        if first.size and all((other == first.flat[0]).all() for other in found):
            return self.onnx("Expand", first.flat[0], self.sizes(step, lambda node: node.shape))
        raise ExportError.varying("it uses a number or a NumPy array that was worked out in Python from the size")


def inline(
    onnx: Writer, function: Callable[..., Any], inputs: Sequence[Value], examples: Sequence[Array]
) -> list[Value]:
    """The results of a function of batches like `examples`, inside a graph that is being written by hand."""
    dynamic = [{0: "batch"} for _ in examples]
    return Translation(onnx, probe(function, examples, dynamic), inputs, dynamic).outputs

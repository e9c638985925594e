"""Each primitive in ONNX's operators."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ranvier.core.dtypes import int64
from ranvier.core.graph import Node
from ranvier.core.ops.movement import EXPAND, RESHAPE
from ranvier.core.ops.recurrence import grouped
from ranvier.io.onnx.elementwise import elementwise, narrowed, widened
from ranvier.io.onnx.errors import ExportError
from ranvier.io.onnx.probing import Step
from ranvier.io.onnx.writer import Value, Writer

if TYPE_CHECKING:
    from ranvier.io.onnx.translation import Translation

_BEFORE_THE_FIRST = np.iinfo(np.int64).min  # Where a backward slice ends, since -1 would mean the last.
# These take every type, so their inputs need not be widened.
_MOVES = ("reshape", "permute", "expand", "slice", "unfold", "concatenate", "take", "item")


def translate(translation: Translation, step: Step, inputs: Sequence[Any]) -> Any:
    onnx, node = translation.onnx, step.node
    if node.primitive in (RESHAPE, EXPAND) and all(each.shape == each.inputs[0].shape for each in step.nodes):
        return inputs[0]
    if node.primitive.elementwise:
        return elementwise(onnx, node, inputs)
    rule = getattr(_Rules(translation, step), node.primitive.name, None)
    if rule is None:
        raise ExportError(f"The model uses the operation {node.primitive.name!r}, which ONNX does not have.")
    if node.primitive.name in _MOVES:
        return rule(*inputs)
    return narrowed(onnx, rule(*(widened(onnx, x, source) for x, source in zip(inputs, node.inputs))), node)


class _Rules:
    """A method for each primitive, of the same name, from the values of its inputs to that of its result."""

    def __init__(self, translation: Translation, step: Step) -> None:
        self.translation, self.onnx, self.step, self.node = translation, translation.onnx, step, step.node

    def _sizes(self, read: Callable[[Node], Sequence[int]]) -> Value:
        return self.translation.sizes(self.step, read)

    def _setting(self, name: str) -> Any:
        return self.step.fixed(lambda node: node.attrs[name])

    def _range(self, count: Callable[[Node], int]) -> str:
        return self.onnx("Range", 0, self.onnx("Squeeze", self._sizes(lambda node: [count(node)])), 1)

    def _shaped(self, x: Value, read: Callable[[Node], Sequence[int]]) -> str:
        shapes = np.array([read(node) for node in self.step.nodes], int64)
        varies = (shapes != shapes[0]).any(0)
        if varies.sum() == 1 and shapes[0, ~varies].all():  # It needs no formula, however it depends on the size.
            return self.onnx("Reshape", x, np.where(varies, -1, shapes[0]))
        return self.onnx("Reshape", x, self._sizes(read), allowzero=1)

    # Arrangement

    def count(self) -> str:
        return self.onnx.cast(self._range(lambda node: node.size), self.node.dtype)

    def reshape(self, x: Value) -> str:
        return self._shaped(x, lambda node: node.shape)

    def permute(self, x: Value) -> str:
        return self.onnx("Transpose", x, perm=self._setting("order"))

    def expand(self, x: Value) -> str:
        return self.onnx("Expand", x, self._sizes(lambda node: node.shape))

    def concatenate(self, *parts: Value) -> str:
        return self.onnx("Concat", *parts, axis=self._setting("dim"))

    def slice(self, x: Value) -> Value:
        def is_cut(node: Node, axis: int) -> bool:
            return node.attrs["region"][axis] != range(node.inputs[0].shape[axis])

        axes = [axis for axis in range(self.node.ndim) if any(is_cut(node, axis) for node in self.step.nodes)]
        if not axes:
            return x

        def each(read: Callable[[range], int]) -> Value:
            return self._sizes(lambda node: [read(node.attrs["region"][axis] or range(0)) for axis in axes])

        stops = each(lambda taken: taken.stop if taken.stop >= 0 else _BEFORE_THE_FIRST)
        return self.onnx("Slice", x, each(lambda taken: taken.start), stops, axes, each(lambda taken: taken.step))

    def overwrite(self, base: Value, values: Value) -> str:
        onnx, around = self.onnx, self.node.inputs[0]
        is_border = around.primitive is EXPAND and around.inputs[0].size == 1
        if is_border and all(taken and taken.step == 1 for taken in self.node.attrs["region"]):
            fill = onnx("Gather", onnx("Reshape", base, [-1]), 0)
            return onnx("Pad", values, self._sizes(_borders), fill)
        places = self.slice(self.reshape(self._range(lambda node: node.size)))
        return self.reshape(onnx("ScatterElements", *(onnx("Reshape", x, [-1]) for x in (base, places, values))))

    def _taps(self, windows: Callable[[Node], Node]) -> str:
        """The position of each element of each window."""
        dim = self._setting("dim")
        starts = self.onnx(
            "Mul", self._range(lambda n: windows(n).shape[dim]), self._sizes(lambda n: [n.attrs["step"]])
        )
        return self.onnx("Add", self.onnx("Unsqueeze", starts, [1]), self._range(lambda n: windows(n).shape[-1]))

    def unfold(self, x: Value) -> str:
        dim = self._setting("dim")
        windows = self.onnx("Gather", x, self._taps(lambda node: node), axis=dim)
        return self.onnx("Transpose", windows, perm=[*range(dim + 1), *range(dim + 2, self.node.ndim), dim + 1])

    def take(self, x: Value, rows: Value) -> str:
        return self.onnx("Gather", x, rows)

    def put(self, base: Value, rows: Value, values: Value) -> str:
        onnx = self.onnx
        values = self._shaped(values, lambda node: (node.inputs[1].size, *node.shape[1:]))
        places = onnx("Expand", onnx("Reshape", rows, [-1] + [1] * (self.node.ndim - 1)), onnx("Shape", values))
        return onnx("ScatterElements", base, places, values, reduction="add" if self._setting("accumulate") else "none")

    # Totals and order

    def sum(self, x: Value) -> str:
        return self.onnx("ReduceSum", x, self._setting("dims"))

    def max(self, x: Value) -> str:
        return self.onnx("ReduceMax", x, self._setting("dims"))

    def argmax(self, x: Value) -> str:
        onnx, dims = self.onnx, self._setting("dims")
        if len(dims) == 1:
            return onnx.cast(onnx("ArgMax", x, axis=dims[0]), self.node.dtype)
        others = [axis for axis in range(self.node.ndim) if axis not in dims]
        rows = onnx("Flatten", onnx("Transpose", x, perm=[*others, *dims]) if dims else x, axis=len(others))
        return onnx.cast(self.reshape(onnx("ArgMax", rows, axis=1)), self.node.dtype)

    def cumsum(self, x: Value) -> str:
        return self.onnx("CumSum", x, self._setting("dim"))

    def argsort(self, x: Value) -> str:
        dim = self._setting("dim")
        return self.onnx.several(2, "TopK", x, self._sizes(lambda node: [node.shape[dim]]), axis=dim, largest=0)[1]

    def search(self, sequence: Value, values: Value) -> str:
        onnx, comparison = self.onnx, "LessOrEqual" if self._setting("right") else "Less"
        before = onnx(comparison, onnx("Unsqueeze", sequence, [-2]), onnx("Unsqueeze", values, [-1]))
        return onnx("ReduceSum", onnx.cast(before, int64), [-1], keepdims=0)

    def angle(self, y: Value, x: Value) -> str:
        onnx, (zero, pi) = self.onnx, np.array([0, math.pi], self.node.dtype)
        slope = onnx("Where", onnx("Equal", y, zero), zero, onnx("Div", y, x))
        half_turn = onnx("Where", onnx("Less", y, zero), -pi, pi)
        return onnx("Add", onnx("Atan", slope), onnx("Where", onnx("Less", x, zero), half_turn, zero))

    # Products

    def matmul(self, a: Value, b: Value) -> str:
        return self.onnx("MatMul", a, b)

    def _geometry(self) -> dict[str, Any]:
        stride, padding, dilation, groups = self._setting("geometry")
        return {"strides": stride, "pads": padding * 2, "dilations": dilation, "group": groups}

    def convolve(self, images: Value, filters: Value) -> str:
        return self.onnx("Conv", images, filters, **self._geometry())

    def spread(self, maps: Value, filters: Value) -> str:
        def spare(node: Node) -> list[int]:
            """The rows and columns beyond the reach of the last filter."""
            geometry, (small, kernel) = node.attrs["geometry"], (x.shape[2:] for x in node.inputs)
            sides = zip(node.shape[2:], small, geometry.stride, geometry.span(kernel), geometry.padding)
            return [size + 2 * pad - (count - 1) * stride - span for size, count, stride, span, pad in sides]

        return self.onnx("ConvTranspose", maps, filters, output_padding=self.step.fixed(spare), **self._geometry())

    def pool(self, images: Value) -> str:
        kernel, (stride, padding, _, _) = self._setting("kernel"), self._setting("geometry")
        window = {"kernel_shape": kernel, "strides": stride, "pads": padding * 2}
        if self._setting("largest"):
            return self.onnx("MaxPool", images, **window)
        means = self.onnx("AveragePool", images, count_include_pad=1, **window)
        return self.onnx("Mul", means, np.float32(math.prod(kernel)))

    # Recurrence

    def recurrence(self, weight: Value, *operands: Value) -> list[str | None]:
        onnx, cell, dtype = self.onnx, self._setting("cell"), self.node.dtype
        sequences, initial = grouped(operands, [len(cell.inputs), len(cell.states)])
        body, width = Writer(onnx.numbers), self.step.fixed(lambda node: node.inputs[1].shape[-1])
        states = [body.input(body.fresh("state"), dtype) for _ in initial]
        inputs = [body.input(body.fresh("input"), dtype) for _ in sequences]
        products = body("Reshape", body("MatMul", body("Flatten", states[0]), weight), [-1, cell.products, width])

        groups = zip([products, *inputs, *states], [cell.products, *cell.inputs, *cell.states])
        members = [member for x, n in groups for member in body.several(n, "Split", x, axis=1, num_outputs=n)]
        values: dict[Node, Value] = dict(zip(cell.graph.inputs, members))
        for node in cell.graph.nodes:
            sources = [values[source] for source in node.inputs]
            values[node] = elementwise(body, node, sources) if sources else node.primitive.compute(**node.attrs)
        new = [body("Concat", *group, axis=1) for group in grouped(map(values.get, cell.graph.outputs), cell.states)]
        for state in new * 2:  # Once for the next step, and once to be kept.
            body.output(body.fresh("new"), state, dtype)

        scan = {"body": body.graph("cell"), "num_scan_inputs": len(sequences)}
        kept = onnx.several(2 * len(new), "Scan", *initial, *sequences, **scan)[len(new) :]
        return [None, *(onnx("Concat", onnx("Unsqueeze", x, [0]), later, axis=0) for x, later in zip(initial, kept))]

    def item(self, results: Sequence[Value | None]) -> Value:
        if (result := results[self._setting("index")]) is None:
            raise ExportError("The model takes the gradient of a recurrent layer, which cannot be exported.")
        return result


def _borders(node: Node) -> list[int]:
    region = node.attrs["region"]
    return [*(taken.start for taken in region), *(size - taken.stop for size, taken in zip(node.shape, region))]

"""Pooling as one operation. Ranvier reduces over a view of the windows, which an ONNX runtime would have to copy."""

from typing import Any

import numpy as np

from ranvier.core.dtypes import DType, float32
from ranvier.core.graph import LITERAL, Graph, Node, Primitive, Shape
from ranvier.core.ops.convolution import Geometry
from ranvier.core.ops.movement import EXPAND, OVERWRITE, RESHAPE, SLICE, UNFOLD
from ranvier.core.ops.reduction import MAX, SUM


def _infer(x: Any, kernel: Shape, geometry: Geometry, largest: bool) -> tuple[Shape, DType]:
    return (*x.shape[:2], *geometry.output_size(x.shape[2:], kernel)), x.dtype


# The largest value or the sum of each window. It exists only to be translated.
POOL = Primitive("pool", _infer, NotImplemented)


def _windows(windows: Node, dims: tuple[int, ...]) -> tuple[Node, Shape, Any] | None:
    """The images, the size of a window and the stride, if `dims` run through windows over images."""
    if windows.ndim != 6 or windows.dtype != float32:
        return None
    if windows.primitive is RESHAPE and dims == (3, 5):
        batch, channels, rows, height, columns, width = windows.shape
        if (images := windows.inputs[0]).shape == (batch, channels, rows * height, columns * width):
            return images, (height, width), (height, width)
    if windows.primitive is UNFOLD and dims == (4, 5) and (first := windows.inputs[0]).primitive is UNFOLD:
        stride = first.attrs["step"], windows.attrs["step"]
        if (first.attrs["dim"], windows.attrs["dim"]) == (2, 3):
            return first.inputs[0], windows.shape[4:], stride
    return None


def _before_framing(images: Node, fill: float) -> tuple[Node, Any] | None:
    """The images and the padding to give them, if these were cut down to whole windows or put in a border of `fill`."""
    if images.primitive not in (SLICE, OVERWRITE):
        return None
    inside, region = images.inputs[-1], images.attrs["region"]
    corner = region[2].start, region[3].start
    if inside.shape[:2] != images.shape[:2] or any(positions.step != 1 for positions in region):
        return None
    if images.primitive is SLICE:
        return (inside, corner) if corner == (0, 0) else None
    base = images.inputs[0]
    is_plain = base.primitive is EXPAND and (number := base.inputs[0]).primitive is LITERAL
    return (inside, corner) if is_plain and LITERAL.compute(**number.attrs) == fill else None


def with_pools(graph: Graph) -> Graph:
    def rule(node: Node, inputs: tuple[Node, ...]) -> Node | None:
        found = _windows(inputs[0], node.attrs["dims"]) if node.primitive in (MAX, SUM) else None
        if found is None:
            return None
        (images, kernel, stride), largest = found, node.primitive is MAX
        pool = Node(POOL, images, kernel=kernel, geometry=Geometry(stride), largest=largest)
        if unframed := _before_framing(images, -np.inf if largest else 0):
            inside, padding = unframed
            direct = Node(POOL, inside, kernel=kernel, geometry=Geometry(stride, padding), largest=largest)
            pool = direct if direct.shape == pool.shape and all(np.less(padding, kernel)) else pool
        return Node(RESHAPE, pool, shape=node.shape)

    return graph.rewrite(rule)

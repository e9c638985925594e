"""Work on the gradient of a maximum while it is still small, before it is spread over the windows.

Only one place in each window gets a gradient. So the ReLU before a pooling layer need only look at the maxima, and the
sum that gives a bias its gradient need only add up one term for each window.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ranvier.core.graph import LITERAL, Graph, Node
from ranvier.core.ops.creation import COUNT
from ranvier.core.ops.elementwise import EQ, LE, WHERE
from ranvier.core.ops.movement import RESHAPE
from ranvier.core.ops.reduction import ARGMAX, MAX, SUM


class _Spread(NamedTuple):
    """`gradient` put at the largest element of each of `windows`, which run along `dims`, with zeros elsewhere."""

    is_largest: Node
    gradient: Node
    windows: Node
    dims: tuple[int, ...]


def _is_zero(node: Node) -> bool:
    return node.primitive is LITERAL and not any(node.attrs["bits"])


def _as_spread(node: Node) -> _Spread | None:
    if node.primitive is not RESHAPE or node.inputs[0].primitive is not WHERE:
        return None
    is_largest, gradient, rest = node.inputs[0].inputs
    if is_largest.primitive is not EQ or not _is_zero(rest):
        return None
    places, winner = is_largest.inputs
    if winner.primitive is not ARGMAX or places.primitive is not RESHAPE or places.inputs[0].primitive is not COUNT:
        return None
    (windows,), dims = winner.inputs, winner.attrs["dims"]
    window = tuple(size if axis in dims else 1 for axis, size in enumerate(windows.shape))
    fits = places.shape == window and gradient.shape == winner.shape
    return _Spread(is_largest, gradient, windows, dims) if fits else None


def _masked(is_off: Node, zero: Node, values: Node) -> Node | None:
    if is_off.primitive is not LE or not _is_zero(zero) or (spread := _as_spread(values)) is None:
        return None
    images, limit = is_off.inputs
    is_of_images = spread.windows.primitive is RESHAPE and spread.windows.inputs == (images,)
    if not is_of_images or images.shape != values.shape or limit.shape:
        return None
    largest = Node(MAX, spread.windows, dims=spread.dims, share_ties=False)
    gradient = Node(WHERE, Node(LE, largest, limit), zero, spread.gradient)
    return Node(RESHAPE, Node(WHERE, spread.is_largest, gradient, zero), shape=values.shape)


def _summed(values: Node, dims: tuple[int, ...]) -> Node | None:
    if (spread := _as_spread(values)) is None:
        return None
    kept = max((axis + 1 for axis in range(values.ndim) if axis not in dims), default=0)
    if kept > min(spread.dims) or kept == values.ndim or values.shape[:kept] != spread.windows.shape[:kept]:
        return None
    shape = (*values.shape[:kept], math.prod(spread.gradient.shape[kept:]), *[1] * (values.ndim - kept - 1))
    return Node(SUM, Node(RESHAPE, spread.gradient, shape=shape), dims=dims)


def unpool_last(graph: Graph) -> Graph:
    def rule(node: Node, inputs: tuple[Node, ...]) -> Node | None:
        if node.primitive is WHERE:
            return _masked(*inputs)
        return _summed(inputs[0], node.attrs["dims"]) if node.primitive is SUM else None

    return graph.rewrite(rule) if any(node.primitive is ARGMAX for node in graph.nodes) else graph

"""Drop repeated work and rearrangements that change nothing. Dead work is never reached in the first place."""

from __future__ import annotations

from collections.abc import Hashable

from ranvier.core.graph import Graph, Node
from ranvier.core.ops.elementwise import CLONE
from ranvier.core.ops.movement import CONCATENATE, EXPAND, OVERWRITE, PERMUTE, RESHAPE, SLICE
from ranvier.core.ops.reduction import MAX, SUM


def simplify(graph: Graph) -> Graph:
    known: dict[Hashable, Node] = {}

    def rule(node: Node, inputs: tuple[Node, ...]) -> Node:
        primitive, attrs = node.primitive, node.attrs
        if primitive is MAX:
            attrs = {**attrs, "share_ties": False}  # It matters only to the gradient, which is graph by now.
        if primitive is RESHAPE and inputs[0].primitive is RESHAPE:
            inputs = inputs[0].inputs
        if primitive is PERMUTE and inputs[0].primitive is PERMUTE:
            earlier = inputs[0].attrs["order"]
            attrs, inputs = {"order": tuple(earlier[axis] for axis in attrs["order"])}, inputs[0].inputs
        if inputs and node.shape == inputs[-1].shape and _changes_nothing(node, attrs):
            return inputs[-1]
        key = primitive, inputs, tuple(attrs.items())
        if key not in known:
            known[key] = Node(primitive, *inputs, **attrs)
        return known[key]

    return graph.rewrite(rule)


def _changes_nothing(node: Node, attrs: dict[str, tuple[object, ...]]) -> bool:
    """Whether a node that has the shape of its last input is that input."""
    if node.primitive in (SLICE, OVERWRITE):
        return attrs["region"] == tuple(map(range, node.shape))
    if node.primitive is PERMUTE:
        return attrs["order"] == tuple(range(node.ndim))
    return node.primitive in (CLONE, RESHAPE, EXPAND, SUM, MAX, CONCATENATE)

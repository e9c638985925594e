"""bfloat16 contractions: each factor is rounded and packed two to a word, and the sums stay float32."""

from __future__ import annotations

import math

from ranvier.core.dtypes import uint32
from ranvier.core.graph import Node, Primitive
from ranvier.core.ops.movement import SLICE, along
from ranvier.passes.forms import CONTRACT, Contraction, Factor, no_reference
from ranvier.passes.views import loop

PAIR = Primitive("pair", lambda low, high: (low.shape, uint32), no_reference, elementwise=True)
_FEWEST_USES = 24  # Of each element of a factor, to repay packing it.


def _paired(node: Node, axis: int) -> Node:
    """The two halves of an axis in one. Halves, unlike neighbours, need no shuffle whatever the layout."""
    half = node.shape[axis] // 2
    parts = (Node(SLICE, node, region=along(node.shape, axis, range(start, start + half))) for start in (0, half))
    return Node(PAIR, *parts)


def _own_axis(node: Node, factor: Factor, index: int, sizes: tuple[int, ...]) -> int | None:
    """The axis of a factor that loop `index` runs through by itself."""
    moving = [tuple(term for term in position.terms if sizes[term[0]] > 1) for position in factor.places]
    axes = [
        axis for axis, terms in enumerate(moving) if terms == loop(index).terms and node.shape[axis] == sizes[index]
    ]
    return axes[0] if axes else None


def halved(node: Node) -> Node:
    """A contraction with half the terms, if it has an even loop to pair up and enough work."""
    form: Contraction = node.attrs["form"]
    sizes, terms = form.shape + form.depth, node.size * math.prod(form.depth)
    if terms < _FEWEST_USES * sum(source.size for source in node.inputs):
        return node
    for index in sorted(range(node.ndim, len(sizes)), key=lambda index: -sizes[index]):
        left, right = (_own_axis(x, factor, index, sizes) for x, factor in zip(node.inputs, (form.left, form.right)))
        if sizes[index] % 2 == 0 and left is not None and right is not None:
            depth = tuple(size // 2 if n == index else size for n, size in enumerate(form.depth, node.ndim))
            return Node(
                CONTRACT, _paired(node.inputs[0], left), _paired(node.inputs[1], right), form=form._replace(depth=depth)
            )
    return node

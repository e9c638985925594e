"""Rewrite matrix products and all kinds of convolution as one operation, and argmax as two maxima."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from ranvier.core.dtypes import float32
from ranvier.core.graph import Graph, Node, Primitive, Shape, literal
from ranvier.core.ops.convolution import CONVOLVE, CORRELATE, SPREAD, Geometry
from ranvier.core.ops.creation import COUNT
from ranvier.core.ops.elementwise import ADD, EQ, NEG, WHERE
from ranvier.core.ops.matmul import MATMUL
from ranvier.core.ops.movement import EXPAND, OVERWRITE, PERMUTE, RESHAPE, SLICE, along
from ranvier.core.ops.reduction import ARGMAX, MAX
from ranvier.passes import winograd
from ranvier.passes.forms import CHANNELS_LAST, CONTRACT, WINOGRAD, WINOGRAD_FILTERS, Contraction, Factor
from ranvier.passes.phases import at_stride_one
from ranvier.passes.precision import halved
from ranvier.passes.views import Affine, loop

_EVEN_BATCH = 8
_AFTER_PADDING = 0.85  # What is left of a gain once the images have been copied among zeros.


def _sum_of(*terms: tuple[int, int], offset: int = 0) -> Affine:
    return Affine(offset, terms)


def _rearranged(node: Node, order: tuple[int, ...], shape: Shape) -> Node:
    return Node(RESHAPE, Node(PERMUTE, node, order=order), shape=shape)


def _matmul(node: Node, a: Node, b: Node) -> Node:
    *batch, row, column, k = map(loop, range(node.ndim + 1))
    order = tuple(range(node.ndim))
    form = Contraction(node.shape, a.shape[-1:], Factor((*batch, row, k), order), Factor((*batch, k, column), order))
    return Node(CONTRACT, a, b, form=form)


def _window(geometry: Geometry, side: int, position: int, tap: int) -> Affine:
    return _sum_of((position, geometry.stride[side]), (tap, geometry.dilation[side]), offset=-geometry.padding[side])


def _convolve(node: Node, images: Node, filters: Node) -> Node:
    geometry: Geometry = node.attrs["geometry"]
    outs, ins = filters.shape[0] // geometry.groups, filters.shape[1]
    n, y, x, group, out, i, j, channel = range(8)
    form = Contraction(
        (node.shape[0], *node.shape[2:], geometry.groups, outs),
        (*filters.shape[2:], ins),
        Factor(
            (loop(n), _sum_of((group, ins), (channel, 1)), _window(geometry, 0, y, i), _window(geometry, 1, x, j)),
            CHANNELS_LAST,
        ),
        Factor((_sum_of((group, outs), (out, 1)), loop(channel), loop(i), loop(j)), (2, 3, 1, 0)),
    )
    return _rearranged(Node(CONTRACT, images, filters, form=form), (n, group, out, y, x), node.shape)


def _correlate(node: Node, images: Node, maps: Node) -> Node:
    geometry: Geometry = node.attrs["geometry"]
    outs, ins = node.shape[0] // geometry.groups, node.shape[1]
    i, j, channel, group, out, n, y, x = range(8)
    form = Contraction(
        (*node.shape[2:], ins, geometry.groups, outs),
        (maps.shape[0], *maps.shape[2:]),
        Factor(
            (loop(n), _sum_of((group, ins), (channel, 1)), _window(geometry, 0, y, i), _window(geometry, 1, x, j)),
            CHANNELS_LAST,
        ),
        Factor((loop(n), _sum_of((group, outs), (out, 1)), loop(y), loop(x)), CHANNELS_LAST),
    )
    return _rearranged(Node(CONTRACT, images, maps, form=form), (group, out, channel, i, j), node.shape)


class _Side(NamedTuple):
    """One side of a transposed convolution: pixel `cell * stride + phase` adds up `taps` neighbouring map values."""

    cells: int
    phases: int
    taps: int
    in_maps: Affine
    in_filters: Affine


def _side(node: Node, kernel: int, side: int, cell: int, phase: int, tap: int) -> _Side:
    geometry: Geometry = node.attrs["geometry"]
    size, stride, pad, gap = (
        node.shape[2 + side],
        geometry.stride[side],
        geometry.padding[side],
        geometry.dilation[side],
    )
    if stride == 1:
        return _Side(size, 1, kernel, _sum_of((cell, 1), (tap, -gap), offset=pad), loop(tap))
    first, last = -((stride - 1 + pad) // stride), (kernel - 1 - pad) // stride
    in_filters = _sum_of((tap, stride), (phase, 1), offset=first * stride + pad)
    return _Side(-(-size // stride), stride, last - first + 1, _sum_of((cell, 1), (tap, -1), offset=-first), in_filters)


def _spread(node: Node, maps: Node, filters: Node) -> Node:
    geometry: Geometry = node.attrs["geometry"]
    if any(stride > 1 and gap > 1 for stride, gap in zip(geometry.stride, geometry.dilation)):
        dense = _spaced(filters, (*filters.shape[:2], *geometry.span(filters.shape[2:])), geometry.dilation)
        return _spread(
            Node(SPREAD, maps, dense, geometry=geometry._replace(dilation=(1, 1)), size=node.shape[2:]), maps, dense
        )
    if (
        filters.shape[2:] == (1, 1) and geometry.stride != (1, 1) and geometry.padding == (0, 0)
    ):  # Most pixels get nothing.
        reached = Node(SPREAD, maps, filters, geometry=Geometry(groups=geometry.groups), size=maps.shape[2:])
        return _spaced(_spread(reached, maps, filters), node.shape, geometry.stride)
    outs, ins = filters.shape[0] // geometry.groups, filters.shape[1]
    n, y, phase_y, x, phase_x, group, channel, i, j, out = range(10)
    down, across = _side(node, filters.shape[2], 0, y, phase_y, i), _side(node, filters.shape[3], 1, x, phase_x, j)
    out_channel = _sum_of((group, outs), (out, 1))
    form = Contraction(
        (node.shape[0], down.cells, down.phases, across.cells, across.phases, geometry.groups, ins),
        (down.taps, across.taps, outs),
        Factor((loop(n), out_channel, down.in_maps, across.in_maps), CHANNELS_LAST),
        Factor((out_channel, loop(channel), down.in_filters, across.in_filters), (2, 3, 0, 1)),
    )
    whole = (*node.shape[:2], down.cells * down.phases, across.cells * across.phases)
    images = _rearranged(Node(CONTRACT, maps, filters, form=form), (n, group, channel, y, phase_y, x, phase_x), whole)
    return Node(SLICE, images, region=tuple(map(range, node.shape)))


def _spaced(images: Node, shape: Shape, gaps: Shape) -> Node:
    """`images` with their pixels `gaps` apart, among zeros."""
    region = tuple(range(0, size * gap, gap) for size, gap in zip(images.shape, (1, 1, *gaps)))
    return Node(OVERWRITE, Node(EXPAND, literal(0, images.dtype), shape=shape), images, region=region)


def _argmax(node: Node, x: Node) -> Node:
    """The first place that holds the maximum, or a NaN, found as the largest negated place."""
    dims = node.attrs["dims"]
    window = tuple(size if axis in dims else 1 for axis, size in enumerate(x.shape))
    places = Node(NEG, Node(RESHAPE, Node(COUNT, size=math.prod(window), dtype=node.dtype), shape=window))
    best = Node(MAX, x, dims=dims, share_ties=False)
    scores = Node(WHERE, Node(EQ, x, best), places, literal(-math.prod(window), node.dtype))
    return Node(NEG, Node(MAX, Node(WHERE, Node(EQ, x, x), scores, places), dims=dims, share_ties=False))


PRODUCTS: dict[Primitive, Callable[..., Node]] = {
    MATMUL: _matmul,
    CONVOLVE: _convolve,
    CORRELATE: _correlate,
    SPREAD: _spread,
}


def _by_winograd(node: Node, first: Node, second: Node, lanes: int, rival: float = 1) -> Node | None:
    """`rival` is the cost of the alternative, as a share of that of computing `node` directly."""
    geometry: Geometry = node.attrs["geometry"]
    filters, maps = (node, second) if node.primitive is CORRELATE else (second, node)
    padding, flipped, taps = geometry.padding, node.primitive is SPREAD, filters.shape[2]
    if geometry != Geometry(padding=padding) or max(padding) >= taps:
        return None
    if taps not in winograd.TAPS or filters.shape[3] != taps:
        return None
    batch = first.shape[0]
    if node.primitive is CORRELATE and batch > _EVEN_BATCH and batch % 2:
        # Threads share a filter gradient's images equally, which an odd number of them would prevent.
        parts = []
        for images in (range(batch - batch % _EVEN_BATCH), range(batch - batch % _EVEN_BATCH, batch)):
            a, b = (Node(SLICE, x, region=along(x.shape, 0, images)) for x in (first, second))
            part = Node(CORRELATE, a, b, **node.attrs)
            parts.append(_by_winograd(part, a, b, lanes, rival) or _correlate(part, a, b))
        return Node(ADD, *parts) if parts[0].primitive is WINOGRAD_FILTERS else None
    # Direct convolution skips the terms that are padding, which in an input gradient may be most of them.
    rival *= min(1, math.prod(first.shape[2:]) / math.prod(maps.shape[2:]))
    if not winograd.is_worthwhile(first.shape[0], first.shape[1], maps.shape[1], maps.shape[2:], taps, lanes, rival):
        return None
    if node.primitive is CORRELATE:
        return Node(WINOGRAD_FILTERS, first, second, shape=node.shape, padding=padding)
    padding = (taps - 1 - padding[0], taps - 1 - padding[1]) if flipped else padding
    return Node(WINOGRAD, first, second, shape=node.shape, padding=padding, flipped=flipped)


def _by_phases(node: Node, first: Node, second: Node, lanes: int) -> Node | None:
    geometry: Geometry = node.attrs["geometry"]
    if geometry.stride == (1, 1) or geometry != Geometry(geometry.stride, geometry.padding):
        return None
    deep, restored, density = at_stride_one(node, first, second)
    rival = density * (_AFTER_PADDING if any(geometry.padding) or density < 1 else 1)
    result = _by_winograd(deep, deep.inputs[0], deep.inputs[1], lanes, rival)
    return result and restored(result)


def decompose(graph: Graph, lanes: int, bfloat16: bool) -> Graph:
    def rule(node: Node, inputs: tuple[Node, ...]) -> Node | None:
        if node.primitive in PRODUCTS and node.dtype == float32:
            # The bfloat16 instruction gains as much on a strided convolution as Winograd's method would.
            ways = () if node.primitive is MATMUL else (_by_winograd,) if bfloat16 else (_by_winograd, _by_phases)
            quicker = (way(node, inputs[0], inputs[1], lanes) for way in ways)
            return next(filter(None, quicker), None) or PRODUCTS[node.primitive](node, *inputs)
        return _argmax(node, *inputs) if node.primitive is ARGMAX else None

    def in_bfloat16(node: Node, inputs: tuple[Node, ...]) -> Node:
        same = Node(node.primitive, *inputs, **node.attrs)
        return halved(same) if node.primitive is CONTRACT else same

    return graph.rewrite(rule).rewrite(in_bfloat16) if bfloat16 else graph.rewrite(rule)

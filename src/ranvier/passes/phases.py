"""A strided convolution as one of stride 1, so that Winograd's method applies to it.

At stride s, each block of s x s pixels becomes one pixel with s² times the channels, and so does each block of a
filter. An 8x8 filter at stride 4 is then a 2x2 filter.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from ranvier.core.graph import Node, Shape, literal
from ranvier.core.ops.convolution import CONVOLVE, CORRELATE, SPREAD, Geometry
from ranvier.core.ops.movement import EXPAND, OVERWRITE, PERMUTE, RESHAPE, SLICE

_FEW_CHANNELS = 8  # Fewer are probably a picture's own, which lie in planes, so that its rows are what is contiguous.


def _cut(images: Node, corner: Shape, size: Shape) -> Node:
    """The rectangle of `size` at `corner`, with zeros where it leaves the images."""
    whole = tuple(map(range, images.shape[:2]))
    sides = [range(max(at, 0), min(at + length, own)) for at, length, own in zip(corner, size, images.shape[2:])]
    part = Node(SLICE, images, region=(*whole, *sides))
    if part.shape[2:] == size:
        return part
    zeros = Node(EXPAND, literal(0, images.dtype), shape=(*images.shape[:2], *size))
    places = (range(side.start - at, side.stop - at) for side, at in zip(sides, corner))
    return Node(OVERWRITE, zeros, part, region=(*whole, *places))


class _Blocks(NamedTuple):
    """How images or filters of `shape` are cut into `cells` blocks of `stride`, beginning `padding` before them."""

    shape: Shape
    cells: Shape
    stride: Shape
    padding: Shape = (0, 0)

    @property
    def size(self) -> Shape:
        return self.cells[0] * self.stride[0], self.cells[1] * self.stride[1]

    @property
    def _split(self) -> Shape:
        return *self.shape[:2], self.cells[0], self.stride[0], self.cells[1], self.stride[1]

    @property
    def _order(self) -> Shape:
        return (0, 1, 3, 5, 2, 4) if self.shape[1] < _FEW_CHANNELS else (0, 3, 5, 1, 2, 4)

    def deepened(self, node: Node) -> Node:
        split = Node(RESHAPE, _cut(node, (-self.padding[0], -self.padding[1]), self.size), shape=self._split)
        deep = self.shape[0], self.shape[1] * math.prod(self.stride), *self.cells
        return Node(RESHAPE, Node(PERMUTE, split, order=self._order), shape=deep)

    def restored(self, deep: Node) -> Node:
        split = Node(RESHAPE, deep, shape=tuple(self._split[axis] for axis in self._order))
        blocks = Node(PERMUTE, split, order=tuple(map(self._order.index, range(6))))
        return _cut(Node(RESHAPE, blocks, shape=(*self.shape[:2], *self.size)), self.padding, self.shape[2:])


class Phased(NamedTuple):
    deep: Node  # The convolution, or either of its gradients, at stride 1.
    restored: Callable[[Node], Node]  # From the result of that to the result that was asked for.
    density: float  # The share of its taps that are not filler.


def at_stride_one(node: Node, first: Node, second: Node) -> Phased:
    geometry: Geometry = node.attrs["geometry"]
    roles = {CONVOLVE: (first, second, node), CORRELATE: (first, node, second), SPREAD: (node, second, first)}
    image_shape, filter_shape, map_shape = (role.shape for role in roles[node.primitive])
    taps = tuple(-(-side // stride) for side, stride in zip(filter_shape[2:], geometry.stride))
    cells = tuple(side + count - 1 for side, count in zip(map_shape[2:], taps))
    images = _Blocks(image_shape, cells, geometry.stride, geometry.padding)
    filters = _Blocks(filter_shape, taps, geometry.stride)
    density, plain = math.prod(filter_shape[2:]) / math.prod(filters.size), Geometry()
    if node.primitive is CORRELATE:
        deep = Node(CORRELATE, images.deepened(first), second, geometry=plain, kernel=taps)
        return Phased(deep, filters.restored, density)
    if node.primitive is SPREAD:
        deep = Node(SPREAD, first, filters.deepened(second), geometry=plain, size=cells)
        return Phased(deep, images.restored, density)
    deep = Node(CONVOLVE, images.deepened(first), filters.deepened(second), geometry=plain)
    return Phased(deep, lambda maps: maps, density)

"""Two-dimensional convolution and its two gradients, which are also the gradients of each other.

Images are (batch, channels, height, width) and filters (out channels, in channels / groups, height, width).
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ranvier.core.dispatch import apply
from ranvier.core.graph import Array, Primitive, Shape

if TYPE_CHECKING:
    from ranvier.core.tensor import Tensor

Pair = tuple[int, int]


class Geometry(NamedTuple):
    """How filters move over an image. Padding is zeros, on both sides."""

    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    dilation: Pair = (1, 1)
    groups: int = 1

    def span(self, kernel: Shape) -> Shape:
        return tuple((size - 1) * gap + 1 for size, gap in zip(kernel, self.dilation))

    def output_size(self, image: Shape, kernel: Shape) -> Shape:
        sides = zip(image, self.padding, self.span(kernel), self.stride)
        return tuple((size + 2 * pad - span) // stride + 1 for size, pad, span, stride in sides)


def _output_shape(x: Any, w: Any, geometry: Geometry) -> Shape:
    return x.shape[0], w.shape[0], *geometry.output_size(x.shape[2:], w.shape[2:])


def _patches(x: Array, kernel: Shape, geometry: Geometry) -> Array:
    """What each filter position sees, as (batch, groups, filter elements, positions)."""
    (stride_y, stride_x), (pad_y, pad_x), (gap_y, gap_x), groups = geometry
    padded = np.pad(x, ((0, 0), (0, 0), (pad_y, pad_y), (pad_x, pad_x)))
    windows = sliding_window_view(padded, geometry.span(kernel), (2, 3))
    taps = windows[:, :, ::stride_y, ::stride_x, ::gap_y, ::gap_x].transpose(0, 1, 4, 5, 2, 3)
    return taps.reshape(len(x), groups, x.shape[1] // groups * kernel[0] * kernel[1], taps.shape[4] * taps.shape[5])


def _by_group(g: Array, groups: int) -> Array:
    return g.reshape(len(g), groups, g.shape[1] // groups, g.shape[2] * g.shape[3])


def _convolve(x: Array, w: Array, geometry: Geometry) -> Array:
    filters = w.reshape(geometry.groups, len(w) // geometry.groups, -1)
    return (filters @ _patches(x, w.shape[2:], geometry)).reshape(_output_shape(x, w, geometry))


def _spread(g: Array, w: Array, geometry: Geometry, size: Shape) -> Array:
    (stride_y, stride_x), (pad_y, pad_x), (gap_y, gap_x), groups = geometry
    (batch, _, height, width), channels = g.shape, w.shape[1] * groups
    patches = w.reshape(groups, len(w) // groups, -1).swapaxes(1, 2) @ _by_group(g, groups)
    patches = patches.reshape(batch, channels, *w.shape[2:], height, width)
    padded = np.zeros((batch, channels, size[0] + 2 * pad_y + stride_y, size[1] + 2 * pad_x + stride_x), g.dtype)
    for y, x in np.ndindex(w.shape[2:]):
        padded[:, :, y * gap_y :: stride_y, x * gap_x :: stride_x][:, :, :height, :width] += patches[:, :, y, x]
    return padded[:, :, pad_y : pad_y + size[0], pad_x : pad_x + size[1]].copy()


def _correlate(x: Array, g: Array, geometry: Geometry, kernel: Shape) -> Array:
    by_image = _by_group(g, geometry.groups) @ _patches(x, kernel, geometry).swapaxes(2, 3)
    return by_image.sum(0).reshape(g.shape[1], x.shape[1] // geometry.groups, *kernel)


CONVOLVE = Primitive(
    "convolve",
    lambda x, w, geometry: (_output_shape(x, w, geometry), x.dtype),
    _convolve,
    lambda position, g, out, x, w, geometry: (
        correlate(x, g, geometry, w.shape[2:]) if position else spread(g, w, geometry, x.shape[2:])
    ),
)
SPREAD = Primitive(
    "spread",
    lambda y, w, geometry, size: ((y.shape[0], w.shape[1] * geometry.groups, *size), y.dtype),
    _spread,
    lambda position, g, out, y, w, geometry, size: (
        correlate(g, y, geometry, w.shape[2:]) if position else convolve(g, w, geometry)
    ),
)
CORRELATE = Primitive(
    "correlate",
    lambda x, y, geometry, kernel: ((y.shape[1], x.shape[1] // geometry.groups, *kernel), x.dtype),
    _correlate,
    lambda position, g, out, x, y, geometry, kernel: (
        convolve(x, g, geometry) if position else spread(y, g, geometry, x.shape[2:])
    ),
)


def convolve(images: Tensor, filters: Tensor, geometry: Geometry) -> Tensor:
    """Slide filters over images. Callers check that shapes and types fit, here and below."""
    return apply(CONVOLVE, images, filters, geometry=geometry)


def spread(maps: Tensor, filters: Tensor, geometry: Geometry, size: Shape) -> Tensor:
    """Transposed convolution: add each value of `maps`, times its filter, into images of `size`."""
    return apply(SPREAD, maps, filters, geometry=geometry, size=size)


def correlate(images: Tensor, maps: Tensor, geometry: Geometry, kernel: Shape) -> Tensor:
    """Filters of size `kernel`, each the sum of all image patches weighted by one of `maps`."""
    return apply(CORRELATE, images, maps, geometry=geometry, kernel=kernel)

"""Resizing sequences and images, one dimension at a time."""

import math
from collections.abc import Sequence

import numpy as np

from ranvier.core.dispatch import as_operand, constant
from ranvier.core.errors import ShapeError
from ranvier.core.graph import Array
from ranvier.core.ops.indexing import take_rows
from ranvier.core.tensor import Tensor
from ranvier.nn.arguments import Input, Sizes, check_choice, floats, per_dim
from ranvier.nn.module import Module

Scales = float | Sequence[float]


def _repeat(x: Tensor, dim: int, times: int) -> Tensor:
    before, size, after = x.shape[:dim], x.shape[dim], x.shape[dim + 1 :]
    return x.unsqueeze(dim + 1).expand(*before, size, times, *after).reshape(*before, size * times, *after)


def _take(x: Tensor, dim: int, places: Array) -> Tensor:
    """The elements at `places` along `dim`, where a place beyond the edge means the edge."""
    rows = constant(places.clip(0, x.shape[dim] - 1).astype(np.int64))
    return take_rows(x.transpose(0, dim), rows).transpose(0, dim)


def _cubic(distance: Array, a: float = -0.75) -> Array:
    """The weight of a sample, by cubic convolution. Keys, 1981."""
    near = (a + 2) * distance**3 - (a + 3) * distance**2 + 1
    return np.where(distance <= 1, near, a * (distance**3 - 5 * distance**2 + 8 * distance - 4))


def _resize(x: Tensor, dim: int, size: int, spacing: float, mode: str, align_corners: bool) -> Tensor:
    """`x` with `size` elements along `dim`, which lie `spacing` of its own elements apart."""
    old, places = x.shape[dim], np.arange(size)
    if mode == "nearest":
        if size % old == 0 and spacing == old / size:
            return _repeat(x, dim, size // old)
        return _take(x, dim, np.floor(places.astype(np.float32) * np.float32(spacing)))  # PyTorch rounds in float32.
    centres = places * (old - 1) / max(size - 1, 1) if align_corners else (places + 0.5) * spacing - 0.5
    terms = []
    for offset in (-1, 0, 1, 2) if mode == "bicubic" else (0, 1):
        samples = np.floor(centres) + offset
        weights = _cubic(abs(centres - samples)) if mode == "bicubic" else 1 - abs(centres - samples)
        terms.append(_take(x, dim, samples) * weights.astype(x.dtype).reshape(size, *[1] * (x.ndim - dim - 1)))
    return sum(terms[1:], terms[0])


def interpolate(
    input: Input,
    size: Sizes | None = None,
    scale_factor: Scales | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """Resize (batch, channels, length) or (batch, channels, height, width) to `size`, or by `scale_factor`."""
    x = as_operand(input) if mode == "nearest" else floats(input)
    if x.ndim not in (3, 4):
        raise ShapeError(f"interpolate expects a batch of sequences or images, with channels, but got shape {x.shape}.")
    old, rank = x.shape[2:], x.ndim - 2
    check_choice("mode", mode, ["nearest", "linear"] if rank == 1 else ["nearest", "bilinear", "bicubic"])
    if mode == "nearest" and align_corners is not None:
        raise ValueError("align_corners has no meaning with mode='nearest'. Leave it out.")
    if size is not None and scale_factor is None:
        sizes = per_dim(size, rank, "size")
        spacings = [before / after for before, after in zip(old, sizes)]
    elif size is None and scale_factor is not None:
        scales = list(map(float, scale_factor)) if isinstance(scale_factor, Sequence) else [float(scale_factor)] * rank
        sizes = per_dim([math.floor(n * scale) for n, scale in zip(old, scales, strict=True)], rank, "The new size")
        spacings = [1 / scale for scale in scales]
    else:
        raise ValueError(f"Give either size or scale_factor, but got {size=} and {scale_factor=}.")
    for dim, (length, spacing) in enumerate(zip(sizes, spacings), 2):
        x = _resize(x, dim, length, spacing, mode, bool(align_corners))
    return x


class Upsample(Module):
    """Sequences or images resized by "nearest", "linear", "bilinear" or "bicubic" interpolation."""

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: Scales | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.mode, self.align_corners = size, scale_factor, mode, align_corners

    def forward(self, input: Input) -> Tensor:
        return interpolate(input, self.size, self.scale_factor, self.mode, self.align_corners)


class UpsamplingNearest2d(Upsample):
    """`Upsample` by the nearest pixel."""

    def __init__(self, size: Sizes | None = None, scale_factor: Scales | None = None) -> None:
        super().__init__(size, scale_factor)


class UpsamplingBilinear2d(Upsample):
    """Bilinear `Upsample`, with the corners aligned."""

    def __init__(self, size: Sizes | None = None, scale_factor: Scales | None = None) -> None:
        super().__init__(size, scale_factor, "bilinear", True)


def pixel_shuffle(input: Input, upscale_factor: int) -> Tensor:
    """(..., C r², H, W) as (..., C, H r, W r). Shi et al., 2016."""
    x, r = as_operand(input), upscale_factor
    if x.ndim < 3 or x.shape[-3] % r**2:
        raise ShapeError(f"pixel_shuffle expects images with a multiple of {r**2} channels, but got shape {x.shape}.")
    *batch, channels, height, width = x.shape
    blocks = x.reshape(*batch, channels // r**2, r, r, height, width).movedim((-4, -3), (-3, -1))
    return blocks.reshape(*batch, channels // r**2, height * r, width * r)


class PixelShuffle(Module):
    """Images enlarged by spreading their channels over space."""

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = upscale_factor

    def forward(self, input: Input) -> Tensor:
        return pixel_shuffle(input, self.upscale_factor)

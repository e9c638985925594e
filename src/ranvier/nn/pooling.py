"""Subsampling: the largest or the mean value in each window."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ranvier.core.dispatch import as_operand
from ranvier.core.errors import ShapeError
from ranvier.core.executor import heavy
from ranvier.core.graph import Array
from ranvier.core.ops.arrangement import pad
from ranvier.core.ops.creation import arange
from ranvier.core.ops.indexing import checked, put_rows
from ranvier.core.ops.movement import along, cat, take_region
from ranvier.core.ops.reduction import first_max, mean
from ranvier.core.tensor import Tensor
from ranvier.nn.arguments import Input, Sizes, check_spatial, floats, per_dim
from ranvier.nn.module import Module

# Like `Sizes`, where None keeps the input's size.
OutputSize = int | Sequence[int | None] | None


class _Axis(NamedTuple):
    """How windows move along one dimension of `size` elements."""

    size: int
    kernel: int
    stride: int
    padding: int = 0
    dilation: int = 1
    ceil_mode: bool = False

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def windows(self) -> int:
        room = self.size + 2 * self.padding - self.span
        if not self.ceil_mode:
            return room // self.stride + 1
        # The last window may overhang, as long as it starts inside the input.
        return min(math.ceil(room / self.stride) + 1, math.ceil((self.size + self.padding) / self.stride))

    @property
    def reach(self) -> int:
        """The length that the windows cover, padding included."""
        return (self.windows - 1) * self.stride + self.span

    def counts(self, include_padding: bool) -> Array:
        """How many elements each window holds."""
        starts, border = np.arange(self.windows) * self.stride - self.padding, self.padding * include_padding
        return np.minimum(starts + self.kernel, self.size + border) - np.maximum(starts, -border)


def _axes(
    x: Tensor, rank: int, kernel: Sizes, stride: Sizes | None, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> tuple[_Axis, ...]:
    check_spatial(x, rank, "pooling")
    sides = zip(
        x.shape[-rank:],
        per_dim(kernel, rank, "kernel_size"),
        per_dim(stride or kernel, rank, "stride"),
        per_dim(padding, rank, "padding", least=0),
        per_dim(dilation, rank, "dilation"),
    )
    axes = tuple(_Axis(*side, ceil_mode) for side in sides)
    if any(2 * axis.padding > axis.span for axis in axes):
        raise ValueError(f"padding must be at most half of kernel_size={kernel}, but got {padding}.")
    if any(axis.windows < 1 for axis in axes):
        raise ShapeError(
            f"pooling expects an input no smaller than its window, {kernel}, but got shape {x.shape}.\n"
            "Shrink the input less before it."
        )
    return axes


def _windows(x: Tensor, axes: Sequence[_Axis], fill: float) -> tuple[Tensor, tuple[int, ...]]:
    """`x` with one more dimension for each axis, and those dimensions, which run through a window."""
    first = x.ndim - len(axes)
    borders = [side for a in axes[::-1] for side in (a.padding, max(a.reach - a.padding - a.size, 0))]
    if any(borders):
        x = pad(x, borders, value=fill)
    if all(axis.span == axis.kernel == axis.stride for axis in axes):  # Tiles, whose gradient needs no sums.
        if x.shape[first:] != tuple(axis.reach for axis in axes):
            x = x[(..., *(slice(axis.reach) for axis in axes))]
        tiled = x.reshape(*x.shape[:first], *(size for axis in axes for size in (axis.windows, axis.kernel)))
        return tiled, tuple(range(first + 1, tiled.ndim, 2))
    for dim, axis in enumerate(axes, first):
        x = x.unfold(dim, axis.span, axis.stride)
        x = x[..., :: axis.dilation] if axis.dilation > 1 else x
    return x, tuple(range(x.ndim - len(axes), x.ndim))


@heavy()
def _largest(x: Tensor, *, axes: tuple[_Axis, ...]) -> Tensor:
    return first_max(*_windows(x, axes, -math.inf))


def _max_pool(
    rank: int,
    input: Input,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    x = floats(input)
    axes = _axes(x, rank, kernel_size, stride, padding, dilation, ceil_mode)
    largest = _largest(x, axes=axes)
    if not return_indices:
        return largest
    windows, dims = _windows(x, axes, -math.inf)
    place, indices = windows.argmax(dims), as_operand(0)
    for dim, axis in enumerate(axes):
        later = axes[dim + 1 :]
        starts = (arange(axis.windows) * axis.stride - axis.padding).reshape(-1, *[1] * len(later))
        tap = place // math.prod(other.kernel for other in later) % axis.kernel
        indices = indices * axis.size + starts + tap * axis.dilation
    return largest, indices


def _avg_pool(
    rank: int,
    input: Input,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    x = floats(input)
    axes = _axes(x, rank, kernel_size, stride, padding, 1, ceil_mode)
    return _average(x, axes=axes, count_include_pad=count_include_pad, divisor=divisor_override)


@heavy()
def _average(x: Tensor, *, axes: tuple[_Axis, ...], count_include_pad: bool, divisor: int | None) -> Tensor:
    windows, dims = _windows(x, axes, 0)
    if divisor is not None:
        return windows.sum(dims) / divisor
    if not axes[0].ceil_mode and (count_include_pad or not any(axis.padding for axis in axes)):
        return windows.mean(dims)
    counts = functools.reduce(np.multiply.outer, [axis.counts(count_include_pad) for axis in axes])
    return windows.sum(dims) / counts.astype(x.dtype)


def _adaptive_pool(rank: int, reduce: Callable[..., Tensor], input: Input, output_size: OutputSize) -> Tensor:
    x = floats(input)
    check_spatial(x, rank, "pooling")
    sizes = x.shape[-rank:]
    wanted = output_size if isinstance(output_size, Sequence) else [output_size] * rank
    counts = per_dim([size if n is None else n for n, size in zip(wanted, sizes * len(wanted))], rank, "output_size")
    return _shrunk(x, reduce=reduce, counts=counts)


@heavy()
def _shrunk(x: Tensor, *, reduce: Callable[..., Tensor], counts: tuple[int, ...]) -> Tensor:
    rank, sizes = len(counts), x.shape[-len(counts) :]
    if max(counts) == 1:
        return reduce(x, range(-rank, 0), keepdim=True)
    if not any(size % count for size, count in zip(sizes, counts)):
        return reduce(*_windows(x, [_Axis(size, size // n, size // n) for size, n in zip(sizes, counts)], 0))
    # Columns before rows, so that a tie goes to the first in reading order.
    for dim, size, count in reversed(list(zip(range(x.ndim - rank, x.ndim), sizes, counts))):
        spans = [range(i * size // count, math.ceil((i + 1) * size / count)) for i in range(count)]
        x = cat([reduce(take_region(x, along(x.shape, dim, span)), dim, keepdim=True) for span in spans], dim)
    return x


max_pool1d = functools.partial(_max_pool, 1)
max_pool2d = functools.partial(_max_pool, 2)
avg_pool1d = functools.partial(_avg_pool, 1)
avg_pool2d = functools.partial(_avg_pool, 2)
adaptive_max_pool1d = functools.partial(_adaptive_pool, 1, first_max)
adaptive_max_pool2d = functools.partial(_adaptive_pool, 2, first_max)
adaptive_avg_pool1d = functools.partial(_adaptive_pool, 1, mean)
adaptive_avg_pool2d = functools.partial(_adaptive_pool, 2, mean)


def max_unpool2d(
    input: Input,
    indices: Input,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put each value back where `max_pool2d(..., return_indices=True)` found it, among zeros."""
    x, places = floats(input), as_operand(indices)
    check_spatial(x, 2, "unpooling")
    if places.shape != x.shape:
        raise ShapeError(f"unpooling expects one index for each value in shape {x.shape}, but got {places.shape}.")
    if output_size is None:
        kernel, step = per_dim(kernel_size, 2, "kernel_size"), per_dim(stride or kernel_size, 2, "stride")
        sides = zip(x.shape[-2:], step, per_dim(padding, 2, "padding", least=0), kernel)
        output_size = [(count - 1) * step - 2 * border + span for count, step, border, span in sides]
    planes, (height, width) = x.shape[:-2], output_size[-2:]
    rows = arange(math.prod(planes)).reshape(*planes, 1, 1) * (height * width) + checked(places, height * width)
    return put_rows(x.new_zeros(math.prod(planes) * height * width), rows, x).reshape(*planes, height, width)


class _Pool(Module):
    rank: ClassVar[int]

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, stride or kernel_size, padding


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding)
        self.dilation, self.return_indices, self.ceil_mode = dilation, return_indices, ceil_mode

    def forward(self, input: Input) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return _max_pool(self.rank, input, *window, self.ceil_mode, self.return_indices)


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding)
        self.ceil_mode, self.count_include_pad, self.divisor_override = ceil_mode, count_include_pad, divisor_override

    def forward(self, input: Input) -> Tensor:
        window = self.kernel_size, self.stride, self.padding
        return _avg_pool(self.rank, input, *window, self.ceil_mode, self.count_include_pad, self.divisor_override)


class _AdaptivePool(Module):
    pool: ClassVar[Callable[[Input, OutputSize], Tensor]]

    def __init__(self, output_size: OutputSize) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, input: Input) -> Tensor:
        return type(self).pool(input, self.output_size)


class MaxPool1d(_MaxPool):
    """The largest value in each window of (batch, channels, length). NaN stays NaN."""

    rank = 1


class MaxPool2d(_MaxPool):
    """The largest value in each window of (batch, channels, height, width). NaN stays NaN."""

    rank = 2


class AvgPool1d(_AvgPool):
    """The mean of each window of (batch, channels, length)."""

    rank = 1


class AvgPool2d(_AvgPool):
    """The mean of each window of (batch, channels, height, width)."""

    rank = 2


class AdaptiveMaxPool1d(_AdaptivePool):
    """Max pooling of any length to `output_size`."""

    pool = adaptive_max_pool1d


class AdaptiveMaxPool2d(_AdaptivePool):
    """Max pooling of any height and width to `output_size`."""

    pool = adaptive_max_pool2d


class AdaptiveAvgPool1d(_AdaptivePool):
    """Average pooling of any length to `output_size`."""

    pool = adaptive_avg_pool1d


class AdaptiveAvgPool2d(_AdaptivePool):
    """Average pooling of any height and width to `output_size`."""

    pool = adaptive_avg_pool2d


class MaxUnpool2d(_Pool):
    """Each value put back where `MaxPool2d(..., return_indices=True)` found it, among zeros."""

    def forward(self, input: Input, indices: Input, output_size: Sequence[int] | None = None) -> Tensor:
        return max_unpool2d(input, indices, self.kernel_size, self.stride, self.padding, output_size)

"""Convolutions and transposed convolutions. A sequence is treated as an image of one row."""

import math
from typing import Any, ClassVar

from ranvier.core.dtypes import DType
from ranvier.core.errors import ShapeError
from ranvier.core.executor import heavy
from ranvier.core.graph import Shape
from ranvier.core.number import plain
from ranvier.core.ops.arrangement import pad
from ranvier.core.ops.convolution import Geometry, Pair, convolve, spread
from ranvier.core.tensor import Tensor
from ranvier.nn import init
from ranvier.nn.arguments import Input, Sizes, check_choice, check_spatial, floats, per_dim
from ranvier.nn.module import Module
from ranvier.nn.parameter import blank


def _pair(sizes: Shape, neutral: int) -> Pair:
    return sizes[0] if len(sizes) == 2 else neutral, sizes[-1]


def _geometry(rank: int, stride: Sizes, padding: Sizes, dilation: Sizes, groups: int) -> Geometry:
    return Geometry(
        _pair(per_dim(stride, rank, "stride"), 1),
        _pair(per_dim(padding, rank, "padding", least=0), 0),
        _pair(per_dim(dilation, rank, "dilation"), 1),
        plain(groups),
    )


def _borders(padding: Sizes | str, kernel: Shape, stride: Sizes, dilation: Sizes) -> tuple[Shape, Shape]:
    """The padding before and after each dimension. They differ only for "same" with filters of even size."""
    rank = len(kernel)
    if not isinstance(padding, str):
        return (per_dim(padding, rank, "padding", least=0),) * 2
    check_choice("padding", padding, ["same", "valid"])
    if padding == "valid":
        return ((0,) * rank,) * 2
    if max(per_dim(stride, rank, "stride")) > 1:
        raise ValueError(f"padding='same' needs a stride of 1, but got {stride}. Give the padding as a number.")
    lost = [(size - 1) * gap for size, gap in zip(kernel, per_dim(dilation, rank, "dilation"))]
    return tuple(total // 2 for total in lost), tuple(total - total // 2 for total in lost)


def _last_first(before: Shape, after: Shape) -> list[int]:
    """Borders in the order that `pad` takes them."""
    return [size for pair in zip(before[::-1], after[::-1]) for size in pair]


def _check(x: Tensor, weight: Tensor, rank: int, channels: int, groups: int, who: str) -> None:
    check_spatial(x, rank, who)
    if weight.ndim != rank + 2 or groups < 1 or len(weight) % groups:
        raise ShapeError(f"{who} expects {rank + 2}-d filters in {groups} equal groups, but got shape {weight.shape}.")
    if (given := x.shape[-rank - 1]) != channels:
        if x.ndim == rank + 1 and channels == 1:
            repair = "If this is a batch, add its channel with x.unsqueeze(1)."
        elif x.shape[-1] == channels:
            repair = f"Channels come before positions: move them with x.movedim(-1, {-rank - 1})."
        else:
            repair = f"Give it in_channels={given}, or change what comes before it."
        raise ShapeError(f"{who} expects {channels} channels, but got {given} in shape {x.shape}.\n{repair}")


def _as_images(x: Tensor, rank: int) -> Tensor:
    x = x.unsqueeze(0) if x.ndim == rank + 1 else x
    return x.unsqueeze(2) if rank == 1 else x


def _finish(maps: Tensor, bias: Tensor | None, x: Tensor, rank: int) -> Tensor:
    """Add the bias, and drop the dimensions that `_as_images` added to `x`."""
    if bias is not None:
        maps = maps + bias.reshape(maps.shape[1], 1, 1)
    maps = maps.squeeze(2) if rank == 1 else maps
    return maps.squeeze(0) if x.ndim == rank + 1 else maps


@heavy()
def _convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *, geometry: Geometry) -> Tensor:
    rank = weight.ndim - 2
    images, filters = _as_images(x, rank), _as_images(weight, rank)
    if min(geometry.output_size(images.shape[2:], filters.shape[2:])) < 1:
        raise ShapeError(
            f"conv{rank}d expects an input no smaller than its filters, which span "
            f"{geometry.span(filters.shape[2:])[-rank:]}, but got shape {x.shape}.\n"
            "Add padding, or shrink the input less before it."
        )
    return _finish(convolve(images, filters, geometry), bias, x, rank)


@heavy()
def _transposed_convolution(
    x: Tensor, weight: Tensor, bias: Tensor | None, *, geometry: Geometry, size: Shape
) -> Tensor:
    rank = weight.ndim - 2
    return _finish(spread(_as_images(x, rank), _as_images(weight, rank), geometry, size), bias, x, rank)


def _conv(
    rank: int,
    input: Input,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
) -> Tensor:
    x, who = floats(input, weight), f"conv{rank}d"
    _check(x, weight, rank, weight.shape[1] * groups, groups, who)
    before, after = _borders(padding, weight.shape[2:], stride, dilation)
    if before != after:
        x, before = pad(x, _last_first(before, after)), (0,) * rank
    return _convolution(x, weight, bias, geometry=_geometry(rank, stride, before, dilation, groups))


def _conv_transpose(
    rank: int,
    input: Input,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    output_padding: Sizes,
    groups: int,
    dilation: Sizes,
) -> Tensor:
    x, who = floats(input, weight), f"conv_transpose{rank}d"
    _check(x, weight, rank, len(weight), groups, who)
    geometry = _geometry(rank, stride, padding, dilation, groups)
    maps, kernel = _pair(x.shape[-rank:], 1), _pair(weight.shape[2:], 1)
    extra = _pair(per_dim(output_padding, rank, "output_padding", least=0), 0)
    if any(more >= step for more, step in zip(extra, geometry.stride)):
        raise ValueError(f"output_padding must be less than the stride, {stride}, but got {output_padding}.")
    sides = zip(maps, geometry.stride, geometry.padding, geometry.span(kernel), extra)
    size = tuple((count - 1) * step - 2 * border + span + more for count, step, border, span, more in sides)
    if min(size) < 1:
        raise ShapeError(f"{who} expects an input that padding={padding} leaves something of, but got shape {x.shape}.")
    return _transposed_convolution(x, weight, bias, geometry=geometry, size=size)


def conv1d(
    input: Input,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slide (out channels, in channels / groups, length) filters over (batch, in channels, length)."""
    return _conv(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Input,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slide (out channels, in channels / groups, height, width) filters over (batch, in channels, height, width)."""
    return _conv(2, input, weight, bias, stride, padding, dilation, groups)


def conv_transpose1d(
    input: Input,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The transpose of `conv1d`, with (in channels, out channels / groups, length) filters."""
    return _conv_transpose(1, input, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose2d(
    input: Input,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The transpose of `conv2d`, with (in channels, out channels / groups, height, width) filters."""
    return _conv_transpose(2, input, weight, bias, stride, padding, output_padding, groups, dilation)


class _Conv(Module):
    rank: ClassVar[int]
    transposed: ClassVar[bool] = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(f"groups={groups} must divide both {in_channels} in and {out_channels} out channels.")
        check_choice("padding_mode", padding_mode, ["zeros", "reflect", "replicate", "circular"])
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size = per_dim(kernel_size, self.rank, "kernel_size")
        self.stride = per_dim(stride, self.rank, "stride")
        self.dilation = per_dim(dilation, self.rank, "dilation")
        before, _ = _borders(padding, self.kernel_size, stride, dilation)
        self.padding: Any = padding if isinstance(padding, str) else before
        self.groups, self.padding_mode = groups, padding_mode
        filters, depth = (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        self.weight = blank((filters, depth // groups, *self.kernel_size), device, dtype)
        self.bias = blank((out_channels,), device, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        init.reset_uniformly(math.prod(self.weight.shape[1:]), self.weight, self.bias)

    def forward(self, input: Input) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            borders = _borders(padding, self.weight.shape[2:], self.stride, self.dilation)
            input, padding = pad(floats(input), _last_first(*borders), self.padding_mode), 0
        return _conv(self.rank, input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)


class _ConvTranspose(_Conv):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        check_choice("padding_mode", padding_mode, ["zeros"])
        shape = in_channels, out_channels, kernel_size
        super().__init__(*shape, stride, padding, dilation, groups, bias, padding_mode, device, dtype)
        self.output_padding = per_dim(output_padding, self.rank, "output_padding", least=0)

    def forward(self, input: Input) -> Tensor:
        placement = self.stride, self.padding, self.output_padding
        return _conv_transpose(self.rank, input, self.weight, self.bias, *placement, self.groups, self.dilation)


class Conv1d(_Conv):
    """Learnt filters slid over (batch, channels, length). `padding` may also be "same" or "valid"."""

    rank = 1


class Conv2d(_Conv):
    """Learnt filters slid over (batch, channels, height, width). `padding` may also be "same" or "valid"."""

    rank = 2


class ConvTranspose1d(_ConvTranspose):
    """The transpose of `Conv1d`, which lengthens a sequence by the stride."""

    rank = 1


class ConvTranspose2d(_ConvTranspose):
    """The transpose of `Conv2d`, which enlarges an image by the stride."""

    rank = 2

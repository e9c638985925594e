"""Layers that rescale activations by their own statistics."""

import math
from typing import Any, ClassVar

from ranvier.core.context import is_grad_enabled, no_grad
from ranvier.core.dtypes import DType, int64
from ranvier.core.errors import ShapeError
from ranvier.core.executor import heavy
from ranvier.core.graph import Shape
from ranvier.core.ops.arrangement import pad
from ranvier.core.ops.creation import ones, zeros
from ranvier.core.ops.elementwise import broadcast_shapes
from ranvier.core.ops.movement import as_shape
from ranvier.core.tensor import Tensor
from ranvier.nn import init
from ranvier.nn.arguments import Input, Sizes, check_spatial, floats
from ranvier.nn.gradient import set_gradient
from ranvier.nn.module import Module
from ranvier.nn.parameter import blank


def _moments(x: Tensor, dims: Shape) -> tuple[Tensor, Tensor]:
    """The mean and variance, in two passes: E[x²] - E[x]² cancels when the mean is large."""
    mean = x.mean(dims, keepdim=True)
    return mean, ((x - mean) ** 2).mean(dims, keepdim=True)


@heavy()
def _standardize(
    x: Tensor, scale: Tensor | None = None, shift: Tensor | None = None, *, dims: Shape, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """(x - mean) / √(variance + eps) · scale + shift, then the mean and variance. Scale and shift have their shape."""
    count = max(math.prod(x.shape[dim] for dim in dims), 1)

    def gradients(g: Tensor, x: Tensor, scale: Tensor, shift: Tensor, mean: Tensor, inverse: Tensor) -> list[Tensor]:
        if is_grad_enabled():  # A second derivative needs to know how the statistics depend on x.
            mean, variance = _moments(x, dims)
            inverse = 1 / (variance + eps).sqrt()
        normalized = (x - mean) * inverse
        d_shift, d_scale = g.sum(dims, keepdim=True), (g * normalized).sum(dims, keepdim=True)
        return [(g - d_shift / count - normalized * (d_scale / count)) * (scale * inverse), d_scale, d_shift]

    scale, shift = x.new_ones(()) if scale is None else scale, x.new_zeros(()) if shift is None else shift
    with no_grad():
        mean, variance = _moments(x, dims)
        inverse = 1 / (variance + eps).sqrt()
        result = (x - mean) * (scale * inverse) + shift
    set_gradient(result, "normalization", gradients, x, scale, shift, mean, inverse)
    return result, mean, variance


@heavy()
def _standardize_by(
    x: Tensor, mean: Tensor, variance: Tensor, scale: Tensor | None, shift: Tensor | None, *, eps: float
) -> Tensor:
    scale = (1 if scale is None else scale) / (variance + eps).sqrt()
    return x * scale + ((0 if shift is None else shift) - mean * scale)


@heavy()
def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _by_channel(x: Tensor, who: str, *vectors: Tensor | None) -> list[Tensor | None]:
    """Vectors with one value a channel, shaped to broadcast over `x`."""
    if x.ndim < 2:
        raise ShapeError(
            f"{who} expects (batch, channels, ...), but got shape {x.shape}. Use x.unsqueeze(0) for one row."
        )
    for vector in vectors:
        if vector is not None and vector.shape != x.shape[1:2]:
            raise ShapeError(f"{who} expects {vector.numel()} channels, but got {x.shape[1]} in shape {x.shape}.")
    return [None if vector is None else vector.reshape(1, -1, *[1] * (x.ndim - 2)) for vector in vectors]


def batch_norm(
    input: Input,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each channel: in training by the batch's statistics, and otherwise by the running ones."""
    x = floats(input, running_mean if weight is None else weight)
    scale, shift, mean, variance = _by_channel(x, "batch_norm", weight, bias, running_mean, running_var)
    if not training:
        if mean is None or variance is None:
            raise ValueError("batch_norm needs running_mean and running_var, or training=True.")
        return _standardize_by(x, mean, variance, scale, shift, eps=eps)
    count = math.prod((len(x), *x.shape[2:]))
    if count == 1:
        raise ShapeError(
            f"batch_norm expects more than one value a channel in training, but got shape {x.shape}.\n"
            "Call model.eval() to predict, or leave out a last batch of one row with drop_last=True."
        )
    result, mean, variance = _standardize(x, scale, shift, dims=(0, *range(2, x.ndim)), eps=eps)
    if running_mean is not None and running_var is not None and count:
        with no_grad():
            running_mean.add_(momentum * (mean.flatten() - running_mean))
            running_var.add_(momentum * (variance.flatten() * (count / (count - 1)) - running_var))
    return result


def layer_norm(
    input: Input, normalized_shape: Sizes, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """Standardise each example over its last dimensions, which are `normalized_shape`."""
    x, shape = floats(input, weight), as_shape(normalized_shape)
    if x.shape[-len(shape) :] != shape:
        raise ShapeError(f"layer_norm expects a shape that ends in {shape}, but got {x.shape}.")
    return _affine(_standardize(x, dims=tuple(range(-len(shape), 0)), eps=eps)[0], weight, bias)


def group_norm(
    input: Input, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """Standardise each example over each of `num_groups` runs of channels."""
    x = floats(input, weight)
    scale, shift = _by_channel(x, "group_norm", weight, bias)
    if x.shape[1] % num_groups:
        raise ShapeError(f"group_norm expects channels that divide into {num_groups} groups, but got shape {x.shape}.")
    groups = x.reshape(len(x), num_groups, x.shape[1] // num_groups, *x.shape[2:])
    return _affine(_standardize(groups, dims=tuple(range(2, groups.ndim)), eps=eps)[0].reshape(x.shape), scale, shift)


def local_response_norm(input: Input, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> Tensor:
    """x / (k + alpha · mean of x² over `size` neighbouring channels)^beta. Krizhevsky et al., 2012."""
    x = floats(input)
    if x.ndim < 3:
        raise ShapeError(f"local_response_norm expects (batch, channels, ...) maps, but got shape {x.shape}.")
    squares = pad(x * x, (0, 0) * (x.ndim - 2) + (size // 2, (size - 1) // 2))
    # Several times faster than a general power, which has to allow for a negative base.
    return x * (-beta * (k + alpha * squares.unfold(1, size, 1).mean(-1)).log()).exp()


def normalize(input: Input, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
    """x divided by its p-norm along `dim`, or by `eps` if that is larger."""
    x = floats(input)
    return x / x.norm(p, dim, keepdim=True).clamp(min=eps)


def cosine_similarity(x1: Input, x2: Input, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`."""
    a, b = floats(x1), floats(x2)
    shape = broadcast_shapes(a.shape, b.shape)
    return (normalize(a.expand(shape), 2, dim, eps) * normalize(b.expand(shape), 2, dim, eps)).sum(dim)


class _Affine(Module):
    """A normalisation followed by a learnt scale, which starts at 1, and shift, which starts at 0."""

    def __init__(self, shape: Shape, eps: float, weight: bool, bias: bool, device: Any, dtype: DType | None) -> None:
        super().__init__()
        self.eps = eps
        self.weight = blank(shape, device, dtype) if weight else None
        self.bias = blank(shape, device, dtype) if weight and bias else None
        _Affine.reset_parameters(self)

    def reset_parameters(self) -> None:
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)


class _BatchNorm(_Affine):
    layouts: ClassVar[dict[int, str]]
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__((num_features,), eps, affine, True, device, dtype)
        self.num_features, self.momentum = num_features, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        for name, start in self._starting_statistics(dtype).items():
            self.register_buffer(name, start if track_running_stats else None)

    def _starting_statistics(self, dtype: DType | None = None) -> dict[str, Tensor]:
        return {
            "running_mean": zeros(self.num_features, dtype=dtype),
            "running_var": ones(self.num_features, dtype=dtype),
            "num_batches_tracked": zeros((), dtype=int64),
        }

    def reset_running_stats(self) -> None:
        for name, buffer in self.named_buffers():
            buffer.copy_(self._starting_statistics()[name])

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.reset_running_stats()

    def forward(self, input: Input) -> Tensor:
        x, seen = floats(input), self.num_batches_tracked
        if x.ndim not in self.layouts:
            raise ShapeError(f"batch_norm expects {' or '.join(self.layouts.values())}, but got shape {x.shape}.")
        if seen is None or (self.training and not self.track_running_stats):
            return batch_norm(x, None, None, self.weight, self.bias, True, eps=self.eps)
        # With no momentum, the running statistics are plain averages over all batches.
        momentum = 1 / (seen + 1).double() if self.momentum is None else self.momentum
        statistics = self.running_mean, self.running_var
        result = batch_norm(x, *statistics, self.weight, self.bias, self.training, momentum, self.eps)
        if self.training:
            seen.add_(1)
        return result


class BatchNorm1d(_BatchNorm):
    """Each feature standardised over the batch, then scaled and shifted. Ioffe and Szegedy, 2015."""

    layouts: ClassVar = {2: "(batch, features)", 3: "(batch, channels, length)"}


class BatchNorm2d(_BatchNorm):
    """Each channel standardised over the batch and all positions, then scaled and shifted."""

    layouts: ClassVar = {4: "(batch, channels, height, width)"}


class LayerNorm(_Affine):
    """Each example standardised over its last dimensions, then scaled and shifted. Ba et al., 2016."""

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(as_shape(normalized_shape), eps, elementwise_affine, bias, device, dtype)
        self.normalized_shape, self.elementwise_affine = as_shape(normalized_shape), elementwise_affine

    def forward(self, input: Input) -> Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class GroupNorm(_Affine):
    """Each example standardised over runs of channels, then scaled and shifted. Wu and He, 2018."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        if num_channels % num_groups:
            raise ValueError(f"num_groups={num_groups} must divide num_channels={num_channels}.")
        super().__init__((num_channels,), eps, affine, True, device, dtype)
        self.num_groups, self.num_channels, self.affine = num_groups, num_channels, affine

    def forward(self, input: Input) -> Tensor:
        return group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class InstanceNorm2d(_Affine):
    """Each channel of each image standardised by itself. Ulyanov et al., 2016."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        *,
        affine: bool = False,
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__((num_features,), eps, affine, True, device, dtype)
        self.num_features, self.affine = num_features, affine

    def forward(self, input: Input) -> Tensor:
        x = floats(input)
        check_spatial(x, 2, "instance_norm")
        if x.shape[-3] != self.num_features:
            raise ShapeError(f"instance_norm expects {self.num_features} channels, but got shape {x.shape}.")
        images = x if x.ndim == 4 else x.unsqueeze(0)
        return group_norm(images, self.num_features, self.weight, self.bias, self.eps).reshape(x.shape)


class LocalResponseNorm(Module):
    """Each activation damped by those of neighbouring channels, as in AlexNet."""

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__()
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k

    def forward(self, input: Input) -> Tensor:
        return local_response_norm(input, self.size, self.alpha, self.beta, self.k)

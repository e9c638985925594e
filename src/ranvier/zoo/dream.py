"""DeepDream: gradient ascent on a picture, so that a layer of a trained network sees more of whatever it saw there.

Mordvintsev, Olah and Tyka, "Inceptionism: going deeper into neural networks", 2015.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

import ranvier as rv
from ranvier import Tensor, nn
from ranvier.core.context import tracing
from ranvier.core.graph import Array, Shape
from ranvier.core.trace import Trace
from ranvier.training.probe import in_mode
from ranvier.vision import models, pixels
from ranvier.vision.pictures import Picture, to_array, to_picture

_TILE = 224  # For a network that takes any size.
_OCTAVE = 1.4  # How much larger each is than the one before.


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What to excite, and how."""

    layer: str | None = None
    """The layer to excite. Early ones draw strokes and textures, later ones eyes and animals. See --layers."""
    channel: int | None = None
    """One map of that layer, or one class of the last layer, in place of all."""
    octaves: int = 4
    """How many sizes to work at, from small to large. More give larger patterns."""
    steps: int = 15
    """Steps at each size."""
    rate: float = 0.012
    """How far a step moves a typical pixel, where 1 is from black to white."""
    jitter: int = 64
    """Move the picture at random by up to this many pixels before each step, which hides the network's grid."""
    smoothing: float = 0.6
    """Blur each step over this many pixels. With 0 the picture fills with fine noise."""
    seed: int = 0
    """The same seed gives the same picture."""

    def __post_init__(self) -> None:
        ranges = {"octaves": (1, 12), "steps": (1, 10_000), "rate": (0, 1), "jitter": (0, 1024), "smoothing": (0, 20)}
        for name, (least, most) in (ranges | {"seed": (0, math.inf)}).items():
            if not least <= getattr(self, name) <= most:
                raise ValueError(f"--{name} must be from {least} to {most}, but got {getattr(self, name)}.")


# The network


class _Reached(Exception):
    """Carries a layer's output out of the network, whose later layers need not run."""


def _stop(layer: nn.Module, inputs: Any, output: Tensor) -> None:
    raise _Reached(output)


def _input_shape(model: Any) -> Shape:
    first = next((part for part in model.modules() if isinstance(part, nn.Conv2d)), None)
    if hasattr(model, "example_input"):
        shape = model.example_input().shape[1:]
    else:
        shape = () if first is None else (first.in_channels, _TILE, _TILE)
    if len(shape) != 3 or shape[0] not in (1, 3):
        raise ValueError(f"Only a network that looks at grey or colour images can dream, not a {type(model).__name__}.")
    return shape


class Dreamer:
    """Changes pictures to excite a network that takes images from 0 to 1, or one of `vision.models`."""

    def __init__(self, model: nn.Module, settings: Settings | None = None) -> None:
        self.model, self.settings = model, settings or Settings()
        self.prepare = models.Standardize() if isinstance(model, models.ResNet) else nn.Identity()
        self.shape, self.rng = _input_shape(model), np.random.default_rng(self.settings.seed)
        self.layers = self._survey()
        self.layer = self._chosen_layer()
        self._slope = rv.compile(self._activation_and_gradient)

    def _survey(self) -> dict[str, Shape]:
        """The shape of the output of each layer that runs, in order."""
        shapes: dict[str, Shape] = {}

        def noting(name: str) -> Callable[..., None]:
            def note(layer: nn.Module, inputs: Any, output: Any) -> None:
                if rv.is_tensor(output) and output.ndim > 1:
                    shapes[name] = output.shape[1:]

            return note

        # A user's network may end in layers that take one size only. Those before them will do.
        with ExitStack() as stack, in_mode(self.model, training=False), rv.no_grad(), suppress(rv.ShapeError):
            for name, part in list(self.model.named_modules())[1:]:
                stack.enter_context(part.register_forward_hook(noting(name)))
            with tracing(Trace()):  # Shapes alone.
                self.model(rv.zeros(1, *self.shape))
        if not shapes:
            raise ValueError(f"This {type(self.model).__name__} has no layers inside it that take images.")
        return shapes

    def _usual_layer(self) -> str:
        """Far enough into the network for parts of things, but not yet for whole ones."""
        if any(isinstance(part, models.ResNet) for part in self.model.modules()):
            return "layer3.0"
        maps = [name for name, shape in self.layers.items() if len(shape) == 3 and min(shape[1:]) > 1]
        return (maps or list(self.layers))[len(maps) * 2 // 3]

    def _chosen_layer(self) -> str:
        """The end of a name will do, if only one ends so."""
        asked, channel = self.settings.layer or self._usual_layer(), self.settings.channel
        named = [asked] if asked in self.layers else [name for name in self.layers if name.endswith(f".{asked}")]
        if len(named) != 1:
            raise ValueError(f"There is no single layer called {asked!r}. They are: {', '.join(named or self.layers)}.")
        [layer] = named
        if channel is not None and not 0 <= channel < self.layers[layer][0]:
            raise ValueError(f"{layer} has the channels 0 to {self.layers[layer][0] - 1}, but got {channel}.")
        return layer

    def _activation_and_gradient(self, tiles: Tensor) -> tuple[Tensor, Tensor]:
        """For each tile, the mean of the channel, or else the mean square of all that is active in the layer."""
        x = tiles.detach().requires_grad_()
        try:
            self.model(self.prepare(x if self.shape[0] == 3 else x.mean(1, keepdim=True)))
        except _Reached as reached:
            [output] = reached.args
        chosen = output.relu() ** 2 if self.settings.channel is None else output[:, self.settings.channel]
        activations = chosen.reshape(len(x), -1).mean(1)
        return activations.detach(), rv.autograd.grad(activations.sum(), x)[0]

    def slope(self, image: Array) -> tuple[float, Array]:
        """The activation for a (3, H, W) image and its gradient, from tiles of the size that the network takes."""
        (_, height, width), (_, tall, wide) = image.shape, self.shape
        rows, columns = math.ceil(height / tall), math.ceil(width / wide)
        padded = np.pad(image, [(0, 0), (0, rows * tall - height), (0, columns * wide - width)], "wrap")
        tiles = padded.reshape(3, rows, tall, columns, wide).transpose(1, 3, 0, 2, 4).reshape(-1, 3, tall, wide)
        # Batches are all alike, so that one compiled program serves every octave.
        count, batch = len(tiles), max(1, 128 * 128 // (tall * wide))
        batches = tiles[np.arange(math.ceil(count / batch) * batch) % count].reshape(-1, batch, 3, tall, wide)
        hook = self.model.get_submodule(self.layer).register_forward_hook(_stop)
        with hook, in_mode(self.model, training=False), rv.enable_grad():
            activations, gradients = (np.concatenate(parts)[:count] for parts in zip(*map(self._slope, batches)))
        gradient = gradients.reshape(rows, columns, 3, tall, wide).transpose(2, 0, 3, 1, 4).reshape(padded.shape)
        # The network sees the edges of the tiles, and would draw them.
        return float(activations.mean()), gradient[:, :height, :width] * np.outer(
            _fade(height, tall), _fade(width, wide)
        )

    def activation(self, picture: Picture) -> float:
        """What dreaming raises."""
        return self.slope(_as_image(picture))[0]

    # Dreaming

    def _step(self, image: Array) -> Array:
        settings = self.settings
        move = self.rng.integers(-settings.jitter, settings.jitter + 1, 2)
        gradient = np.roll(self.slope(np.roll(image, move, (1, 2)))[1], -move, (1, 2))
        return (image + settings.rate * _natural(gradient, settings.smoothing)).clip(0, 1)

    def _in_octaves(
        self, image: Array, octaves: int, steps: int, after_step: Callable[[], Any] = lambda: None
    ) -> Array:
        """Only the change is enlarged from one octave to the next, so the picture loses none of its own detail."""
        change = np.zeros_like(image)
        for octave in reversed(range(octaves)):
            height, width = (math.ceil(side / _OCTAVE**octave) for side in image.shape[1:])
            smaller = _resized(image, (height, width))
            dreamt = smaller + _resized(change, (height, width))
            for _ in range(steps):
                dreamt = self._step(dreamt)
                after_step()
            change = dreamt - smaller
        return image + change

    def dream(self, picture: Picture, after_step: Callable[[], Any] = lambda: None) -> Picture:
        settings = self.settings
        return _as_picture(self._in_octaves(_as_image(picture), settings.octaves, settings.steps, after_step))

    def zoom(self, picture: Picture, frames: int, factor: float = 1.04) -> Iterator[Picture]:
        """`picture`, and then again and again its middle, enlarged and dreamt about a little."""
        width, height = picture.size
        left, top = (side * (1 - 1 / factor) / 2 for side in picture.size)
        colours = _as_image(picture).mean((1, 2), keepdims=True)
        yield picture
        for _ in range(frames - 1):
            closer = picture.resize(picture.size, Image.Resampling.BICUBIC, (left, top, width - left, height - top))
            image = _as_image(closer)
            image += 0.015 * (colours - image)  # Or the contrast would grow until every pixel was at a limit.
            picture = _as_picture(self._in_octaves(image, min(self.settings.octaves, 2), self.settings.steps // 8 + 1))
            yield picture


def _fade(length: int, tile: int) -> Array:
    """Ones that fall to nearly 0 at each end and wherever two tiles meet."""
    places = np.arange(length, dtype=np.float32) + 0.5
    inwards = np.minimum.reduce([places % tile, -places % tile, length - places])
    return np.minimum(inwards / (tile / 8), 1) ** 2


def _natural(gradient: Array, smoothing: float) -> Array:
    """A step of size 1 that is more like a photograph than the gradient is: smoother, and calmer in colour."""
    from scipy.ndimage import gaussian_filter

    grey = gradient.mean(0)
    gradient = gaussian_filter(grey + 0.5 * (gradient - grey), (0, smoothing, smoothing))
    return gradient / (np.abs(gradient).mean() + 1e-30)


def _resized(image: Array, size: pixels.Size) -> Array:
    return pixels.resize(image[None], size, Image.Resampling.BICUBIC)[0]


def _as_image(picture: Picture) -> Array:
    return to_array(picture.convert("RGB")) / np.float32(255)


def _as_picture(image: Array) -> Picture:
    return to_picture(np.rint(255 * image.clip(0, 1)).astype(np.uint8))

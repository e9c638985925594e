"""A denoising autoencoder: a noisy image goes in, and a clean one comes out.

Vincent, Larochelle, Bengio and Manzagol, "Extracting and composing robust features with denoising autoencoders", 2008.
The encoder shrinks the image twice and the decoder enlarges it again. Detail reaches the decoder by shortcuts, as in
Mao, Shen and Yang, 2016. Every layer is a convolution, so a network that learnt on small images cleans large ones.
"""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import Tensor, data, nn, optim
from ranvier.core.graph import Array
from ranvier.report import Table
from ranvier.report.page import Picture
from ranvier.training import Run
from ranvier.vision import pixels
from ranvier.vision.pictures import read_picture, to_array
from ranvier.zoo.shared import EpochSettings, credit, require_new, write_new_picture

TILE = 256  # A large image is cleaned in squares of this side,
MARGIN = 24  # each with this much around it, which is as far as any output can see.


@dataclass(frozen=True, kw_only=True)
class Settings(EpochSettings):
    """Train a convolutional autoencoder to remove noise from images."""

    data: Literal["fashion-mnist", "mnist", "mnist-sample"] = "fashion-mnist"
    """The sample of 5,000 digits comes with Ranvier. The others are downloaded once."""
    noise: float = 0.3
    """The deviation of the Gaussian noise, on pixels from 0 to 1. Half of the training images get less."""
    epochs: int = 8
    batch_size: int = 32
    lr: float = 0.003

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("seed", self.seed >= 0, "0 or more")
        self.require("noise", 0 < self.noise <= 1, "above 0 and at most 1")


# The network


def stage(first: nn.Module, maps: int) -> nn.Sequential:
    return nn.Sequential(first, nn.ReLU(), nn.Conv2d(maps, maps, 3, padding=1), nn.ReLU())


class Denoiser(nn.Module):
    """From noisy grey images of shape (N, 1, H, W), as bytes or floats from 0 to 1, to clean ones as floats."""

    def __init__(self) -> None:
        super().__init__()
        self.input = nn.Conv2d(1, 16, 3, padding=1)
        self.down1 = stage(nn.Conv2d(16, 32, 3, stride=2, padding=1), 32)
        self.down2 = stage(nn.Conv2d(32, 48, 3, stride=2, padding=1), 48)
        self.up2 = stage(nn.ConvTranspose2d(48, 32, 2, stride=2), 32)
        self.up1 = nn.ConvTranspose2d(32, 16, 2, stride=2)
        self.output = nn.Conv2d(16, 1, 3, padding=1)
        nn.init.normal_(self.output.weight, std=0.01)  # It begins by changing little.

    def forward(self, images: Tensor) -> Tensor:
        noisy = images.float() if images.is_floating_point() else images.float() / 255
        height, width = noisy.shape[-2:]
        x = F.pad(4 * noisy - 2, (0, -width % 4, 0, -height % 4), mode="replicate")  # The sides are halved twice.
        fine = self.input(x)
        coarse = self.down1(fine.relu())
        x = self.up2(self.down2(coarse)) + coarse
        x = (self.up1(x) + fine).relu()
        return noisy + self.output(x)[..., :height, :width]

    def example_input(self) -> Array:
        return np.zeros((1, 1, 28, 28), np.float32)

    def in_tiles(self, image: Array) -> Array:
        """The output for each channel of a (C, H, W) image, in little memory however large it is."""
        output = np.empty(image.shape, np.float32)
        for rows, kept_rows in _tiles(image.shape[1]):
            for columns, kept_columns in _tiles(image.shape[2]):
                tile = rv.predict(self, image[:, None, rows, columns], compile=image.size > 30 * TILE**2)
                output[:, rows, columns][:, kept_rows, kept_columns] = tile[:, 0, kept_rows, kept_columns]
        return output

    def clean(self, image: Array) -> Array:
        """A (C, H, W) image of any size, as bytes or as floats from 0 to 1, with its noise removed."""
        from scipy import ndimage

        noisy = image.astype(np.float32) / (1 if image.dtype.kind == "f" else 255)
        removed = noisy - self.in_tiles(noisy)
        # The network takes fine texture for noise. So it may nowhere remove much more than the image has of noise.
        most, power = 1.5 * noise_level(noisy) ** 2 + 1e-9, ndimage.uniform_filter(removed**2, 7, axes=(1, 2))
        return (noisy - removed * (most / power.clip(min=most))).clip(0, 1)


def noise_level(image: Array) -> float:
    """The noise's deviation, from the median of the finest diagonal detail. Donoho and Johnstone, 1994."""
    detail = abs(np.diff(np.diff(image, axis=1), axis=2)) / 2
    uneven = detail[detail > 0]  # A plain margin says nothing about the rest.
    return float(np.median(uneven)) / 0.6745 if uneven.size else 0.0


def _tiles(length: int) -> list[tuple[slice, slice]]:
    """Overlapping spans that cover `length`, each with the part of it that is far enough from a cut to be kept."""
    spans = [slice(max(0, start - MARGIN), start + TILE + MARGIN) for start in range(0, length, TILE)]
    return [(span, slice(MARGIN, MARGIN + TILE) if span.start else slice(TILE)) for span in spans]


# Training


def with_noise(images: Array, rng: np.random.Generator, deviation: Array | float) -> Array:
    """Bytes as floats from 0 to 1, with Gaussian noise, and clipped as an image file would be."""
    noise = deviation * rng.standard_normal(images.shape, np.float32)
    return (images / np.float32(255) + noise).clip(0, 1).astype(np.float32)


def with_any_noise(images: Array, rng: np.random.Generator, most: float) -> Array:
    """Half get less than the most, since a user's image does not say how noisy it is."""
    return with_noise(images, rng, most * rng.uniform(0, 2, (len(images), 1, 1, 1)).clip(max=1))


def varied(images: Array, rng: np.random.Generator) -> Array:
    """A quarter of them laid over one another in other shades, as a user's image is not one thing against black."""
    images, chosen = images.copy(), rng.permutation(len(images))[: len(images) // 4]
    for rows in np.array_split(chosen, math.ceil(len(chosen) / 1000)):
        front = pixels.random_crop(pixels.pad(images[rows], 14, 14, 14, 14, mode="reflect"), images.shape[2:], rng)
        back = images[rng.permutation(rows)].swapaxes(2, 3)
        shades = rng.uniform(0, 1, (3, len(rows), 1, 1, 1)).astype(np.float32)
        mixed = 255 * shades[0] + (shades[1] - shades[0]) * front + 0.5 * (shades[2] - shades[0]) * back
        images[rows] = mixed.clip(0, 255)
    return images


def squared_error(cleaned: Tensor, originals: Tensor) -> Tensor:
    return F.mse_loss(cleaned, originals.float() / 255)


def recipe(settings: Settings) -> dict[str, Any]:
    """The arguments of `rv.fit`."""
    return {
        "loss": squared_error,
        "optimizer": lambda parameters: optim.Adam(parameters, settings.lr),
        "schedule": "one_cycle",
        "epochs": settings.epochs,
        "batch_size": settings.batch_size,
        "augment": partial(with_any_noise, most=settings.noise),
    }


# Evaluation


def psnr(images: Array, originals: Array) -> float:
    """The peak signal-to-noise ratio in decibels, from the squared error pooled over all pixels of all images."""
    return -10 * math.log10(np.square(images - originals / np.float32(255)).mean())


def best_filters(noisy: Array, originals: Array) -> dict[str, Any]:
    """The Gaussian blur and the median filter that clean these images best, by name."""
    from scipy import ndimage

    blurs = {f"Blur, sigma {n / 10}": partial(ndimage.gaussian_filter, sigma=n / 10, axes=(2, 3)) for n in range(3, 21)}
    medians = {f"Median, {n} x {n}": partial(ndimage.median_filter, size=n, axes=(2, 3)) for n in (3, 5, 7)}
    return dict(max(kind.items(), key=lambda entry: psnr(entry[1](noisy), originals)) for kind in (blurs, medians))


def compared(decibels: dict[str, float], noise: float, count: int) -> Table:
    note = (
        f"On {count:,} test images with noise of deviation {noise:g}, clipped to 0 to 1, and from the squared error "
        "pooled over all of them. The papers have no figure for this task, so the usual filters stand in for one, "
        "each at the width that did best on the validation images."
    )
    return Table("Result", ("", "PSNR"), [(name, f"{value:.2f} dB") for name, value in decibels.items()], note=note)


def run(settings: Settings) -> dict[str, float]:
    """Train, test, fill the run folder, and return the final figures."""
    from ranvier.report import plots

    this = Run("autoencoder", settings)
    settings = this.settings
    images, model, rng = data.load(settings.data), Denoiser(), np.random.default_rng(settings.seed)
    title, layers = "Denoising autoencoder", rv.summary(model, (1, 28, 28))
    this.show(f"{title}. {credit(images)}", layers)

    held_out, training = images.train_images[:500], varied(images.train_images[500:], rng)
    validation = with_noise(held_out, rng, settings.noise), held_out
    this.fit(model, training, training, validation=validation, **recipe(settings))

    originals = images.test_images
    noisy = with_noise(originals, rng, settings.noise)
    filtered = {name: apply(noisy) for name, apply in best_filters(*validation).items()}
    versions = {"Noisy": noisy, **filtered, "Autoencoder": rv.predict(model, noisy).clip(0, 1)}
    decibels = {name: psnr(version, originals) for name, version in versions.items()}
    metrics = dict(zip(["noisy_psnr", "blur_psnr", "median_psnr", "psnr"], decibels.values()))
    results = compared(decibels, settings.noise, len(originals))
    this.record(metrics, results)
    rows = np.stack([*(version[:12] for version in versions.values()), originals[:12] / 255])
    examples = Picture("Examples", plots.image_rows(rows, [*versions, "Original"]), "The first test images.")
    this.report(title, [credit(images), results, examples, this.curves(), layers.table])
    return metrics


def use(model: Denoiser, picture: Path, /, *, out: Path | None = None) -> None:
    """Remove the noise from a picture.

    Args:
        picture: An image file of any size, in grey or in colour.
        out: The image file to write, which must not exist yet. By default NAME-clean.png, in the current folder.
    """
    out = require_new(out or Path(f"{picture.stem}-clean.png"))
    image = to_array(read_picture(picture.expanduser()))
    is_grey = (image == image[0]).all()
    write_new_picture(model.clean(image[:1] if is_grey else image), out)

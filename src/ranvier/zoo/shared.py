"""What the zoo's systems for images share."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ranvier.core.graph import Array
from ranvier.data import LabelledImages
from ranvier.io.atomic import replacing
from ranvier.report import RunSettings
from ranvier.report.table import printable
from ranvier.vision.pictures import to_picture


@dataclass(frozen=True, kw_only=True)
class EpochSettings(RunSettings):
    """The flags of a system that learns from a set of images. Each has its own defaults."""

    epochs: int
    """Passes over the training images."""
    batch_size: int = 64
    """Images in each step."""
    lr: float
    """The peak of the one-cycle learning rate."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("epochs", self.epochs >= 1, "1 or more")
        self.require("batch_size", self.batch_size >= 1, "1 or more")
        self.require("lr", 0 < self.lr < math.inf, "above 0")


def credit(images: LabelledImages) -> str:
    hint = " This is the sample that comes with Ranvier; --data mnist trains on the full set."
    return f"Data: {images.credit}.{hint if images.name == 'mnist-sample' else ''}"


def require_new(path: Path) -> Path:
    if (path := path.expanduser()).exists():
        raise FileExistsError(f"{path} already exists. Choose another name with --out.")
    return path


def write_new_picture(image: Array, path: Path) -> None:
    """Write a (C, H, W) image from 0 to 1, in the format that the suffix names, but never over another file."""
    with replacing(require_new(path)) as temporary:
        to_picture(np.rint(255 * image.clip(0, 1)).astype(np.uint8)).save(temporary, quality=95)
    print(f"Wrote {printable(path)}")

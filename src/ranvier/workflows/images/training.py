"""`ranvier train FOLDER`."""

import math
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ranvier import optim
from ranvier.core.graph import Array
from ranvier.io.atomic import write
from ranvier.report import RunFolderError, RunSettings
from ranvier.training import L2, Run
from ranvier.vision import Augment, photos
from ranvier.workflows.images import reporting
from ranvier.workflows.images.classifier import ImageClassifier
from ranvier.workflows.images.splitting import Parts, folders_of, split_folder

_SCRIPT, _DIGEST = "script.py", "images.sha256"
_WEIGHT_DECAY = 0.1  # From scratch.
_PRIOR = 20  # On pretrained features, the L2 penalty on the total loss, so that more images need less of it.


@dataclass(frozen=True)
class Settings(RunSettings):
    """Train a classifier on a folder of images with one sub-folder a class."""

    data: Path = Path()
    """The folder. It may instead hold train, val and test folders, each with a sub-folder a class."""
    _: KW_ONLY
    pretrained: bool = False
    """Build on a ResNet-18 that has learnt from ImageNet. This needs far fewer photos, and is quicker."""
    weights: Path | None = None
    """A safetensors file of that ResNet-18, in place of the download. It implies --pretrained."""
    size: int | None = None
    """The side that images are squeezed to. By default 32 or 64, or pretrained 160 or 224, as suits their own."""
    test: Path | None = None
    """A separate folder to test on."""
    test_share: float = 0.15
    """The share of the images to test on, if there is no test folder."""
    validation: float = 0.1
    """The share of the other images to set aside for the learning curves, or 0."""
    epochs: int | None = None
    """Passes over the training images. By default, more for fewer images."""
    batch_size: int = 32
    """Images in each step."""
    lr: float | None = None
    """The peak of the one-cycle learning rate. By default 0.005, or pretrained 0.001."""
    flip: bool = False
    """From scratch, mirror half of the images. This helps unless left and right matter, as in writing."""
    balanced: bool = False
    """Let each class count alike, however many images it has."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("size", self.size is None or 16 <= self.size <= 512, "from 16 to 512")
        self.require("test_share", 0 < self.test_share <= 0.5, "above 0 and at most 0.5")
        self.require("validation", 0 <= self.validation <= 0.5, "from 0 to 0.5")
        self.require("epochs", self.epochs is None or self.epochs >= 1, "1 or more")
        self.require("batch_size", self.batch_size >= 2, "2 or more")
        self.require("lr", self.lr is None or 0 < self.lr < math.inf, "above 0")
        if self.flip and self.source:
            raise ValueError("--flip is for training from scratch: the pretrained network sees each image only once.")

    @property
    def peak_rate(self) -> float:
        return self.lr or (0.001 if self.source else 0.005)

    @property
    def source(self) -> str | None:
        """The pretrained weights, if any."""
        return _absolute(self.weights) or ("DEFAULT" if self.pretrained else None)


def _absolute(path: Path | None) -> str | None:
    return None if path is None else str(Path(path).expanduser().resolve())


def _size_for(settings: Settings) -> int:
    folders, _ = folders_of(Path(settings.data).expanduser(), None)
    side = photos.typical_side(photos.find_photos(folders["train"]))
    if settings.source:
        return 160 if side < 224 else 224  # Its filters expect things to be large, so small images are enlarged.
    return 32 if side < 64 else 64


def _options(settings: Settings, parts: Parts) -> dict[str, Any]:
    """The arguments of `rv.fit` that are plain values."""
    images_seen = 30_000 if settings.source else 60_000
    return {
        "epochs": settings.epochs or int(np.clip(images_seen // len(parts.train.labels), 15, 100)),
        "batch_size": settings.batch_size,
        "schedule": "one_cycle",
        "class_weight": "balanced" if settings.balanced else None,
    }


def _script(settings: Settings, size: int, parts: Parts) -> str:
    """The same training, step by step, for the user to change."""
    shown = {name: value for name, value in _options(settings, parts).items() if value is not None}
    if settings.source:
        model = f'"resnet18", weights={settings.source!r}'
        inputs = "model.features(part.images)"
        recipe = [f"optimizer=optim.Adam(model.head.parameters(), lr={settings.peak_rate})"]
        recipe += [f"penalty=lambda model: L2({_PRIOR} / len(x))(model.head)"]
    else:
        model, inputs = '"small"', "part.images"
        recipe = [f"optimizer=optim.AdamW(model.parameters(), lr={settings.peak_rate}, weight_decay={_WEIGHT_DECAY})"]
        recipe += [f"augment=Augment(shift={size // 8}, flip={settings.flip}, fill=128)"]
    recipe += ["validation=(x_validation, parts.validation.labels)"] if parts.validation.paths else []
    recipe += [f"{name}={value!r}" for name, value in shown.items()]
    lines = [
        '"""What ranvier train did for this folder, as Python."""\n',
        "import ranvier as rv",
        "from ranvier import optim",
        "from ranvier.training import L2" if settings.source else "from ranvier.vision import Augment",
        "from ranvier.workflows.images import ImageClassifier, split_folder\n",
        f"rv.manual_seed({settings.seed})",
        f"parts = split_folder(\n    {_absolute(settings.data)!r},\n    size={size},",
        f"    test={_absolute(settings.test)!r},",
        f"    test_share={settings.test_share},\n    validation={settings.validation},\n    seed={settings.seed},\n)",
        f"model = ImageClassifier(parts.classes, {size}, {model})",
        f"x, x_validation, x_test = ({inputs} for part in (parts.train, parts.validation, parts.test))",
        *(["model.standardize_by(x)"] if settings.source else []),
        "rv.fit(\n    model,\n    x,\n    parts.train.labels,",
        *(f"    {argument}," for argument in recipe),
        ")",
        'print("Test accuracy:", (model.probabilities(x_test).argmax(1) == parts.test.labels).mean())',
        'rv.save(model, "script-model.safetensors")\n',
    ]
    return "\n".join(lines)


def run(settings: Settings) -> dict[str, float]:
    """Train, test, fill the run folder, and return the final figures."""
    this = Run("images", settings)
    settings, folder = this.settings, this.folder
    if not settings.resume and (folder.path / _SCRIPT).exists():
        raise RunFolderError(f"{folder.path} already holds a {_SCRIPT}. Choose another --out.")
    size = settings.size or _size_for(settings)
    shares = {"test_share": settings.test_share, "validation": settings.validation}
    parts = split_folder(settings.data, size, test=settings.test, seed=settings.seed, **shares)
    digest = parts.digest()
    # Another split would test on images that the earlier epochs trained on.
    if settings.resume and (folder.path / _DIGEST).exists() and (folder.path / _DIGEST).read_text() != digest:
        raise RunFolderError(f"The images have changed since the run in {folder.path} began. Start a new run.")
    model = ImageClassifier(parts.classes, size, "resnet18" if settings.source else "small", settings.source)
    understood = reporting.understood(model, parts)
    this.show(*understood)

    x: Array
    x, x_validation, x_test = (part.images for part in (parts.train, parts.validation, parts.test))
    recipe: dict[str, Any]
    if settings.source:
        x, x_validation, x_test = (model.features(images, progress=True) for images in (x, x_validation, x_test))
        model.standardize_by(x)
        prior = L2(_PRIOR / len(x))
        recipe = {
            "optimizer": optim.Adam(model.head.parameters(), settings.peak_rate),
            "penalty": lambda _: prior(model.head),
        }
    else:
        optimizer = optim.AdamW(model.parameters(), settings.peak_rate, weight_decay=_WEIGHT_DECAY)
        recipe = {"optimizer": optimizer, "augment": Augment(shift=size // 8, flip=settings.flip, fill=128)}
    validation = (x_validation, parts.validation.labels) if parts.validation.paths else None
    try:
        this.fit(model, x, parts.train.labels, validation=validation, **recipe, **_options(settings, parts))
    finally:
        if folder.checkpoint.exists():
            write(digest.encode(), folder.path / _DIGEST)
    if not (folder.path / _SCRIPT).exists():  # The user may have changed it before resuming.
        write(_script(settings, size, parts).encode(), folder.path / _SCRIPT)
    return reporting.conclude(this, model, parts, x, x_test, understood)

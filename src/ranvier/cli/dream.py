"""`ranvier dream`: change a picture to excite a network."""

import itertools
import sys
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from PIL import Image
from rich.console import Console
from rich.progress import Progress

from ranvier import nn
from ranvier.cli.loading import load_model
from ranvier.cli.parsing import call
from ranvier.io.atomic import replacing, write
from ranvier.report import Table
from ranvier.report.film import animation
from ranvier.report.table import printable
from ranvier.vision import models
from ranvier.vision.pictures import Picture, read_picture
from ranvier.zoo.dream import Dreamer, Settings

_VIDEO_SIDE = 448
_FRAMES_A_SECOND = 12.5


@dataclass(frozen=True)
class Command(Settings):
    """DeepDream: change a picture so that a layer of a network sees more of whatever it saw there."""

    image: Path | None = None
    """The picture to begin with."""
    _: KW_ONLY
    out: Path | None = None
    """The picture to write. By default NAME-dream.png, in the present folder."""
    video: Path | None = None
    """Also write a .gif or .webp that zooms into the dream."""
    frames: int = 40
    """The length of that video."""
    size: int = 800
    """Shrink the picture first, so that no side is longer than this."""
    model: Path | None = None
    """A model trained here, or its run folder. By default, a ResNet-18 that has learnt from ImageNet."""
    weights: Path | None = None
    """A safetensors file of that ResNet-18, in place of the download."""
    layers: bool = False
    """List the network's layers, and stop."""
    overwrite: bool = False
    """Replace --out and --video if they exist."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 16 <= self.size <= 4096 or not 2 <= self.frames <= 1000:
            raise ValueError(
                f"--size is from 16 to 4096 and --frames from 2 to 1000, but got {self.size} and {self.frames}."
            )
        if self.model and self.weights:
            raise ValueError("Give --model or --weights, but not both.")


def _checked(path: Path, suffixes: Sequence[str], overwrite: bool) -> Path:
    """Whatever would stop the writing is found before the work."""
    path = path.expanduser()
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"The name {path} must end in one of {', '.join(suffixes)}.")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} already exists. Choose another name, or add --overwrite.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
    return path


def _free_name(image: Path) -> Path:
    names = (Path(f"{image.stem}-dream{f'-{n}' if n > 1 else ''}.png") for n in itertools.count(1))
    return next(name for name in names if not name.exists())


def _dreamer(command: Command) -> Dreamer:
    network = load_model(command.model) if command.model else models.resnet18(weights=command.weights or "DEFAULT")
    if not isinstance(network, nn.Module):
        raise ValueError(f"{command.model} holds a {type(network).__name__}, and not a network that looks at images.")
    return Dreamer(network, command)


def _bar() -> Progress:
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_interactive)


def _write_video(dreamer: Dreamer, dream: Picture, count: int, path: Path) -> None:
    dream.thumbnail((_VIDEO_SIDE, _VIDEO_SIDE), Image.Resampling.LANCZOS)
    with _bar() as bar:
        frames = bar.track(dreamer.zoom(dream, count), count, description="Zooming")
        write(animation(frames, _FRAMES_A_SECOND, path.suffix[1:]), path)
    print(f"Wrote {printable(path)}")


def main(arguments: Sequence[str]) -> None:
    if not (command := call("ranvier dream", Command, arguments or ["--help"])):
        return
    if command.layers:
        rows = [(name, str(shape[0])) for name, shape in _dreamer(command).layers.items()]
        return print(Table("Layers", ("Name", "Channels"), rows))
    if command.image is None:
        raise ValueError("Name a picture: ranvier dream IMAGE")
    out = _checked(command.out or _free_name(command.image), (".png", ".jpg", ".jpeg", ".webp"), command.overwrite)
    video = command.video and _checked(command.video, (".gif", ".webp"), command.overwrite)
    if video and video.resolve() == out.resolve():
        raise ValueError("--out and --video name the same file.")
    picture = read_picture(command.image.expanduser(), at_least=command.size)
    picture.thumbnail((command.size, command.size), Image.Resampling.LANCZOS)

    dreamer = _dreamer(command)
    target = dreamer.layer if command.channel is None else f"channel {command.channel} of {dreamer.layer}"
    print(f"Exciting {printable(target)}, at {picture.width} x {picture.height} pixels.", file=sys.stderr)
    with _bar() as bar:
        task = bar.add_task("Dreaming", total=command.octaves * command.steps)
        dream = dreamer.dream(picture, lambda: bar.advance(task))
    with replacing(out) as temporary:
        dream.save(temporary, quality=92)
    print(f"The activation went from {dreamer.activation(picture):.4g} to {dreamer.activation(dream):.4g}.")
    print(f"Wrote {printable(out)}")
    if video:
        _write_video(dreamer, dream, command.frames, video)

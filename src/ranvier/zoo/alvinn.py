"""ALVINN, the network that learnt to steer by watching a driver.

Pomerleau, "ALVINN: an autonomous land vehicle in a neural network", 1989, in the smaller form of his later work. A
good driver never shows how to get back to the middle of the road, so each frame also comes in shifted views, with the
steering that would put them right.
"""

import csv
import math
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import ranvier as rv
from ranvier import Tensor, nn, optim
from ranvier.core.graph import Array
from ranvier.data import DataError
from ranvier.io.atomic import write
from ranvier.report import RunSettings, Table
from ranvier.report.page import Animation, Picture, Section
from ranvier.report.spreadsheet import inert
from ranvier.report.table import printable
from ranvier.training import Run
from ranvier.vision import photos, recordings
from ranvier.vision.pictures import read_picture
from ranvier.vision.recordings import WHOLE, Window
from ranvier.zoo import racing
from ranvier.zoo.racing import Lap, Pose, Track

# Gymnasium's seeds for tracks. The test tracks are numbered from 0.
_VALIDATION_TRACK, _FIRST_TRAINING_TRACK = 999, 1000
_FEWEST_FRAMES = 50


@dataclass(frozen=True, kw_only=True)
class Settings(RunSettings):
    """Train ALVINN to steer from a camera, in Gymnasium's CarRacing or from a recording."""

    recording: Path | None = None
    """Learn from a real drive instead: an .npz of `images` and `steering`, or a table of `image` files and
    `steering`, in order of time."""
    tracks: int = 4
    """Tracks that the teacher drives."""
    test_tracks: int = 10
    """Unseen tracks that the network then drives."""
    speed: float = 35.0
    """What the cruise control holds, in CarRacing's units a second. The road is 13 wide."""
    shifted_views: int = 14
    """Views from off the driver's path to add to each frame, or 0."""
    hidden: int = 4
    """Hidden units."""
    epochs: int = 10
    """Passes over the frames and their shifted views."""
    batch_size: int = 64
    """Views in each step."""
    lr: float = 0.02
    """The peak of the one-cycle learning rate."""
    weight_decay: float = 0.03
    """The decay of AdamW."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("tracks", "hidden", "epochs", "batch_size"):
            self.require(name, getattr(self, name) >= 1, "1 or more")
        self.require("seed", self.seed >= 0, "0 or more")
        self.require("test_tracks", 1 <= self.test_tracks <= 100, "from 1 to 100")
        self.require("speed", 5 <= self.speed <= 100, "from 5 to 100")
        self.require("shifted_views", 0 <= self.shifted_views <= 100, "from 0 to 100")
        self.require("lr", 0 < self.lr < math.inf, "above 0")
        self.require("weight_decay", 0 <= self.weight_decay < math.inf, "0 or more")


# The network

# What each output stands for. They reach beyond full lock, which is ±1, so that a bump there has room for both sides.
DIRECTIONS = np.linspace(-1.3, 1.3, 30, dtype=np.float32)


class ALVINN(nn.Module):
    """From (N, 30, 32) grey frames to a logit for each of 30 directions, from left to right.

    `locks` is the steering at either end, in the units of the recording. `window` is the part of a larger picture that
    the camera sees.
    """

    def __init__(self, hidden: int = 4, locks: tuple[float, float] = (-1.0, 1.0), window: Window = WHOLE) -> None:
        super().__init__()
        self.hidden, self.locks, self.window = hidden, locks, window
        self.retina = nn.Linear(30 * 32, hidden)
        self.output = nn.Linear(hidden, len(DIRECTIONS))

    def forward(self, frames: Tensor) -> Tensor:
        x = frames.flatten(1).to(self.retina.weight.dtype)
        x = x - x.mean(1, keepdim=True)
        x = 0.1 * x / ((x * x).mean(1, keepdim=True) + 1e-4).sqrt()  # The same contrast in sun and shade.
        return self.output(self.retina(x).tanh())

    def example_input(self) -> Array:
        return np.zeros((1, 30, 32), np.uint8)

    def bumps(self, steering: Array) -> Array:
        """The targets: a Gaussian around each steering, so that a near miss costs less than a far one."""
        centres = np.interp(steering, self.locks, (-1, 1)).astype(np.float32)
        heights = np.exp(-0.5 * ((DIRECTIONS - centres[:, None]) / 0.2) ** 2)
        return heights / heights.sum(1, keepdims=True)

    def activity(self, images: Iterable[Any]) -> Array:
        """The 30 outputs for each image, which add up to 1."""
        return rv.tensor(rv.predict(self, recordings.as_frames(images, self.window))).softmax(1).numpy()

    def steer(self, images: Iterable[Any]) -> Array:
        """The outputs' centre of mass for each Pillow image, or array of grey or RGB bytes, of any size."""
        return np.interp(self.activity(images) @ DIRECTIONS, (-1, 1), self.locks)


# Training


def lessons(seeds: Iterable[int], settings: Settings, rng: np.random.Generator) -> tuple[Array, Array]:
    """What the teacher sees and does on those tracks, and would from up to 4 units aside and 23 degrees askew."""
    frames: list[Array] = []
    steering: list[float] = []
    for track in map(Track, seeds):
        for pose in track.drive(track.teacher, settings.speed).poses:
            shifts = rng.uniform(-1, 1, (settings.shifted_views, 2)).tolist()
            views = [pose, *(pose.moved(right=4 * aside, turn=0.4 * askew) for aside, askew in shifts)]
            frames += map(track.camera, views)
            steering += map(track.teacher, views)
    return np.array(frames), np.array(steering)


def shifted(frames: Array, steering: Array, views: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Real frames, then copies moved sideways by up to 3 pixels. The steering follows the road by 3% of a lock each."""
    moves = np.vstack([np.zeros(len(frames), np.int64), rng.integers(-3, 4, (views, len(frames)))])
    slides = np.lib.stride_tricks.sliding_window_view(np.pad(frames, ((0, 0), (0, 0), (3, 3)), "edge"), 32, axis=2)
    moved = slides[np.arange(len(frames)), :, 3 - moves].reshape(-1, 30, 32)
    return moved, (steering + 0.03 * np.ptp(steering) / 2 * moves).ravel()


def recipe(settings: Settings) -> dict[str, Any]:
    """The arguments of `rv.fit`."""
    return {
        "loss": "cross_entropy",
        "metrics": [],
        "optimizer": lambda parameters: optim.AdamW(parameters, settings.lr, weight_decay=settings.weight_decay),
        "schedule": "one_cycle",
        "epochs": settings.epochs,
        "batch_size": settings.batch_size,
    }


# Evaluation

_PAPER = (
    "ALVINN steered a van on public roads, and has no published figure for this task. It had sigmoid units and "
    "squared error, and learnt as it watched; this run had tanh, softmax and AdamW on stored frames."
)


def drive(model: ALVINN, seed: int, speed: float = 35.0) -> Lap:
    """One lap of that CarRacing track, steered from the camera alone."""
    track = Track(seed)

    def driver(pose: Pose) -> float:
        return model.steer([track.camera(pose)]).item()

    return track.drive(driver, speed)


def r_squared(steering: Array, guesses: Array) -> float:
    """The share of the steering's variance that the guesses account for."""
    return float(1 - np.mean((guesses - steering) ** 2) / steering.var())


def _weights(model: ALVINN) -> Picture:
    from ranvier.report import plots

    weights = model.retina.weight.detach().numpy()[:16].reshape(-1, 1, 30, 32)
    captions = [f"unit {number + 1}" for number in range(len(weights))]
    caption = "Each hidden unit's weights on the camera: red above zero, blue below."
    return Picture("Hidden units", plots.image_grid(weights, captions, columns=4, signed=True), caption)


def _laps(laps: Sequence[Lap]) -> Picture:
    from ranvier.report import sequence_plots

    ends = ["a lap" if lap.is_complete else f"off at {lap.share:.0%}" for lap in laps]
    ways = {f"track {lap.seed}: {end}": (lap.centre, np.array(lap.poses)[:, :2]) for lap, end in zip(laps, ends)}
    return Picture(
        "Unseen tracks", sequence_plots.routes(ways, racing.ROAD_WIDTH), "The car's way, and where it ended."
    )


def race(this: Run[Settings]) -> dict[str, float]:
    """Learn from the teacher in CarRacing, then drive tracks that neither has seen."""
    settings, rng = this.settings, np.random.default_rng(this.settings.seed)
    model = ALVINN(settings.hidden, window=racing.CAMERA)
    title, layers = f"ALVINN (960-{settings.hidden}-30) in CarRacing", rv.summary(model, (30, 32))
    laps_in_all = settings.tracks + 1 + settings.test_tracks
    this.show(f"{title}. Its {laps_in_all} laps should take about {math.ceil(laps_in_all * 20 / settings.speed)} s.")
    frames, steering = lessons(range(_FIRST_TRAINING_TRACK, _FIRST_TRAINING_TRACK + settings.tracks), settings, rng)
    other_frames, other_steering = lessons([_VALIDATION_TRACK], settings, rng)

    validation = other_frames, model.bumps(other_steering)
    this.fit(model, frames, model.bumps(steering), validation=validation, **recipe(settings))

    laps = [drive(model, seed, settings.speed) for seed in range(settings.test_tracks)]
    completed, share = sum(lap.is_complete for lap in laps), float(np.mean([lap.share for lap in laps]))
    metrics = {"laps_completed": completed, "laps_tried": len(laps), "share_driven": share}
    note = (
        "A lap counts if it reaches every tile of the road, and no wheel ever leaves it. The network steers "
        f"{racing.FRAMES_A_SECOND} times a second from one frame, which shows neither the car nor the dashboard. A "
        f"cruise control holds a speed of {settings.speed:g} on straights and in bends, with no limit on time. "
        f"It learnt from {len(frames):,} views of {settings.tracks} other tracks. {_PAPER}"
    )
    rows = [("This run", f"{completed} of {len(laps)}", f"{share:.1%}")]
    results = Table("Result", ("", "Laps completed", "Road driven"), rows, note=note)
    this.record(metrics, results)

    film = racing.film(laps[0], model.activity)
    write(film, this.folder.path / "drive.webp")
    caption = "The first unseen track. On the right are all that the network sees, and its 30 outputs."
    sections: list[Section] = [results, Animation("The drive", film, "webp", racing.FILM_WIDTH, caption), _laps(laps)]
    this.report(title, [*sections, _weights(model), this.curves(), layers.table])
    return metrics


def imitate(this: Run[Settings], path: Path) -> dict[str, float]:
    """Learn from the start of a recording, then predict the steering of its last fifth."""
    settings, recording = this.settings, recordings.read_recording(path)
    frames, steering, count = recording.frames, recording.steering, len(recording.frames)
    if count < _FEWEST_FRAMES:
        raise ValueError(f"{path} has {count} frames. It needs at least {_FEWEST_FRAMES}.")
    if frames.nbytes * (1 + settings.shifted_views) > recordings.MOST_BYTES:
        raise ValueError(f"The views of {count:,} frames would take over 4 GiB. Use fewer --shifted-views.")
    # Neighbouring frames are nearly the same, so a shuffled split would put the answers in the training set.
    training, validation, test = np.split(np.arange(count), [count * 3 // 4, count * 4 // 5])
    if not np.ptp(steering[training]) or not np.ptp(steering[test]):
        raise ValueError(f"The steering in {path} must vary, both in its first three quarters and in its last fifth.")
    model = ALVINN(settings.hidden, (float(steering[training].min()), float(steering[training].max())))
    title, layers = f"ALVINN (960-{settings.hidden}-30) on a recording", rv.summary(model, (30, 32))
    source = f"{path} has {count:,} frames, with steering from {steering.min():g} to {steering.max():g}."
    this.show(f"{title}. {source}", *recording.notes)

    rng = np.random.default_rng(settings.seed)
    views, wanted = shifted(frames[training], steering[training], settings.shifted_views, rng)
    held_out = frames[validation], model.bumps(steering[validation])
    this.fit(model, views, model.bumps(wanted), validation=held_out, **recipe(settings))

    guesses = model.steer(frames)
    metrics = {
        "test_r2": r_squared(steering[test], guesses[test]),
        "training_r2": r_squared(steering[training], guesses[training]),
    }
    rows = [("On the test part", metrics["test_r2"]), ("On the training part", metrics["training_r2"])]
    note = (
        "The recording is split by time: 75% to train on, 5% for the learning curves, and the last 20% to test, each "
        f"frame on its own. Always steering the mean would score 0. {_PAPER}"
    )
    results = Table("Result", ("", "R²"), [(name, f"{r2:.3f}") for name, r2 in rows], note=note)
    this.record(metrics, results)
    from ranvier.report import plots, sequence_plots

    trace = sequence_plots.traces({"driver": steering[test][:600], "ALVINN": guesses[test][:600]}, "steering")
    shown = np.linspace(test[0], test[-1], 16).astype(int)
    grid = plots.image_grid(frames[shown, None], [f"{steering[n]:.3g}\n{guesses[n]:.2f}" for n in shown])
    pictures = [
        Picture("Steering", trace, "The start of the test part."),
        Picture("Test frames", grid, "With the driver's steering above ALVINN's."),
    ]
    this.report(title, [source, *recording.notes, results, *pictures, _weights(model), this.curves(), layers.table])
    return metrics


def run(settings: Settings) -> dict[str, float]:
    """Train, test, fill the run folder, and return the final figures."""
    this = Run("alvinn", settings)
    return imitate(this, Path(this.settings.recording)) if this.settings.recording else race(this)


def use(model: ALVINN, *frames: Path) -> None:
    """Steer from camera frames, and print the steering for each as CSV.

    Args:
        frames: Images, folders of them, or .npz files with an array of `images`.
    """
    names, steering, skipped = [], [], {}
    for path in photos.find_photos(frames):
        if path.lower().endswith(".npz"):
            images = recordings.read_arrays(Path(path), "images")["images"]
            names += [f"{path}[{place}]" for place in range(len(images))]
            steering += model.steer(images).tolist()
            continue
        try:
            steering += model.steer([read_picture(path)]).tolist()
            names.append(path)
        except DataError as error:
            skipped[path] = printable(error)
    if not names:
        raise ValueError(
            f"There are no frames to steer by. Name images or a folder.\n{photos.complaint(skipped)}".strip()
        )
    rows = [(inert(printable(name)), f"{angle:.4f}") for name, angle in zip(names, steering)]
    csv.writer(sys.stdout, lineterminator="\n").writerows([("frame", "steering"), *rows])
    if skipped:
        print(photos.complaint(skipped), file=sys.stderr)

"""Gymnasium's CarRacing as ALVINN meets it: a camera, a cruise control and a teacher.

The tracks, the physics and the end of a lap are Gymnasium's. Its picture is not: it draws 700 polygons at 1000 x 800
for every step, where we draw the track once and cut each view out of that map.
"""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from ranvier.core.extras import require
from ranvier.core.graph import Array
from ranvier.report.film import webp
from ranvier.vision.recordings import FRAME_SIZE, WHOLE, Window

# The part of Gymnasium's picture with the road ahead, and none of the car or the dashboard.
CAMERA: Window = (16 / 96, 6 / 96, 80 / 96, 66 / 96)

FULL_LOCK = 0.4  # Radians. Steering is a share of this, from -1 for left to 1 for right.
FRAMES_A_SECOND = 10
ROAD_WIDTH = 40 / 3
FILM_WIDTH = 470  # Pixels.

_WHEELBASE = 3.24
_LOOK_AHEAD = 9.0  # How far away the teacher aims.
_MAP_SCALE = 4  # Pixels for each unit of length.


class Pose(NamedTuple):
    """Where a car is, and its angle anticlockwise from north."""

    x: float
    y: float
    angle: float

    def moved(self, right: float = 0, ahead: float = 0, turn: float = 0) -> "Pose":
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return Pose(self.x + right * cos - ahead * sin, self.y + right * sin + ahead * cos, self.angle + turn)


@dataclass(frozen=True)
class Lap:
    """One attempt, with a pose and a steering for each frame. It ends as soon as a wheel is off the road."""

    seed: int
    centre: Array  # The road's centre line.
    poses: list[Pose]
    steering: list[float]
    share: float  # Of the road's tiles that were reached.
    is_complete: bool


def _car_racing() -> Any:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # Or it greets the user among our results.
    for library in ("Box2D", "pygame"):  # Gymnasium's own error would name another way to install them.
        require(library, "rl")
    return require("gymnasium.envs.box2d.car_racing", "rl")


class Track:
    """The track that `gymnasium.make("CarRacing-v3").reset(seed=seed)` makes."""

    def __init__(self, seed: int) -> None:
        self.game = _car_racing()
        self.seed, self.world = seed, self.game.CarRacing()
        self.world._render = lambda mode: None
        self.world.reset(seed=seed)
        self.centre = np.array(self.world.track)[:, 2:]
        self.grey_map = self.map("L")

    def map(self, mode: str) -> Image.Image:
        """The whole field in Gymnasium's colours, with south at the top."""
        field, square, world = self.game.PLAYFIELD, self.game.GRASS_DIM, self.world
        corners = square * np.array([(0, 0), (0, 1), (1, 1), (1, 0)])
        places = [(x, y) for x in range(-20, 20, 2) for y in range(-20, 20, 2)]
        grass = [(corners + square * np.array(place), world.grass_color) for place in places]

        def paint(colour: Array) -> str:
            return f"#{bytes(map(int, colour)).hex()}"

        picture = Image.new(mode, (round(2 * field * _MAP_SCALE),) * 2, paint(world.bg_color))
        pen = ImageDraw.Draw(picture)
        for polygon, colour in grass + world.road_poly:
            pen.polygon(((np.array(polygon) + field) * _MAP_SCALE).ravel().tolist(), paint(colour))
        return picture

    def view(self, ground: Image.Image, pose: Pose, window: Window, size: tuple[int, int]) -> Image.Image:
        """That part of what Gymnasium would show from `pose`, cut from one of this track's maps."""
        game, (left, top, right, bottom) = self.game, window
        width, height = (side / (game.ZOOM * game.SCALE) for side in (game.WINDOW_W, game.WINDOW_H))
        outline = [(left, top), (left, bottom), (right, bottom), (right, top)]
        corners = [pose.moved((across - 0.5) * width, (0.75 - down) * height)[:2] for across, down in outline]
        pixels = [(place + game.PLAYFIELD) * _MAP_SCALE for corner in corners for place in corner]
        return ground.transform(size, Image.Transform.QUAD, pixels)

    def camera(self, pose: Pose) -> Array:
        """30 x 32 grey bytes, each the mean of nine points of the ground."""
        width, height = FRAME_SIZE
        return np.asarray(self.view(self.grey_map, pose, CAMERA, (3 * width, 3 * height)).reduce(3))

    def teacher(self, pose: Pose) -> float:
        """Pure pursuit: the arc to a point on the centre line a fixed way ahead. It reads the map, not the camera."""
        offsets = self.centre - pose[:2]
        distances = np.hypot(*offsets.T)
        coming = (distances.argmin() + np.arange(8)) % len(distances)
        x, y = (np.interp(_LOOK_AHEAD, distances[coming], offsets[coming, axis]) for axis in (0, 1))
        curvature = 2 * (x * math.cos(pose.angle) + y * math.sin(pose.angle)) / _LOOK_AHEAD**2
        return min(max(math.atan(_WHEELBASE * curvature) / FULL_LOCK, -1), 1)

    def drive(self, driver: Callable[[Pose], float], speed: float) -> Lap:
        """One attempt at a lap. `driver` steers, while the throttle holds `speed` by the speedometer alone."""
        world, poses, steering = self.world, [], []
        if world.t > 1 / self.game.FPS:
            world.reset(seed=self.seed)
        length = len(self.centre) * self.game.TRACK_DETAIL_STEP
        hull, wheels, is_complete = world.car.hull, world.car.wheels, False
        for step in range(round((2 * length / speed + 5) * self.game.FPS)):
            if step % (self.game.FPS // FRAMES_A_SECOND) == 0:
                poses.append(Pose(hull.position.x, hull.position.y, hull.angle))
                steering.append(driver(poses[-1]))
            *_, is_over, _, info = world.step(controls(steering[-1], hull.linearVelocity.length, speed))
            if not all(wheel.tiles for wheel in wheels):
                break
            if is_over:
                is_complete = info["lap_finished"]
                break
        return Lap(self.seed, self.centre, poses, steering, world.tile_visited_count / len(self.centre), is_complete)


def controls(steering: float, speed: float, wanted_speed: float) -> Array:
    """Gymnasium's action: the wheels' angle, the throttle and a brake that is never used."""
    return np.array([steering * FULL_LOCK, min(max(0.1 * (wanted_speed - speed), 0), 0.3), 0])


def film(lap: Lap, outputs: Callable[[Array], Array]) -> bytes:
    """An animated WebP of a lap in real time, beside the camera's frames and the `outputs` that a driver gives them."""
    track = Track(lap.seed)
    ground, frames = track.map("RGB"), np.array([track.camera(pose) for pose in lap.poses])
    stills = [_still(track, ground, *moment) for moment in zip(lap.poses, frames, outputs(frames))]
    return webp(stills, FRAMES_A_SECOND, quality=50)


def _still(track: Track, ground: Image.Image, pose: Pose, frame: Array, outputs: Sequence[float]) -> Image.Image:
    (width, height), left = (300, 240), 310
    still = Image.new("RGB", (FILM_WIDTH, height), "white")
    still.paste(track.view(ground, pose, WHOLE, (width, height)))
    still.paste(Image.fromarray(frame).resize((160, 150), Image.Resampling.NEAREST), (left, 0))
    pen = ImageDraw.Draw(still)
    pen.rectangle(np.multiply(CAMERA, (width, height) * 2).tolist(), outline="white")
    pen.rounded_rectangle((width / 2 - 6, 0.75 * height - 12, width / 2 + 6, 0.75 * height + 12), 3, "#cc0000")
    for place, output in enumerate(outputs):
        bar = left + 5 + 5 * place
        pen.rectangle((bar, height - 2 - 80 * output / max(outputs), bar + 3, height - 2), "#1f77b4")
    return still

"""Recordings of someone driving: small grey camera frames, each with its steering."""

import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image

from ranvier.core.errors import ShapeError
from ranvier.core.graph import Array
from ranvier.data import DataError
from ranvier.vision.pictures import read_picture

FRAME_SIZE = (32, 30)  # Width and height.
MOST_BYTES = 4 * 2**30  # Of an archive, once unpacked.

Window = tuple[float, float, float, float]  # A part of a picture, as shares of it: left, top, right and bottom.
WHOLE: Window = (0, 0, 1, 1)


@dataclass(frozen=True)
class Recording:
    frames: Array  # Bytes of shape (N, 30, 32), in order of time.
    steering: Array
    notes: list[str]  # What was left out, to show to the user.


def as_frames(images: Iterable[Any], window: Window = WHOLE) -> Array:
    """Pillow images, or grey or RGB arrays, as (N, 30, 32) bytes. Those of another size are cut to `window` first."""
    frames = [_as_frame(image, window) for image in images]
    return np.array(frames, np.uint8).reshape(-1, *FRAME_SIZE[::-1])


def _as_frame(image: Any, window: Window) -> Array:
    if not isinstance(image, Image.Image):
        pixels = np.asarray(image)
        if pixels.ndim not in (2, 3) or pixels.shape[2:] not in ((), (1,), (3,)) or min(pixels.shape[:2]) < 4:
            raise ShapeError(f"Images have shape (N, H, W) or (N, H, W, 3), but one image has shape {pixels.shape}.")
        if pixels.dtype != np.uint8:
            raise ValueError(f"Images are bytes from 0 to 255 (uint8), but these are {pixels.dtype}. Convert them.")
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    grey = image.convert("L")
    if grey.size != FRAME_SIZE:
        grey = grey.resize(FRAME_SIZE, Image.Resampling.BOX, tuple(np.multiply(window, grey.size * 2).tolist()))
    return np.asarray(grey)


def read_arrays(path: Path, *needed: str) -> dict[str, Array]:
    """The arrays of an .npz file, which must have those `needed`."""
    try:
        with zipfile.ZipFile(path) as archive:
            if (size := sum(member.file_size for member in archive.infolist())) > MOST_BYTES:
                raise DataError(f"{path} unpacks to {size / 2**30:.1f} GiB, and the limit is {MOST_BYTES // 2**30}.")
        with np.load(path) as archive:
            if missing := [name for name in needed if name not in archive]:
                raise DataError(f"{path} has no array called {missing[0]!r}. It has {list(archive)}.")
            return {name: np.atleast_1d(archive[name]) for name in (*needed, "time_ms") if name in archive}
    except DataError:
        raise
    except Exception as error:  # On damaged input, zipfile and NumPy raise errors of many kinds.
        raise DataError(
            f"{path} is not an archive of numbers from numpy.savez, or is damaged: {error!s:.200}"
        ) from None


def read_recording(path: str | Path) -> Recording:
    """An .npz of `images`, `steering` and perhaps `time_ms`, or a table with the columns `image` and `steering`."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise DataError(f"There is no file called {path}. A recording is an .npz file, or a table that names images.")
    return _from_archive(path) if path.suffix.lower() == ".npz" else _from_table(path)


def _from_archive(path: Path) -> Recording:
    arrays = read_arrays(path, "images", "steering")
    images = arrays.pop("images")
    for name, values in arrays.items():
        if values.size != len(images) or values.dtype.kind not in "fiu":
            raise DataError(
                f"{path} needs a number in {name!r} for each of its {len(images):,} images, "
                f"but that is {values.dtype} of shape {values.shape}."
            )
        if len(faults := np.flatnonzero(~np.isfinite(values))):
            raise DataError(f"{path} has {values.flat[faults[0]]} in {name}[{faults[0]}]. Leave that frame out.")
    order = np.argsort(arrays.get("time_ms", np.arange(len(images))).ravel(), kind="stable")
    return Recording(as_frames(images)[order], arrays["steering"].ravel()[order].astype(np.float64), [])


def _from_table(path: Path) -> Recording:
    from ranvier.data.tables import Column, Schema, TableReader  # It brings pandas.

    columns = [Column("image", "category"), Column("steering", "number", is_forced=True)]
    table = TableReader(path, Schema(columns, None, ["image", "steering"], True, None))
    files, steering = [], []
    for cells, typed in table.chunks():
        for line, name, angle in zip(cells.index, cells[table.names["image"]], typed["steering"]):
            name = str(name).strip()
            if not name or not np.isfinite(angle):
                raise DataError(
                    f"{table.file.place(line)} lacks {'a number for its steering' if name else 'its image'}."
                )
            files.append(path.parent / PureWindowsPath(name).as_posix())  # Either slash may part folders.
            if not files[-1].is_file():
                raise DataError(f"{table.file.place(line)} names the image {name!r}, but there is no {files[-1]}.")
            steering.append(angle)
    return Recording(as_frames(map(read_picture, files)), np.array(steering, np.float64), list(table.file.notes))

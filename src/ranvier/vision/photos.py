"""A user's image files as arrays of one size, ready for `rv.fit` and `rv.predict`."""

import os
import warnings
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ranvier.core.graph import Array
from ranvier.data import DataError
from ranvier.settings import get_num_threads
from ranvier.vision import listing
from ranvier.vision.pictures import read_picture, to_array

File = str | os.PathLike[str]

MOST_CLASSES = 10_000
MOST_BYTES = 8 * 2**30  # Of all the images together, at the size that they are read at.
_MOST_NAMED = 20
_FILES_A_TASK = 16
_FILES_MEASURED = 50


@dataclass(frozen=True)
class Photos:
    images: Array  # Bytes of shape (N, 3, size, size).
    paths: list[str]  # The file of each image.
    skipped: dict[str, str]  # A sentence for each file or folder that was left out, by path.

    @property
    def complaint(self) -> str:
        """What was left out and why, to show to the user. Empty if nothing was."""
        return complaint(self.skipped)


@dataclass(frozen=True)
class LabelledPhotos(Photos):
    labels: Array  # The place of each image's class in `classes`.
    classes: list[str]


def complaint(skipped: dict[str, str]) -> str:
    reasons = [listing.as_text(reason) for reason in skipped.values()]
    more = [f"and {len(reasons) - _MOST_NAMED:,} more"] if len(reasons) > _MOST_NAMED else []
    return "\n  ".join([f"Skipped {len(reasons):,}:", *reasons[:_MOST_NAMED], *more]) if reasons else ""


def read_photo(path: File, size: int, *, crop: bool = True) -> Array:
    """One file as bytes of shape (3, size, size): its central square, or without `crop` all of it, squeezed."""
    picture = read_picture(Path(path).expanduser(), at_least=size)
    square = (size, size)
    return to_array(ImageOps.fit(picture, square) if crop else picture.resize(square, Image.Resampling.BICUBIC))


def find_photos(places: File | Iterable[File]) -> list[str]:
    """The files that are named, and those at any depth in the folders that are named."""
    paths: list[str] = []
    for place in [places] if isinstance(places, str | os.PathLike) else places:
        path = Path(place).expanduser()
        if not path.exists():
            raise FileNotFoundError(f"There is no file or folder called {place}.")
        paths += listing.files_in(path) if path.is_dir() else [str(path)]
    return paths


def typical_side(paths: Sequence[str]) -> int:
    """The median of the shorter sides of some of these images, from their headers alone. 0 if none can be read."""
    sides = []
    for path in paths[:: len(paths) // _FILES_MEASURED + 1]:
        with warnings.catch_warnings(action="ignore"), suppress(Exception), Image.open(path) as picture:
            sides.append(min(picture.size))
    return int(np.median(sides or [0]))


def read_photos(paths: Sequence[str], size: int, *, crop: bool = True) -> Photos:
    """These files in order, as `read_photo` reads them. Those that cannot be read are left out."""
    if (needed := len(paths) * 3 * size**2) > MOST_BYTES:
        raise DataError(
            f"{len(paths):,} images of {size} x {size} pixels take {needed / 2**30:.1f} GiB, and the limit is "
            f"{MOST_BYTES // 2**30} GiB. Use fewer images or a smaller size."
        )
    images = np.empty((len(paths), 3, size, size), np.uint8)
    faults: dict[int, str] = {}

    def read_from(first: int) -> None:
        for place, path in enumerate(paths[first : first + _FILES_A_TASK], first):
            try:
                images[place] = read_photo(path, size, crop=crop)
            except DataError as error:
                faults[place] = listing.wrong_suffix(path) or str(error)

    # Pillow warns of odd metadata and of large images, which it reads all the same.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(get_num_threads()) as pool:
        list(pool.map(read_from, range(0, len(paths), _FILES_A_TASK)))
    kept = [place for place in range(len(paths)) if place not in faults]
    for row, place in enumerate(kept if faults else ()):  # In place: a copy would double the memory.
        images[row] = images[place]
    return Photos(images[: len(kept)], [paths[place] for place in kept], {paths[n]: faults[n] for n in sorted(faults)})


def read_folder(root: File, size: int, *, classes: Sequence[str] | None = None, crop: bool = True) -> LabelledPhotos:
    """The images in root/cat/, root/dog/ and so on. Classes are numbered in order of name.

    Pass the `classes` of the training folder to read a test folder, which may then lack some of them.
    """
    root = Path(root).expanduser()
    if not root.is_dir():
        raise NotADirectoryError(f"There is no folder called {root}.")
    folders = listing.class_folders(root)
    if len(folders) > MOST_CLASSES:
        raise DataError(f"{root} has {len(folders):,} folders, and the limit is {MOST_CLASSES:,} classes.")
    class_of = {path: name for name, folder in folders.items() for path in listing.files_in(folder)}
    photos = read_photos(list(class_of), size, crop=crop)
    skipped = listing.strays(root) | photos.skipped
    found = {class_of[path] for path in photos.paths}
    if not found:
        raise DataError(f"The folders in {root} hold no image that can be read.\n{complaint(skipped)}".strip())
    skipped |= {str(path): f"{path} holds no image" for name, path in folders.items() if name not in found}

    classes = sorted(found) if classes is None else list(classes)
    if unknown := sorted(found - set(classes)):
        raise DataError(f"{root} has the classes {unknown[:_MOST_NAMED]}, which are not among {classes[:_MOST_NAMED]}.")
    numbers = {name: number for number, name in enumerate(classes)}
    labels = np.array([numbers[class_of[path]] for path in photos.paths], np.int64)
    return LabelledPhotos(photos.images, photos.paths, skipped, labels, classes)

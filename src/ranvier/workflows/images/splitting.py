"""Dividing a folder of photos into those to train on, to draw curves from and to test on."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ranvier.core.graph import Array
from ranvier.data import DataError
from ranvier.vision import listing
from ranvier.vision.photos import File, complaint, read_folder


class Part(NamedTuple):
    images: Array
    labels: Array
    paths: list[str]
    source: str  # Where it came from, in words.

    def only(self, rows: Array, source: str) -> "Part":
        return Part(self.images[rows], self.labels[rows], [self.paths[row] for row in rows], source)

    def fingerprints(self) -> list[bytes]:
        return [hashlib.sha256(image.data).digest() for image in self.images]


@dataclass(frozen=True)
class Parts:
    classes: list[str]
    train: Part
    validation: Part  # It may be empty.
    test: Part
    skipped: dict[str, str]

    def digest(self) -> str:
        """It changes with any image, its class or the part that it is in."""
        parts = [(part.fingerprints(), part.labels.tolist()) for part in (self.train, self.validation, self.test)]
        return hashlib.sha256(repr([self.classes, parts]).encode()).hexdigest()

    def copies(self) -> int:
        """How many test images are also among the training images. Only the user's own split can have any."""
        known = set(self.train.fingerprints())
        return sum(fingerprint in known for fingerprint in self.test.fingerprints())


def folders_of(root: Path, test: Path | None) -> tuple[dict[str, Path], dict[str, str]]:
    """The folder of each part that the user has already set aside, and why any others are left out."""
    if not root.is_dir():
        raise NotADirectoryError(f"There is no folder called {root}.")
    found, skipped = listing.part_folders(root), {}
    for path in filter(Path.is_dir, listing.entries(root) if found else ()):
        if path not in found.values():
            skipped[str(path)] = f"{path} lies beside the train folder, and is neither for validation nor for testing"
        elif path != found["train"] and not any(map(Path.is_dir, listing.entries(path))):
            skipped[str(path)] = f"{path} has no folders to say the classes of its images"
    found = {part: path for part, path in found.items() if str(path) not in skipped} or {"train": root}
    if test is not None:
        found["test"] = test
    elif "validation" in found and "test" not in found:
        found["test"] = found.pop("validation")
    return found, skipped


def _set_aside(whole: Part, share: float, rng: np.random.Generator) -> tuple[Part, Part]:
    """The rest, and a share of each class. Copies of an image stay together, and every class stays in the rest."""
    _, groups = np.unique(whole.fingerprints(), return_inverse=True)
    chosen, kept = set(), set()
    for label in np.unique(whole.labels):
        first, *others = rng.permutation(np.unique(groups[whole.labels == label]))
        kept.add(first)
        chosen.update(others[: max(1, round(share * (len(others) + 1))) if share else 0])
    aside = np.isin(groups, list(chosen - kept))
    drawn = f"about {share:.0%} of each class, at random"
    return whole.only(np.flatnonzero(~aside), whole.source), whole.only(np.flatnonzero(aside), drawn)


def split_folder(
    root: File, size: int, *, test: File | None = None, test_share: float = 0.15, validation: float = 0.1, seed: int = 0
) -> Parts:
    """Read a folder of classes, or one that holds train, val and test folders of them, with each image squeezed to
    `size`. Parts that have no folder are drawn from the training images.
    """
    folders, skipped = folders_of(Path(root).expanduser(), None if test is None else Path(test))
    parts, classes = {}, None
    for name, folder in sorted(folders.items(), key=lambda item: item[0] != "train"):
        photos = read_folder(folder, size, classes=classes, crop=False)
        parts[name], classes = Part(photos.images, photos.labels, photos.paths, str(folder)), photos.classes
        skipped |= photos.skipped
        if len(classes) < 2:
            raise DataError(
                f"{folder} has images of only one class, {classes[0]}. Name a folder that has a sub-folder for each "
                f"of two or more.\n{complaint(skipped)}".strip()
            )
    rng = np.random.default_rng(seed)
    for name, share in {"test": test_share, "validation": validation}.items():
        if name not in parts:
            parts["train"], parts[name] = _set_aside(parts["train"], share, rng)
    if not parts["test"].paths:
        raise DataError(f"No class in {root} has two different images, so there is none to test on. Add more.")
    return Parts(classes or [], skipped=skipped, **parts)

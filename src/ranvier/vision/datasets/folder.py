"""A user's own images, in a folder for each class."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from ranvier.data import DataError
from ranvier.utils.data import default_collate
from ranvier.vision.datasets.base import VisionDataset
from ranvier.vision.listing import PARTS, SUFFIXES, class_folders, files_in, part_folders, strays, wrong_suffix
from ranvier.vision.pictures import Picture, read_picture, to_array
from ranvier.vision.transforms.base import Step, transform_batch

# Larger images gain nothing from being transformed together, and a batch of photographs would fill the memory.
_MOST_PIXELS_IN_A_BATCHED_IMAGE = 128 * 128


class ImageFolder(VisionDataset):
    """The images in root/cat/, root/dog/ and so on, as RGB. Unreadable files are named in a warning and skipped.

    Classes are numbered in order of name. Pass the `class_to_idx` of the training set to number a test set the same
    way; a folder called test or val does that by itself if it lacks a class of the train folder beside it.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        transform: Step | None = None,
        target_transform: Step | None = None,
        loader: Callable[[str], Any] = read_picture,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
        *,
        class_to_idx: Mapping[str, int] | None = None,
    ) -> None:
        super().__init__(root, transform, target_transform)
        folders = class_folders(Path(self.root))
        self.loader = loader
        self.class_to_idx = _numbering(Path(self.root), list(folders), class_to_idx)
        self.classes = sorted(self.class_to_idx, key=self.class_to_idx.__getitem__)
        self.skipped = strays(Path(self.root))  # The reason, by path.
        self.samples: list[tuple[str, int]] = []
        for name, folder in folders.items():
            paths = list(files_in(folder))
            paths = self._readable(paths) if is_valid_file is None else list(filter(is_valid_file, paths))
            if not paths and not allow_empty:
                raise FileNotFoundError(
                    f"{folder} holds no readable image ({', '.join(SUFFIXES)}).\nRemove it, or pass allow_empty=True."
                )
            self.samples += [(path, self.class_to_idx[name]) for path in paths]
        self.imgs, self.targets = self.samples, [target for _, target in self.samples]
        if self.skipped:
            reasons = "\n".join(list(self.skipped.values())[:20])
            warnings.warn(f"Skipped {len(self.skipped)} file(s), all listed in .skipped:\n{reasons}", stacklevel=2)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, target = self.samples[index]
        return self._image(self.loader(path)), self._target(target)

    def whole_batch(self, indices: Sequence[int]) -> list[Any]:
        paths, targets = zip(*(self.samples[index] for index in indices))
        return [self._images(map(self.loader, paths)), default_collate([*map(self._target, targets)])]

    def _images(self, pictures: Iterator[Any]) -> Any:
        """Transformed together if they are small and alike, and otherwise each as it is read."""
        alike: list[Picture] = []
        for picture in pictures:
            if not _is_small_rgb(picture) or (alike and picture.size != alike[0].size):
                return default_collate([*map(self._image, [*alike, picture]), *map(self._image, pictures)])
            alike.append(picture)
        return transform_batch(self.transform, np.array([to_array(picture) for picture in alike]))

    def _readable(self, paths: list[str]) -> list[str]:
        with ThreadPoolExecutor() as pool:
            self.skipped |= {path: fault for path, fault in zip(paths, pool.map(self._fault, paths)) if fault}
        return [path for path in paths if path not in self.skipped]

    def _fault(self, path: str) -> str | None:
        if reason := wrong_suffix(path):
            return reason
        try:
            if self.loader is read_picture:
                read_picture(path, at_least=1)
        except DataError as error:
            return str(error)
        return None


def _is_small_rgb(picture: Any) -> bool:
    if not isinstance(picture, Picture):
        return False
    return picture.mode == "RGB" and picture.width * picture.height <= _MOST_PIXELS_IN_A_BATCHED_IMAGE


def _numbering(root: Path, names: list[str], given: Mapping[str, int] | None) -> dict[str, int]:
    if given is not None:
        if unknown := [name for name in names if name not in given]:
            raise ValueError(f"{root} has the classes {unknown}, which are not among {list(given)}.")
        return dict(given)
    is_held_out = PARTS.get(root.name.lower()) in ("validation", "test")
    if is_held_out and (beside := part_folders(root.parent).get("train")):
        trained = list(class_folders(beside))
        if set(names) < set(trained):
            missing = [name for name in trained if name not in names]
            warnings.warn(f"{root} lacks {missing}, so its classes are numbered as in {beside}.", stacklevel=3)
            names = trained
    return {name: number for number, name in enumerate(names)}

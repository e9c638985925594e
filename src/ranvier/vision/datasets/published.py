"""The small data sets that courses use, held in memory."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ranvier.core.graph import Array
from ranvier.data import load
from ranvier.utils.data import default_collate
from ranvier.vision.datasets.base import VisionDataset
from ranvier.vision.pictures import to_picture
from ranvier.vision.transforms.base import Step, transform_batch


class PublishedImages(VisionDataset):
    """Read from `root`, RANVIER_DATA or the user's cache; otherwise, with `download`, fetched into `root`.

    Scripts replace `data` and `targets` to train on a part, so those are read afresh for each sample and batch.
    """

    name: ClassVar[str]
    subfolder: ClassVar[str]
    data: Any

    def __init__(
        self,
        root: str | os.PathLike[str],
        train: bool = True,
        transform: Step | None = None,
        target_transform: Step | None = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform, target_transform)
        whole = load(self.name, folder=Path(self.root, self.subfolder), download=download)
        self.train, self.classes = train, list(whole.classes)
        self._keep(*((whole.train_images, whole.train_labels) if train else (whole.test_images, whole.test_labels)))

    @property
    def class_to_idx(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.classes)}

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        [image], [target] = self._rows([index])
        return self._image(to_picture(image)), self._target(target)

    def whole_batch(self, indices: Sequence[int]) -> list[Any]:
        images, targets = self._rows(indices)
        return [transform_batch(self.transform, images), default_collate([*map(self._target, targets)])]

    def _rows(self, indices: Sequence[int]) -> tuple[Array, list[int]]:
        places = np.asarray(indices)
        images = np.asarray(self.data)[places]
        images = images[:, None] if images.ndim == 3 else images.transpose(0, 3, 1, 2)
        if isinstance(self.targets, list):
            return images, [self.targets[place] for place in places.tolist()]
        return images, np.asarray(self.targets)[places].tolist()

    def _keep(self, images: Array, labels: Array) -> None:
        raise NotImplementedError

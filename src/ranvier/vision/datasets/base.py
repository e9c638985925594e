"""What the image data sets share."""

import os
from pathlib import Path
from typing import Any

from ranvier.utils.data import Dataset
from ranvier.vision.transforms.base import Step


class VisionDataset(Dataset[tuple[Any, Any]]):
    """Pairs of a Pillow image and a class number, each passed through its transform."""

    classes: list[str]
    targets: Any

    def __init__(self, root: str | os.PathLike[str], transform: Step | None, target_transform: Step | None) -> None:
        self.root = str(Path(root).expanduser())
        self.transform, self.target_transform = transform, target_transform

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} images in {len(self.classes)} classes, transform={self.transform})"

    def __len__(self) -> int:
        raise NotImplementedError

    def _image(self, picture: Any) -> Any:
        return picture if self.transform is None else self.transform(picture)

    def _target(self, target: Any) -> Any:
        return target if self.target_transform is None else self.target_transform(target)

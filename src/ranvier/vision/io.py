"""Image files as tensors, as in `torchvision.io`."""

import os
from enum import Enum

from PIL import Image

from ranvier.core.tensor import Tensor
from ranvier.vision.transforms.conversion import PILToTensor


class ImageReadMode(Enum):
    """The channels to read. Each value is Pillow's name for them."""

    UNCHANGED = None
    GRAY = "L"
    GRAY_ALPHA = "LA"
    RGB = "RGB"
    RGB_ALPHA = "RGBA"


def read_image(path: str | os.PathLike[str], mode: ImageReadMode | str = ImageReadMode.UNCHANGED) -> Tensor:
    """The pixels of a file as they are stored, as a (C, H, W) tensor of bytes."""
    channels = (ImageReadMode[mode.upper()] if isinstance(mode, str) else mode).value
    with Image.open(path) as picture:
        if picture.mode[0] in "IF":
            raise ValueError(f"{path} has more than 8 bits a pixel. Read it with Pillow or ImageFolder.")
        if channels is None and picture.mode in ("P", "CMYK"):
            channels = "RGBA" if picture.has_transparency_data else "RGB"
        return PILToTensor()(picture if channels is None else picture.convert(channels))


decode_image = read_image

"""The transforms as functions with nothing left to chance, so that an image and its mask can be changed alike."""

from collections.abc import Sequence
from typing import Any

from ranvier.core.dtypes import DType, float32
from ranvier.vision.pictures import Picture
from ranvier.vision.pixels import Fill
from ranvier.vision.transforms import colour, conversion, geometry
from ranvier.vision.transforms.geometry import InterpolationMode, Sizes

to_tensor, pil_to_tensor, to_pil_image = conversion.ToTensor(), conversion.PILToTensor(), conversion.ToPILImage()


def convert_image_dtype(image: Any, dtype: DType = float32) -> Any:
    return conversion.ConvertImageDtype(dtype)(image)


def normalize(tensor: Any, mean: float | Sequence[float], std: float | Sequence[float], inplace: bool = False) -> Any:
    return conversion.Normalize(mean, std, inplace)(tensor)


def get_image_size(img: Any) -> list[int]:
    """[width, height]."""
    return list(img.size) if isinstance(img, Picture) else [img.shape[-1], img.shape[-2]]


def resize(
    img: Any,
    size: Sizes,
    interpolation: InterpolationMode | int = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool = True,
) -> Any:
    return geometry.Resize(size, interpolation, max_size, antialias)(img)


def pad(img: Any, padding: Sizes, fill: Fill = 0, padding_mode: str = "constant") -> Any:
    return geometry.Pad(padding, fill, padding_mode)(img)


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    return geometry.Crop(top, left, height, width)(img)


def center_crop(img: Any, output_size: Sizes) -> Any:
    return geometry.CenterCrop(output_size)(img)


def hflip(img: Any) -> Any:
    return geometry.Flip(-1)(img)


def vflip(img: Any) -> Any:
    return geometry.Flip(-2)(img)


def rotate(
    img: Any, angle: float, interpolation: InterpolationMode | int = InterpolationMode.NEAREST, *, fill: Fill = 0
) -> Any:
    return geometry.RandomRotation((angle, angle), interpolation, fill=fill)(img)


def rgb_to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    return colour.Grayscale(num_output_channels)(img)


def adjust_brightness(img: Any, brightness_factor: float) -> Any:
    return colour.ColorJitter(brightness=(brightness_factor, brightness_factor))(img)


def adjust_contrast(img: Any, contrast_factor: float) -> Any:
    return colour.ColorJitter(contrast=(contrast_factor, contrast_factor))(img)


def adjust_saturation(img: Any, saturation_factor: float) -> Any:
    return colour.ColorJitter(saturation=(saturation_factor, saturation_factor))(img)


def adjust_hue(img: Any, hue_factor: float) -> Any:
    return colour.ColorJitter(hue=(hue_factor, hue_factor))(img)


to_grayscale = rgb_to_grayscale

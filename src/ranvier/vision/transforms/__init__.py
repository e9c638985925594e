"""Changes to images, as in `torchvision.transforms`. In a DataLoader they run on whole batches."""

from ranvier.vision.transforms import functional
from ranvier.vision.transforms.base import Compose, Lambda, RandomApply, RandomChoice
from ranvier.vision.transforms.colour import ColorJitter, GaussianBlur, Grayscale, RandomGrayscale
from ranvier.vision.transforms.conversion import ConvertImageDtype, Normalize, PILToTensor, ToPILImage, ToTensor
from ranvier.vision.transforms.geometry import (
    CenterCrop,
    InterpolationMode,
    Pad,
    RandomAffine,
    RandomCrop,
    RandomErasing,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomRotation,
    RandomVerticalFlip,
    Resize,
)

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "ConvertImageDtype",
    "GaussianBlur",
    "Grayscale",
    "InterpolationMode",
    "Lambda",
    "Normalize",
    "PILToTensor",
    "Pad",
    "RandomAffine",
    "RandomApply",
    "RandomChoice",
    "RandomCrop",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
    "Resize",
    "ToPILImage",
    "ToTensor",
    "functional",
]

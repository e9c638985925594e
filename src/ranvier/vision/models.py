"""Residual networks for ImageNet, with torchvision's names and state-dict keys. He, Zhang, Ren and Sun, 2015."""

import os
from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import ClassVar

from ranvier import nn
from ranvier.core.extras import require
from ranvier.core.tensor import Tensor
from ranvier.data import DataError
from ranvier.io import load
from ranvier.vision import transforms

# Of each channel of ImageNet, from 0 to 1. The pretrained networks take images standardised by these.
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Standardize(nn.Module):
    """From (N, 3, H, W) bytes, or floats to 1, to what the pretrained networks take."""

    def forward(self, images: Tensor) -> Tensor:
        x = images if images.is_floating_point() else images / 255
        mean, deviation = (x.new_tensor(values).reshape(3, 1, 1) for values in (MEAN, STD))
        return (x - mean) / deviation


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return layer


def _projection(inputs: int, outputs: int, stride: int) -> nn.Module | None:
    """What a shortcut must pass through to get the shape of its block's output, if anything."""
    if (inputs, stride) == (outputs, 1):
        return None
    return nn.Sequential(_convolution(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))


class BasicBlock(nn.Module):
    """Two 3 x 3 convolutions, added to their input."""

    expansion: ClassVar[int] = 1

    def __init__(self, inplanes: int, planes: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1, self.bn1 = _convolution(inplanes, planes, 3, stride), nn.BatchNorm2d(planes)
        self.conv2, self.bn2 = _convolution(planes, planes, 3), nn.BatchNorm2d(planes)
        self.downsample = _projection(inplanes, planes, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn1(self.conv1(x)).relu()
        y = self.bn2(self.conv2(y))
        return (y + (x if self.downsample is None else self.downsample(x))).relu()


class Bottleneck(nn.Module):
    """A 3 x 3 convolution between a 1 x 1 that narrows and a 1 x 1 that widens, added to their input."""

    expansion: ClassVar[int] = 4

    def __init__(self, inplanes: int, planes: int, stride: int = 1) -> None:
        super().__init__()
        outputs = planes * self.expansion
        self.conv1, self.bn1 = _convolution(inplanes, planes, 1), nn.BatchNorm2d(planes)
        self.conv2, self.bn2 = _convolution(planes, planes, 3, stride), nn.BatchNorm2d(planes)
        self.conv3, self.bn3 = _convolution(planes, outputs, 1), nn.BatchNorm2d(outputs)
        self.downsample = _projection(inplanes, outputs, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn1(self.conv1(x)).relu()
        y = self.bn2(self.conv2(y)).relu()
        y = self.bn3(self.conv3(y))
        return (y + (x if self.downsample is None else self.downsample(x))).relu()


Block = type[BasicBlock] | type[Bottleneck]
_BLOCKS: dict[str, Block] = {"BasicBlock": BasicBlock, "Bottleneck": Bottleneck}


class ResNet(nn.Module):
    """Scores for standardised (N, 3, H, W) images of any size, from four stages with `layers` blocks in each."""

    def __init__(self, block: Block | str, layers: Sequence[int], num_classes: int = 1000) -> None:
        super().__init__()
        make = _BLOCKS[block] if isinstance(block, str) else block
        self.block, self.layers, self.num_classes = make.__name__, list(layers), num_classes
        self.conv1, self.bn1 = _convolution(3, 64, 7, stride=2), nn.BatchNorm2d(64)
        self.relu, self.maxpool = nn.ReLU(), nn.MaxPool2d(3, stride=2, padding=1)
        inputs, stages = 64, []
        for planes, stride, count in zip((64, 128, 256, 512), (1, 2, 2, 2), layers, strict=True):
            first, inputs = make(inputs, planes, stride), planes * make.expansion
            stages.append(nn.Sequential(first, *(make(inputs, planes) for _ in range(count - 1))))
        self.layer1, self.layer2, self.layer3, self.layer4 = stages
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.fc: nn.Module = nn.Linear(inputs, num_classes)

    def __setattr__(self, name: str, value: object) -> None:
        # Replacing `fc` is how a network is given new classes, and a file must be able to rebuild the result.
        if name == "fc" and isinstance(value, nn.Linear):
            self.num_classes = value.out_features
        super().__setattr__(name, value)

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.avgpool(x).flatten(1))


class Weights(Enum):
    """Weights learnt on ImageNet by Wightman, Touvron and Jégou, 2021. Each value is a model on Hugging Face."""

    def transforms(self) -> transforms.Compose:
        """From a picture to what these weights were tested on."""
        resize = transforms.Resize(235, transforms.InterpolationMode.BICUBIC)
        steps = [resize, transforms.CenterCrop(224), transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
        return transforms.Compose(steps)

    def download(self) -> Path:
        """The file of weights, which is fetched once and then kept in Hugging Face's cache."""
        hub = require("huggingface_hub", "hub")
        if isinstance(cached := hub.try_to_load_from_cache(self.value, "model.safetensors"), str):
            return Path(cached)
        try:
            return Path(hub.hf_hub_download(self.value, "model.safetensors"))
        except OSError as error:
            raise DataError(
                f"Cannot download {self.value} from Hugging Face: {str(error).splitlines()[0]}\n"
                "Fetch its model.safetensors some other way, and give that file as the weights."
            ) from error


class ResNet18_Weights(Weights):
    DEFAULT = IMAGENET1K_V1 = "timm/resnet18.a1_in1k"


class ResNet34_Weights(Weights):
    DEFAULT = IMAGENET1K_V1 = "timm/resnet34.a1_in1k"


class ResNet50_Weights(Weights):
    DEFAULT = IMAGENET1K_V1 = IMAGENET1K_V2 = "timm/resnet50.a1_in1k"


# Published weights or their name, such as "DEFAULT"; a safetensors file; or None for random ones.
Source = Weights | str | os.PathLike[str] | None


def _filled(model: ResNet, weights: Source, published: type[Weights]) -> ResNet:
    if weights is None:
        return model
    if isinstance(weights, str) and weights in published.__members__:
        weights = published[weights]
    path = weights.download() if isinstance(weights, Weights) else Path(weights).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"The weights are one of {list(published.__members__)} or a file, but got {weights}.")
    try:
        load(path, module=model)
    except RuntimeError as error:
        name = published.__name__.removesuffix("_Weights")
        raise DataError(f"{path} does not hold the weights of a {name}: {error!s:.300}") from None
    return model


def resnet18(*, weights: Source = None, pretrained: bool = False, num_classes: int = 1000) -> ResNet:
    """11.7 million parameters. `pretrained=True` is `weights="DEFAULT"`."""
    model = ResNet(BasicBlock, [2, 2, 2, 2], num_classes)
    return _filled(model, weights or ("DEFAULT" if pretrained else None), ResNet18_Weights)


def resnet34(*, weights: Source = None, pretrained: bool = False, num_classes: int = 1000) -> ResNet:
    """21.8 million parameters."""
    model = ResNet(BasicBlock, [3, 4, 6, 3], num_classes)
    return _filled(model, weights or ("DEFAULT" if pretrained else None), ResNet34_Weights)


def resnet50(*, weights: Source = None, pretrained: bool = False, num_classes: int = 1000) -> ResNet:
    """25.6 million parameters."""
    model = ResNet(Bottleneck, [3, 4, 6, 3], num_classes)
    return _filled(model, weights or ("DEFAULT" if pretrained else None), ResNet50_Weights)

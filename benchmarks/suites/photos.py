"""The pretrained ResNet-18, which is nearly all the time of `ranvier train FOLDER --pretrained`."""

import statistics
import timeit
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

from benchmarks.process import Child, settle
from benchmarks.settings import Settings
from benchmarks.tables import Table

SHAPES = [(8, 3, 160, 160), (8, 3, 224, 224), (1, 3, 224, 224)]

_prepared: dict[str, Callable[[], Any]] = {}


def _ranvier(model: Any, x: np.ndarray) -> Callable[[], Any]:
    import ranvier as rv

    return lambda: rv.predict(model, x)


def _onnx(model: Any, x: np.ndarray) -> Callable[[], Any]:
    import onnxruntime

    from benchmarks.sides import CORES
    from ranvier.io.onnx import export

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    session = onnxruntime.InferenceSession(export(model, x).SerializeToString(), options)
    return lambda: session.run(None, {"input": x})[0]


def _pytorch(model: Any, x: np.ndarray) -> Callable[[], Any]:
    """Channels last, with batch norm folded into the convolutions: eager, or frozen for oneDNN if that is faster."""
    import torch
    from torch import nn

    def unit(conv: Any, norm: Any) -> nn.Module:
        layer = nn.Conv2d(conv.in_channels, conv.out_channels, conv.kernel_size, conv.stride, conv.padding, bias=False)
        pair = layer.eval(), nn.BatchNorm2d(conv.out_channels).eval()
        for twin, own in zip(pair, (conv, norm)):
            twin.load_state_dict({name: torch.tensor(value.numpy()) for name, value in own.state_dict().items()})
        return nn.utils.fuse_conv_bn_eval(*pair)

    class Block(nn.Module):
        def __init__(self, own: Any) -> None:
            super().__init__()
            self.residual = nn.Sequential(unit(own.conv1, own.bn1), nn.ReLU(True), unit(own.conv2, own.bn2))
            self.shortcut = nn.Identity() if own.downsample is None else unit(*own.downsample)

        def forward(self, x: Any) -> Any:
            return self.residual(x).add_(self.shortcut(x)).relu_()

    last = nn.Linear(512, 1000)
    last.load_state_dict({name: torch.tensor(value.numpy()) for name, value in model.fc.state_dict().items()})
    blocks = map(Block, [*model.layer1, *model.layer2, *model.layer3, *model.layer4])
    stem = unit(model.conv1, model.bn1), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)
    network = nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), last).eval().requires_grad_(False)
    images = torch.tensor(x).contiguous(memory_format=torch.channels_last)
    network = network.to(memory_format=torch.channels_last)
    frozen = torch.jit.optimize_for_inference(torch.jit.trace(network, images))
    modes = [lambda: network(images).numpy(), lambda: frozen(images).numpy()]
    return min(modes, key=lambda mode: min(timeit.repeat(mode, number=1)))


LIBRARIES = {"Ranvier": ("ranvier", _ranvier), "PyTorch": ("pytorch", _pytorch), "ONNX Runtime": ("onnx", _onnx)}


def _prepare(name: str, shape: tuple[int, ...], seed: int) -> np.ndarray:
    from ranvier.vision.models import resnet18

    x = np.random.default_rng(seed).standard_normal(shape, np.float32)
    _prepared[name] = LIBRARIES[name][1](resnet18(weights="DEFAULT"), x)
    logits = _prepared[name]()
    settle()
    return logits


def _seconds(name: str) -> float:
    seconds = statistics.median(timeit.repeat(_prepared[name], number=1, repeat=3))
    settle()
    return seconds


def photos(settings: Settings) -> Iterator[Table]:
    table = Table("ResNet-18, milliseconds an image", notes=["ONNX Runtime runs the file that Ranvier exports."])
    with ExitStack() as stack:
        children = {name: stack.enter_context(Child()) for name, (key, _) in LIBRARIES.items() if settings.runs(key)}
        for shape in SHAPES:
            ours, *others = (child.call(_prepare, name, shape, settings.seed) for name, child in children.items())
            if any(abs(logits - ours).max() > 1e-4 * abs(ours).max() for logits in others):
                table.failures.append(f"{shape} FAILED: the libraries' logits differ.")
                continue
            rounds = [[child.call(_seconds, name) for name, child in children.items()] for _ in range(settings.rounds)]
            times = dict(zip(children, (1e3 * statistics.median(each) / shape[0] for each in zip(*rounds))))
            ratios = {f"{name} / Ranvier": time / times["Ranvier"] for name, time in list(times.items())[1:]}
            table.rows.append({"Batch": shape[0], "Side": shape[-1], **times, **ratios})
    yield table

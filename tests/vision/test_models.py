import os

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import load_file, save_file
from sklearn.datasets import load_sample_image

import ranvier as rv
from ranvier import nn
from ranvier.data import DataError
from ranvier.vision import models

torch.set_num_threads(1)


def pytorch_resnet(state, x):
    """The network that a state dict with torchvision's keys describes."""

    def unit(x, conv, norm, stride=1):
        weight, statistics = state[f"{conv}.weight"], ("running_mean", "running_var", "weight", "bias")
        x = F.conv2d(x, weight, stride=stride, padding=weight.shape[-1] // 2)
        return F.batch_norm(x, *(state[f"{norm}.{name}"] for name in statistics))

    x = F.max_pool2d(unit(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in sorted({key[:8] for key in state if key.startswith("layer")}):
        stride, y = 2 if block in ("layer2.0", "layer3.0", "layer4.0") else 1, x
        strides = [1, stride, 1] if f"{block}.conv3.weight" in state else [stride, 1]
        for n, step in enumerate(strides, 1):
            y = unit(y.relu(), f"{block}.conv{n}", f"{block}.bn{n}", step)
        if f"{block}.downsample.0.weight" in state:
            x = unit(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = (x + y).relu()
    return F.linear(x.mean((2, 3)), state["fc.weight"], state["fc.bias"])


def assert_matches_pytorch(model, path, x):
    expected = pytorch_resnet(load_file(path), torch.tensor(x)).numpy()
    logits = rv.predict(model, x)
    np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-5 * abs(expected).max())
    return logits


def test_the_pretrained_network_matches_pytorch_and_knows_a_daisy():
    weights = models.ResNet18_Weights.DEFAULT
    try:
        path = weights.download()
    except DataError:
        if os.environ.get("CI"):
            raise
        pytest.skip("Hugging Face cannot be reached.")
    x = weights.transforms()(Image.fromarray(load_sample_image("flower.jpg"))).numpy()[None]
    logits = assert_matches_pytorch(models.resnet18(weights="DEFAULT"), path, x)
    assert 985 in logits[0].argsort()[-5:]


def test_bottlenecks_match_pytorch(tmp_path):
    model = models.ResNet(models.Bottleneck, [2, 1, 1, 1], num_classes=5)
    for name, tensor in model.state_dict().items():
        if tensor.ndim == 1:
            tensor.uniform_(*((0.5, 1.5) if name.endswith(("var", "weight")) else (-0.5, 0.5)))
    rv.save(model, tmp_path / "model")
    assert_matches_pytorch(model, tmp_path / "model", rv.randn(2, 3, 33, 40).numpy())


@pytest.mark.parametrize(("name", "count"), [("resnet34", 21_797_672), ("resnet50", 25_557_032)])
def test_the_sizes_are_the_published_ones(name, count):
    assert sum(p.numel() for p in getattr(models, name)().parameters()) == count


def test_a_network_with_new_classes_is_rebuilt_from_its_file(tmp_path):
    model = models.ResNet(models.BasicBlock, [1, 1, 1, 1])
    model.fc = nn.Linear(model.fc.in_features, 3)
    rv.save(model, tmp_path / "model")
    assert rv.equal(rv.load(tmp_path / "model").fc.weight, model.fc.weight)


def test_wrong_weights_are_explained(tmp_path):
    save_file({"weight": torch.zeros(1)}, tmp_path / "other")
    with pytest.raises(DataError, match="does not hold the weights of a ResNet18"):
        models.resnet18(weights=tmp_path / "other")
    with pytest.raises(FileNotFoundError, match="DEFAULT"):
        models.resnet18(weights="default")

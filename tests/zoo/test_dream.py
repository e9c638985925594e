import numpy as np
import pytest
from PIL import Image

import ranvier as rv
from ranvier import nn
from ranvier.cli import main
from ranvier.vision import models
from ranvier.zoo.dream import Dreamer, Settings
from ranvier.zoo.lenet5 import LeNet5

PICTURE = Image.fromarray(np.random.default_rng(0).integers(100, 156, (45, 70, 3), dtype=np.uint8))


def colour_detector():
    """Its three channels are red, green and blue. The last layer takes another size than any that it will be given."""
    model = nn.Sequential(nn.Conv2d(3, 3, 1, bias=False), nn.Flatten(), nn.Linear(12, 2))
    model[0].weight.data = rv.eye(3).reshape(3, 3, 1, 1)
    return model


def test_the_chosen_channel_gets_what_it_looks_for_all_over_the_picture():
    dream = Dreamer(colour_detector(), Settings(layer="0", channel=2, octaves=2, steps=8)).dream(PICTURE)
    change = np.asarray(dream, float) - np.asarray(PICTURE)
    assert (change[..., 2] > 30).all() and (change[..., 2] > 2 * change[..., 0]).all()


@pytest.mark.parametrize(
    ("build", "layer"), [(LeNet5, None), (lambda: models.ResNet(models.BasicBlock, [1, 1, 1, 1]), "maxpool")]
)
def test_the_activation_rises_and_the_network_is_left_as_it_was(build, layer):
    model = build()
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    dreamer = Dreamer(model, Settings(layer=layer, octaves=2, steps=8))
    assert dreamer.activation(dreamer.dream(PICTURE)) > 1.3 * dreamer.activation(PICTURE)
    assert model.training and all(parameter.grad is None for parameter in model.parameters())
    assert all(rv.equal(tensor, before[name]) for name, tensor in model.state_dict().items())
    assert model(rv.zeros(2, *dreamer.shape)).ndim == 2


def test_each_frame_of_a_zoom_is_closer():
    spot = Image.new("RGB", (64, 64))
    spot.paste("white", (24, 24, 40, 40))
    frames = Dreamer(colour_detector(), Settings(rate=0, octaves=1)).zoom(spot, 3, factor=1.5)
    assert [(np.asarray(frame)[32, :, 0] > 128).sum() for frame in frames] == [16, 24, 36]


@pytest.fixture
def dream(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PICTURE.save("sky.jpg")
    rv.save(colour_detector(), "model.safetensors")
    return lambda *flags: main(["dream", "sky.jpg", "--model", ".", "--steps", "2", *flags])


def test_the_command_writes_a_picture_and_a_video_and_replaces_nothing(dream, tmp_path):
    assert dream() == dream("--video", "zoom.gif", "--frames", "3") == dream("--seed", "1", "--size", "35") == 0
    first, second, third = (Image.open(f"sky-dream{number}.png") for number in ("", "-2", "-3"))
    assert first == second and (first.size, third.size) == ((70, 45), (35, 23))
    assert Image.open("zoom.gif").n_frames == 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--layer 7", "They are: 0, 1"),
        ("--channel 3", "channels 0 to 2"),
        ("--out sky.jpg", "already exists"),
        ("--video zoom.mp4", ".gif, .webp"),
        ("--octaves 0", "from 1 to 12"),
    ],
)
def test_a_mistake_is_explained_before_any_work(dream, tmp_path, capsys, flags, message):
    assert dream(*flags.split()) == 1
    assert message in capsys.readouterr().err and len(list(tmp_path.iterdir())) == 2


def test_a_network_with_no_layers_inside_it_is_refused():
    with pytest.raises(ValueError, match="no layers inside"):
        Dreamer(nn.Conv2d(3, 1, 3))

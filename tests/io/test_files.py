import argparse
import io
import math
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch

import ranvier as rv
from ranvier import nn, optim
from ranvier.io import FormatError, container
from tests.manual import code_on


@pytest.fixture
def path(tmp_path):
    return tmp_path / "any name é.pt"


def round_trip(value):
    file = io.BytesIO()
    rv.save(value, file)
    return rv.load(io.BytesIO(file.getvalue()))


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, rv.Tensor):
        assert actual.requires_grad == expected.requires_grad
        assert_same(actual.detach().numpy(), expected.detach().numpy())
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(actual, expected, strict=True)
    elif isinstance(expected, dict):
        assert_same(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    else:
        assert repr(actual) == repr(expected)


GRID = np.arange(12.0).reshape(3, 4)
VALUES = {
    "numbers": [None, True, 0, -(2**100), 0.1, -0.0, 1e-320, math.inf, -math.inf, math.nan],
    "text": ["", "NaN", "<b>é\n\udcff", b"\x00\xff", Path("runs/a")],
    "containers": [(), [], {}, {1, 2}, ((1, [2]), {"a": (3,)}), OrderedDict(b=1, a=2)],
    "keys": {0: "int", "0": "text", (1, 2): "tuple", None: "none", 0.5: "float", "kind": "module"},
    "keys that make one name": {"a.b": GRID, "a": {"b": -GRID}, 1: GRID + 1, "1": GRID + 2, "__metadata__": GRID + 3},
    "scalars": [np.float32(0.1), np.float64("nan"), np.uint64(2**64 - 1), np.bool_(True), np.float16(2)],
    "arrays": [GRID.astype(dtype) for dtype in np.typecodes["AllInteger"] + "?efd"],
    "odd shapes": [np.array(3.0), np.zeros((0, 3)), rv.tensor(2), rv.zeros(2, 0)],
    "strided": [GRID.T, GRID[::-1, ::2], np.broadcast_to(GRID[0], (2, 4)), rv.from_numpy(GRID.T), rv.tensor(GRID).T],
    "labels": [np.array([["cat", "dög"]]), np.array(["a", None, 1, (2, 3)], object), np.array([], str)],
    "tensors": [rv.ones(2, requires_grad=True), nn.Parameter(rv.ones(2)), nn.Parameter(rv.ones(1), False)],
    "settings": argparse.Namespace(lr=0.1, dtype=rv.float32, device=rv.device("cpu")),
    "a generator's state": np.random.default_rng(0).bit_generator.state,
    "a bare tensor": rv.tensor([1.5]),
}


@pytest.mark.parametrize("name", VALUES)
def test_values_come_back_as_they_were(path, name):
    rv.save(VALUES[name], path)
    assert_same(rv.load(str(path)), VALUES[name])


def test_what_is_loaded_can_be_changed():
    tensor, array = round_trip([rv.ones(2), np.ones(2, ">f4")])
    tensor[0] = array[0] = 5
    assert tensor.tolist() == array.tolist() == [5, 1]


@pytest.mark.parametrize(
    "schedule",
    [
        lambda optimizer: optim.lr_scheduler.MultiStepLR(optimizer, [2, 4]),
        lambda optimizer: optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=10),
        lambda optimizer: optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 0.9**epoch),
    ],
)
def test_training_resumed_from_a_checkpoint_gives_the_same_bits(schedule):
    def build():
        model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 1))
        optimizer = optim.Adam(model.parameters())
        return model, optimizer, schedule(optimizer)

    def train(model, optimizer, scheduler):
        for _ in range(3):
            optimizer.zero_grad()
            (model(rv.randn(8, 3)) ** 2).mean().backward()
            optimizer.step()
            scheduler.step()

    rv.manual_seed(0)
    train(*(first := build()))
    *states, random_state = round_trip([*(part.state_dict() for part in first), rv.get_rng_state()])
    train(*first)

    for part, state in zip(second := build(), states):
        part.load_state_dict(state)
    rv.set_rng_state(random_state)
    train(*second)
    assert_same(second[0].state_dict(), first[0].state_dict())


@pytest.mark.parametrize("saved", [lambda model: model, lambda model: model.state_dict()])
def test_pytorch_reads_our_weights_through_safetensors(path, saved):
    ours, theirs = (library.nn.Sequential(library.nn.Linear(3, 2)) for library in (rv, torch))
    rv.save(saved(ours), path)
    theirs.load_state_dict(safetensors.torch.load_file(path))
    assert theirs[0].weight.tolist() == ours[0].weight.tolist()


def test_a_safetensors_file_from_pytorch_loads(path):
    theirs = torch.nn.Linear(3, 2).half()
    safetensors.torch.save_file(theirs.state_dict(), path, {"format": "pt"})
    assert rv.load(path, module=nn.Linear(3, 2)).weight.tolist() == theirs.weight.tolist()


def test_the_first_format_still_loads():
    contents = rv.load(Path(__file__).with_name("format-1.safetensors"), map_location="cpu", weights_only=True)
    model = contents.pop("model")
    assert not model.training
    assert model(rv.tensor([[1.0, 2.0]])).tolist() == [[5.5, -1.25]]
    expected = {
        "state": OrderedDict({0: rv.tensor([1, 2])}),
        "numbers": (None, True, 3, 0.5, math.inf, np.float32(2)),
        "arrays": [np.array([[1, 2]], np.uint8), np.array(["cat", "dog"])],
    }
    assert_same(contents, expected)


def test_every_truncation_and_every_changed_byte_is_refused():
    model, file = nn.Linear(2, 1), io.BytesIO()
    rv.save({"weight": rv.tensor([[1.0, 2.0]]), "bias": rv.tensor([3.0])}, file)
    data, before = file.getvalue(), model.weight.tolist()
    cut = [data[:length] for length in range(len(data))]
    changed = [data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :] for place in range(len(data))]
    for damaged in [*cut, *changed, data + b"\0"]:
        with pytest.raises(FormatError):
            rv.load(io.BytesIO(damaged), module=model)
    assert model.weight.tolist() == before


def test_a_newer_format_asks_for_an_upgrade(path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(container, "FORMAT", 2)
        rv.save([1], path)
    with pytest.raises(FormatError, match=r"(?s)format 2.*Upgrade"):
        rv.load(path)


def test_an_unknown_kind_is_refused():
    with pytest.raises(FormatError, match="kind 'function'"):
        rv.load(io.BytesIO(container.pack('{"kind": "function", "value": "print"}', {})))


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: torch.save(torch.ones(1), path), "torch.save"),
        (lambda path: path.write_text("a,b,c\n1,2,3\n"), "not a safetensors file"),
        (lambda path: path.write_bytes(b""), "cut short"),
        (lambda path: safetensors.torch.save_file({"w": torch.ones(1).bfloat16()}, path), "BF16"),
    ],
)
def test_other_files_are_named_for_what_they_are(path, write, message):
    write(path)
    with pytest.raises(FormatError, match=f"{path.name}.*{message}"):
        rv.load(path)


def test_a_value_that_cannot_be_saved_is_named_and_the_earlier_file_kept(path):
    rv.save("earlier", path)
    with pytest.raises(TypeError, match=r"(?s)obj\['parts'\]\[1\], which is a SGD.*state_dict"):
        rv.save({"parts": [1, optim.SGD(nn.Linear(1, 1).parameters())]}, path)
    (endless := []).append(endless)
    with pytest.raises(ValueError, match="contains itself"):
        rv.save(endless, path)
    with pytest.raises(TypeError, match="object and then a path"):
        rv.save(path, {"a": 1})
    assert rv.load(path) == "earlier"


def test_loading_onto_a_gpu_is_refused(path):
    rv.save(1, path)
    assert rv.load(path, lambda storage, location: storage) == 1
    with pytest.raises(RuntimeError, match="cuda"):
        rv.load(path, map_location="cuda")


@pytest.mark.parametrize("source", [None, 3, io.StringIO("text")])
def test_what_is_not_a_path_or_a_binary_file_is_refused(source):
    with pytest.raises(TypeError, match='opened with "rb"'):
        rv.load(source)


def test_types_that_safetensors_has_and_tensors_lack_are_widened_or_refused():
    def foreign(array):
        return rv.load(io.BytesIO(safetensors.numpy.save({"x": array})))["x"]

    assert foreign(np.uint16([65535])).tolist() == [65535]
    with pytest.raises(FormatError, match=r"complex64|C64"):
        foreign(np.complex64([1j]))


def test_the_example_in_the_manual_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code_on("docs/files.md"), names := {})
    assert_same(names["checkpoint"]["model"], names["model"].state_dict())

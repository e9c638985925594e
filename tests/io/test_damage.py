"""A quick, seeded round of `fuzzing`."""

import contextlib
import io
import random
import sys
import tracemalloc

import pytest

import ranvier as rv
from ranvier import nn
from ranvier.cli import main
from ranvier.io import FormatError, container
from ranvier.io.modules import WeightsOnlyError
from tests.io import fuzzing


@pytest.mark.parametrize("damage", fuzzing.DAMAGES)
@pytest.mark.parametrize("name", ["mlp", "lstm", "values", "word2vec"])
def test_a_damaged_file_loads_or_gets_a_short_error(name, damage):
    data, refused = fuzzing.saved(name), 0
    for seed in range(25):
        try:
            rv.load(io.BytesIO(damage(data, random.Random(seed))))
        except (FormatError, WeightsOnlyError) as error:
            assert len(str(error)) < 500, seed
            refused += 1
    assert refused


def test_a_command_fails_briefly_on_a_damaged_file_and_keeps_its_earlier_output(tmp_path, monkeypatch, capsys):
    data, codes = fuzzing.saved("nettalk"), set()
    model, output = tmp_path / "model", tmp_path / "out.onnx"
    monkeypatch.setattr(sys, "argv", ["ranvier", "export", str(model), "--onnx", str(output), "--overwrite"])
    for seed in range(25):
        model.write_bytes(fuzzing.with_another_description(data, random.Random(seed)))
        output.write_bytes(b"earlier")
        codes.add(code := main())
        assert (output.read_bytes() == b"earlier") == bool(code) and len(capsys.readouterr().err) < 600, seed
    assert 1 in codes and codes <= {0, 1}


def edited(model, old, new):
    rv.save(model, file := io.BytesIO())
    description, arrays = container.unpack(file.getvalue(), "")
    assert old in description
    return io.BytesIO(container.pack(description.replace(old, new), arrays))


@pytest.mark.parametrize(
    ("model", "old", "new", "message"),
    [
        (nn.Linear(2, 2), '"in_features",2', '"in_features",100000000', r"weight has shape \(2, 2\)"),
        (nn.RNN(2, 2, bias=False), '"num_layers",1', '"num_layers",1000000000', "more layers than"),
        (nn.Linear(2, 2), '["bias",true]', '["weights","DEFAULT"]', "from a download"),
    ],
)
def test_what_a_description_asks_for_is_checked_before_it_is_made(model, old, new, message):
    file = edited(model, old, new)
    with contextlib.ExitStack() as stack:
        tracemalloc.start()
        stack.callback(tracemalloc.stop)
        with pytest.raises(FormatError, match=message):
            rv.load(file)
        assert tracemalloc.get_traced_memory()[1] < 20e6


def test_a_command_says_when_a_file_has_only_weights(tmp_path, capsys):
    rv.save(type("Net", (nn.Linear,), {})(2, 2), tmp_path / "model")
    assert main(["predict", str(tmp_path / "model")]) == 1
    assert "only the weights of this Net" in capsys.readouterr().err

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import ranvier as rv
from ranvier import nn
from ranvier.cli import main
from ranvier.core import executor
from ranvier.io.kinds import MODELS, class_of

rng = np.random.default_rng(0)
ZOO = [kind for kind, home in MODELS.items() if home.startswith("ranvier.zoo.")]
ARGUMENTS = {"lstm": {"alphabet": "abc"}, "alexnet": {"variant": "reduced"}, "dqn": {"env": "Pong", "actions": 4}}


@pytest.fixture
def export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def export(model, *flags):
        rv.save(model, "model.safetensors")
        return main(["export", ".", "--onnx", "model.onnx", *flags])

    return export


def assert_same(model, x):
    found = onnxruntime.InferenceSession("model.onnx").run(None, {"input": x})
    with executor.reference():
        expected = rv.predict(model, x, compile=False)
    for ours, wanted in zip(found, expected if isinstance(expected, tuple) else [expected], strict=True):
        np.testing.assert_allclose(ours, wanted, rtol=0, atol=2e-5 * abs(wanted).max())


@pytest.mark.parametrize("kind", ZOO)
def test_each_model_of_the_zoo_gives_the_same_at_any_batch_size(export, kind):
    model = class_of(kind, MODELS)(**ARGUMENTS.get(kind, {}))
    assert export(model) == 0
    example = model.example_input()
    for size in (1, 3):
        shape = (size, 5) if kind == "lstm" else (size, *example.shape[1:])
        assert_same(model, rng.uniform(0, 256 if example.dtype == np.uint8 else 3, shape).astype(example.dtype))


def test_a_model_that_does_not_know_its_input_is_told(export, capsys):
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.Linear(8, 2))
    assert export(model) == 1 and "--shape" in capsys.readouterr().err
    assert export(model, "--shape", "1", "4", "4") == 0 and "(batch, 1, 4, 4)" in capsys.readouterr().out
    assert_same(model, rv.randn(5, 1, 4, 4).numpy())


def test_an_earlier_file_is_replaced_only_on_request(export):
    first, second = nn.Linear(3, 2), nn.Linear(3, 2)
    assert (export(first), export(second)) == (0, 1)
    assert_same(first, rv.randn(2, 3).numpy())
    assert export(second, "--overwrite") == 0
    assert_same(second, rv.randn(2, 3).numpy())


def test_weights_alone_are_refused(export, capsys):
    assert export(nn.Linear(3, 2).state_dict()) == 1 and "Only neural networks" in capsys.readouterr().err


def test_a_table_model_takes_its_own_columns_and_gives_its_own_labels(export):
    table = pd.DataFrame({"size": rng.normal(size=60).round(2), "colour": rng.choice(["red", "blue"], 60)})
    table.assign(kind=np.where(table["colour"] == "red", "yes", "no")).to_csv("table.csv", index=False)
    assert main(["train", "table.csv", "--target", "kind", "--epochs", "3", "--out", "run"]) == 0
    model = rv.load("run/model.safetensors")
    assert export(model) == 0
    for rows in (table[:1], table):
        columns = {name: rows[name].to_numpy() for name in rows}
        labels, probabilities = onnxruntime.InferenceSession("model.onnx").run(None, columns)
        assert list(labels) == list(model.predict(rows))
        np.testing.assert_allclose(probabilities, model.predict_proba(rows), atol=1e-5)

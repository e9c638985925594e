import json

import numpy as np
import pytest
import torch

import ranvier as rv
from ranvier import data
from ranvier.zoo import lenet5
from ranvier.zoo.lenet5 import LeNet5, Settings

SAMPLE = data.load("mnist-sample")


def test_the_1998_network_has_the_papers_counts():
    model = LeNet5()
    summary = rv.summary(model, (1, 32, 32))
    assert [(layer.name, layer.parameters, layer.connections) for layer in summary.layers] == [
        ("C1", 156, 122_304),
        ("S2", 12, 5_880),
        ("C3", 1_516, 151_600),
        ("S4", 32, 2_000),
        ("C5", 48_120, 48_120),
        ("F6", 10_164, 10_164),
        ("output", 0, 840),
    ]
    assert summary.connections == 340_908
    assert sum(parameter.numel() for parameter in model.parameters()) == 60_000


def test_the_modern_network_has_the_tutorials_count():
    assert rv.summary(LeNet5("modern"), (1, 28, 28)).parameters == 61_706


def test_each_map_of_c3_reads_only_the_maps_of_the_papers_table():
    layer = LeNet5().C3
    one_map_each = rv.tensor(np.eye(6, dtype=np.float32)[:, :, None, None] * np.ones((5, 5), np.float32))
    reads = layer(one_map_each).detach().numpy()[:, :, 0, 0] != 0
    assert ["".join(".X"[int(link)] for link in row) for row in reads] == [
        "X...XXX..XXXX.XX",
        "XX...XXX..XXXX.X",
        "XXX...XXX..X.XXX",
        ".XXX..XXXX..X.XX",
        "..XXX..XXXX.XX.X",
        "...XXX..XXXX.XXX",
    ]


def test_subsampling_sums_blocks_under_one_weight_and_bias():
    layer = lenet5.Subsampling(2)
    layer.load_state_dict({"weight": np.array([1.0, 2]), "bias": np.array([0.0, 5])})
    assert layer(rv.arange(8.0).reshape(1, 2, 2, 2)).flatten().tolist() == [6, 49]


def test_the_output_is_minus_the_squared_distance_to_ten_distinct_pictures():
    layer = LeNet5().output
    assert layer.centres.shape == (10, 84) and set(layer.centres.flatten().tolist()) == {-1, 1}
    distances = -layer(layer.centres).numpy()
    np.testing.assert_allclose(distances, torch.cdist(*[torch.tensor(np.array(layer.centres))] * 2) ** 2, atol=1e-3)
    assert distances[~np.eye(10, dtype=bool)].min() >= 32


def test_the_loss_is_the_papers():
    distances = np.array([[0.5, 3, 200], [90, 2, 1]], np.float32)
    expected = distances[[0, 1], [0, 0]] + np.log(np.exp(-2) + np.exp(-distances).sum(1))
    assert lenet5.rbf_loss(rv.tensor(-distances), rv.tensor([0, 0]), j=2).item() == pytest.approx(expected.mean())


def test_bytes_floats_and_either_size_of_image_give_the_same_scores():
    model, images = LeNet5("modern"), SAMPLE.test_images[:2]
    expected = rv.predict(model, images, compile=False)
    for same in (images / 255, images[:, 0], np.pad(images, [(0, 0), (0, 0), (2, 2), (2, 2)])):
        np.testing.assert_allclose(rv.predict(model, same, compile=False), expected, atol=1e-5)
    with pytest.raises(rv.ShapeError, match="28, 28"):
        rv.predict(model, images[:, :, :20])


@pytest.mark.parametrize("variant", ["1998", "modern"])
def test_a_short_run_learns_and_leaves_a_model_that_can_be_used(variant, tmp_path, capsys):
    metrics = lenet5.run(Settings(variant=variant, epochs=5, out=tmp_path))
    assert metrics["test_accuracy"] > 0.9

    result = json.loads((tmp_path / "result.json").read_text())
    assert (result["status"], result["metrics"], result["settings"]["variant"]) == ("finished", metrics, variant)
    assert len(result["history"]["val_accuracy"]) == 5

    model = rv.load(tmp_path / "model.safetensors")
    assert (rv.predict(model, SAMPLE.test_images).argmax(1) == SAMPLE.test_labels).mean() == metrics["test_accuracy"]

    report, printed = (tmp_path / "report.html").read_text(encoding="utf-8"), capsys.readouterr().out
    assert report.count("<img") == 4
    for text in (f"{metrics['test_accuracy']:.2%}", "99.05%", "122,304", "This is the sample"):
        assert text in report and text in printed

"""The small classifiers, and what all of them share."""

import json

import numpy as np
import pytest
from PIL import Image

import ranvier as rv
from ranvier import data
from ranvier.cli import main
from ranvier.zoo import mlp, zipcode

SAMPLE = data.load("mnist-sample")


@pytest.fixture(scope="module")
def mlp_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlp")
    mlp.run(mlp.Settings(data="mnist-sample", epochs=6, width=128, lr=0.01, out=folder))
    return folder


@pytest.fixture
def photos(tmp_path):
    """One of each digit, large, dark on light and off centre."""
    for digit in range(10):
        small = Image.fromarray(230 - SAMPLE.train_images[SAMPLE.train_labels == digit][1, 0] // 5 * 4)
        page = Image.new("L", (300, 200), 230)
        page.paste(small.resize((112, 112)), (15 * digit, 70))
        page.save(tmp_path / f"{digit}.png")
    return tmp_path


def right_answers(answers):
    return sum(path.endswith(f"{label}.png") for path, label, _ in answers)


def test_the_mlp_learns_and_is_shown_beside_the_published_figure(mlp_run):
    accuracy = json.loads((mlp_run / "result.json").read_text())["metrics"]["test_accuracy"]
    report = (mlp_run / "report.html").read_text(encoding="utf-8")
    assert accuracy > 0.9 and report.count("<img") == 4
    assert all(text in report for text in (f"{accuracy:.2%}", "98.40%", "3,800 images", "other data"))


def test_predict_reads_a_folder_of_photos_and_names_the_files_that_it_skips(mlp_run, photos, capsys):
    (photos / "notes.png").write_text("not a picture")
    assert main(["predict", str(mlp_run), str(photos)]) == 0
    printed = capsys.readouterr()
    answers = [line.split("\t") for line in printed.out.splitlines()]
    assert len(answers) == 10 and right_answers(answers) >= 8
    assert "notes.png: it is not an image" in printed.err

    assert main(["predict", str(mlp_run), str(photos / "notes.png")]) == 1
    assert "it is not an image" in capsys.readouterr().err


def test_a_saved_model_keeps_its_shape_and_the_names_of_its_classes(tmp_path):
    rv.save(mlp.MLP([5], ["coat", "bag"]), tmp_path / "model")
    model = rv.load(tmp_path / "model")
    assert (model.hidden, model.classes) == ((5,), ("coat", "bag"))


def test_the_zip_code_network_has_the_papers_counts_layer_by_layer():
    layers = rv.summary(zipcode.ZipCodeNet(), (1, 16, 16)).layers
    assert [(np.prod(layer.output_shape), layer.parameters, layer.connections) for layer in layers] == [
        (768, 1_068, 19_968),
        (192, 2_592, 38_592),
        (30, 5_790, 5_790),
        (10, 310, 310),
    ]


def test_the_zip_code_network_learns_from_as_many_digits_as_asked_and_reads_photos(photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("zipcode")
    metrics = zipcode.run(zipcode.Settings(data="mnist-sample", digits=3001, epochs=8, out=folder))
    assert (metrics["units"], metrics["connections"], metrics["parameters"]) == (1_256, 64_660, 9_760)
    assert metrics["test_accuracy"] > 0.85
    assert "3,001 images" in (folder / "report.html").read_text(encoding="utf-8")
    assert right_answers(rv.load(folder / "model.safetensors").classify(photos)[0]) >= 8


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("resnet --depth 21", "6n + 2"),
        ("mlp --width 0", "--width"),
        ("zipcode --digits 3", "--digits"),
        ("alexnet --variant full", "--variant"),
        ("alexnet --data cifar-10", "no folder called cifar-10"),
        ("autoencoder --noise 30", "--noise"),
        ("gan --epochs 0", "--epochs"),
    ],
)
def test_a_bad_flag_is_named_before_anything_is_written(words, named, tmp_path, capsys):
    assert main(["run", *words.split(), "--out", str(tmp_path / "run")]) == 1
    assert named in capsys.readouterr().err and not (tmp_path / "run").exists()

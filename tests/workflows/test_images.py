import csv
import gzip
import io
import json
import runpy
import shutil

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import ranvier as rv
from ranvier.cli import main
from ranvier.vision import models
from ranvier.vision.photos import read_photos
from ranvier.workflows.images import split_folder
from tests.manual import code_on

CLASSES = ["<script>", "=1+1", "[red] $x$"]
BRIEFLY = ["--size", "16", "--epochs", "8", "--batch-size", "12", "--validation", "0", "--test-share", "0.2"]


def write_classes(root, count, classes=CLASSES, seed=0):
    """Noise of several sizes, in which each class is brighter in a channel of its own."""
    rng = np.random.default_rng(seed)
    for name in classes:
        (root / name).mkdir(parents=True)
        for number in range(count):
            pixels = rng.integers(128, size=(*rng.integers(10, 30, 2), 3), dtype=np.uint8)
            pixels[..., CLASSES.index(name)] += 100
            Image.fromarray(pixels).save(root / name / f"{number}.png")
    return root


def command(*words):
    return main([str(word) for word in words])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = write_classes(tmp_path_factory.mktemp("photos"), 15)
    (root / CLASSES[0] / "broken.jpg").write_text("Not found")
    return root


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    assert command("train", data, "--out", out, *BRIEFLY) == 0
    return out


def assert_same_weights(model, other):
    weights = other.state_dict()
    for name, tensor in model.state_dict().items():
        assert rv.equal(tensor, weights[name]), name


def scripted(out, folder, monkeypatch):
    monkeypatch.chdir(folder)
    return runpy.run_path(str(out / "script.py"))["model"]


def test_a_folder_is_learnt_and_reported(trained):
    metrics = json.loads((trained / "result.json").read_text())["metrics"]
    assert metrics["test_accuracy"] == 1 and metrics["trivial_accuracy"] == pytest.approx(1 / 3)
    page = (trained / "report.html").read_text()
    assert "broken.jpg" in page and "&lt;script&gt;" in page and "<script>" not in page


def test_the_script_gives_the_same_weights(trained, tmp_path, monkeypatch):
    assert_same_weights(rv.load(trained / "model.safetensors"), scripted(trained, tmp_path, monkeypatch))


def test_a_run_that_was_cut_short_goes_on_to_the_same_weights_on_the_same_images(data, trained, tmp_path, capsys):
    data, out = shutil.copytree(data, tmp_path / "data"), tmp_path / "run"
    assert command("train", data, "--out", out, *BRIEFLY, "--time-limit", "0.001") == 0
    assert json.loads((out / "result.json").read_text())["status"] == "time limit"
    added = shutil.copy(data / CLASSES[0] / "0.png", data / CLASSES[0] / "new.png")
    assert command("train", data, "--out", out, "--resume") == 1 and "have changed" in capsys.readouterr().err
    added.unlink()
    (out / "script.py").write_text("# Edited")
    assert command("train", data, "--out", out, "--resume") == 0 and (out / "script.py").read_text() == "# Edited"
    assert_same_weights(rv.load(out / "model.safetensors"), rv.load(trained / "model.safetensors"))


def test_a_script_of_the_users_own_is_not_replaced(data, tmp_path):
    (tmp_path / "script.py").write_text("mine")
    assert command("train", data, "--out", tmp_path, *BRIEFLY) == 1 and (tmp_path / "script.py").read_text() == "mine"


def test_only_the_last_layer_learns_on_given_weights(data, tmp_path, monkeypatch):
    given, out = models.resnet18(), tmp_path / "run"
    rv.save(given.state_dict(), tmp_path / "weights")
    assert command("train", data, "--out", out, *BRIEFLY, "--weights", tmp_path / "weights") == 0
    assert json.loads((out / "result.json").read_text())["metrics"]["test_accuracy"] == 1
    model = rv.load(out / "model.safetensors")
    assert_same_weights(model.body.resnet, given)
    assert_same_weights(model, scripted(out, tmp_path, monkeypatch))


def test_predictions_come_in_order_as_text_and_onnx_agrees(data, trained, tmp_path, capsys):
    first = data / CLASSES[2] / "3.png"
    assert command("predict", trained, first, data) == 0
    printed = capsys.readouterr()
    header, *rows = csv.reader(io.StringIO(printed.out))
    assert header == ["path", "prediction", *(f"probability_{name}" for name in CLASSES)]
    assert [row[1] for row in rows] == [CLASSES[2]] + [CLASSES[0]] * 15 + ["'=1+1"] * 15 + [CLASSES[2]] * 15
    assert rows[0][0] == str(first) and "broken.jpg" in printed.err

    assert command("export", trained, "--onnx", tmp_path / "m.onnx") == 0
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    images = read_photos([row[0] for row in rows], 16, crop=False).images
    [probabilities] = session.run(["probabilities"], {"input": images})
    np.testing.assert_allclose(probabilities, np.array([row[2:] for row in rows], float), atol=1e-5)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == CLASSES


def test_a_file_of_predictions_is_replaced_only_on_request_and_only_by_a_whole_one(data, trained, tmp_path):
    (out := tmp_path / "out.csv").write_text("mine")
    assert command("predict", trained, data, "--out", out) == 1
    assert command("predict", trained, out, "--out", out, "--overwrite") == 1 and out.read_text() == "mine"
    assert command("predict", trained, data, "--out", out, "--overwrite") == 0
    assert len(out.read_text().splitlines()) == 46
    assert command("predict", trained, data / CLASSES[1], "--out", out := tmp_path / "out.tsv.gz") == 0
    assert gzip.decompress(out.read_bytes()).startswith(b"path\tprediction")


def test_a_folder_that_lacks_a_class_is_scored_by_the_saved_classes(trained, tmp_path, capsys):
    assert command("evaluate", trained, write_classes(tmp_path, 4, CLASSES[1:], seed=1)) == 0
    assert "This model     100.0%" in capsys.readouterr().out


def test_copies_of_an_image_stay_on_one_side_and_a_lone_image_is_trained_on(tmp_path):
    write_classes(tmp_path, 10, CLASSES[:2])
    for path in list(tmp_path.glob("*/*")):
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    parts = split_folder(write_classes(tmp_path, 1, CLASSES[2:]), 16)
    assert parts.copies() == 0 and np.bincount(parts.train.labels).tolist() == [14, 14, 1]
    assert len({*parts.train.paths, *parts.validation.paths, *parts.test.paths}) == 41


def test_the_users_own_split_is_kept_and_its_leaks_are_counted(tmp_path):
    write_classes(tmp_path / "train", 5)
    write_classes(tmp_path / "val", 2, CLASSES[1:], seed=1)
    shutil.copy(tmp_path / "train" / CLASSES[1] / "0.png", tmp_path / "val" / CLASSES[1] / "leak.png")
    shutil.copytree(tmp_path / "val" / CLASSES[1], tmp_path / "test")  # With no classes, as in a contest.
    parts = split_folder(tmp_path, 16, validation=0)
    assert (len(parts.train.paths), parts.test.labels.tolist(), parts.copies()) == (15, [1, 1, 1, 2, 2], 1)
    assert list(parts.skipped) == [str(tmp_path / "test")]


@pytest.mark.parametrize(
    ("count", "classes", "flags", "message"),
    [
        (3, CLASSES[:1], [], "only one class"),
        (1, CLASSES, [], "none to test on"),
        (0, CLASSES, [], "no image"),
        (3, [], [], "has no folders"),
        (3, CLASSES, ["--size", "9999"], "from 16 to 512"),
        (3, CLASSES, ["--weights", "nowhere"], "nowhere"),
    ],
)
def test_what_cannot_be_trained_is_refused_before_a_run_begins(tmp_path, capsys, count, classes, flags, message):
    assert command("train", write_classes(tmp_path, count, classes), "--out", tmp_path / "run", *flags) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_the_examples_in_the_manual_run(tmp_path, monkeypatch):
    (write_classes(tmp_path / "pets", 2) / CLASSES[0]).rename(tmp_path / "pets" / "cat")
    rv.save(models.resnet18().state_dict(), tmp_path / "weights")
    monkeypatch.setattr(models.Weights, "download", lambda _: tmp_path / "weights")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code_on("docs/images.md"), names)
    assert names["unlabelled"].images.shape == (2, 3, 32, 32) and names["model"].fc.out_features == 3

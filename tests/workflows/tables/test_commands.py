import csv
import json
import os
import re
import runpy
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ranvier as rv
from ranvier.classic import Perceptron
from ranvier.cli import main
from ranvier.data.tables import read_table
from ranvier.estimators import NeuralClassifier, NeuralRegressor, TableEncoder
from ranvier.workflows.tables import TableModel
from tests.manual import ROOT, code_on

ODD_NAME, ODD_LABELS = "=<script>alert(1)</script>", np.array(["=1+1", "[red]$x$<img src=x>"])
SHORT = "--layers 16 --epochs 6 --lr 0.02"


def customers(rows=500, seed=0):
    generator = np.random.default_rng(seed)
    x, kind = generator.normal(size=rows).round(4), generator.choice(["Zürich", "NA", "@home"], rows)
    score = 2 * x + (kind == "NA") + 0.3 * generator.normal(size=rows)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.integers(0, 300, rows), "D")
    columns = {"id": np.arange(rows), "day": day, "x": x, ODD_NAME: kind}
    return pd.DataFrame({**columns, "spend": score.round(3), "churn": ODD_LABELS[(score > 0.3).astype(int)]})


def ranvier(command):
    return main(shlex.split(command))


def metrics(folder):
    return json.loads(Path(folder, "result.json").read_text())["metrics"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    customers().to_csv(folder / "train.csv", index=False)
    customers(300, seed=1).to_csv(folder / "new.csv", index=False)
    for target, other in (("churn", "spend"), ("spend", "churn")):
        command = f"train {folder}/train.csv --target {target} --drop {other} {SHORT} --out {folder}/{target}"
        assert ranvier(command) == 0
    return folder


@pytest.fixture(autouse=True)
def in_a_copy(trained, tmp_path, monkeypatch, capsys):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    capsys.readouterr()


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr("ranvier.training.run.write_report", lambda *_: None)


def predicted(capsys, command):
    assert ranvier(f"predict {command}") == 0
    return pd.DataFrame(csv.DictReader(capsys.readouterr().out.splitlines()))


def test_a_run_learns_and_its_script_gives_the_same_model():
    assert metrics("churn")["test_accuracy"] > 0.85 > 0.6 > metrics("churn")["trivial_accuracy"]
    assert metrics("churn")["linear_accuracy"] > 0.85 and metrics("spend")["test_r2"] > 0.85
    scripted = runpy.run_path("churn/train.py")["model"]
    saved = rv.load("churn/model.safetensors")
    np.testing.assert_array_equal(scripted.predict_proba("new.csv"), saved.predict_proba("new.csv"))
    np.testing.assert_array_equal(saved.predict(customers(300, seed=1)), saved.predict("new.csv"))


def test_predictions_follow_the_rows_and_no_cell_is_a_formula(capsys):
    out, new = predicted(capsys, "churn new.csv"), customers(300, seed=1)
    assert list(out)[:7] == ["id", "day", "x", f"'{ODD_NAME}", "spend", "churn", "prediction"]
    assert out["x"].astype(float).tolist() == new["x"].tolist()
    assert (out["prediction"].str.lstrip("'") == new["churn"]).mean() > 0.85
    np.testing.assert_allclose(out.filter(like="probability_").astype(float).sum(axis=1), 1, atol=1e-5)
    assert not any(cell.startswith(("=", "@")) for cell in out.to_numpy().ravel())


def test_a_file_saved_in_another_way_and_streamed_gives_the_same_predictions(capsys, monkeypatch):
    usual = predicted(capsys, "spend new.csv")
    other = customers(300, seed=1).iloc[:, ::-1].rename(columns=str.upper).drop(columns="SPEND")
    Path("other.csv").write_text("Export\n\n" + other.to_csv(sep=";", decimal=",", date_format="%d/%m/%Y"), "utf-16")
    monkeypatch.setattr("ranvier.data.tables.files._CHUNK_CELLS", 0)
    monkeypatch.setattr("ranvier.data.tables.files._LEAST_CHUNK_ROWS", 70)
    streamed = predicted(capsys, "spend other.csv")
    np.testing.assert_allclose(streamed["prediction"].astype(float), usual["prediction"].astype(float), atol=1e-5)


def test_blanks_and_new_categories_get_finite_predictions(capsys):
    Path("odd.csv").write_text(f"prediction,day,x,{ODD_NAME}\nmine,,,Oslo\n")
    out = predicted(capsys, "spend odd.csv")
    assert np.isfinite(float(out["prediction"][0])) and out["prediction (input)"][0] == "mine"


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_hold_the_share_that_was_asked_for(coverage, capsys):
    out = predicted(capsys, f"spend new.csv --coverage {coverage}")[["spend", "lower", "upper"]].astype(float)
    assert out["spend"].between(out["lower"], out["upper"]).mean() == pytest.approx(coverage, abs=0.1)


def test_a_threshold_decides_in_predict_and_evaluate_alike(capsys):
    flags = "--threshold 0.95 --positive =1+1"
    out = predicted(capsys, f"churn new.csv {flags}")
    assert ((out["prediction"] == "'=1+1") == (out["probability_=1+1"].astype(float) >= 0.95)).all()
    assert ranvier(f"evaluate churn new.csv {flags} --json") == 0
    assert json.loads(capsys.readouterr().out)["accuracy"] == (out["prediction"] == out["churn"]).mean()


def test_a_class_that_training_lacked_counts_as_a_mistake(capsys):
    new = customers(100, seed=1)
    new.assign(churn=new["churn"].where(new["id"] < 50, "gone")).to_csv("three.csv", index=False)
    assert ranvier("evaluate churn three.csv") == 0
    shown = capsys.readouterr().out
    assert "'gone'" in shown and "[red]" in shown and re.search(r"This model +(4\d|50)\.0%", shown)


def test_output_never_replaces_a_file_unasked_or_with_half_a_result(capsys):
    Path("out.csv").write_text("mine")
    Path("bad.csv").write_text(Path("new.csv").read_text() + "1,2024-01-01,many,NA,1,a\n")
    assert ranvier("predict churn new.csv --out out.csv") == 1
    assert ranvier("predict churn bad.csv --out out.csv --overwrite") == 1
    assert "line 302: 'many'" in capsys.readouterr().err and Path("out.csv").read_text() == "mine"
    for name, separator in {"out.csv.gz": ",", "out.csv.bz2": ",", "out.tsv.xz": "\t"}.items():
        assert ranvier(f"predict churn new.csv --out {name}") == 0
        assert len(pd.read_csv(name, sep=separator)["prediction"]) == 300


def test_estimators_saved_from_python_predict_as_they_do_there(capsys):
    new, short = customers(300, seed=1), {"hidden_layers": (16,), "epochs": 2, "random_state": 0}
    x, numbers = new.drop(columns=["spend", "churn"]), new[["x", "spend"]]
    named = NeuralClassifier(**short).fit(x, new["spend"] > 0)
    unnamed = Perceptron().fit(numbers.to_numpy(), new["x"] > 0.5)
    several = NeuralRegressor(**short).fit(x, numbers)
    for name, model in {"named": named, "unnamed": unnamed, "several": several}.items():
        rv.save(model, name)
    chances = predicted(capsys, "named new.csv")["probability_True"].astype(float)
    np.testing.assert_allclose(chances, named.predict_proba(x)[:, 1], atol=1e-5)
    amounts = predicted(capsys, "several new.csv")["prediction_2"].astype(float)
    np.testing.assert_allclose(amounts, several.predict(x)[:, 1], atol=1e-5)
    for header in (True, False):
        numbers.to_csv("numbers.csv", index=False, header=header)
        assert predicted(capsys, "unnamed numbers.csv")["prediction"].tolist() == list(map(str, new["x"] > 0.5))
    numbers.assign(high=new["x"] > 0.5).to_csv("known.csv", index=False)
    assert ranvier("evaluate unnamed known.csv --target high --json") == 0
    assert json.loads(capsys.readouterr().out)["accuracy"] == 1


@pytest.mark.parametrize("model", ["perceptron", "delta-rule", "linear-machine", "svm"])
def test_classic_models_learn_and_give_calibrated_probabilities(model, no_pictures):
    assert ranvier(f"train train.csv --target churn --drop spend --model {model} --test new.csv --out run") == 0
    figures = metrics("run")
    assert figures["test_accuracy"] > 0.85 and figures["test_log_loss"] < 0.3
    guesses = rv.load("run/model.safetensors").predict("new.csv")
    assert (guesses == customers(300, seed=1)["churn"]).mean() == figures["test_accuracy"]


def test_folds_score_every_row_and_numbered_classes_come_back_as_numbers(no_pictures, capsys):
    rows = customers()
    rows.assign(churn=np.where(rows["id"] == 7, 5.0, rows["x"] > 0)).to_csv("coded.csv", index=False)
    assert ranvier("train coded.csv --target churn --model svm --folds 3 --out run") == 0
    assert "On 500 rows" in capsys.readouterr().out and metrics("run")["test_accuracy"] > 0.9
    assert runpy.run_path("run/train.py")["model"].classes_.tolist() == [0, 1, 5]


def test_class_numbers_too_large_for_an_integer_stay_apart():
    table = read_table(pd.DataFrame({"x": np.arange(20.0) % 2 + 0.5, "y": [1e19, 2e19] * 10}), "y")
    model = TableModel(Perceptron(), table.schema, TableEncoder()).fit(table.frame)
    assert model.predict(table.frame).astype(float).tolist() == table.frame["y"].tolist()


def test_an_encoder_is_not_taken_for_a_model(capsys):
    rv.save(TableEncoder().fit(customers()), "encoder")
    assert ranvier("predict encoder new.csv") == 1 and "holds a TableEncoder" in capsys.readouterr().err


def test_a_run_cut_by_its_time_limit_and_by_ctrl_c_resumes_to_the_same_model(no_pictures, monkeypatch, capsys):
    def status():
        return json.loads(Path("run/result.json").read_text())["status"]

    assert ranvier(f"train train.csv --target churn --drop spend {SHORT} --out run --time-limit 1e-9") == 0
    assert status() == "time limit"
    with monkeypatch.context() as patch:
        patch.setattr("ranvier.training.progress.Progress.epoch_ended", lambda *_: signal.raise_signal(signal.SIGINT))
        assert ranvier("train --out run --resume") == 130
    assert status() == "interrupted" and len(rv.load("run/model.safetensors").predict("new.csv")) == 300
    assert ranvier("train --out run --resume") == 0
    assert status() == "finished" and metrics("run") == metrics("churn")
    Path("run/checkpoint.safetensors").unlink()
    assert ranvier("train --out run --resume") == 1 and "is gone" in capsys.readouterr().err
    customers(seed=2).to_csv("train.csv", index=False)
    assert ranvier("train --out run --resume") == 1 and "has changed" in capsys.readouterr().err


def test_a_preview_explains_the_table_and_writes_nothing(capsys):
    customers().assign(total=lambda rows: rows["x"] + 3 * rows["spend"]).to_csv("sum.csv", index=False)
    assert ranvier("train sum.csv --target total --time day --preview") == 0
    shown = capsys.readouterr().out
    assert re.search(r"id +ignored", shown) and re.search(r"day +date", shown) and "'spend'" in shown
    assert "regression" in shown and "the latest" in shown and "give it away" in shown
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train train.csv", "'spend'"),
        ("train lost.csv --target y", "does not exist"),
        ("train train.csv --target churn --layers wide", "--layers must be"),
        ("train train.csv --target churn --type x=big", "'big'"),
        ("train train.csv --target churn --task regression", "=number"),
        ("train train.csv --target churn --time churn", "needs dates or numbers"),
        ("train train.csv --target churn --test train.csv", "training file"),
        ("train train.csv --target churn --model svm --layers 8", "left out"),
        ("train train.csv --target spend --model svm", "for classification"),
        ("train train.csv --target day", "holds dates"),
        ("train train.csv --target churn --out churn", "already holds a run"),
        ("predict new.csv churn", "new.csv"),
        ("predict churn new.csv --threshold 2", "from 0 to 1"),
        ("predict churn new.csv --coverage 0.5", "amount"),
        ("predict spend new.csv --out out.xlsx", "CSV"),
        ("evaluate churn new.csv --target x", "inputs"),
        ("evaluate churn new.csv --target spend", "knows the classes"),
        ("compare churn", "at least two"),
        ("compare churn lost", "no run in lost"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(command, message, capsys):
    before = set(Path().rglob("*"))
    assert ranvier(command) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and set(Path().rglob("*")) == before


def test_help_loads_no_heavy_library():
    script = (
        "import sys; from ranvier.cli import main;"
        "[main([command, '--help']) for command in ('train', 'predict', 'evaluate', 'compare')];"
        "sys.exit(bool({'pandas', 'sklearn', 'llvmlite', 'matplotlib'} & set(sys.modules)))"
    )
    assert (
        "--target" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    )


def test_the_pages_draw_in_a_browser_with_labels_as_text_and_no_requests(capsys):
    from playwright.sync_api import sync_playwright

    assert ranvier("compare churn spend") == 0
    differences = capsys.readouterr().out.partition("Settings that differ")[2]
    assert "target" in differences and "layers" not in differences
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if browser is None and os.environ.get("CI") != "true":
        pytest.skip("Chromium is not installed.")
    expected = {
        "churn/report.html": ["Linear model", "Confusion matrix", "Calibration", "importance", ODD_NAME, *ODD_LABELS],
        "spend/report.html": ["Always the mean", "Residuals", "Worst mistakes", "intervals held"],
        "comparison.html": ["Learning curves", "different rows"],
    }
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=browser)
        page, events = chromium.new_page(viewport={"width": 400, "height": 800}), []
        page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        for name, texts in expected.items():
            page.goto(Path(name).absolute().as_uri())
            assert [text for text in texts if text not in page.inner_text("body")] == []
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 300)")
            assert page.locator("img").count() == page.locator("figure").count() > 0 == page.locator("script").count()
            assert page.evaluate("document.documentElement.scrollWidth") <= 400
        assert events == [Path(name).absolute().as_uri() for name in expected]


def test_the_manual_runs(no_pictures):
    manual = (ROOT / "docs/own-data.md").read_text(encoding="utf-8")
    customers(200).to_csv("customers.csv", index=False)
    for line in re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)[0].splitlines():
        assert ranvier(line.removeprefix("ranvier ")) == 0
    names = {}
    exec(code_on("docs/own-data.md"), names)
    assert (names["labels"] == customers(300, seed=1)["churn"]).mean() > 0.85 and Path("report.html").exists()

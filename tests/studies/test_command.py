import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ranvier import studies
from ranvier.cli import main

QUICK = ["study", "likelihood", "--seeds", "1"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_list_names_every_file_of_a_study(capsys):
    assert main(["study"]) == 0
    listed = re.findall(r"^  (\S+)", capsys.readouterr().out, re.MULTILINE)
    files = [path.stem.replace("_", "-") for path in Path(studies.__file__).parent.glob("[a-z]*.py")]
    assert sorted(listed) == sorted([*files, "all"])


def test_reading_a_studys_settings_loads_no_slow_library():
    script = (
        "import sys; from ranvier import studies; [studies.load(name) for name in studies.STUDIES];"
        "print(*{'matplotlib', 'sklearn', 'numba'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "\n"


def test_the_flags_are_the_functions_arguments(capsys):
    assert main(["study", "batch-norm", "--help"]) == 0
    shown = capsys.readouterr().out
    for text in ("higher learning rates?", "--depth", "Hidden layers.", "The first seed.", "--out", "The folder"):
        assert text in shown


def test_a_study_prints_its_finding_and_fills_a_folder_that_is_never_overwritten(capsys):
    assert main([*QUICK, "--absolute", "--out", "mine"]) == 0
    assert "Does not hold: For Gaussian data" in capsys.readouterr().out
    record, page = json.loads(Path("mine/result.json").read_text()), Path("mine/report.html").read_bytes()
    assert record["settings"] == {"examples": 40, "absolute": True, "seeds": 1, "seed": 0}
    assert not record["claims"][0]["holds"] and record["metrics"]["Largest gap"]["Bernoulli"] > 0.1
    assert b"data:image/png" in page and b"--examples 40 --absolute --seeds 1 --seed 0" in page

    assert main([*QUICK, "--out", "mine"]) == 1
    assert "already holds" in capsys.readouterr().err and Path("mine/report.html").read_bytes() == page


def test_all_links_each_study_from_one_page_and_keeps_those_done_before_ctrl_c(monkeypatch):
    def interrupt(**_):
        raise KeyboardInterrupt

    monkeypatch.setattr(studies, "STUDIES", dict.fromkeys(["likelihood", "svm-margin", "depth"], ""))
    monkeypatch.setattr(studies.load("depth"), "run", interrupt)
    assert main(["study", "all", "--seed", "2"]) == 130
    page = Path("runs/study-all-1/report.html").read_text(encoding="utf-8")
    assert (
        set(re.findall(r'href="#(.*?)"', page)) == set(re.findall(r' id="(.*?)"', page)) > {"likelihood", "svm-margin"}
    )
    record = json.loads(Path("runs/study-all-1/result.json").read_text())
    assert record["status"] == "unfinished" and list(record["metrics"]) == ["likelihood", "svm-margin"]
    assert record["studies"]["svm-margin"]["settings"]["seed"] == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["batchnorm"], "ranvier study batch-norm"),
        (["batch-norm", "--depth", "0"], "depth must be a whole number from 1 to 100"),
        (["batch-norm", "--epochs", "2.5"], "whole number"),
        (["batch-norm", "--highest", "nan"], "highest must be a number"),
        (["initialisation", "--activation", "step"], "tanh"),
        (["all", "--seed", "-1"], "seed must be"),
    ],
)
def test_a_mistake_gets_a_short_message_and_leaves_no_folder(arguments, message, capsys, tmp_path):
    assert main(["study", *arguments]) in (1, 2)
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())

"""Real MPI ranks on this host."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ranvier as rv

SCRIPT = Path(__file__).with_name("ranks_script.py")


def launch(count, *arguments):
    launcher = [Path(sys.executable).with_name("mpiexec"), "-n", str(count)] if count > 1 else []
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_THREADS")}
    command = [*launcher, sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, env=environment)


def succeed(count, *arguments):
    done = launch(count, *arguments)
    assert done.returncode == 0, done.stderr
    return done


def assert_close(ours, expected, tolerance, label=""):
    assert ours.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(ours[name], expected[name], rtol=0, atol=tolerance, err_msg=f"{label} {name}")


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    succeed(1, SCRIPT, "agree", folder)
    return rv.load(folder / "1-0")


@pytest.mark.parametrize("count", [2, 3])
def test_ranks_give_the_weights_and_history_of_one_process(count, alone, tmp_path):
    succeed(count, SCRIPT, "agree", tmp_path)
    first, *others = (rv.load(tmp_path / f"{count}-{rank}") for rank in range(count))
    assert first.pop("threads") <= max(1, os.cpu_count() // count)
    for case in first:
        if case not in ("batch norm", "time limit"):
            assert_close(first[case], alone[case], 1e-5, case)
        for other in others:
            assert_close(other[case], first[case], 0, case)
    assert abs(first["batch norm"]["2.running_mean"]).max() > 0.01


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    succeed(2, SCRIPT, "fine", folder)
    return rv.load(folder / "result")


@pytest.mark.parametrize("trouble", ["raises", "SIGKILL", "SIGINT"])
def test_trouble_on_one_rank_ends_the_job_which_resumes_to_the_same_bits(trouble, unbroken, tmp_path):
    done = launch(2, SCRIPT, trouble, tmp_path)
    assert done.returncode and not (tmp_path / "result").exists()
    assert ("a mistake in a callback" in done.stderr) == (trouble == "raises")
    assert rv.load(tmp_path / "checkpoint")["place"]["epoch"] >= (2 if trouble == "SIGINT" else 1)
    succeed(2, SCRIPT, "fine", tmp_path)
    assert_close(rv.load(tmp_path / "result"), unbroken, 0)


def test_ranks_that_were_given_different_data_are_refused(tmp_path):
    done = launch(2, SCRIPT, "differs", tmp_path)
    assert done.returncode and "the same data" in done.stderr


def test_a_command_leaves_one_run_and_prints_its_result_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = ["-m", "ranvier.cli", "run", "lenet5", "--variant", "modern", "--epochs", "2"]
    succeed(2, *command, "--time-limit", "0.001")
    done = succeed(2, *command, "--resume")
    assert done.stdout.count("report.html are in runs") == done.stderr.count("Resuming") == 1
    [result] = (json.loads(path.read_text()) for path in tmp_path.glob("runs/*/result.json"))
    assert result["status"] == "finished" and result["metrics"]["test_accuracy"] > 0.85


def test_a_table_trains_on_two_ranks_as_on_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).normal(size=(400, 2))
    np.savetxt("table.csv", np.c_[x, x @ [1, 2]], delimiter=",", header="a,b,sum", comments="")
    for count in (1, 2):
        succeed(count, "-m", "ranvier.cli", "train", "table.csv", "--target", "sum", "--out", str(count))
    alone, together = (json.loads(Path(name, "result.json").read_text())["metrics"] for name in "12")
    assert together["test_r2"] == pytest.approx(alone["test_r2"], abs=0.01) and together["test_r2"] > 0.9


def test_a_rank_that_exits_does_not_leave_the_others_waiting(tmp_path):
    done = launch(2, SCRIPT, "exits", tmp_path)
    assert done.returncode and "Rank 1 exited: 3" in done.stderr

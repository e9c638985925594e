import json
import signal
import subprocess
import sys

import pytest

import ranvier as rv
from ranvier.cli import main
from ranvier.zoo import SYSTEMS
from tests.training.problems import assert_same_bits, weights_of

SHORT = ["run", "lenet5", "--variant", "modern", "--epochs", "2", "--seed", "3"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("arguments", "expected"), [(["--help"], "classic system"), (["run"], "lenet5")])
def test_help_and_the_list_of_systems_load_no_layer_compiler_or_plot(arguments, expected):
    script = (
        f"import sys; from ranvier.cli import main; code = main({arguments});"
        "sys.exit(code or bool({'ranvier.nn', 'llvmlite', 'matplotlib', 'sklearn'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0 and expected in done.stdout


def test_help_on_the_systems_and_tools_loads_no_slow_library():
    # The others decorate functions with a compiler, and so load it.
    systems = [name for name in SYSTEMS if name not in ("alphago-zero", "dqn", "lstm")]
    commands = [*(["run", name] for name in systems), ["dream"], ["export"], ["compare"], ["predict"]]
    script = (
        f"import sys; from ranvier.cli import main; codes = [main([*words, '--help']) for words in {commands}];"
        "slow = {'llvmlite', 'matplotlib', 'pandas', 'scipy', 'sklearn', 'onnx', 'gymnasium'} & set(sys.modules);"
        "sys.exit(str(slow) if slow else max(codes))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("failure", "message"), [(KeyError("lost"), "KeyError: 'lost'"), (MemoryError(), "memory")])
def test_an_unforeseen_failure_is_short_in_a_terminal(failure, message, monkeypatch, capsys):
    def fail(_):
        raise failure

    monkeypatch.setattr("ranvier.cli.run.main", fail)
    monkeypatch.setattr(sys, "argv", ["ranvier", "run"])
    assert main() == 1 and message in capsys.readouterr().err
    if not isinstance(failure, MemoryError):
        with pytest.raises(KeyError):
            main(["run"])


def test_a_systems_flags_come_from_its_settings(capsys):
    assert main(["run", "lenet5", "--help"]) == 0
    shown = capsys.readouterr().out
    for text in ("--data", "--variant", "--out", "--seed", "--time-limit", "--resume", "fashion-mnist", "Passes over"):
        assert text in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "lenet"], "ranvier run lenet5"),
        (["run", "[/red]"], "[/red]"),
        (["walk"], "walk"),
        (["run", "lenet5", "--data", "[/red]"], "[/red]"),
        (["run", "lenet5", "--epoch", "3"], "--epoch"),
        (["run", "lenet5", "--epochs", "many"], "many"),
        (["run", "lenet5", "--epochs", "2.5"], "whole number"),
        (["run", "lenet5", "--epochs", "0"], "--epochs must be 1 or more"),
        (["run", "lenet5", "--lr", "nan"], "--lr must be above 0"),
        (["run", "lenet5", "--time-limit", "-1"], "--time-limit must be"),
        (["run", "lstm", "--seed", "-1"], "--seed must be 0 or more"),
        (["export", "m", "--onnx", "m.safetensors", "--overwrite"], "taken for a saved model"),
        (["export", "m", "--onnx", "m.onnx", "--shape", "0"], "--shape takes sizes"),
        (["run", "lenet5", "--resume"], "no lenet5 run"),
    ],
)
def test_a_mistake_gets_a_short_message_a_failing_code_and_no_folder(arguments, message, capsys, tmp_path):
    assert main(arguments) in (1, 2)
    error = capsys.readouterr().err
    assert message in error and len(error.splitlines()) < 8
    assert not list(tmp_path.iterdir())


def test_a_run_cut_by_its_time_limit_and_by_ctrl_c_resumes_to_the_same_model(tmp_path, monkeypatch, capsys):
    def status():
        return json.loads((folder / "result.json").read_text())["status"]

    folder = tmp_path / "runs" / "lenet5-1"
    assert main([*SHORT, "--time-limit", "1e-9"]) == 0
    assert status() == "time limit" and (folder / "report.html").exists()
    after_one_step = weights_of(rv.load(folder / "model.safetensors"))

    with monkeypatch.context() as patch:
        patch.setattr("ranvier.training.progress.Progress.epoch_ended", lambda *_: signal.raise_signal(signal.SIGINT))
        assert main(["run", "lenet5", "--resume"]) == 130
    assert status() == "interrupted" and "--resume" in capsys.readouterr().err
    assert (weights_of(rv.load(folder / "model.safetensors"))["C1.weight"] != after_one_step["C1.weight"]).all()

    assert main(["run", "lenet5", "--out", str(folder), "--resume"]) == 0
    assert status() == "finished"
    assert main([*SHORT, "--out", "whole"]) == 0
    assert_same_bits(*(weights_of(rv.load(path / "model.safetensors")) for path in (folder, tmp_path / "whole")))

    assert main([*SHORT, "--out", "whole"]) == 1
    assert "already holds a run" in capsys.readouterr().err

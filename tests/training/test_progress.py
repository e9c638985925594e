import builtins
import time

import pytest

import ranvier as rv
from tests.training.problems import column, constant, sgd


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)


def train(**options):
    options = {"epochs": 3, "metrics": {"[red]e": "mae"}} | options
    rv.fit(constant(), column(1), column(2), optimizer=sgd(0), compile=False, **options)


def test_a_log_gets_one_plain_line_an_epoch_on_standard_error(capsys):
    train()
    out, err = capsys.readouterr()
    assert not out
    assert [line.split("  ")[:3] for line in err.split("\n")[:-1]] == [
        [f"epoch {epoch}/3", "loss 4", "[red]e 2"] for epoch in (1, 2, 3)
    ]


def test_very_many_epochs_get_few_lines_of_which_the_last_epoch_has_one(capsys):
    train(epochs=503)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) < 100 and lines[-1].startswith("epoch 503/503")


def test_a_terminal_gets_a_bar_and_its_cursor_back(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    train()
    err = capsys.readouterr().err
    assert "━" in err and "epoch 3/3  loss 4  [red]e 2" in err
    assert err.rindex("\x1b[?25h") > err.rindex("\x1b[?25l")


def test_a_notebook_gets_a_rewritten_line_on_standard_output(capsys, monkeypatch):
    monkeypatch.setattr(builtins, "get_ipython", type("ZMQInteractiveShell", (), {}), raising=False)
    train()
    out, err = capsys.readouterr()
    assert not err and "\r" in out and "\x1b" not in out and "epoch 3/3  loss 4" in out


def test_progress_can_be_turned_off(capsys):
    train(progress=False)
    assert capsys.readouterr() == ("", "")


def test_a_long_run_says_once_how_long_the_rest_will_take(capsys, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    train(epochs=61, callbacks=lambda _: clock.append(clock.pop() + 10))
    told = [line for line in capsys.readouterr().err.splitlines() if "pace" in line]
    assert told == ["At this pace, training will take about 10 minutes more."]

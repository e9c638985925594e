import json
import signal
from dataclasses import dataclass

import pytest

import ranvier as rv
from ranvier import nn
from ranvier.report import RunFolderError, RunSettings
from ranvier.report.comparison import Comparison
from ranvier.training import Run


@dataclass(frozen=True, kw_only=True)
class Settings(RunSettings):
    epochs: int = 3

    def __post_init__(self):
        self.require("epochs", self.epochs >= 1, "1 or more")


class Counter:
    """A learner whose one weight is the number of epochs that it has done."""

    epochs, done, loss = 3, 0, 0.0

    def __init__(self, on_resuming=lambda: None):
        self.model, self.on_resuming = nn.PReLU(init=0), on_resuming

    def advance(self, poll):
        self.load(self.done + 1)
        return {"epoch": self.done}

    def load(self, done):
        self.done = done
        self.model.weight.data.fill_(done)

    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.on_resuming()
        self.load(state["done"])


def practise(folder, learner=None, **settings):
    this, learner = Run("counter", Settings(out=folder, **settings)), learner or Counter()
    this.folder.record("finished", history=this.practise(learner, learner.model), metrics={})
    return this


def weight_in(folder):
    return rv.load(folder / "model.safetensors").weight.item()


def edit(folder, **entries):
    path = folder / "result.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | entries))


def test_ctrl_c_while_resuming_keeps_the_trained_model_and_its_history(tmp_path):
    practise(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        practise(tmp_path, Counter(lambda: signal.raise_signal(signal.SIGINT)), resume=True)
    assert weight_in(tmp_path) == 3
    assert json.loads((tmp_path / "result.json").read_text())["history"] == {"epoch": [1, 2, 3]}


def test_a_finished_run_without_its_checkpoint_is_not_begun_again(tmp_path):
    practise(tmp_path).folder.checkpoint.unlink()
    with pytest.raises(RunFolderError, match="replace the trained model"):
        practise(tmp_path, resume=True, time_limit=1e-9)
    assert weight_in(tmp_path) == 3


def test_a_checkpoint_that_holds_something_else_is_named(tmp_path):
    rv.save([1], practise(tmp_path).folder.checkpoint)
    with pytest.raises(rv.io.FormatError, match=r"checkpoint\.safetensors"):
        practise(tmp_path, resume=True)
    assert weight_in(tmp_path) == 3


def test_a_flag_that_is_newer_than_the_run_takes_its_default(tmp_path):
    practise(tmp_path)
    edit(tmp_path, settings={"seed": 5})
    assert practise(tmp_path, resume=True).settings == Settings(out=tmp_path, resume=True, seed=5)


@pytest.mark.parametrize("settings", [{"epochs": "three"}, [1], None])
def test_a_record_with_settings_of_the_wrong_type_is_damaged(settings, tmp_path):
    practise(tmp_path)
    edit(tmp_path, settings=settings)
    with pytest.raises(RunFolderError, match="damaged"):
        practise(tmp_path, resume=True)


@pytest.mark.parametrize("history", [[1], {"loss": 3}, {"loss": ["high"]}])
def test_a_record_with_a_history_of_the_wrong_type_cannot_be_compared(history, tmp_path):
    runs = [practise(tmp_path / name).folder.path for name in "ab"]
    edit(runs[0], history=history)
    with pytest.raises(RunFolderError, match="damaged"):
        Comparison(runs)

import json
import math

import numpy as np
import pytest
import torch

import ranvier as rv
from ranvier.cli import main
from ranvier.zoo import lstm
from ranvier.zoo.lstm import CharacterModel, Passages, Settings

SMALL = {"hidden": 32, "steps": 16, "batch_size": 8, "epochs": 4, "lr": 0.02}


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    """Lines such as "b<=>B". Only a memory of four characters can tell the last from the first."""
    path = tmp_path_factory.mktemp("text") / "lines.txt"
    letters = np.random.default_rng(0).choice(list("abcé"), 3000)
    path.write_text("".join(f"{letter}<=>{letter.upper()}\n" for letter in letters), encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def trained(text, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    lstm.run(Settings(text=text, out=out, **SMALL))
    return out


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr(lstm, "pictures", lambda *_: [])
    monkeypatch.setattr(lstm.Run, "report", lambda *_: None)


def test_a_short_run_learns_what_needs_a_memory(trained):
    # One free choice of four in each six characters. With no memory there would be two.
    loss = json.loads((trained / "result.json").read_text())["metrics"]["test_loss"]
    assert 0.99 * math.log(4) / 6 < loss < 1.2 * math.log(4) / 6
    report = (trained / "report.html").read_text(encoding="utf-8")
    assert f"{loss:.3f}" in report and "a&lt;=&gt;A" in report and report.count("<img") == 2
    assert "nanoGPT" not in report


def test_the_plain_network_learns_too(text, tmp_path, no_report):
    metrics = lstm.run(Settings(text=text, out=tmp_path, cell="rnn", **SMALL))
    assert metrics["test_loss"] < 0.5  # Counting characters gives 1.9.
    assert isinstance(rv.load(tmp_path / "model.safetensors").recurrent, rv.nn.RNN)


def test_a_resumed_run_ends_with_the_same_weights(text, trained, tmp_path, no_report):
    lstm.run(Settings(text=text, out=tmp_path, time_limit=1e-6, **SMALL))
    lstm.run(Settings(out=tmp_path, resume=True))
    assert (tmp_path / "model.safetensors").read_bytes()[-4000:] == (trained / "model.safetensors").read_bytes()[-4000:]


def test_the_saved_model_continues_a_prompt(trained, capsys):
    assert main(["predict", str(trained), "a<=>A\ne\u0301<=", "--length", "2", "--temperature", "0"]) == 0
    assert capsys.readouterr().out.endswith("<=>É\n")
    assert main(["predict", str(trained), "z"]) == 1
    assert "had no 'z'" in capsys.readouterr().err


def test_samples_follow_the_seed_and_the_models_odds():
    model, odds = CharacterModel("abc", hidden=4), np.array([0.7, 0.2, 0.1])
    model.output.load_state_dict({"weight": np.zeros((3, 4)), "bias": np.log(odds)})
    for temperature in (1, 2):
        sample, wanted = model.sample("a", 1500, temperature, seed=0), odds ** (1 / temperature)
        np.testing.assert_allclose([sample.count(c) / 1500 for c in "abc"], wanted / wanted.sum(), atol=0.04)
    assert model.sample(length=40, seed=1) == model.sample(length=40, seed=1) != model.sample(length=40, seed=2)


def test_surprise_carries_the_state_as_one_pass_in_pytorch_does():
    model = CharacterModel("abc", hidden=8, layers=2, dropout=0.5)
    text = "".join(np.random.default_rng(0).choice(list("abc"), 200))
    peer = torch.nn.ModuleDict(
        {"embedding": torch.nn.Embedding(3, 64), "recurrent": torch.nn.LSTM(64, 8, 2), "output": torch.nn.Linear(8, 3)}
    )
    peer.load_state_dict({name: torch.tensor(np.array(value)) for name, value in model.state_dict().items()})

    def expected(text):
        codes = torch.tensor(["abc".index(character) for character in text])
        scores = peer.output(peer.recurrent(peer.embedding(codes[:-1]))[0])
        return torch.nn.functional.cross_entropy(scores, codes[1:], reduction="none").detach().numpy()

    np.testing.assert_allclose(model.surprise(text), expected(text), atol=1e-5)
    np.testing.assert_allclose(model.surprise(text, 2), [*expected(text[:129]), *expected(text[128:])], atol=1e-5)
    assert model.training


def test_an_epoch_reads_no_character_twice_and_the_next_is_cut_elsewhere():
    passages, cuts = Passages(np.arange(1010), steps=10, batch_size=4), set()
    for _ in range(5):
        inputs, targets = map(np.concatenate, zip(*passages))
        assert (targets == inputs + 1).all() and len(np.unique(inputs)) == inputs.size == 1000
        cuts.add(inputs.min())
    assert len(cuts) > 1


def test_the_test_is_the_last_tenth_and_no_part_overlaps():
    text = "".join(map(chr, range(3000)))
    assert "".join(lstm.split(text)) == text and lstm.split(text)[2] == text[2700:]


def test_a_short_text_is_refused_before_a_folder_is_made(tmp_path):
    (tmp_path / "short.txt").write_text("To be.")
    with pytest.raises(ValueError, match="6 characters"):
        lstm.run(Settings(text=tmp_path / "short.txt", out=tmp_path / "run"))
    assert not (tmp_path / "run").exists()


def test_a_sample_cannot_command_the_terminal(capsys):
    rv.manual_seed(0)
    lstm.use(CharacterModel("\x1b", hidden=4), length=2)
    assert capsys.readouterr().out == "\\x1b\\x1b\n"

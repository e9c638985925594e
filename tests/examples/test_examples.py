"""Each example learns, as written and under PyTorch with only its imports changed."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(params=["ranvier", "torch"])
def run(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name):
        path = EXAMPLES / f"{name}.py"
        source = re.sub(r"^(import|from) ranvier\b", rf"\1 {request.param}", path.read_text(), flags=re.MULTILINE)
        variables = {"__name__": "__main__"}
        exec(compile(source, path, "exec"), variables)
        assert variables["rv"].__name__ == request.param
        return SimpleNamespace(**variables)

    return run


def test_the_digit_classifier_learns_and_resumes_its_schedule(run):
    script = run("digit_classifier")
    assert script.accuracy > 0.95
    assert script.parts["optimizer"].param_groups[0]["lr"] == pytest.approx(0.01 * 0.5**3)


def test_the_gan_learns_the_place_and_shape_of_its_data(run):
    script = run("gan")
    drawn, wanted = script.drawn.numpy(), script.wanted.numpy()
    np.testing.assert_allclose(drawn.mean(0), wanted.mean(0), atol=0.2)
    np.testing.assert_allclose(np.cov(drawn.T), np.cov(wanted.T), atol=0.25)


def test_the_character_model_remembers_how_a_sentence_began(run):
    script = run("character_model")
    assert script.test_loss < 0.3
    for animal in script.ANIMALS:
        assert script.continued(f". {animal} hears ", 4, temperature=0.1).endswith(f" {animal}.")


def test_the_policy_finds_a_short_way(run):
    # The shortest way takes 6 moves; a random walk, cut off at 30, takes about 26.
    assert np.mean(run("policy_gradient").lengths[-20:]) < 8


def test_raw_tensors_tell_the_spirals_apart(run):
    assert run("raw_tensors").accuracy > 0.95

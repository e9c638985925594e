import json
import os

import numpy as np
import pytest

import ranvier as rv
from ranvier.classic import Word2Vec, WordVectors
from ranvier.classic.embeddings.trainer import Trainer
from ranvier.cli import main

SMALL = ["--vector-size", "20", "--epochs", "3"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("word2vec"), np.random.default_rng(0)
    topics = [["cat", "dog", "cow"], ["red", "green", "blue"]]
    (folder / "text").write_text("\n".join(" ".join(random.choice(topics[n % 2], 8)).title() + "." for n in range(400)))
    (folder / "pairs").write_text("word,other,rating\ncat,dog,9\ncat,red,1\nyak,cow,8\n")
    options = ["--out", str(folder / "run"), "--similarities", str(folder / "pairs")]
    assert main(["word2vec", str(folder / "text"), *SMALL, *options]) == 0
    return folder


@pytest.fixture(autouse=True)
def _inside(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    capsys.readouterr()


def test_a_run_leaves_its_model_vectors_figures_and_report(folder):
    result = json.loads((folder / "run/result.json").read_text())
    assert result["status"] == "finished" and len(result["history"]["loss"]) == 3
    assert result["metrics"]["vocabulary"] == 6 and result["metrics"]["similarity_spearman"] == pytest.approx(1)
    assert (
        WordVectors.load_word2vec_format("run/vectors.bin").vectors == rv.load("run/model.safetensors").wv.vectors
    ).all()
    assert (folder / "run/report.html").read_text().count("data:image/png") == 2


@pytest.mark.parametrize("source", ["run", "run/model.safetensors", "run/vectors.bin"])
def test_saved_vectors_answer_questions(source, capsys):
    assert main(["word2vec", "similar", source, "Cat", "--top", "2"]) == 0
    assert sorted(capsys.readouterr().out.split()[-4::2]) == ["cow", "dog"]
    assert main(["word2vec", "analogy", source, "cat", "red", "dog", "--top", "1"]) == 0
    assert capsys.readouterr().out.split()[-2] in ("green", "blue")
    assert main(["word2vec", "evaluate", source, "--similarities", "pairs"]) == 0
    assert capsys.readouterr().out.split()[-3:] == ["2", "1", "1.000"]
    assert main(["word2vec", "similar", source, "gren"]) == 1
    assert "Did you mean 'green'" in capsys.readouterr().err


def test_predict_and_evaluate_take_a_trained_model(capsys):
    assert main(["predict", "run", "cat", "--top", "2"]) == 0
    assert sorted(capsys.readouterr().out.split()[-4::2]) == ["cow", "dog"]
    assert main(["evaluate", "run", "--similarities", "pairs"]) == 0
    assert capsys.readouterr().out.split()[-3:] == ["2", "1", "1.000"]
    rv.save(Word2Vec(), "untrained")
    for command, message in [
        ("predict run", "Name a word"),
        ("predict untrained cat", "not a trained"),
        ("evaluate untrained --similarities pairs", "not a trained"),
    ]:
        assert main(command.split()) == 1 and message in capsys.readouterr().err


def test_vectors_may_come_through_a_pipe(capsys):
    reading, writing = os.pipe()
    os.write(writing, b"apple 1 0\npear 1 1\n")
    os.close(writing)
    assert main(["word2vec", "similar", f"/dev/fd/{reading}", "apple"]) == 0
    os.close(reading)
    assert capsys.readouterr().out.split()[-2:] == ["pear", "0.707"]


@pytest.mark.parametrize("command", [["convert", "run", "v.txt"], ["map", "run", "cat", "red", "--out", "m.svg"]])
def test_files_are_written_but_never_overwritten(folder, command):
    assert main(["word2vec", *command]) == 0 and (folder / command[-1]).stat().st_size
    assert main(["word2vec", *command]) == 1


@pytest.mark.parametrize("fault", [["missing"], ["pairs"], ["text", "--analogies", "text"], ["text", "--window", "0"]])
def test_bad_input_leaves_no_folder(folder, fault):
    assert main(["word2vec", *fault, "--out", "bad"]) == 1
    assert not (folder / "bad").exists()


def test_an_interrupted_run_is_saved_and_resumes(folder, monkeypatch, capsys):
    run_epoch = Trainer.run_epoch

    def interrupted(trainer, *arguments):
        if trainer.model.place.epoch == 1:
            raise KeyboardInterrupt
        return run_epoch(trainer, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "run_epoch", interrupted)
        assert main(["word2vec", "text", *SMALL, "--out", "cut"]) == 130
    assert "--resume" in capsys.readouterr().err
    before = rv.load("cut/model.safetensors").history["loss"]
    assert main(["word2vec", "--out", "cut", "--resume"]) == 0
    after = rv.load("cut/model.safetensors").history["loss"]
    assert (len(before), len(after), after[0]) == (1, 3, before[0])

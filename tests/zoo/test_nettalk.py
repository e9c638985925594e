import json

import numpy as np
import pytest

import ranvier as rv
from ranvier.cli import main
from ranvier.data import DataError, pronunciations
from ranvier.data.pronunciations import Word
from ranvier.zoo import nettalk
from ranvier.zoo.nettalk import SYMBOLS, NETtalk, Settings
from ranvier.zoo.phonetics import ARTICULATION, FEATURES, PHONEMES, in_ipa


def entry(word):
    """In this made-up language a c is soft before an i, a last e is silent, and the first vowel is stressed."""
    sounds = {"a": "@", "i": "I", "e": "E", "c": "k"}
    phonemes = "".join("s" if word[n : n + 2] == "ci" else sounds.get(c, c) for n, c in enumerate(word))
    return f"{word}\t{phonemes[:-1]}-\t>1>0<<\t0\n"


@pytest.fixture(autouse=True)
def corpus(tmp_path, monkeypatch):
    rng, folder = np.random.default_rng(0), tmp_path / "nettalk"
    choices = ["bcdmpst", "aeio", "bcdmpst", "aeio", "bdmpst", "e"]
    words = list(dict.fromkeys(map("".join, zip(*(rng.choice(list(letters), 4000) for letters in choices)))))
    folder.mkdir()
    (folder / "nettalk.data").write_text("A title\n\n---\n\n" + "".join(map(entry, words)))
    (folder / "nettalk.list").write_text(f"Note (by someone):\n\n({' '.join(words[:300]).upper()})\n")
    monkeypatch.setenv("RANVIER_DATA", str(tmp_path))
    return folder


def test_the_network_is_203_80_26():
    assert [tuple(p.shape) for p in NETtalk().parameters()] == [(80, 203), (80,), (26, 80), (26,)]


def test_each_phoneme_is_its_own_best_guess_among_21_features():
    assert ARTICULATION.shape == (52, 21) and len(set(PHONEMES)) == 52 and ARTICULATION.any(0).all()
    assert nettalk.best_guess(rv.tensor(ARTICULATION)).tolist() == list(range(52))


def test_the_best_guess_goes_by_angle_and_not_by_distance():
    faint_b = 0.1 * np.array([[name in ("labial", "stop", "voiced") for name in FEATURES]], np.float32)
    assert PHONEMES[nettalk.best_guess(rv.tensor(faint_b)).item()] == "b"


def test_a_window_never_sees_the_next_word():
    rows = NETtalk(window=5).windows(["a", "cat"])
    assert ["".join(SYMBOLS[place] for place in row) for row in rows] == ["  a  ", "  cat", " cat ", "cat  "]


def test_typed_text_becomes_plain_words_or_names_what_cannot_be_read():
    assert nettalk.spellings("Don\u2019t  re-enter the CAFÉ!") == ["dont", "re", "enter", "the", "cafe"]
    for text, cause in [("room 101", "'101'"), ("λόγος", "a to z"), (" ?", "no words")]:
        with pytest.raises(ValueError, match=cause):
            nettalk.spellings(text)


def test_stress_is_marked_at_the_start_of_its_syllable():
    assert in_ipa(Word("phonetic", "f-xnEtIk", ">>0>1<0<")) == "fə\u02c8nɛt\u026ak"


def test_the_dictionary_keeps_first_pronunciations_and_whole_entries(corpus):
    (corpus / "nettalk.data").write_bytes(b"bow\tbo-\t>1<\t0\r\nbow\tbW-\t>1<\t0\r\nbox\tbaX\t0\t\r\n")
    assert pronunciations.read_dictionary() == {"bow": Word("bow", "bo-", ">1<")}
    (corpus / "nettalk.data").write_text("<html>Not found</html>")
    with pytest.raises(DataError, match="not the NETtalk corpus"):
        pronunciations.read_dictionary()


def test_no_test_word_is_trained_on_whatever_the_seed():
    for protocol, part, size in [("common", 0, 300), ("all", 1, 2000)]:
        training, test = parts = nettalk.split(protocol)
        assert len(parts[part]) == size and set(training).isdisjoint(test)
        assert len(training) + len(test) == len(pronunciations.read_dictionary())
        rv.manual_seed(1)
        assert nettalk.split(protocol) == parts


def test_scores_count_letters_and_words():
    words = [Word("at", "@t", "1<"), Word("be", "bi", ">1")]
    heard = [Word("at", "@t", "0<"), Word("be", "b-", ">1")]
    expected = {"accuracy": 0.75, "stress_accuracy": 0.75, "letter_accuracy": 0.5, "word_accuracy": 0.5}
    assert nettalk.scores(words, heard) == expected


def test_a_short_run_learns_rules_of_context_and_its_model_reads_typed_words(tmp_path, capsys):
    out = tmp_path / "run"
    metrics = nettalk.run(Settings(out=out, epochs=20, validation=0.1))
    assert metrics["test_word_accuracy"] > 0.97
    assert json.loads((out / "result.json").read_text())["metrics"] == metrics
    report, printed = (out / "report.html").read_text(encoding="utf-8"), capsys.readouterr().out
    assert report.count("<img") == 3
    for text in (f"{metrics['test_accuracy']:.1%}", "77%", "non-commercial"):
        assert text in report and text in printed

    assert main(["predict", str(out), "Cicate,", "comete"]) == 0
    assert [line.split("\t")[2] for line in capsys.readouterr().out.splitlines()] == ["sIk@t-", "komEt-"]

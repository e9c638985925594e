import pickle
import signal
import threading
import time
import tracemalloc
from collections import Counter

import numpy as np
import pytest

import ranvier as rv
from ranvier.classic import Word2Vec
from ranvier.classic.embeddings import trainer
from ranvier.classic.embeddings.corpus import Corpus
from ranvier.classic.embeddings.learning import learn
from ranvier.classic.embeddings.rows import as_table
from ranvier.classic.embeddings.sampling import Sampler
from ranvier.classic.text import files
from tests.manual import code_on

SIZE = 20  # One size throughout, as each is compiled.


def topics(lines=1500):
    """Each line keeps to one of four topics, a to d, of ten words."""
    random = np.random.default_rng(0)
    return [[f"{topic}{n}" for n in random.integers(10, size=8)] for topic in random.choice(list("abcd"), lines)]


def trained(corpus, time_limit=None, **settings):
    return Word2Vec(**{"vector_size": SIZE, "workers": 1} | settings).fit(corpus, time_limit=time_limit, progress=False)


def tokens(source, *options):
    with Corpus(source, *options) as corpus:
        return [corpus.names[token] for token in corpus.read(0, corpus.length)]


@pytest.mark.parametrize(("sg", "workers"), [(True, 1), (False, 1), (True, 3)])
def test_words_of_one_topic_become_neighbours_and_the_loss_falls(sg, workers):
    model = trained(topics(), sg=sg, workers=workers)
    assert all(near[0] == word[0] for word in model.wv for near, _ in model.wv.most_similar(word, topn=9))
    assert model.history["epoch"] == [1, 2, 3, 4, 5]
    assert model.history["loss"][-1] < model.history["loss"][0] < 6 * np.log(2)


@pytest.mark.parametrize("sg", [True, False])
def test_an_update_is_a_step_down_the_gradient(sg):
    v, u = np.random.default_rng(0).normal(0, 0.4, (2, 6, SIZE))
    inputs, outputs, rate = as_table(v), as_table(u), 0.1
    words, windows, targets = np.int32([-1, 0, 1, 2]), np.int32([[2, 1, 4]]), np.int32([[1, 4, 1, 5]])
    scratch = as_table(np.zeros((1, SIZE))), np.zeros(4, np.float32)
    total, examples = learn(inputs, outputs, words, windows, targets, sg, np.float32(rate), *scratch)

    loss, signs, rows = 0, np.array([1, -1, -1]), [1, 4, 5]  # Noise that is the centre itself is passed over.
    for group in [[0], [2]] if sg else [[0, 2]]:
        hidden = v[group].mean(0)
        scores = signs * (u[rows] @ hidden)
        steps = rate * signs / (1 + np.exp(scores))
        loss += np.logaddexp(0, -scores).sum()
        v[group] += steps @ u[rows]
        u[rows] += np.outer(steps, hidden)
    assert (total, examples) == (pytest.approx(loss, abs=0.02), 1 + sg)
    np.testing.assert_allclose(inputs["row"][:, :SIZE], v, atol=2e-4)
    np.testing.assert_allclose(outputs["row"][:, :SIZE], u, atol=2e-4)
    assert not inputs["row"][:, SIZE:].any()


def test_thinning_noise_and_windows_follow_the_paper():
    counts, length = np.array([0, 9000, 900, 90, 10]), 200_000
    sampler = Sampler(counts, np.arange(1, 4), 0.01, 0.75, window=4, negative=2)
    words, windows, targets = sampler.draw(np.tile(np.uint32([1, 2, 3, 4]), length // 4), 0, length, np.uint64(1))
    ratios = 0.01 * 9990 / counts[1:4]
    assert np.bincount(words[1:]) / (length / 4) == pytest.approx((ratios**0.5 + ratios).clip(max=1), abs=0.01)
    noise = counts[1:4] ** 0.75
    assert np.bincount(targets[:, 1:].ravel()) / targets[:, 1:].size == pytest.approx(noise / noise.sum(), abs=0.005)
    assert np.bincount(windows[9:, 0] - windows[9:, 1]) / len(windows) == pytest.approx([0, *[0.25] * 4], abs=0.01)


def test_every_token_of_one_long_line_is_a_centre_once_an_epoch(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 1000)
    (tmp_path / "line").write_text(" ".join(f"w{n}" for n in range(30_000)))
    centres = Counter()

    def watched(inputs, outputs, words, windows, targets, sg, rate, *scratch):
        centres.update(targets[:, 0].tolist() if rate else [])
        return learn(inputs, outputs, words, windows, targets, sg, rate, *scratch)

    monkeypatch.setattr(trainer, "learn", watched)
    assert trained(tmp_path / "line", min_count=1, epochs=2).outputs.any(1).all()
    assert centres == dict.fromkeys(range(30_000), 2)


def test_no_window_spans_two_lines():
    start, model = (trained(["a b", "alone", "b a"] * 50, epochs=epochs) for epochs in (1, 3))
    assert (model.wv["alone"] == start.wv["alone"]).all() and (model.wv["a"] != start.wv["a"]).all()


def test_a_file_strings_and_lists_give_the_same_bits_and_another_seed_does_not(tmp_path):
    lines = [" ".join(words) for words in topics(200)]
    (tmp_path / "text").write_bytes("\r\n".join(lines).upper().encode("utf-8-sig"))
    first, *others = (trained(corpus).wv.vectors for corpus in (topics(200), iter(lines), tmp_path / "text"))
    assert all((first == other).all() for other in others)
    assert (first != trained(lines, seed=1).wv.vectors).all()


def test_text_becomes_words_in_any_script():
    text = "\u201cIsn\u2019t it\u201d\u2014the CAFÉ, cafe\u0301;well-known -- new_york ΟΔΟΣ\xa0हिन्दी 42!"
    words = ["isn't", "it", "the", "café", "café", "well-known", "new_york", "οδος", "हिन्दी", "42", "\n"]
    assert tokens([text]) == words
    assert tokens(["C++\tU.S.  <unk>\n"], "spaces") == ["C++", "U.S.", "<unk>", "\n"]
    assert tokens([["New York", "a"], []]) == ["New York", "a", "\n", "\n"]


def test_memory_does_not_grow_with_the_corpus(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 5000)
    monkeypatch.setattr(trainer, "_LONGEST_PIECE", 2000)
    peaks = []
    for copies in (1, 4, 40):
        (tmp_path / "text").write_text(" ".join(word for words in topics() for word in words) * copies)
        tracemalloc.start()
        trained(tmp_path / "text", epochs=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1] < (tmp_path / "text").stat().st_size


def test_stopping_saving_and_resuming_gives_the_same_bits(tmp_path):
    corpus = topics(100)
    whole, model, stops = trained(corpus, epochs=2), trained(corpus, epochs=2, time_limit=0), 0
    while model.history.stopped:
        rv.save(model, tmp_path / "model")
        model, stops = rv.load(tmp_path / "model").fit(corpus, resume=True, time_limit=0, progress=False), stops + 1
    assert stops > 20
    assert (model.wv.vectors == whole.wv.vectors).all() and model.history == whole.history
    assert pickle.loads(pickle.dumps(model)).wv.most_similar("a1") == whole.wv.most_similar("a1")
    with pytest.raises(ValueError, match="not the corpus"):
        model.fit(corpus[::-1], resume=True)


def test_ctrl_c_stops_the_threads_and_loses_nothing():
    model, corpus, threads = Word2Vec(vector_size=SIZE, workers=1, epochs=3), topics(), threading.active_count()

    def interrupting(*arguments):
        if (model.place.epoch, model.place.piece) == (1, 5):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.2)
        return learn(*arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer, "learn", interrupting)
        model.fit(corpus, progress=False)
    assert model.place.epoch == 1 and threading.active_count() == threads
    assert (model.fit(corpus, resume=True, progress=False).wv.vectors == trained(corpus, epochs=3).wv.vectors).all()


@pytest.mark.parametrize(
    ("corpus", "settings", "message"),
    [
        ([], {}, "0 words"),
        (["too few words"], {}, "lower min_count"),
        (["one", "word"] * 9, {}, "No line"),
        (["a b"] * 9, {"vector_size": 10**9}, "from 1 to 2048"),
        (["a b"] * 9, {"epochs": 2.5}, "whole number"),
        (["a b"] * 9, {"max_final_vocab": 1}, "2 or more"),
        (["a b c d"] * 99, {"alpha": 1e30}, "Lower alpha"),
        (topics(300), {"alpha": 0.8, "epochs": 1}, "Lower alpha"),  # Its values stay finite.
    ],
)
def test_what_cannot_be_learnt_is_refused(corpus, settings, message):
    with pytest.raises(ValueError, match=message):
        trained(corpus, **settings)


def test_lines_of_bytes_are_not_taken_for_lists_of_numbers():
    with pytest.raises(TypeError, match="list of words"):
        trained([b"a b"] * 9)


def test_a_corpus_in_which_no_kept_words_meet_says_so():
    with pytest.warns(UserWarning, match="Nothing was learnt"):
        trained([f"{word} rare{n}{word}" for n in range(9) for word in "ab"])


def test_a_misplaced_attribute_is_explained():
    with pytest.raises(AttributeError, match=r"\.fit"):
        _ = Word2Vec().wv
    with pytest.raises(AttributeError, match=r"\.wv\.most_similar"):
        Word2Vec().most_similar("a")


def test_the_examples_in_the_manual_run_and_learn(tmp_path, monkeypatch):
    names = {}
    monkeypatch.chdir(tmp_path)
    exec(code_on("docs/word2vec.md"), names)
    assert names["answers"][0][0] == "queen"
    assert (tmp_path / "map.png").exists()

import tracemalloc

import numpy as np
import pytest
from gensim.models import KeyedVectors

from ranvier.classic import WordVectors

WORDS = ["the", "café", "語", "1984", "$x$", "The", "no\xa0break", *(f"w{n}" for n in range(23))]
OURS = WordVectors(WORDS, np.random.default_rng(0).normal(size=(len(WORDS), 4)))
THEIRS = KeyedVectors(4)
THEIRS.add_vectors(WORDS, OURS.vectors)


@pytest.mark.parametrize("name", ["v.txt", "v.bin", "v.txt.gz", "v.bin.gz"])
def test_gensim_reads_our_files_and_we_read_its(tmp_path, name):
    path, binary = str(tmp_path / name), "bin" in name
    OURS.save_word2vec_format(path)
    found = [KeyedVectors.load_word2vec_format(path, binary=binary), WordVectors.load_word2vec_format(path)]
    THEIRS.save_word2vec_format(path, binary=binary)
    for vectors in [*found, WordVectors.load_word2vec_format(path)]:
        assert vectors.index_to_key == WORDS and (vectors.vectors == OURS.vectors).all()
    assert WordVectors.load_word2vec_format(path, limit=3).index_to_key == WORDS[:3]


@pytest.mark.parametrize("text", ["a 1 2\n. . 3 4\n", "\ufeff3 2\r\na\t1.0\t2e0 \r\n\r\na 9 9\r\n. . 3 4"])
def test_glove_and_windows_files_are_read(tmp_path, text):
    (tmp_path / "v").write_bytes(text.encode())
    vectors = WordVectors.load_word2vec_format(tmp_path / "v")
    assert (vectors.index_to_key, vectors.vectors.tolist()) == (["a", ". ."], [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a file of word vectors"),
        (b"\x80\x04\x95 \x00\x00", "not a file of word vectors"),
        (b"1 99999999999\na 1\n", "not a file of word vectors"),
        (b"99999999999999 2\na 1 2\n", "cut short"),
        (b"99999999999999 20000\na \0\0\0\0", "cut short"),
        (b"1 2\na 1 2\nb 3 4\n", "but has 2"),
        (b"2 2\na 1 2\nb 3\n", "'b' .* it has 1"),
        (b"2 2\na 1 2\nb 3 4 5\n", "'b' .* it has 3"),
        (b"1 2\na 1,5 2\n", "1,5"),
        (b"1 2\na 1e99 nan\n", "not finite"),
        (b"1 2\na 1 -1e30\n", "beyond 1e16"),
        (b"1 2\ncaf\xe9 1 2\n", "not UTF-8"),
    ],
)
def test_malformed_files_get_a_short_error_and_no_large_allocation(tmp_path, data, message):
    (tmp_path / "v").write_bytes(data)
    tracemalloc.start()
    with pytest.raises(ValueError, match=message) as caught:
        WordVectors.load_word2vec_format(tmp_path / "v")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6 and len(str(caught.value)) < 350


def test_a_binary_file_cut_anywhere_is_refused(tmp_path):
    OURS.save_word2vec_format(path := tmp_path / "v.bin")
    data = path.read_bytes()
    for length in range(len(b"30 4\n"), len(data) - 1):
        path.write_bytes(data[:length])
        with pytest.raises(ValueError, match=r"v\.bin"):
            WordVectors.load_word2vec_format(path)


@pytest.mark.parametrize("name", ["v.txt", "v.bin"])
def test_long_words_and_control_characters_come_back(tmp_path, name):
    WordVectors(words := ["\x1b[0m", "x" * 20_000], OURS.vectors[:2]).save_word2vec_format(tmp_path / name)
    found = WordVectors.load_word2vec_format(tmp_path / name)
    assert found.index_to_key == words and (found.vectors == OURS.vectors[:2]).all()


def test_a_name_that_could_not_be_read_back_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"\.gz"):
        OURS.save_word2vec_format(tmp_path / "v.zip")


def test_a_word_with_a_space_is_not_written(tmp_path):
    with pytest.raises(ValueError, match="'new york'"):
        WordVectors(["new york"], [[1.0]]).save_word2vec_format(tmp_path / "v")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("query", [("café",), (["w1", "w2"], ["w3"], 4), ([OURS["w4"]], [], 3)])
def test_neighbours_are_those_of_gensim(query):
    (words, cosines), (expected, theirs) = (zip(*vectors.most_similar(*query)) for vectors in (OURS, THEIRS))
    assert words == expected and cosines == pytest.approx(theirs, abs=1e-6)
    assert OURS.similarity("w1", "w2") == pytest.approx(THEIRS.similarity("w1", "w2"), abs=1e-6)


def test_a_query_may_have_capitals_and_a_misspelt_one_gets_a_hint():
    assert OURS.analogy("W1", "CAFÉ", "w3") == OURS.most_similar(["café", "w3"], "w1")
    with pytest.raises(KeyError, match="Did you mean 'café'"):
        OURS["cafée"]


def test_scores_are_those_of_gensim(tmp_path):
    random, words = np.random.default_rng(0), [*WORDS[:6], *WORDS[7:], "unknown"]
    questions = [" ".join(random.choice(words, 4, replace=False)) for _ in range(1500)]
    (path := tmp_path / "q").write_text("\n".join([": one", *questions[:700], ": two", *questions[700:]]), "utf-8")
    accuracy, sections = THEIRS.evaluate_word_analogies(str(path), restrict_vocab=25)
    score = OURS.evaluate_analogies(path, restrict_vocab=25)
    assert score.accuracy == pytest.approx(accuracy) and accuracy > 0 and score.asked + score.skipped == 1500
    assert score.sections["two"][0] == len(sections[1]["correct"])

    path.write_text("".join("\t".join([*line.split()[:2], f"{random.random()}\n"]) for line in questions[:99]), "utf-8")
    assert OURS.evaluate_similarities(path).spearman == pytest.approx(THEIRS.evaluate_word_pairs(str(path))[1][0])


def test_the_map_labels_each_word_as_plain_text(tmp_path):
    figure = OURS.plot(["$x$", "café", "w1"], tmp_path / "map.png")
    labels = {text.get_text(): text for text in figure.axes[0].texts}
    assert {"$x$", "café", "w1"} < labels.keys() and not labels["$x$"].get_parse_math()


def test_many_words_in_one_place_still_get_a_map(tmp_path):
    words = np.array([f"w{n}" for n in range(41)])
    assert len(WordVectors(words, np.zeros((41, 3))).plot(words, tmp_path / "map.svg").axes[0].texts) == 42

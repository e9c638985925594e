"""Every reader, given a sound file with random damage, gives a sound result or a short error that names the file."""

import gzip
import io
import lzma
import random
import zipfile

import numpy as np
import pytest

from ranvier.classic import WordVectors, pagerank, read_edges
from ranvier.classic.embeddings.corpus import Corpus

VECTORS = WordVectors(list("abcd"), np.random.default_rng(0).normal(size=(4, 3)))
PIECES = [*(bytes([x]) for x in b"\0\r\n\t ,;\"#%{}|'-0\xff"), b"# ", b" {'", b"nan", b"1e38", b"9" * 25, b"\xc2\xa0"]
OPTIONS = {"header": [True, False], "weight": [None, 1, 3, "count"], "delimiter": [" ", "\t"], "comments": [""]}


def rank(path, chance):
    options = {name: chance.choice(values) for name, values in OPTIONS.items() if chance.random() < 0.2}
    assert pagerank(read_edges(path, **options)).scores.sum() == pytest.approx(1)


def load(path, chance):
    vectors = WordVectors.load_word2vec_format(path, binary=chance.choice([None, None, True, False]))
    assert all(vectors.similarity(word, word) == pytest.approx(1) for word in vectors if abs(vectors[word]).max() > 1)


def count(path, chance):
    with Corpus(path, chance.choice(["words", "spaces"])) as corpus:
        assert np.bincount(corpus.read(0, corpus.length), minlength=1).tolist() == corpus.counts.tolist()


def zipped(data):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("é"), data)
    return packed.getvalue()


PACKERS = {".gz": lambda x: gzip.compress(x, mtime=0), ".xz": lambda x: lzma.compress(x, preset=0), ".zip": zipped}


def damaged(data, chance):
    for _ in range(chance.choice([0, 1, 1, 2, 5])):
        place = chance.randrange(len(data) + 1)
        piece = chance.choice([b"", chance.randbytes(1), chance.choice(PIECES), chance.choice(PIECES)])
        data = data[:place] + piece + data[place + chance.choice([0, 1, 1, 1, 4, 1000]) :]
    return data


@pytest.mark.parametrize(
    ("reader", "data"),
    [
        (rank, b"# links\n1\t2\n2\t3\n3\t1\n"),
        (rank, b'Title;\r\nTo;From;count\r\n"b; x";a;1,5\r\nc;b;1.200,25\r\n'),
        (rank, b"a b {'weight': 1e308}\nb a {'weight': 1e-300}\na c {}\n"),
        (load, b"3 2\na 1.5 2\nb -3e-2 4\n. . 5 6\n"),
        (load, b"4 3\n" + b"".join(b"%s %s\n" % (word.encode(), VECTORS[word].tobytes()) for word in VECTORS)),
        (count, "The cat's well-known café.\nThe dog \u2014 ΟΔΟΣ\n".encode()),
        (lambda path, _: str(VECTORS.evaluate_analogies(path)), b": s\na b c d\nb a d c\n"),
        (lambda path, _: str(VECTORS.evaluate_similarities(path)), b"x,y,rating\na,b,1.5\na,d,2\nb,c,-3\n"),
    ],
    ids=["snap", "spreadsheet", "networkx", "text", "binary", "corpus", "analogies", "similarities"],
)
def test_a_damaged_file_is_read_or_refused(tmp_path, reader, data):
    chance, refused = random.Random(0), 0
    for _ in range(250):
        suffix = chance.choice(["", "", "", "", "", ".zip", *PACKERS])
        (path := tmp_path / f"given{suffix}").write_bytes(written := damaged(PACKERS.get(suffix, bytes)(data), chance))
        try:
            reader(path, chance)
        except ValueError as error:
            refused += 1
            assert path.name in str(error) and len(str(error).replace(str(path), "")) < 300, written
    assert 0 < refused < 250


@pytest.mark.parametrize(
    ("reader", "line"),
    [(read_edges, "}" + " {'" * 150_000), (VECTORS.evaluate_similarities, "1" * 450_000 + "x")],
    ids=["edges", "similarities"],
)
def test_a_very_long_line_does_not_stall_a_pattern(tmp_path, reader, line):
    (path := tmp_path / "given").write_text(f"a b 1\nb a 1\na b {line}\n")
    with pytest.raises(ValueError, match="Line 3"):
        reader(path)

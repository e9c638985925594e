"""word2vec beside gensim, from a plain text file to trained vectors."""

import gzip
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.process import Failure, alone
from benchmarks.settings import Settings
from benchmarks.sides import CORES
from benchmarks.tables import Row, Table

RECIPE = {"vector_size": 100, "window": 5, "negative": 5, "min_count": 5, "sample": 1e-4, "alpha": 0.05, "epochs": 5}
METHODS = {"skip-gram": 1, "cbow": 0}
LONGEST_LINE = 10_000  # Words. gensim's limit for a sentence. Both libraries get lines cut to it.


def word2vec(settings: Settings) -> Iterator[Table]:
    """One round only, since gensim takes minutes."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        corpus = _unpacked(folder)
        for method, sg in METHODS.items():
            if not settings.only or method in settings.only:
                yield _race(method, corpus, RECIPE | {"sg": sg, "seed": settings.seed, "workers": CORES})
        if not settings.only or "memory" in settings.only:
            yield _memory(corpus)


def _data(*parts: str) -> Path:
    return Path(os.environ["RANVIER_DATA"], *parts)


def _unpacked(folder: Path) -> Path:
    corpus = folder / "corpus.txt"
    with gzip.open(_data("wikipedia", "schools-wikipedia.txt.gz")) as source, corpus.open("wb") as target:
        for words in map(bytes.split, source):
            for start in range(0, len(words), LONGEST_LINE):
                target.write(b" ".join(words[start : start + LONGEST_LINE]) + b"\n")
    return corpus


def _race(method: str, corpus: Path, recipe: dict[str, Any]) -> Table:
    table = Table(f"word2vec, {method}, on 14 million words of Wikipedia")
    for library, train in {"Ranvier": _ranvier, "gensim": _gensim}.items():
        vectors = corpus.with_name(f"{library}.bin")
        table.rows.append({"Library": library} | alone(train, corpus, recipe, vectors) | alone(_scores, vectors))
    for row in table.rows:
        row["Speed"] = table.rows[-1]["Seconds"] / row["Seconds"]
    return table


def _memory(corpus: Path) -> Table:
    """The same vocabulary in ever more text."""
    table, part = (
        Table("word2vec's memory as the corpus grows"),
        corpus.read_bytes()[:4_000_000].decode(errors="ignore"),
    )
    for copies in (1, 10, 40):
        repeated = corpus.with_name("repeated.txt")
        repeated.write_text(" ".join([part.replace("\n", " ")] * copies), encoding="utf-8")
        recipe = RECIPE | {"min_count": 5 * copies, "epochs": 1, "sg": 0}
        table.rows.append(
            {"Text MB, one line": 4 * copies} | alone(_ranvier, repeated, recipe, corpus.with_name("x.bin"))
        )
    return table


def _measures(start: float, vectors: Any) -> Row:
    peak = int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) / 1024
    return {"Seconds": time.perf_counter() - start, "Peak MB": peak, "Vocabulary": len(vectors)}


def _ranvier(corpus: Path, recipe: dict[str, Any], file: Path) -> Row:
    from ranvier.classic import Word2Vec

    start = time.perf_counter()
    vectors = Word2Vec(**recipe, tokens="spaces").fit(corpus, progress=False).wv
    row = _measures(start, vectors)
    vectors.save_word2vec_format(file, binary=True)
    return row


def _gensim(corpus: Path, recipe: dict[str, Any], file: Path) -> Row:
    from gensim.models import Word2Vec

    start = time.perf_counter()
    vectors = Word2Vec(corpus_file=str(corpus), **recipe).wv
    row = _measures(start, vectors)
    vectors.save_word2vec_format(str(file), binary=True)
    return row


def _scores(file: Path) -> Row:
    from gensim.models import KeyedVectors

    from ranvier.classic import WordVectors

    vectors, theirs = WordVectors.load_word2vec_format(file), KeyedVectors.load_word2vec_format(str(file), binary=True)
    if vectors.index_to_key != theirs.index_to_key or (vectors.vectors != theirs.vectors).any():
        raise Failure(f"The two libraries read {file.name} differently.")
    row = {"Analogies %": 100 * vectors.evaluate_analogies(_data("word-eval", "questions-words.txt")).accuracy}
    for title, name in {"WordSim-353": "wordsim353.tsv", "SimLex-999": "simlex999.txt"}.items():
        row[title] = vectors.evaluate_similarities(_data("word-eval", name)).spearman
    return row

"""A corpus, read once and kept on disk as token numbers, so that memory holds only its vocabulary."""

import itertools
import os
import re
import tempfile
import threading
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, Literal, Self

import numpy as np

from ranvier.classic.text.files import BLOCK, File, blocks
from ranvier.classic.text.lexicon import Lexicon
from ranvier.core.graph import Array

Tokens = Literal["words", "spaces"]
Source = File | Iterable[str | Sequence[str]]

_END = "\n"  # The token that ends a sentence.
_WORD = re.compile(r"[^ '-]+(?:['-][^ '-]+)*")
_TOKENS_A_BATCH = 1 << 16


@cache
def _in_word(letter: str) -> str:
    """What a character becomes: itself if it can be in a word, nothing if it is invisible, or else a space."""
    if letter in "'\u2019":
        return "'"
    if letter in "-_\u200c\u200d" or unicodedata.category(letter)[0] in "LMN":
        return letter
    return "" if letter in "\xad\ufeff" else " "


def words_in(text: str) -> list[str]:
    """Lower-case runs of letters and digits, in any script, with the apostrophes and hyphens inside them."""
    if text.isalnum():
        return [text.lower()]
    return [word for word in _WORD.findall("".join(map(_in_word, text.lower()))) if any(map(str.isalnum, word))]


# ASCII is dealt with in bulk, so that "word," and "Word" need not be remembered as spellings of their own.
_BYTES = {
    "words": bytes(x if x > 127 or chr(x) == _END else ord(_in_word(chr(x).lower())) for x in range(256)),
    "spaces": bytes.maketrans(b"\t\v\f\r", b"    "),
}


class Corpus:
    """`names` and `counts` are by token number, in order of first appearance. Token 0 ends a sentence."""

    def __init__(self, source: Source, tokens: Tokens = "words", encoding: str = "utf-8") -> None:
        self._numbers: dict[Any, int] = defaultdict(itertools.count(1).__next__, {_END: 0})
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        self.length = self.checksum = 0
        self.has_neighbours = False  # Whether any sentence has two tokens.
        counts = np.zeros(1, np.int64)
        try:
            for batch in self._batches(source, tokens, encoding):
                if len(counts) < len(self._numbers):
                    counts = np.pad(counts, (0, len(self._numbers)))
                np.add.at(counts, batch, 1)
                self.has_neighbours = self.has_neighbours or bool(np.minimum(batch[:-1], batch[1:]).any())
                self._file.write(batch.data)
                self.length, self.checksum = self.length + len(batch), zlib.crc32(batch.data, self.checksum)
        except BaseException:
            self._file.close()
            raise
        self.names, self.counts = list(self._numbers), counts[: len(self._numbers)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def read(self, start: int, stop: int) -> Array:
        tokens = np.empty(stop - start, np.uint32)
        with self._lock:
            self._file.seek(tokens.itemsize * start)
            self._file.readinto(tokens.data)
        return tokens

    def _batches(self, source: Source, tokens: Tokens, encoding: str) -> Iterator[Array]:
        if isinstance(source, str | os.PathLike):
            return self._from_text(blocks(source, encoding, "\n \t"), tokens)
        sentences = iter(source)
        first = list(itertools.islice(sentences, 1))
        every: Any = itertools.chain(first, sentences)
        return self._from_text(_joined(every), tokens) if first and isinstance(first[0], str) else self._listed(every)

    def _from_text(self, texts: Iterable[str], tokens: Tokens) -> Iterator[Array]:
        """Text is cut at spaces in bulk. Only a spelling that is new is looked at in Python."""
        spellings, known = Lexicon(), 0
        starts, meanings = np.zeros(1, np.int64), np.zeros(0, np.uint32)  # The tokens that each spelling stands for.
        for text in texts:
            spaced = f" {text} ".encode().translate(_BYTES[tokens]).replace(b"\n", b" \n ")
            letters = np.frombuffer(spaced, np.uint8)
            edges = np.flatnonzero(np.diff(letters == ord(" "))) + 1
            spelt = spellings.number(letters, edges[::2], edges[1::2])
            if new := [words_in(x) if tokens == "words" and x != _END else [x] for x in spellings.names(known)]:
                starts = np.append(starts, starts[-1] + np.cumsum(list(map(len, new))))
                meanings, known = np.append(meanings, self._numbered(itertools.chain(*new))), spellings.count
            places = starts[spelt]
            lengths = starts[spelt + 1] - places
            if (lengths != 1).any():
                places = np.repeat(places + lengths - lengths.cumsum(), lengths) + np.arange(lengths.sum())
            yield meanings[places]

    def _listed(self, sentences: Iterable[Sequence[str]]) -> Iterator[Array]:
        def ended(sentence: Sequence[str]) -> Iterable[str]:
            if isinstance(sentence, str | bytes | os.PathLike):
                raise TypeError(f"Expected every sentence to be a list of words, but got {str(sentence)[:40]!r}.")
            return itertools.chain(sentence, [_END])

        words = itertools.chain.from_iterable(map(ended, sentences))
        while len(batch := self._numbered(itertools.islice(words, _TOKENS_A_BATCH))):
            yield batch

    def _numbered(self, words: Iterable[str]) -> Array:
        return np.fromiter(map(self._numbers.__getitem__, words), np.uint32)


def _joined(lines: Iterable[str]) -> Iterator[str]:
    batch, size = [], 0
    for line in itertools.chain(lines, [None]):
        if line is not None:
            if not isinstance(line, str):
                raise TypeError(f"Expected every sentence to be a string like the first, but got {repr(line)[:40]}.")
            batch.append(line.removesuffix(_END) + _END)
            size += len(line) + 1
        if size >= BLOCK or line is None:
            yield unicodedata.normalize("NFC", "".join(batch)).replace("\0", " ")
            batch, size = [], 0

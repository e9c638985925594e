"""The NETtalk corpus: English words, with a phoneme and a stress mark for each letter."""

import re
from typing import NamedTuple

from ranvier.data.download import Source, fetch
from ranvier.data.errors import DataError

CREDIT = "the NetTalk Corpus, copyright 1988 Terrence J. Sejnowski, for non-commercial research only"

_ADDRESS = "https://archive.ics.uci.edu/ml/machine-learning-databases/undocumented/connectionist-bench/nettalk/"
_DICTIONARY = Source("nettalk", _ADDRESS, {"nettalk.data": "3e4a546ce3339710b313406f14183dbb"})
_COMMON_WORDS = Source("nettalk", _ADDRESS, {"nettalk.list": "5f5cbaea567b0bfb185347b7d6f0a7e4"})

_ENTRY = re.compile(r"^([a-z]+)\t([-a-zA-Z@!#*^+]+)\t([<>012]+)\t", re.MULTILINE)


class Word(NamedTuple):
    """Three strings of one length. A silent letter's phoneme is a hyphen."""

    letters: str
    phonemes: str
    stresses: str


def read_dictionary() -> dict[str, Word]:
    """The first pronunciation of each word, as in the 1987 experiments. One published entry lacks its stresses."""
    (path,) = fetch(_DICTIONARY)
    words: dict[str, Word] = {}
    for word in map(Word._make, _ENTRY.findall(path.read_text(encoding="latin-1"))):
        if len(word.letters) == len(word.phonemes) == len(word.stresses):
            words.setdefault(word.letters, word)
    if not words:
        raise DataError(f"{path} is not the NETtalk corpus: no line has letters, phonemes and stresses between tabs.")
    return words


def read_common_words() -> list[str]:
    """Scott Fahlman's reconstruction of the list of 1,000 common words, whose original was not kept."""
    (path,) = fetch(_COMMON_WORDS)
    if not (listed := re.search(r"\(([A-Z\s]+)\)", path.read_text(encoding="latin-1"))):
        raise DataError(f"{path} is not NETtalk's list of common words, which are in capitals within brackets.")
    return listed[1].lower().split()

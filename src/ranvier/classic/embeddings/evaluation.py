"""Scoring word vectors on analogies and on rated pairs. Case is ignored, and unknown words are counted and skipped."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ranvier.classic.text.files import File, blocks
from ranvier.core.graph import Array
from ranvier.report.table import Table, Tabular

_SCORES_AT_ONCE = 1 << 22
_RATED_PAIR = re.compile(r"([^\s,;]+)[\s,;]+([^\s,;]+)[\s,;]+(-?(?:\d*[.,])?\d+)")


def lengths(vectors: Array) -> Array:
    """Never 0, so that a zero vector is similar to nothing."""
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors)).clip(1e-30)


def unit(vectors: Array) -> Array:
    return vectors / lengths(vectors)[..., None]


@dataclass(frozen=True, repr=False)
class AnalogyScore(Tabular):
    sections: dict[str, tuple[int, int]]  # Questions answered rightly, and asked.
    skipped: int

    @property
    def asked(self) -> int:
        return sum(asked for _, asked in self.sections.values())

    @property
    def accuracy(self) -> float:
        """NaN if no question could be asked."""
        return sum(right for right, _ in self.sections.values()) / self.asked if self.asked else math.nan

    @property
    def table(self) -> Table:
        rows = [(name, f"{asked:,}", f"{right / asked:.1%}") for name, (right, asked) in self.sections.items()]
        total = ("All", f"{self.asked:,}", f"{self.accuracy:.1%}" if self.asked else "none")
        note = f"{self.skipped:,} more have a word that is unknown or too rare."
        return Table("Analogies", ("Section", "Questions", "Right"), rows, total, note)


@dataclass(frozen=True, repr=False)
class SimilarityScore(Tabular):
    spearman: float  # NaN if fewer than two pairs are known.
    pairs: int
    skipped: int

    @property
    def table(self) -> Table:
        row = (f"{self.pairs:,}", f"{self.skipped:,}", f"{self.spearman:.3f}")
        return Table("Similarities", ("Pairs", "With an unknown word", "Spearman correlation"), [row], text_columns=0)


def read_analogies(file: File) -> list[tuple[str, list[str]]]:
    """Each question, with the name of its section."""
    section, questions = "", []
    for number, line in _lines(file):
        if line.startswith(":"):
            section = line.strip(":,; \t")
        elif len(words := re.split(r"[\s,;]+", line.lower())) == 4:
            questions.append((section, words))
        else:
            raise ValueError(f"Line {number} of {file}, {line[:60]!r}, should be four words or ': section'.")
    return questions


def read_similarities(file: File) -> list[tuple[str, str, float]]:
    pairs = []
    for place, (number, line) in enumerate(_lines(file)):
        if match := _RATED_PAIR.fullmatch(line.replace('"', "").lower()):
            pairs.append((match[1], match[2], float(match[3].replace(",", "."))))
        elif place:  # The first may be a header.
            raise ValueError(f"Line {number} of {file}, {line[:60]!r}, should be two words and a number.")
    return pairs


def _lines(file: File) -> Iterator[tuple[int, str]]:
    lines = (line.strip().strip(",;") for text in blocks(file) for line in text.split("\n")[:-1])
    return ((number, line) for number, line in enumerate(lines, 1) if line and not line.startswith("#"))


def _caseless(words: Sequence[str]) -> dict[str, int]:
    """Of spellings that differ only in case, the commonest stands for all."""
    return {str(words[place]).lower(): place for place in reversed(range(len(words)))}


def analogies(file: File, words: Sequence[str], vectors: Array) -> AnalogyScore:
    """For a : b :: c : d, the answer is the word nearest to b - a + c that is none of those three."""
    places, questions, vectors = _caseless(words), read_analogies(file), unit(vectors)
    known = [(section, [places[word] for word in four]) for section, four in questions if set(four) <= places.keys()]
    standing_for = np.array([places[str(word).lower()] for word in words])
    sections: dict[str, tuple[int, int]] = {}
    batch = max(_SCORES_AT_ONCE // max(len(words), 1), 1)
    for start in range(0, len(known), batch):
        names, fours = zip(*known[start : start + batch])
        a, b, c, _ = np.transpose(fours)
        for name, four, scores in zip(names, fours, (vectors[b] - vectors[a] + vectors[c]) @ vectors.T):
            while standing_for[best := scores.argmax()] in four[:3] and scores[best] > -np.inf:
                scores[best] = -np.inf
            right, asked = sections.get(name, (0, 0))
            sections[name] = right + int(standing_for[best] == four[3]), asked + 1
    return AnalogyScore(sections, len(questions) - len(known))


def similarities(file: File, words: Sequence[str], vectors: Array) -> SimilarityScore:
    from scipy.stats import spearmanr

    places, pairs = _caseless(words), read_similarities(file)
    known = [(places[a], places[b], rating) for a, b, rating in pairs if a in places and b in places]
    cosines = [unit(vectors[a]) @ unit(vectors[b]) for a, b, _ in known]
    spearman = spearmanr(cosines, [rating for *_, rating in known]).statistic if len(known) > 1 else math.nan
    return SimilarityScore(float(spearman), len(known), len(pairs) - len(known))

"""Words with their vectors, and what can be asked of them."""

from __future__ import annotations

import difflib
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ranvier.classic.embeddings import evaluation, formats
from ranvier.classic.text.files import File
from ranvier.core.graph import Array
from ranvier.io.atomic import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Terms = str | Array | Iterable[str | Array]


class UnknownWordError(KeyError, ValueError):
    """A word that has no vector."""

    __str__ = ValueError.__str__  # A KeyError would put its message in quotation marks.


class WordVectors:
    """`vectors[i]` belongs to `index_to_key[i]`, and commoner words come first. The names are those of gensim."""

    def __init__(self, words: Sequence[str], vectors: Array) -> None:
        self.index_to_key, self.vectors = list(words), np.asarray(vectors, np.float32)
        self.key_to_index = {word: place for place, word in enumerate(self.index_to_key)}
        if self.vectors.ndim != 2 or not len(self.key_to_index) == len(self.index_to_key) == len(self.vectors):
            shape = self.vectors.shape
            raise ValueError(f"Expected a row for each of {len(self.key_to_index):,} distinct words, but got {shape}.")

    @classmethod
    def load_word2vec_format(cls, file: File, binary: bool | None = None, limit: int | None = None) -> Self:
        """Read the first `limit` words of a word2vec text or binary file, or of a GloVe file. The file shows which."""
        return cls(*formats.read(file, binary, limit))

    def save_word2vec_format(self, file: File, binary: bool | None = None) -> None:
        """Write a word2vec file: by default binary if its name has .bin in it, and compressed if it ends in .gz."""
        formats.write(file, self.index_to_key, self.vectors, binary)

    @property
    def vector_size(self) -> int:
        return self.vectors.shape[1]

    def __len__(self) -> int:
        return len(self.index_to_key)

    def __iter__(self) -> Iterator[str]:
        return iter(self.index_to_key)

    def __contains__(self, word: object) -> bool:
        return word in self.key_to_index

    def __getitem__(self, words: str | Sequence[str]) -> Array:
        """A copy of one word's vector, or of those of a list."""
        places = (
            list(map(self.place_of, words)) if isinstance(words, list | tuple | np.ndarray) else self.place_of(words)
        )
        return self.vectors.take(places, axis=0)

    def __repr__(self) -> str:
        return f"WordVectors of {len(self):,} words in {self.vector_size} dimensions"

    def place_of(self, word: Any) -> int:
        """The row of a word, or else that of its lower-case form."""
        if word in self.key_to_index:
            return self.key_to_index[word]
        plain = unicodedata.normalize("NFC", str(word)).lower()
        if plain in self.key_to_index:
            return self.key_to_index[plain]
        # Lookups that fail are routine in some programs, so the search for a near spelling waits until it is shown.
        raise UnknownWordError(_Unknown(word, self.index_to_key))

    def similarity(self, first: str, second: str) -> float:
        """The cosine of the angle between two words."""
        return float(evaluation.unit(self[first]) @ evaluation.unit(self[second]))

    def most_similar(
        self, positive: Terms = (), negative: Terms = (), topn: int = 10, restrict_vocab: int | None = None
    ) -> list[tuple[str, float]]:
        """The words nearest by cosine to the sum of `positive` less that of `negative`, those words left out."""
        terms = [(sign, term) for sign, given in ((1, positive), (-1, negative)) for term in _listed(given)]
        if not terms or topn < 0:
            raise ValueError(f"Expected at least one word, and 0 or more neighbours, but got {len(terms)} and {topn}.")
        aim = sum(sign * evaluation.unit(x if isinstance(x, np.ndarray) else self[x]) for sign, x in terms)
        candidates = self.vectors[:restrict_vocab]
        cosines = candidates @ evaluation.unit(np.asarray(aim, np.float32)) / evaluation.lengths(candidates)
        asked = {self.place_of(term) for _, term in terms if not isinstance(term, np.ndarray)}
        count = min(topn + len(asked), len(cosines))
        best = np.argpartition(-cosines, count - 1)[:count]
        best = best[np.argsort(-cosines[best], kind="stable")]
        return [(self.index_to_key[place], float(cosines[place])) for place in best if place not in asked][:topn]

    def analogy(self, a: str, b: str, c: str, topn: int = 10) -> list[tuple[str, float]]:
        """`a` is to `b` as `c` is to which words?"""
        return self.most_similar([b, c], [a], topn)

    def evaluate_analogies(self, file: File, restrict_vocab: int = 30_000) -> evaluation.AnalogyScore:
        """Answer lines of four words, such as "man king woman queen", from among the commonest words."""
        return evaluation.analogies(file, self.index_to_key[:restrict_vocab], self.vectors[:restrict_vocab])

    def evaluate_similarities(self, file: File) -> evaluation.SimilarityScore:
        """Compare cosines with people's ratings, given as lines of two words and a number."""
        return evaluation.similarities(file, self.index_to_key, self.vectors)

    def plot(self, words: Sequence[str] | None = None, path: File | None = None) -> Figure:
        """A map of these words, or of some common ones: written to `path`, or else a pyplot figure."""
        from ranvier.classic.embeddings.word_map import draw

        if path is None:
            from matplotlib import pyplot

            return draw(self, words, pyplot.figure())
        figure = draw(self, words)
        with replacing(path) as temporary:
            figure.savefig(temporary, format=temporary.suffix[1:] or "png", dpi=144)
        return figure


def _listed(terms: Any) -> list[Any]:
    is_vector = isinstance(terms, np.ndarray) and terms.ndim == 1 and terms.dtype.kind == "f"
    return [terms] if is_vector or isinstance(terms, str) or not isinstance(terms, Iterable) else list(terms)


class _Unknown:
    def __init__(self, word: Any, words: Sequence[str]) -> None:
        self.word, self.words = word, words

    def __repr__(self) -> str:
        guesses = difflib.get_close_matches(str(self.word).lower(), map(str, self.words[:50_000]), cutoff=0.75)
        hint = f" Did you mean {' or '.join(map(repr, guesses))}?" if guesses else ""
        return f"{self.word!r} is not among the {len(self.words):,} words that have a vector.{hint}"

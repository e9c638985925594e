"""`Word2Vec`: its settings, its vocabulary and its course of training."""

from __future__ import annotations

import dataclasses
import math
import time
import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, InitVar, dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ranvier.classic.embeddings.vectors import WordVectors
from ranvier.core.graph import Array
from ranvier.training import DivergenceError, History
from ranvier.training.progress import progress_for

if TYPE_CHECKING:
    from ranvier.classic.embeddings.corpus import Corpus, Source, Tokens
    from ranvier.classic.embeddings.trainer import Trainer

_RANGES = {"vector_size": (1, 2048), "window": (1, 1000), "negative": (1, 1000), "seed": (0, math.inf)}
_RANGES |= dict.fromkeys(["min_count", "epochs", "workers"], (1, math.inf)) | {"max_final_vocab": (2, math.inf)}
_DIVERGED = 1e4  # Sound vectors hold values of about 1.


@dataclass
class Place:
    """How far training has come."""

    corpus: int  # Its checksum.
    epoch: int = 0
    piece: int = 0


@dataclass(eq=False)
class Word2Vec:
    """Word vectors, learnt by telling a word's neighbours from noise. Mikolov et al., 2013.

    There are two tables and nothing between them: u·v scores how well output word u goes with input word v. The loss
    is -log sigmoid(u·v) - Σ log sigmoid(-noise·v). Settings have gensim's names.

    Args:
        sentences: A corpus to `fit` at once.
        vector_size: Numbers in each vector.
        window: The most words on each side that count as neighbours.
        min_count: Rarer words are left out.
        sg: Skip-gram, where v is each neighbour in turn, or else CBOW, where it is their mean.
        negative: Noise words for each real one.
        ns_exponent: Noise is drawn in proportion to this power of a word's count.
        sample: Words with a larger share of the corpus are thinned. By default 1e-4, or more for a small corpus.
        alpha: The first learning rate. It falls in a straight line to `min_alpha`.
        epochs: Passes over the corpus.
        max_final_vocab: Keep only this many of the commonest words.
        tokens: How text is split: into lower-case "words" without punctuation, or at "spaces" and otherwise as it is.
        workers: Threads, by default `rv.get_num_threads()`. Only on one does a seed always give the same bits.
    """

    sentences: InitVar[Source | None] = None
    _: KW_ONLY
    vector_size: int = 100
    window: int = 5
    min_count: int = 5
    sg: bool = True
    negative: int = 5
    ns_exponent: float = 0.75
    sample: float | None = None
    alpha: float = 0.05
    min_alpha: float = 0.0001
    epochs: int = 5
    max_final_vocab: int | None = None
    tokens: Tokens = "words"
    seed: int = 0
    workers: int | None = None

    def __post_init__(self, sentences: Source | None) -> None:
        self._check_settings()
        self.history = History()
        if sentences is not None:
            self.fit(sentences)

    def _check_settings(self) -> None:
        def require(name: str, holds: bool, expected: str) -> None:
            if not holds:
                raise ValueError(f"{name} must be {expected}, but got {getattr(self, name)!r}.")

        for name, (low, high) in _RANGES.items():
            if (value := getattr(self, name)) is not None or name not in ("max_final_vocab", "workers"):
                span = f"from {low} to {high}" if high < math.inf else f"of {low} or more"
                require(name, isinstance(value, Integral) and low <= int(value) <= high, f"a whole number {span}")
        require("sg", self.sg in (True, False), "True for skip-gram or False for CBOW")
        require("ns_exponent", -2 <= self.ns_exponent <= 2, "from -2 to 2")
        require("sample", 0 <= (self.sample or 0) < 1, "a share of the corpus, from 0 to below 1")
        require("alpha", 0 < self.alpha < math.inf, "above 0")
        require("min_alpha", 0 <= self.min_alpha <= self.alpha, "from 0 to alpha")
        require("tokens", self.tokens in ("words", "spaces"), '"words" or "spaces"')

    def fit(
        self,
        sentences: Source,
        *,
        encoding: str = "utf-8",
        time_limit: float | None = None,
        resume: bool = False,
        progress: bool = True,
        callback: Callable[[Self], object] | None = None,
    ) -> Self:
        """Learn from a text file, from strings or from lists of words. No window spans two lines.

        With `resume`, go on from where a time limit or Ctrl-C stopped. `callback` gets the model before each epoch.
        """
        # These load Numba, which a saved model can be used without.
        from ranvier.classic.embeddings.corpus import Corpus
        from ranvier.classic.embeddings.trainer import Trainer

        self._check_settings()
        began = time.monotonic()
        with Corpus(sentences, self.tokens, encoding) as corpus:
            vocabulary = self._vocabulary(corpus)
            words, counts = [corpus.names[token] for token in vocabulary], corpus.counts[vocabulary]
            if not (resume and self.is_fitted):
                self._begin(words, counts, corpus.checksum)
            elif (self.place.corpus, self.wv.index_to_key) != (corpus.checksum, words):
                raise ValueError("This is not the corpus that training began on, so it cannot be resumed.")
            # Thinning a word that occurs only some hundreds of times would leave too little of it.
            sample = max(1e-4, 300 / counts.sum()) if self.sample is None else self.sample
            trainer = Trainer(self, corpus, vocabulary, sample)
            deadline = math.inf if time_limit is None else time.monotonic() + time_limit
            try:
                self._train(trainer, deadline, progress, callback)
            finally:
                self.wv.vectors = np.ascontiguousarray(self.wv.vectors)
                self.history.seconds += time.monotonic() - began
        if not (self.history.stopped or self.outputs.any()):
            advice = "Give more text, lower min_count or raise sample."
            warnings.warn(f"Nothing was learnt, since no two words that were kept met. {advice}", stacklevel=2)
        return self

    @property
    def is_fitted(self) -> bool:
        return "wv" in vars(self)

    def _vocabulary(self, corpus: Corpus) -> Array:
        """The tokens that get a vector, commonest first."""
        counts = corpus.counts[1:]
        frequent = np.flatnonzero(counts >= self.min_count)
        if len(frequent) < 2:
            advice = "Give more text, or lower min_count." if len(counts) > 1 else "Put spaces between words."
            raise ValueError(
                f"The corpus has {counts.sum():,} words, of which {len(counts):,} differ and {len(frequent)} reach "
                f"min_count, {self.min_count}. At least two must. {advice}"
            )
        if not corpus.has_neighbours:
            raise ValueError("No line of the corpus has two words, so no word has neighbours. A line is a sentence.")
        return 1 + frequent[np.argsort(-counts[frequent], kind="stable")][: self.max_final_vocab]

    def _begin(self, words: list[str], counts: Array, checksum: int) -> None:
        vectors = np.random.default_rng([self.seed, 0]).random((len(words), self.vector_size), np.float32)
        self.counts, self.outputs = counts, np.zeros(vectors.shape, np.float32)
        self.place, self.history = Place(checksum), History()
        self.wv = WordVectors(words, (2 * vectors - 1) / self.vector_size)

    def _train(
        self, trainer: Trainer, deadline: float, wanted: bool, callback: Callable[[Self], object] | None
    ) -> None:
        history = self.history
        # The line of an epoch that was cut short gives way to that of the whole.
        history.stopped = None
        history.update({name: values[: self.place.epoch] for name, values in history.items()})
        with progress_for(self.epochs, wanted) as progress:
            while self.place.epoch < self.epochs and not history.stopped:
                if callback:
                    callback(self)
                has_ended = trainer.run_epoch(progress, deadline)
                if not max(self.wv.vectors.max(), -self.wv.vectors.min()) < _DIVERGED:
                    raise DivergenceError(f"The vectors diverged in epoch {self.place.epoch + 1}. Lower alpha.")
                history.add({"epoch": trainer.epochs_done, "loss": trainer.loss()})
                progress.epoch_ended(history.last)
                if has_ended:
                    self.place = Place(self.place.corpus, self.place.epoch + 1)
                if self.place.epoch < self.epochs and time.monotonic() >= deadline:
                    history.stopped = "time limit"

    def __getattr__(self, name: str) -> Any:
        if name in ("wv", "outputs", "counts"):
            raise AttributeError(f"A Word2Vec has no {name} until it is trained. Call .fit(corpus) first.")
        advice = f" Use .wv.{name}." if hasattr(WordVectors, name) and not name.startswith("_") else ""
        raise AttributeError(f"Word2Vec has no {name!r}.{advice}")

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"history": (dict(self.history), dict(vars(self.history)))}
        if self.is_fitted:
            state |= {"wv": {"words": self.wv.index_to_key, "vectors": self.wv.vectors}}
            state |= {"place": dataclasses.asdict(self.place)}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, history=History(state["history"][0]))
        vars(self.history).update(state["history"][1])
        if self.is_fitted:
            self.wv, self.place = WordVectors(**state["wv"]), Place(**state["place"])

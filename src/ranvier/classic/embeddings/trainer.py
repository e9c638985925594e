"""Running the epochs of word2vec on all cores."""

from __future__ import annotations

import itertools
import math
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import TYPE_CHECKING

import numpy as np

from ranvier.classic.embeddings.learning import learn
from ranvier.classic.embeddings.rows import as_table
from ranvier.classic.embeddings.sampling import Sampler
from ranvier.core.graph import Array
from ranvier.settings import get_num_threads
from ranvier.training.interrupt import DeferredInterrupt
from ranvier.training.progress import Progress

if TYPE_CHECKING:
    from ranvier.classic.embeddings.corpus import Corpus
    from ranvier.classic.embeddings.model import Word2Vec

_LONGEST_PIECE = 1 << 14  # Tokens.
_FEWEST_PIECES = 16  # The learning rate falls between pieces, so even a short corpus needs several.
_PROBES = 16
_MOST_WORK = 1 << 28  # Products in a piece: a small part of a second.


class Trainer:
    """An epoch is the corpus in pieces, in a random order. Each thread takes the next piece when it is free.

    A piece's random numbers and learning rate follow from its place alone, so a run can stop after any piece.
    """

    def __init__(self, model: Word2Vec, corpus: Corpus, vocabulary: Array, sample: float) -> None:
        if {model.wv.vectors.shape, model.outputs.shape} != {(len(vocabulary), model.vector_size)}:
            raise ValueError(f"The model's tables are not {len(vocabulary):,} by vector_size, so it cannot go on.")
        self.model, self.corpus = model, corpus
        self.sampler = Sampler(corpus.counts, vocabulary, sample, model.ns_exponent, model.window, model.negative)
        self.inputs, self.outputs = as_table(model.wv.vectors), as_table(model.outputs)
        # The model now sees the tables themselves, so it is up to date whenever training stops.
        model.wv.vectors, model.outputs = (x["row"][:, : model.vector_size] for x in (self.inputs, self.outputs))
        work = (model.window + 1) * (model.negative + 1) * model.vector_size
        self.piece_length = max(min(_LONGEST_PIECE, _MOST_WORK // work, corpus.length // _FEWEST_PIECES), 16)
        self.pieces = math.ceil(corpus.length / self.piece_length)
        self.lock, self.is_stopping, self.latest_loss = threading.Lock(), False, 0.0
        self._train(0, 0, np.uint64(0), 0)  # Compile on this thread, where Ctrl-C is heard.

    def run_epoch(self, progress: Progress, deadline: float) -> bool:
        """Go on with the current epoch, and say whether it ended before the deadline."""
        model, place = self.model, self.model.place
        random = np.random.default_rng([model.seed, place.epoch + 1])
        order, seeds = random.permutation(self.pieces), random.integers(2**64, size=self.pieces, dtype=np.uint64)
        threads, next_showing = min(model.workers or get_num_threads(), self.pieces), time.monotonic()
        # Ctrl-C is put off, since the pool does not wait for a thread that was interrupted as it started.
        with DeferredInterrupt() as interrupt, ThreadPoolExecutor(threads) as pool:
            try:
                jobs = [pool.submit(self._work, order, seeds, deadline) for _ in range(threads)]
                while not (state := wait(jobs, 0.1, FIRST_EXCEPTION)).done:
                    self.is_stopping = interrupt.pending
                    if time.monotonic() >= next_showing and self.latest_loss:
                        progress.advance(self.epochs_done, self.latest_loss)
                        progress.foretell(self.epochs_done, deadline)
                        next_showing = time.monotonic() + progress.interval
                for job in [*state.done, *state.not_done]:
                    job.result()
            except BaseException:
                self.is_stopping = True
                raise
        return place.piece >= self.pieces

    def loss(self) -> float:
        """The mean loss of an example, on the same samples of the corpus every time.

        The loss met while learning would mislead. A high rate fits the passage at hand, so it rises as the rate falls.
        """
        bounds = np.linspace(0, self.corpus.length, _PROBES + 1).astype(int).tolist()
        spans = [(start, min(stop, start + self.piece_length // 8 + 16)) for start, stop in itertools.pairwise(bounds)]
        total, examples = np.sum([self._train(start, stop, np.uint64(start), 0) for start, stop in spans], axis=0)
        return float(total / max(examples, 1))

    @property
    def epochs_done(self) -> float:
        return self.model.place.epoch + self.model.place.piece / self.pieces

    def _work(self, order: Array, seeds: Array, deadline: float) -> None:
        model, place, length = self.model, self.model.place, self.corpus.length
        while not self.is_stopping:
            with self.lock:
                if place.piece >= self.pieces:
                    return
                piece, share_done = int(order[place.piece]), self.epochs_done / model.epochs
                place.piece += 1
            rate = model.alpha + share_done * (model.min_alpha - model.alpha)
            start, stop = length * piece // self.pieces, length * (piece + 1) // self.pieces
            loss, examples = self._train(start, stop, seeds[piece], rate)
            self.latest_loss = loss / max(examples, 1)
            if time.monotonic() >= deadline:
                return

    def _train(self, start: int, stop: int, seed: np.uint64, rate: float) -> tuple[float, int]:
        margin = 16 * self.model.window  # Windows reach over a piece's ends, and over the words that are dropped.
        before = min(margin, start)
        tokens = self.corpus.read(start - before, min(stop + margin, self.corpus.length))
        examples = self.sampler.draw(tokens, before, before + stop - start, seed)
        scratch = as_table(self.inputs["row"][:1]), np.zeros(1 + self.sampler.negative, np.float32)
        return learn(self.inputs, self.outputs, *examples, bool(self.model.sg), np.float32(rate), *scratch)

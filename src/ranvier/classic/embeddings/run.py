"""Training word vectors into a run folder."""

import dataclasses
import math
import shlex
import time
from pathlib import Path
from typing import Any

import numpy as np

from ranvier.classic.embeddings import evaluation
from ranvier.classic.embeddings.model import Word2Vec
from ranvier.classic.embeddings.settings import Settings
from ranvier.classic.embeddings.vectors import WordVectors
from ranvier.classic.embeddings.word_map import draw
from ranvier.io import load, save
from ranvier.report import Table
from ranvier.report.page import Picture
from ranvier.training import DivergenceError, Run

VECTORS = "vectors.bin"
_SECONDS_BETWEEN_SAVES = 30


def run(settings: Settings) -> dict[str, float]:
    """Train, evaluate, fill the run folder, and return the final figures."""
    if not (settings.text or settings.resume):
        raise ValueError("Name a text file to learn from: ranvier word2vec TEXT")
    files = {name: file for name in ("text", "analogies", "similarities") if (file := getattr(settings, name))}
    absolute: dict[str, Any] = {name: str(Path(file).expanduser().absolute()) for name, file in files.items()}
    this = Run("word2vec", dataclasses.replace(settings, **absolute))
    settings = this.settings
    if not settings.resume and (this.folder.path / VECTORS).exists():
        raise FileExistsError(f"{this.folder.path} already holds a {VECTORS}. Choose another --out.")
    # A fault in these should show before training, not after it.
    if settings.analogies:
        evaluation.read_analogies(settings.analogies)
    if settings.similarities:
        evaluation.read_similarities(settings.similarities)

    model = _trained(this)
    vectors, this.history = model.wv, model.history
    vectors.save_word2vec_format(this.folder.path / VECTORS)

    metrics = {"vocabulary": len(vectors), "tokens": int(model.counts.sum()), "loss": model.history["loss"][-1]}
    tables = [_neighbours(vectors)]
    if settings.analogies:
        answers = vectors.evaluate_analogies(settings.analogies)
        metrics["analogy_accuracy"] = answers.accuracy
        tables.append(answers.table)
    if settings.similarities:
        ratings = vectors.evaluate_similarities(settings.similarities)
        metrics["similarity_spearman"] = ratings.spearman
        tables.append(ratings.table)
    metrics = {name: value for name, value in metrics.items() if not math.isnan(value)}
    method = "CBOW" if settings.cbow else "Skip-gram"
    source = f"{metrics['tokens']:,} words of {Path(settings.text).name}"
    summary = f"{method} on {source}: {len(vectors):,} vectors of {vectors.vector_size} numbers."
    this.show(summary, *tables[:-1])
    this.record(metrics, tables[-1])
    caption = "Words that are used alike lie together. The axes, and the distances between groups, mean nothing."
    loss = dataclasses.replace(this.curves(), caption="The mean loss of an example in each epoch.")
    this.report("word2vec", [summary, *tables, Picture("Map", draw(vectors), caption), loss])
    this.show(f"Try: ranvier word2vec similar {shlex.quote(str(this.folder.path))} WORD")
    return metrics


def _trained(this: Run[Settings]) -> Word2Vec:
    """The model is its own checkpoint. It is saved now and then, and when training is interrupted."""
    settings, folder = this.settings, this.folder
    if settings.resume and folder.model.exists():
        model: Word2Vec = load(folder.model)
    else:
        shared = {name: getattr(settings, name) for name in vars(Word2Vec()).keys() & vars(settings).keys()}
        model = Word2Vec(sg=not settings.cbow, min_alpha=min(1e-4, settings.alpha), **shared)
    saved_at = None

    def before_epoch(model: Word2Vec) -> None:
        nonlocal saved_at
        if saved_at is None:  # Only now is the text known to be good.
            folder.claim()
            saved_at = time.monotonic()
        elif time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
            save(model, folder.model)
            saved_at = time.monotonic()

    try:
        limit = settings.time_limit
        model.fit(settings.text, encoding=settings.encoding, time_limit=limit, resume=True, callback=before_epoch)
    except DivergenceError:
        folder.record("diverged", history={}, metrics={})
        raise
    except KeyboardInterrupt as interrupt:
        if saved_at is not None:
            save(model, folder.model)
            folder.record("interrupted", history=model.history, metrics={})
            interrupt.add_note(f"Saved in {folder.path}. Go on with: {folder.resume_flags}")
        raise
    save(model, folder.model)
    return model


def _neighbours(vectors: WordVectors) -> Table:
    """A glimpse of what was learnt, for words from common to rarer."""
    places = np.unique(np.geomspace(1 + len(vectors) // 500, 1 + len(vectors) // 5, 8).astype(int) - 1)
    words = [vectors.index_to_key[place] for place in places]
    rows = [(word, ", ".join(near for near, _ in vectors.most_similar(word, topn=5))) for word in words]
    return Table("Nearest words", ("Word", "Neighbours"), rows, text_columns=2)

"""A picture of word vectors on a plane."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from ranvier.classic.embeddings.evaluation import unit
from ranvier.core.graph import Array
from ranvier.report.plots import WIDTH, short_label, styled

if TYPE_CHECKING:
    from ranvier.classic.embeddings.vectors import WordVectors

_COMMON = 400  # Words on the default map.
_GRAMMAR = 100  # The commonest of all are mostly words such as "the", which say little.
_MOST_FOR_PCA = 40


@styled
def draw(vectors: WordVectors, words: Sequence[str] | None = None, figure: Figure | None = None) -> Figure:
    """A few words go on their principal plane, which keeps analogies parallel. More go by t-SNE, which keeps groups."""
    asked = [words] if isinstance(words, str) else [] if words is None else list(words)
    chosen = asked or vectors.index_to_key[: _GRAMMAR + _COMMON][-_COMMON:]
    places = list(dict.fromkeys(map(vectors.place_of, chosen)))
    if len(places) < 2:
        raise ValueError("A map needs at least two words.")
    points, method = _flattened(unit(vectors.vectors[places]))
    figure = figure or Figure()
    figure.set_size_inches(WIDTH, 7.5 if method == "t-SNE" else 6)
    axes = figure.add_axes((0.01, 0.01, 0.98, 0.98))
    axes.set_axis_off()
    axes.margins(0.07)
    axes.scatter(points[:, 0], points[:, 1], s=9, color="#5b8db8", linewidths=0)
    axes.text(1, 0, method, transform=axes.transAxes, ha="right", va="bottom", color="grey", size=8)
    axes.autoscale_view()
    taken: list[Bbox] = []
    for place, point in zip(places, points):
        text = short_label(vectors.index_to_key[place])
        size = 8 if method == "t-SNE" else 11
        label = axes.annotate(text, point, (2, 1), textcoords="offset points", size=size)
        for across, up in (("left", "bottom"), ("left", "top"), ("right", "bottom"), ("right", "top")):
            label.set(ha=across, va=up, position=(2 if across == "left" else -2, 1 if up == "bottom" else -1))
            with warnings.catch_warnings(action="ignore"):  # A missing letter matters only if this font draws it.
                box = label.get_window_extent().padded(1)
            if not box.count_overlaps(taken):
                taken.append(box)
                break
        else:
            label.set_visible(bool(asked))  # A word that was asked for is shown even if it is crowded.
    return figure


def _flattened(vectors: Array) -> tuple[Array, str]:
    centred = np.pad(vectors - vectors.mean(0), ((0, 0), (0, 1)))  # Even one dimension then has a plane.
    if len(vectors) > _MOST_FOR_PCA and centred.std(0).max() > 1e-5:  # t-SNE crashes on points that all coincide.
        from sklearn.manifold import TSNE

        return TSNE(perplexity=15, max_iter=500, random_state=0).fit_transform(centred), "t-SNE"
    return centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T, "PCA"

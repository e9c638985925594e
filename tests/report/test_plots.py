import io

import numpy as np
import pytest
from matplotlib.text import Text

from ranvier.report import plots

CLASSES = ["$x$", r"$\frac$", "<b>[red]"]
IMAGES = np.arange(4, dtype=np.uint8).reshape(4, 1, 1, 1) * np.ones((1, 1, 2, 2), np.uint8)
LABELS = np.array([0, 0, 1, 2])
SCORES = np.array([[0, 1, 0], [9, 0, 0], [0, 0, 5], [3, 0, 0]])


def test_the_confusion_matrix_has_true_classes_in_its_rows():
    (axes,) = plots.confusion_matrix(LABELS, SCORES.argmax(1), CLASSES).axes
    assert axes.images[0].get_array().tolist() == [[1, 1, 0], [0, 0, 1], [1, 0, 0]]
    assert axes.get_ylabel() == "true class"


def test_the_worst_mistakes_come_first_and_right_answers_are_left_out():
    figure = plots.worst_mistakes(IMAGES, LABELS, SCORES, "abc")
    assert [axes.get_title() for axes in figure.axes] == ["b\nas c", "c\nas a", "a\nas b"]
    assert [round(3 * axes.images[0].get_array()[0, 0]) for axes in figure.axes] == [2, 3, 0]


def test_no_mistakes_is_an_empty_picture():
    figure = plots.worst_mistakes(IMAGES, SCORES.argmax(1), SCORES, "abc")
    figure.savefig(io.BytesIO())
    assert not figure.axes


def test_zero_is_the_middle_of_the_scale_for_filters():
    (axes,) = plots.image_grid(np.array([[[[0.0, 4, -1]]]]), signed=True).axes
    assert axes.images[0].get_array().tolist() == [[0.5, 1, 0.375]]


@pytest.mark.parametrize(
    "draw",
    [
        lambda: plots.confusion_matrix(LABELS, SCORES.argmax(1), CLASSES),
        lambda: plots.worst_mistakes(IMAGES, LABELS, SCORES, CLASSES),
        lambda: plots.learning_curves({"epoch": [1]} | {name: [1.0] for name in CLASSES}),
    ],
)
def test_labels_stay_text(draw):
    figure = draw()
    figure.savefig(io.BytesIO())  # The second label would fail here as a formula.
    with_dollars = [text for text in figure.findobj(Text) if "$" in text.get_text()]
    assert with_dollars and not any(text.get_parse_math() for text in with_dollars)

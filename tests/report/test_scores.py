import numpy as np
import pytest
from sklearn import metrics

from ranvier.report.scores import class_scores, value_scores, verdict
from ranvier.report.spreadsheet import all_inert, inert


def test_scores_agree_with_scikit_learns():
    generator = np.random.default_rng(0)
    labels, chances = generator.integers(0, 3, 200), generator.dirichlet(np.ones(3), 200)
    assert class_scores(labels, chances) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(labels, chances.argmax(1)),
            "balanced_accuracy": metrics.balanced_accuracy_score(labels, chances.argmax(1)),
            "log_loss": metrics.log_loss(labels, chances),
        }
    )
    pair = chances[:, 0], chances[:, 1]
    expected = metrics.r2_score(*pair), metrics.root_mean_squared_error(*pair), metrics.mean_absolute_error(*pair)
    assert tuple(value_scores(*pair).values()) == pytest.approx(expected)


def scores(accuracy, log_loss):
    return {"accuracy": accuracy, "log_loss": log_loss}


@pytest.mark.parametrize(
    ("held_out", "known", "expected"),
    [
        ([1, 0.5, 0.6, 0.9], {}, "overfits: the validation loss rose after epoch 2"),
        ([1, 0.5, 0.6, 0.9], {"best_epoch": 2}, "weights of that epoch were kept"),
        ([1, 0.8, 0.6, 0.4], {}, "underfits: the loss was still falling"),
        ([1, 0.5, 0.4, 0.4], {}, "no sign"),
        ([], {}, "cannot show overfitting"),
        ([1, 0.5, 0.4, 0.4], {"train": scores(1, 0.01), "test": scores(0.7, 0.9)}, "overfits: its accuracy is 100.0%"),
        ([1, 0.5, 0.4, 0.4], {"test": scores(0.6, 0.68), "trivial": scores(0.6, 0.67)}, "no better than always"),
        ([1, 0.5, 0.4, 0.4], {"test": scores(0.95, 0.1), "trivial": scores(0.95, 0.2)}, "no sign"),
        ([1, 0.5, 0.4, 0.4], {"test": scores(0.7, 0.6), "linear": scores(0.8, 0.4)}, "a linear model's is 80.0%"),
    ],
)
def test_the_verdict_says_whether_a_run_overfits_or_underfits(held_out, known, expected):
    assert expected in verdict({"epoch": [1, 2, 3, 4], "loss": [1, 0.4, 0.2, 0.2], "val_loss": held_out}, **known)


def test_formulas_become_text_and_amounts_stay_as_they_are():
    amounts, formulas = ["-1.5", "-", "+3%", "-$1,200", "-1e-5", "a=b"], ["=1+1", " @a", "+cmd", "-1\nA1", "-SUM(1)"]
    assert all_inert(amounts) == list(map(inert, amounts)) == amounts
    assert [all_inert(["1", cell, "2"])[1] for cell in formulas] == [f"'{cell}" for cell in formulas]

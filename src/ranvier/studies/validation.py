"""A score on the training data says little about new data, so some examples must be kept out of training.

A hold-out set spends few examples on the score, which makes it noisy; k-fold and leave-one-out use each in turn. And
examples that guided a choice no longer give a fair score. The control is `--candidates 1`, which leaves no choice.
"""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import Tensor, nn, optim
from ranvier.studies import kit
from ranvier.studies.kit import Array, Between, Claim, Count, Findings, Picture


def learner() -> Callable[[Array, Array, Array], nn.Module]:
    """A function that trains a softmax layer afresh on some of the rows. It is compiled only once."""
    model = nn.Linear(49, 10)
    optimizer = optim.SGD(model.parameters(), 3.0)

    @rv.compile
    def learn(x: Tensor, y: Tensor, is_used: Tensor) -> None:
        for parameter in model.parameters():
            nn.init.zeros_(parameter)
        for _ in range(20):
            optimizer.zero_grad()
            ((F.cross_entropy(model(x), y, reduction="none") * is_used).sum() / is_used.sum()).backward()
            optimizer.step()

    def trained(x: Array, y: Array, is_used: Array) -> nn.Module:
        learn(x, y, is_used.astype(np.float32))
        return model

    return trained


def shrunk(images: Array) -> Array:
    return images.reshape(-1, 7, 4, 7, 4).mean((2, 4)).reshape(-1, 49)


@kit.study
def run(
    *,
    examples: Annotated[int, Between(25, 1000)] = 100,
    folds: Annotated[int, Between(2, 25)] = 5,
    candidates: Count = 30,
    seeds: Annotated[int, Between(10, 100_000)] = 60,
) -> Findings:
    """How far can a validation score be trusted?

    Args:
        examples: Digits in each data set.
        folds: The k of k-fold.
        candidates: Models to choose among. Each sees another random three quarters of the pixels.
        seeds: Data sets to draw.
    """
    pool = kit.digits()
    pool_x, new_x, trained = shrunk(pool.x), shrunk(pool.test_x), learner()
    place = np.arange(examples) / examples  # The rows are in random order, so any range of them is a random split.

    def trial() -> dict[str, float]:
        rng = kit.generator()
        rows = rng.choice(len(pool_x), examples, replace=False)
        x, y, is_test = pool_x[rows], pool.y[rows], place >= 0.8

        def held_out(groups: Array) -> float:
            """The accuracy if each group is predicted by a model that was trained on all the other rows."""
            right = [
                (trained(x, y, groups != g)(x).argmax(1).numpy() == y)[groups == g] for g in np.unique(groups) if g >= 0
            ]
            return np.concatenate(right).mean()

        def candidate(pixels: Array) -> tuple[float, float, float]:
            model = trained(x * pixels, y, place < 0.64)
            right = model(x).argmax(1).numpy() == y
            return (
                right[(place >= 0.64) & ~is_test].mean(),
                right[is_test].mean(),
                kit.accuracy(model, new_x, pool.test_y),
            )

        model = trained(x, y, np.ones(examples))
        true, seen = kit.accuracy(model, new_x, pool.test_y), (model(x).argmax(1).numpy() == y).mean()
        validation, test, new = np.transpose([candidate(rng.random(49) < 0.75) for _ in range(candidates)])
        return {
            "training data": seen - true,
            "hold-out": held_out(np.where(is_test, 0, -1)) - true,
            "k-fold": held_out(np.arange(examples) % folds) - true,
            "leave-one-out": held_out(np.arange(examples)) - true,
            "chosen on validation": (test - new)[validation.argmax()],
            "chosen on test": (test - new)[test.argmax()],
        }

    errors: dict[str, Any] = {name: 100 * values for name, values in kit.repeat(trial, seeds).items()}
    bias = {name: values.mean() for name, values in errors.items()}
    spread = {name: values.std(ddof=1) for name, values in errors.items()}
    margin = {name: 3 * spread[name] / seeds**0.5 for name in errors}
    trainings = dict(zip(errors, [1, 1, folds, examples, candidates, candidates]))

    figure, [axes] = kit.panels(1)
    axes.set(xlabel="score minus accuracy on new digits, in points", ylabel="source of the score")
    axes.axvline(0, color="0.5", linewidth=1)
    kit.dots(axes, errors)
    columns = {"Bias": (bias, "+.1f"), "Spread": (spread, ".1f"), "Trainings": (trainings, ".0f")}
    return Findings(
        f"From each of {seeds} data sets of {examples} handwritten digits, reduced to 7 x 7, the accuracy of a "
        "softmax layer is estimated in four ways, and compared with its accuracy on 1,000 new digits. Then the "
        f"data are split 64/16/20 to choose among {candidates} models and test the winner. A bias counts if it "
        "exceeds three standard errors.",
        [
            Claim(
                "The score on the training data flatters, and leave-one-out's has no clear bias.",
                bias["training data"] > margin["training data"]
                and abs(bias["leave-one-out"]) < margin["leave-one-out"],
                f"They were off by {bias['training data']:+.1f} and {bias['leave-one-out']:+.1f} points on average.",
            ),
            Claim(
                "The score of k-fold varies less than that of one hold-out set.",
                spread["k-fold"] < spread["hold-out"],
                f"Its error had a standard deviation of {spread['k-fold']:.1f} points, against "
                f"{spread['hold-out']:.1f}. Leave-one-out's was {spread['leave-one-out']:.1f}, for {examples} "
                f"trainings instead of {folds}.",
            ),
            Claim(
                "Choosing a model on the test set inflates its test score, and choosing on a validation set does not.",
                bias["chosen on test"] > margin["chosen on test"]
                and bias["chosen on validation"] < margin["chosen on validation"],
                f"The test score was off by {bias['chosen on test']:+.1f} and {bias['chosen on validation']:+.1f} "
                "points on average.",
            ),
        ],
        [
            Picture("How wrong each score was", figure, "Each dot is one data set, and each bar their mean."),
            kit.tabulate("Errors of the score, in points", "Source", columns),
        ],
    )

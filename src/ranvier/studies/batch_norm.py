"""Batch normalisation gives each feature a mean of 0 and a variance of 1 over the batch, then a learnt scale and shift.

A step that makes a layer's weights too large then no longer makes its output large, so larger steps are safe.
Ioffe and Szegedy, 2015. The control is `--highest 0.1`, at which there are no steps too large.
"""

import contextlib
from typing import Any

import numpy as np

import ranvier as rv
from ranvier import nn, optim
from ranvier.studies import kit
from ranvier.studies.kit import Array, Claim, Count, Findings, Layers, Picture, Positive
from ranvier.training import DivergenceError

WIDTH = 64
LEARNT = 0.8  # The test accuracy from which a network counts as trained.


def network(depth: int, is_normalised: bool) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs in [784] + [WIDTH] * (depth - 1):
        linear = nn.Linear(inputs, WIDTH)
        nn.init.he_normal_(linear.weight)  # The plain network gets the start that suits it best.
        layers += [linear, nn.BatchNorm1d(WIDTH), nn.ReLU()] if is_normalised else [linear, nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(WIDTH, 10))


@kit.study
def run(*, depth: Layers = 5, epochs: Count = 4, highest: Positive = 10.0, seeds: Count = 3) -> Findings:
    """Does batch normalisation allow higher learning rates?

    Args:
        depth: Hidden layers.
        epochs: Passes over the digits.
        highest: The highest learning rate. Each of the others is about a third of the one above.
        seeds: Repetitions of the experiment.
    """
    x, y, test_x, test_y = kit.digits()
    rates = highest * np.array([0.003, 0.01, 0.03, 0.1, 0.3, 1])

    def trained(kind: str, rate: float) -> nn.Module:
        model = network(depth, kind == "batch norm")
        with contextlib.suppress(DivergenceError):  # It is then scored with its last finite weights.
            optimizer = optim.SGD(model.parameters(), rate)
            kit.train(model, x, y, optimizer=optimizer, schedule="cosine", epochs=epochs, batch_size=50)
        return model

    def sweep(kind: str) -> dict[str, Any]:
        scores = np.array([kit.accuracy(trained(kind, rate), test_x, test_y) for rate in rates])
        return {"accuracy": scores, "highest": rates[scores >= LEARNT].max(initial=0)}

    def in_training_mode(model: nn.Module, order: Array) -> float:
        """The test accuracy if each batch of 100 is normalised by its own mean and variance."""
        guesses = rv.cat([model.train()(batch).argmax(1) for batch in np.split(test_x[order], 10)])
        return (guesses.numpy() == test_y[order]).mean()

    def predict() -> dict[str, float]:
        model = trained("batch norm", rates[2])
        return {
            "stored": kit.accuracy(model, test_x, test_y),
            "of a mixed batch": in_training_mode(model, np.arange(len(test_y))),
            "of a batch of one class": in_training_mode(model, np.argsort(test_y)),
        }

    runs, statistics = kit.compare(sweep, ["plain", "batch norm"], seeds), kit.repeat(predict, seeds)
    plain, normalised = runs["highest"].values()
    stored, mixed, own = statistics.values()

    figure, (left, right) = kit.panels(2)
    left.set(title="Training", xlabel="learning rate", ylabel="test accuracy", xscale="log", ylim=(0, 1))
    kit.curves(left, rates, runs["accuracy"])
    kit.percent(left.yaxis)
    right.set(title="Predicting", xlabel="test accuracy", ylabel="statistics", xlim=(0, 1))
    kit.dots(right, statistics)
    kit.percent(right.xaxis)
    columns = {
        kind: ({f"{rate:g}": row for rate, row in zip(rates, scores.T)}, ".1%")
        for kind, scores in runs["accuracy"].items()
    }
    return Findings(
        f"Networks of {depth} hidden layers learn 4,000 handwritten digits for {epochs} epochs, by gradient descent "
        f"annealed from each of six rates. A network counts as trained if it gets {LEARNT:.0%} of the test digits "
        "right.",
        [
            Claim(
                "Batch normalisation trains at a learning rate at which the plain network no longer does.",
                (normalised > plain) & (plain > 0),
                f"The highest rate that trained was {np.median(normalised):.2g} with it and {np.median(plain):.2g} "
                f"without, in the median seed. The highest tried was {highest:g}.",
            ),
            Claim(
                "Prediction needs the stored statistics: a batch's own can cost over 10 points of accuracy.",
                stored - own > 0.1,
                f"The stored mean and variance gave {stored.mean():.1%}. A batch's own gave {mixed.mean():.1%} if its "
                f"digits were mixed, and {own.mean():.1%} if they were all of one class.",
            ),
        ],
        [
            Picture("Rates and statistics", figure, "An accuracy of 10% is chance: that network has diverged or died."),
            kit.tabulate("Test accuracy", "Learning rate", columns),
        ],
    )

"""Dropout trains a different thinned network on every batch. Switching it off approximates their average.

Leaving it on samples those networks instead, and where they disagree the prediction is in doubt. Gal and Ghahramani,
2016. The control is `--dropout 0`, with which they are all one network.
"""

from typing import Annotated, Any

import numpy as np

import ranvier as rv
from ranvier import nn, optim
from ranvier.studies import kit
from ranvier.studies.kit import Array, Between, Claim, Count, Findings, Picture


def doubt(votes: Array) -> Array:
    """For each image, the share of the (samples, images) votes that go against the majority."""
    return 1 - (votes[..., None] == np.arange(10)).mean(0).max(1)


@kit.study
def run(
    *,
    dropout: Annotated[float, Between(0, 0.95)] = 0.5,
    samples: Annotated[int, Between(2, 2000)] = 50,
    epochs: Count = 10,
    seeds: Count = 3,
) -> Findings:
    """Can dropout tell when a network is unsure?

    Args:
        dropout: The share of the hidden units that are dropped.
        samples: Thinned networks to sample.
        epochs: Passes over the digits.
        seeds: Repetitions of the experiment.
    """
    x, y, test_x, test_y = kit.digits(flat=False)
    sideways = np.rot90(test_x, axes=(2, 3))
    sizes = np.unique(np.geomspace(1, samples, 6).round().astype(int))

    def trial() -> dict[str, Any]:
        model = nn.Sequential(
            nn.Flatten(), kit.mlp([784, 128, 128, 10], lambda: nn.Sequential(nn.ReLU(), nn.Dropout(dropout)))
        )
        optimizer = optim.Adam(model.parameters(), 0.003)
        kit.train(model, x, y, optimizer=optimizer, schedule="cosine", epochs=epochs, batch_size=50)
        chances = rv.tensor(rv.mc_dropout(model, test_x, samples)).softmax(-1).numpy()
        doubts, is_right = doubt(chances.argmax(-1)), chances.mean(0).argmax(1) == test_y
        return {
            "ensemble": [(chances[:size].mean(0).argmax(1) == test_y).mean() for size in sizes],
            "off": kit.accuracy(model, test_x, test_y),
            "order": np.argsort(doubts, kind="stable"),
            "right": doubts[is_right].mean(),
            "wrong": doubts[~is_right].mean(),
            "sideways": doubt(rv.mc_dropout(model, sideways, samples).argmax(-1)).mean(),
        }

    runs = kit.repeat(trial, seeds)
    one, many, off = runs["ensemble"][:, 0], runs["ensemble"][:, -1], runs["off"]
    doubts = {name: runs[name] for name in ("right", "wrong", "sideways")}

    figure, axes = kit.panels(4, columns=2, height=2.5)
    axes[0].set(xlabel="thinned networks averaged", ylabel="test accuracy", xscale="log")
    kit.curves(axes[0], sizes, {"dropout on": runs["ensemble"], "dropout off": off[:, None].repeat(len(sizes), 1)})
    kit.percent(axes[0].yaxis)
    axes[1].set(xlabel="votes against the majority", ylabel="test digits")
    kit.dots(axes[1], doubts)
    kit.percent(axes[1].xaxis)
    kit.show_images(axes[2], test_x[runs["order"][0, :18], 0], "Least doubt", columns=6)
    kit.show_images(axes[3], test_x[runs["order"][0, :-19:-1], 0], "Most doubt", columns=6)

    def doubted(statement: str, name: str) -> Claim:
        there, usual = doubts[name].mean(), doubts["right"].mean()
        evidence = f"On them {there:.0%} of the votes went against the majority, and on right answers {usual:.0%}."
        return Claim(statement, doubts[name] > 3 * doubts["right"], evidence)

    scores = {"one thinned network": one, f"{samples} averaged": many, "dropout off": off}
    return Findings(
        f"A 784-128-128-10 network with dropout of {dropout:g} learns 4,000 handwritten digits. Then {samples} thinned "
        "networks vote on each test digit, upright and turned on its side.",
        [
            Claim(
                "The average of many thinned networks beats one, and switching dropout off matches it within a point.",
                (many > one) & (abs(off - many) < 0.01),
                f"One scored {one.mean():.1%}, the average {many.mean():.1%}, and the whole network {off.mean():.1%}.",
            ),
            doubted("The thinned networks disagree over three times as much on mistakes.", "wrong"),
            doubted("So they do on images unlike any in training: digits on their side.", "sideways"),
        ],
        [
            Picture("An ensemble in one network", figure, "The digits are those of the first seed."),
            kit.tabulate("Accuracy", "Prediction", {"Test accuracy": (scores, ".1%")}),
            kit.tabulate("Doubt", "Test digits", {"Votes against the majority": (doubts, ".1%")}),
        ],
    )

"""A model that is too simple is wrong in the same way on every sample of data: that is bias. One that is too flexible
follows the noise, and is wrong in a new way each time: that is variance.

Each remedy gives up some fit to the training data for less variance. The control is `--noise 0 --mislabelled 0`,
which leaves no noise to follow.
"""

import copy
from typing import Any

import numpy as np

import ranvier as rv
from ranvier import nn, optim
from ranvier.studies import kit
from ranvier.studies.kit import Array, Claim, Count, Examples, Findings, NonNegative, Picture, Share
from ranvier.training import L1, L2, evaluate, tune_penalty
from ranvier.vision import Augment

X, BETWEEN = np.linspace(-2, 2, 16)[:, None], np.linspace(-2, 2, 100)[:, None]
WIDTHS = (1, 3, 32)
REMEDIES = ("none", "L1", "L2", "weight decay", "dropout", "augmentation", "early stopping")
PENALTIES: dict[str, tuple[Any, list[float]]] = {"L1": (L1, [3e-4, 1e-3, 3e-3]), "L2": (L2, [3e-3, 1e-2, 3e-2])}


def truth(x: Array) -> Array:
    return np.sin(2 * x)


def fits(width: int, noise: float, samples: int) -> Array:
    """The curves that one network learns from several samples of the same noisy measurements."""
    start, rng, curves = kit.mlp([1, width, 1], nn.Tanh), kit.generator(), []
    nn.init.normal_(start[0].weight, std=width**0.5)
    start[0].bias.data = -start[0].weight.data[:, 0] * rv.linspace(-2, 2, width + 2)[1:-1]  # Bends all along the range.
    for y in truth(X) + rng.normal(0, noise, (samples, *X.shape)):
        model = copy.deepcopy(start)
        kit.train(model, X, y, optimizer=optim.Adam(model.parameters(), 0.03), epochs=300, batch_size=None)
        curves.append(rv.predict(model, BETWEEN)[:, 0])
    return np.array(curves)


def trained(remedy: str, x: Array, y: Array, epochs: int) -> nn.Module:
    def build() -> nn.Module:
        dropout = nn.Dropout(0.8) if remedy == "dropout" else nn.Identity()
        return nn.Sequential(nn.Flatten(), dropout, kit.mlp([784, 64, 10]))

    def optimizer(parameters: Any) -> optim.Optimizer:
        return optim.AdamW(parameters, 0.003, weight_decay=5 if remedy == "weight decay" else 0)

    options: dict[str, Any] = {"optimizer": optimizer, "epochs": epochs, "batch_size": 50, "schedule": "cosine"}
    if remedy in PENALTIES:
        penalty, strengths = PENALTIES[remedy]
        return tune_penalty(build, x, y, strengths, penalty=penalty, **options).model
    if remedy == "augmentation":
        options["augment"] = Augment(shift=2)
    if remedy == "early stopping":
        options |= {"validation": 0.2, "patience": 5}
    kit.train(model := build(), x, y, **options)
    return model


@kit.study
def run(
    *,
    noise: NonNegative = 0.5,
    mislabelled: Share = 0.3,
    examples: Examples = 500,
    epochs: Count = 40,
    seeds: Count = 3,
) -> Findings:
    """Why do networks overfit, and what helps?

    Args:
        noise: The standard deviation of the noise on the curve's 16 points.
        mislabelled: The share of the training digits that get a random label.
        examples: Digits to train on.
        epochs: Passes over them.
        seeds: Repetitions of the experiment.
    """
    x, y, test_x, test_y = kit.digits(examples, flat=False)

    def decompose(width: int) -> dict[str, Any]:
        curves = fits(width, noise, samples=6)
        bias, variance = ((curves.mean(0) - truth(BETWEEN)[:, 0]) ** 2).mean(), curves.var(0).mean()
        return {"curves": curves, "bias": bias, "variance": variance, "error": bias + variance}

    def treat(remedy: str) -> dict[str, float]:
        rng = kit.generator()
        labels = np.where(rng.random(examples) < mislabelled, rng.integers(10, size=examples), y)
        model = trained(remedy, x, labels, epochs)
        weights = np.asarray(next(model.parameters()).detach())
        scores = {"train": evaluate(model, x, labels)["accuracy"], "test": evaluate(model, test_x, test_y)["accuracy"]}
        return {**scores, "zeros": (abs(weights) < 1e-3).mean()}

    parts, runs = kit.compare(decompose, WIDTHS, seeds), kit.compare(treat, REMEDIES, seeds)
    bias, variance, error, test = parts["bias"], parts["variance"], parts["error"], runs["test"]
    small, middle, large = WIDTHS

    samples, axes = kit.panels(3, height=2.9)
    for panel, width in zip(axes, WIDTHS):
        panel.plot(BETWEEN, parts["curves"][width][0].T, color=kit.COLOURS[0], linestyle="-", linewidth=0.8)
        panel.plot(BETWEEN, truth(BETWEEN), color="black", linestyle="--", linewidth=2)
        panel.set(title=f"hidden units: {width}", xlabel="x", ylabel="y", ylim=(-2.3, 2.3))
    remedies, axes = kit.panels(2)
    for panel, name, label in zip(axes, ["train", "test"], ["training accuracy, on the labels given", "test accuracy"]):
        panel.set(xlabel=label, ylabel="remedy")
        kit.dots(panel, runs[name])
        kit.percent(panel.xaxis)

    def helps(remedy: str) -> Claim:
        return Claim(
            f"{remedy[0].upper()}{remedy[1:]} gains over 3 points of test accuracy.",
            test[remedy] > test["none"] + 0.03,
            f"It reached {test[remedy].mean():.1%}, against {test['none'].mean():.1%} with no remedy.",
        )

    errors = {"Bias²": (bias, ".3f"), "Variance": (variance, ".3f"), "Squared error": (error, ".3f")}
    scores = {
        "Training": (runs["train"], ".1%"),
        "Test": (test, ".1%"),
        "First weights under 0.001": (runs["zeros"], ".0%"),
    }
    return Findings(
        f"Three networks each fit six samples of 16 noisy points. Then a 784-64-10 network learns {examples:,} "
        f"handwritten digits, {mislabelled:.0%} of them relabelled at random, with each remedy in turn. The strengths "
        "of L1 and L2 are chosen on a fifth of those digits, and the network is then refitted on all of them. Weight "
        "decay is AdamW's, at 5; dropout hides 80% of the pixels; augmentation shifts by up to 2 pixels.",
        [
            Claim(
                "A small network errs mostly by bias and a large one by variance, and one in between errs least.",
                (bias[small] > variance[small])
                & (variance[large] > bias[large])
                & (error[middle] < np.minimum(error[small], error[large])),
                "Bias² + variance came to "
                + "; ".join(f"{bias[w].mean():.3f} + {variance[w].mean():.3f} at width {w}" for w in WIDTHS)
                + ".",
            ),
            *map(helps, REMEDIES[1:]),
        ],
        [
            Picture(
                "Bias and variance", samples, "Each thin line was learnt from another sample. The truth is dashed."
            ),
            kit.tabulate("The error in two parts", "Hidden units", errors),
            Picture("Six remedies", remedies, "To score 100% in training, a network must memorise any wrong labels."),
            kit.tabulate("Accuracy", "Remedy", scores),
        ],
    )

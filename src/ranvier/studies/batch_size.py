"""The gradient of a batch is an estimate of the gradient of all the data, with an error that falls as 1 / √size.

A hundred times the work therefore buys only ten times the precision, and many rough steps beat a few exact ones. The
control is `--batch 500`, with which the mini-batch is the full batch.
"""

from typing import Annotated, Any

import numpy as np

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import nn, optim
from ranvier.studies import kit
from ranvier.studies.kit import Array, Between, Claim, Count, Findings, Picture

EXAMPLES = 500
RATES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
SIZES = (1, 4, 16, 64, 256)


def gradient(model: nn.Module, x: Array, y: Array) -> Array:
    parts = rv.autograd.grad(F.cross_entropy(model(x), y), list(model.parameters()))
    return nn.utils.parameters_to_vector(parts).numpy()


@kit.study
def run(*, batch: Annotated[int, Between(1, EXAMPLES)] = 20, epochs: Count = 5, seeds: Count = 3) -> Findings:
    """Should each step see one example, a few, or all of them?

    Args:
        batch: The size of the mini-batch.
        epochs: Passes over the digits.
        seeds: Repetitions of the experiment.
    """
    x, y, _, _ = kit.digits(EXAMPLES)
    batches = {"on-line": 1, "mini-batch": batch, "full batch": EXAMPLES}

    def descend(size: int, rate: float) -> dict[str, Any]:
        rv.manual_seed(rv.initial_seed())  # Every rate starts from the same weights.
        model = kit.mlp([784, 32, 10], nn.Tanh)
        start, optimizer = rv.training.evaluate(model, x, y)["loss"], optim.SGD(model.parameters(), rate)
        history = kit.train(model, x, y, optimizer=optimizer, epochs=epochs, batch_size=size, validation=(x, y))
        return {"curve": [start, *history["val_loss"]], "loss": history["val_loss"][-1], "rate": rate}

    def at_best_rate(kind: str) -> dict[str, Any]:
        return min((descend(batches[kind], rate) for rate in RATES), key=lambda result: result["loss"])

    def noise() -> dict[str, Any]:
        model, rng = kit.mlp([784, 32, 10], nn.Tanh), kit.generator()
        exact = gradient(model, x, y)

        def error(size: int) -> float:
            squares = [
                ((gradient(model, x[rows], y[rows]) - exact) ** 2).sum() for rows in rng.choice(EXAMPLES, (20, size))
            ]
            return float(np.sqrt(np.mean(squares) / (exact**2).sum()))

        errors = [error(size) for size in SIZES]
        return {"errors": errors, "power": np.polyfit(np.log(SIZES), np.log(errors), 1)[0]}

    runs, noisy = kit.compare(at_best_rate, batches, seeds), kit.repeat(noise, seeds)
    loss, rate, errors = runs["loss"], runs["rate"], noisy["errors"]

    figure, (left, right) = kit.panels(2)
    left.set(title="Each at its best rate", xlabel="epoch", ylabel="training loss", yscale="log")
    kit.curves(left, range(epochs + 1), runs["curve"])
    right.set(
        title="Noise", xlabel="batch size", ylabel="error / length of the full gradient", xscale="log", yscale="log"
    )
    kit.curves(right, SIZES, {"measured": errors, "1 / √size": errors[:, :1].mean() / np.sqrt(SIZES)})
    steps = {kind: epochs * -(-EXAMPLES // size) for kind, size in batches.items()}
    columns: dict[str, Any] = {
        "Size": (batches, ",.0f"),
        "Steps": (steps, ",.0f"),
        "Best rate": (rate, ".2g"),
        "Loss": (loss, ".3f"),
    }
    return Findings(
        f"A 784-32-10 network makes {epochs} passes over {EXAMPLES:,} handwritten digits by plain gradient descent. "
        f"Each batch size gets the best of six learning rates, from {RATES[0]:g} to {RATES[-1]:g}.",
        [
            Claim(
                "The error of a batch's gradient falls as the size to the power -0.5, give or take 0.1.",
                abs(noisy["power"] + 0.5) < 0.1,
                f"The power was {noisy['power'].mean():.2f}. One example's error was {errors[:, 0].mean():.1f} times "
                "the length of the full gradient.",
            ),
            Claim(
                "For the same passes over the data, mini-batches reach under half the loss of the full batch.",
                loss["mini-batch"] < loss["full batch"] / 2,
                f"They reached {loss['mini-batch'].mean():.3f} in {steps['mini-batch']:,} steps, against "
                f"{loss['full batch'].mean():.3f} in {steps['full batch']:,}. On-line descent reached "
                f"{loss['on-line'].mean():.3f} in {steps['on-line']:,}.",
            ),
            Claim(
                "On-line descent needs a lower learning rate than mini-batches do.",
                rate["on-line"] < rate["mini-batch"],
                f"Their best rates were {np.median(rate['on-line']):g} and {np.median(rate['mini-batch']):g}.",
            ),
        ],
        [
            Picture("Progress and noise", figure, "The loss is that of all the training digits, after each epoch."),
            kit.tabulate("Three kinds of descent", "Kind", columns),
        ],
    )

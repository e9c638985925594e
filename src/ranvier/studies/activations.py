"""Backpropagation multiplies the gradient by the activation's slope in every layer.

A sigmoid's slope is at most 1/4, and near 0 where it saturates. ReLU's is 1 or 0, and a unit whose slope is 0 for
every example is dead: no gradient can reach it. The control is `--depth 1 --high-rate 0.001`.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

import ranvier as rv
from ranvier import nn, optim
from ranvier.studies import kit
from ranvier.studies.kit import Array, Claim, Count, Findings, Layers, Picture, Positive
from ranvier.training import DivergenceError, backprop_step

WIDTH = 64
ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "ReLU": nn.ReLU,
    "leaky ReLU": lambda: nn.LeakyReLU(0.1),
    "ELU": nn.ELU,
    "SELU": nn.SELU,
}


def slope(name: str, sums: Array) -> Array:
    z = rv.tensor(sums, requires_grad=True)
    return rv.autograd.grad(ACTIVATIONS[name]()(z).sum(), z)[0].numpy()


def shapes() -> Picture:
    z = np.linspace(-4, 4, 401)
    figure, (left, right) = kit.panels(2)
    left.set(xlabel="weighted sum", ylabel="output")
    kit.curves(left, z, {name: make()(rv.tensor(z)).numpy() for name, make in ACTIVATIONS.items()})
    right.set(xlabel="weighted sum", ylabel="slope")
    kit.curves(right, z, {name: slope(name, z) for name in ACTIVATIONS}, legend=False)
    return Picture("Six activations", figure, "The slopes are by backpropagation. ReLU's is taken to be 0 at 0.")


@kit.study
def run(*, depth: Layers = 6, high_rate: Positive = 0.1, epochs: Count = 3, seeds: Count = 3) -> Findings:
    """How do units saturate and die?

    Args:
        depth: Hidden layers.
        high_rate: A learning rate that is meant to be too high for Adam.
        epochs: Passes over the digits.
        seeds: Repetitions of the experiment.
    """
    x, y, test_x, test_y = kit.digits()

    def deep(name: str) -> dict[str, Any]:
        model = kit.mlp([784, *[WIDTH] * depth, 10], ACTIVATIONS[name])
        for layer in model[::2]:
            (nn.init.he_normal_ if "ReLU" in name else nn.init.lecun_normal_)(layer.weight)
        hidden = backprop_step(model, x[:50], y[:50]).layers[:-1]
        gradient = np.array([each.error for each in hidden[::2]], float).std((1, 2))
        outputs = np.array([each.activation for each in hidden[1::2]])
        with contextlib.suppress(DivergenceError):  # It is then scored with its last finite weights.
            optimizer = optim.SGD(model.parameters(), 0.03)
            kit.train(model, x, y, optimizer=optimizer, schedule="cosine", epochs=epochs, batch_size=50)
        return {
            "gradient": gradient,
            "kept": gradient[0] / gradient[-1],
            "mean": outputs.mean(),
            "zeros": (outputs == 0).mean(),
            "accuracy": kit.accuracy(model, test_x, test_y),
        }

    def stuck(name: str, rate: float) -> dict[str, float]:
        """The share of the units of a one-layer network that have almost no slope for nearly every digit."""
        model = kit.mlp([784, WIDTH, 10], ACTIVATIONS[name])
        kit.train(model, x, y, optimizer=optim.Adam(model.parameters(), rate), epochs=epochs, batch_size=50)
        is_flat = slope(name, rv.predict(model[0], test_x)) < 0.01
        return {"stuck": (is_flat.mean(0) >= 0.99).mean()}

    runs = kit.compare(deep, ACTIVATIONS, seeds)
    calm = kit.compare(lambda name: stuck(name, 0.001), ACTIVATIONS, seeds)["stuck"]
    rushed = kit.compare(lambda name: stuck(name, high_rate), ACTIVATIONS, seeds)["stuck"]
    kept, mean, accuracy = runs["kept"], runs["mean"], runs["accuracy"]

    def stuck_claim(statement: str, name: str) -> Claim:
        evidence = (
            f"{calm[name].mean():.0%} were stuck at a rate of 0.001, and {rushed[name].mean():.0%} at {high_rate:g}."
        )
        return Claim(statement, rushed[name] > calm[name] + 0.2, evidence)

    figure, (left, right) = kit.panels(2)
    left.set(title="Before training", xlabel="hidden layer", ylabel="spread of the gradient", yscale="log")
    kit.curves(left, range(1, depth + 1), runs["gradient"])
    right.set(title=f"After training at a rate of {high_rate:g}", xlabel="units stuck", ylabel="activation")
    kit.dots(right, rushed)
    kit.percent(right.xaxis)
    columns = {
        "Mean output": (mean, ".2f"),
        "Outputs at 0": (runs["zeros"], ".0%"),
        "Gradient kept": (kept, ".2g"),
        "Test accuracy": (accuracy, ".1%"),
        "Stuck units": (rushed, ".0%"),
    }
    return Findings(
        f"With each activation, a network of {depth} hidden layers is measured at its start, then learns 4,000 "
        "handwritten digits by gradient descent. Networks of one hidden layer then learn them by Adam, at a usual "
        "and a high rate. A unit is stuck if its slope is under 0.01 for 99% of the test digits.",
        [
            Claim(
                "Sigmoids pass back under a tenth of the gradient that ReLUs do.",
                kept["sigmoid"] < kept["ReLU"] / 10,
                f"The first hidden layer got {kept['sigmoid'].mean():.2g} times the gradient of the last, against "
                f"{kept['ReLU'].mean():.2g}. The networks reached {accuracy['sigmoid'].mean():.1%} and "
                f"{accuracy['ReLU'].mean():.1%}.",
            ),
            Claim(
                "Tanh is centred on zero and the sigmoid is not, while over a third of ReLU's outputs are exactly "
                "zero.",
                (abs(mean["tanh"]) < 0.1) & (mean["sigmoid"] > 0.1) & (runs["zeros"]["ReLU"] > 1 / 3),
                f"The mean outputs were {mean['tanh'].mean():.2f} and {mean['sigmoid'].mean():.2f}, and "
                f"{runs['zeros']['ReLU'].mean():.0%} of ReLU's were zero.",
            ),
            stuck_claim("A high learning rate saturates a further fifth of tanh units, or more.", "tanh"),
            stuck_claim("It kills a further fifth of ReLU units, or more.", "ReLU"),
        ],
        [
            shapes(),
            Picture("Vanishing gradients and stuck units", figure, "A leaky ReLU has no flat part to get stuck in."),
            kit.tabulate("By activation", "Activation", columns),
        ],
    )

"""Each layer multiplies the variance of the signal by fan_in times the variance of its weights, and ReLU halves it.

Unless that product is near 1, the signal grows or shrinks exponentially with depth, and so does the gradient on its
way back. The control is `--depth 1`, at which nothing compounds.
"""

import contextlib
import copy
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from ranvier import Tensor, nn, optim
from ranvier.studies import kit
from ranvier.studies.kit import Array, Claim, Count, Findings, Layers, Picture
from ranvier.training import DivergenceError, backprop_step

WIDTH = 64
STARTS: dict[str, Callable[[Tensor], Tensor]] = {
    "He": nn.init.he_normal_,  # Variance 2 / fan_in.
    "Glorot": nn.init.glorot_normal_,  # 2 / (fan_in + fan_out).
    "LeCun": nn.init.lecun_normal_,  # 1 / fan_in.
    "small": lambda weight: nn.init.normal_(weight, std=0.01),
    "large": lambda weight: nn.init.normal_(weight, std=1),
    "zeros": nn.init.zeros_,
}


def rms(values: Array | None) -> float:
    return float(np.sqrt(np.mean(np.asarray(values, float) ** 2)))


@kit.study
def run(
    *, depth: Layers = 12, activation: Literal["relu", "tanh"] = "relu", epochs: Count = 5, seeds: Count = 3
) -> Findings:
    """Does it matter how large the first weights are?

    Args:
        depth: Hidden layers.
        activation: That of the hidden layers. He's variance is meant for ReLU, and LeCun's and Glorot's for tanh.
        epochs: Passes over the digits.
        seeds: Repetitions of the experiment.
    """
    x, y, test_x, test_y = kit.digits()

    def trial(start: str) -> dict[str, Any]:
        model = kit.mlp([784, *[WIDTH] * depth, 10], nn.ReLU if activation == "relu" else nn.Tanh)
        for layer in model[::2]:
            STARTS[start](layer.weight)
            nn.init.zeros_(layer.bias)
        # Double precision has room for the extremes.
        hidden = backprop_step(copy.deepcopy(model).double(), x[:50], y[:50]).layers[:-1:2]
        signal, gradient = [rms(each.activation) ** 2 for each in hidden], [rms(each.error) for each in hidden]
        with contextlib.suppress(DivergenceError):  # It is then scored with its last finite weights.
            optimizer = optim.SGD(model.parameters(), 0.1)
            kit.train(model, x, y, optimizer=optimizer, schedule="cosine", epochs=epochs, batch_size=50)
        return {
            "signal": signal,
            "gradient": gradient,
            "growth": signal[-1] / signal[0] if signal[0] else 0,
            "accuracy": kit.accuracy(model, test_x, test_y),
        }

    runs = kit.compare(trial, STARTS, seeds)
    growth, accuracy = runs["growth"], runs["accuracy"]
    suited = "He" if activation == "relu" else "LeCun"

    def evidence(start: str) -> str:
        return (
            f"From the first layer to the last, the variance was multiplied by {growth[start].mean():.2g}. "
            f"The network reached {accuracy[start].mean():.1%}."
        )

    figure, axes = kit.panels(2, height=3.8)
    axes[0].set(title="Forward", xlabel="hidden layer", ylabel="variance of the weighted sums", yscale="log")
    axes[1].set(title="Backward", xlabel="hidden layer", ylabel="gradient (root mean square)", yscale="log")
    for panel, name in zip(axes, ["signal", "gradient"]):
        shown = {start: values for start, values in runs[name].items() if start != "zeros"}
        kit.curves(panel, range(1, depth + 1), shown, legend=False)
    figure.legend(handles=axes[0].lines, loc="outside right center", frameon=False)
    caption = "Zeros are left out, since they give exactly 0. LeCun's and Glorot's variances agree in square layers."
    columns = {"Variance, last layer over first": (growth, ".1e"), "Test accuracy": (accuracy, ".1%")}
    return Findings(
        f"A network of {depth} hidden layers of {WIDTH} {activation} units starts in six ways: by He's, Glorot's and "
        "LeCun's rules, with a standard deviation of 0.01 (small) or 1 (large), and at zero. It is measured on 50 "
        f"handwritten digits, then trained on 4,000 for {epochs} epochs.",
        [
            Claim(
                "From zeros, a network learns nothing.",
                accuracy["zeros"] < 0.15,
                f"It reached {accuracy['zeros'].mean():.1%}, where chance is 10%.",
            ),
            Claim(
                "Small weights shrink the signal's variance over 1,000-fold.", growth["small"] < 1e-3, evidence("small")
            ),
            Claim("Large weights grow it over 1,000-fold.", growth["large"] > 1e3, evidence("large")),
            Claim(
                f"{suited}'s variance keeps it within a factor of 20, and the network reaches 80%.",
                (abs(np.log(growth[suited])) < np.log(20)) & (accuracy[suited] > 0.8),
                evidence(suited),
            ),
        ],
        [Picture("Layer by layer, before training", figure, caption), kit.tabulate("Six starts", "Weights", columns)],
    )

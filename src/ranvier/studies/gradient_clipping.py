"""A recurrent network multiplies by the same weights at every step, so its loss has cliffs, where the gradient is huge.

One full step from a cliff undoes all that was learnt. Clipping limits the step: by norm it keeps the direction, and by
value it limits each element. Pascanu, Mikolov and Bengio, 2013. The control is `--rate 0.003`.
"""

from typing import Any

import numpy as np

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import Tensor, nn, optim
from ranvier.studies import kit
from ranvier.studies.kit import Claim, Count, Findings, Picture, Positive

CLIPPINGS = ("by norm", "by value", "none")


class Reader(nn.Module):
    """Reads an image one row at a time."""

    def __init__(self) -> None:
        super().__init__()
        self.rows, self.output = nn.RNN(28, 48, nonlinearity="relu", batch_first=True), nn.Linear(48, 10)

    def forward(self, images: Tensor) -> Tensor:
        _, last = self.rows(images[:, 0])
        return self.output(last[0])


@kit.study
def run(
    *, rate: Positive = 0.05, norm: Positive = 1.0, value: Positive = 0.02, steps: Count = 1000, seeds: Count = 3
) -> Findings:
    """Does clipping tame exploding gradients?

    Args:
        rate: The learning rate.
        norm: The largest norm of the gradient, when clipping by norm.
        value: The largest element of the gradient, when clipping by value.
        steps: Batches to train on.
        seeds: Repetitions of the experiment.
    """
    x, y, test_x, test_y = kit.digits(flat=False)

    def trial(clipping: str) -> dict[str, Any]:
        model = Reader()
        optimizer = optim.SGD(model.parameters(), rate, momentum=0.9)

        @rv.compile
        def step(images: Tensor, labels: Tensor) -> Tensor:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(images), labels)
            loss.backward()
            length = nn.utils.clip_grad_norm_(model.parameters(), norm if clipping == "by norm" else np.inf)
            if clipping == "by value":
                nn.utils.clip_grad_value_(model.parameters(), value)
            optimizer.step()
            return rv.stack([loss.detach(), length])

        batches = kit.generator().integers(len(x), size=(steps, 50))
        losses, lengths = np.array([step(x[rows], y[rows]).numpy() for rows in batches]).T
        finite = lengths[np.isfinite(lengths)]
        score = kit.accuracy(model, test_x, test_y)
        return {"losses": losses, "lengths": lengths, "spike": finite.max() / np.median(finite), "accuracy": score}

    runs = kit.compare(trial, CLIPPINGS, seeds)
    spike, accuracy = runs["spike"]["none"], runs["accuracy"]

    figure, axes = kit.panels(6, columns=3, height=2.5)
    for top, bottom, clipping, colour in zip(axes, axes[3:], CLIPPINGS, kit.COLOURS):
        top.sharey(axes[0])
        top.set(title=f"clipping: {clipping}", xlabel="step", ylabel="gradient norm", yscale="log", xlim=(0, steps))
        top.plot(runs["lengths"][clipping][0].clip(max=1e6), color=colour, linewidth=0.6)
        bottom.set(xlabel="step", ylabel="loss", ylim=(0, 4), xlim=(0, steps))
        bottom.plot(runs["losses"][clipping][0].clip(max=5), color=colour, linewidth=0.6)

    def rescue(clipping: str) -> Claim:
        return Claim(
            f"Clipping {clipping} gains over 20 points of accuracy.",
            accuracy[clipping] > accuracy["none"] + 0.2,
            f"The network reached {accuracy[clipping].mean():.1%} with it and {accuracy['none'].mean():.1%} without.",
        )

    caption = (
        "The first seed. Norms are measured before clipping and drawn up to a million. A line ends where it overflows."
    )
    return Findings(
        "A recurrent network of 48 ReLU units reads handwritten digits one row at a time. It learns from "
        f"{steps:,} batches by gradient descent with momentum, at a rate of {rate:g}.",
        [
            Claim(
                "Unclipped, the gradient is at times over 20 times its usual length.",
                spike > 20,
                f"Its largest finite norm was {np.median(spike):.2g} times its median norm, in the median seed.",
            ),
            rescue("by norm"),
            rescue("by value"),
        ],
        [
            Picture("Spikes in the gradient", figure, caption),
            kit.tabulate("After training", "Clipping", {"Test accuracy": (accuracy, ".1%")}),
        ],
    )

"""One hidden layer, if it is wide enough, can come as close as we like to any continuous function on a bounded range.

Cybenko, 1989; Hornik, 1991. The theorem does not say how wide, that training will find the weights, or anything about
what lies outside the range. The control is `--linear`, with which width is of no use.
"""

from typing import Annotated, Any

import numpy as np

import ranvier as rv
from ranvier import nn, optim
from ranvier.studies import kit
from ranvier.studies.kit import Array, Between, Claim, Count, Findings, Picture

X = np.linspace(-3, 3, 200)[:, None]
WIDER = np.linspace(-6, 6, 400)[:, None]
IS_INSIDE = abs(WIDER[:, 0]) <= 3


def target(x: Array) -> Array:
    return np.sin(2 * x) + 0.5 * np.cos(5 * x)


@kit.study
def run(
    *, widest: Annotated[int, Between(8, 4096)] = 64, steps: Count = 3000, linear: bool = False, seeds: Count = 3
) -> Findings:
    """Can one hidden layer fit any curve?

    Args:
        widest: Hidden units of the widest network. The others have 1, 2, 4 and so on.
        steps: Steps of full-batch training.
        linear: Leave out the activation.
        seeds: Repetitions of the experiment.
    """
    widths = [*(2**power for power in range((widest - 1).bit_length())), widest]

    def trial(width: int) -> dict[str, Any]:
        model = kit.mlp([1, width, 1], nn.Identity if linear else nn.Tanh)
        nn.init.uniform_(model[0].bias, -3, 3)  # This spreads the units' bends over the range.
        optimizer = optim.Adam(model.parameters(), 0.05)
        kit.train(model, X, target(X), optimizer=optimizer, schedule="cosine", epochs=steps, batch_size=None)
        fitted = rv.predict(model, WIDER)
        squares = (fitted - target(WIDER)) ** 2
        return {
            "fit": fitted[:, 0],
            "inside": squares[IS_INSIDE].mean() ** 0.5,
            "outside": squares[~IS_INSIDE].mean() ** 0.5,
        }

    runs = kit.compare(trial, widths, seeds)
    inside, outside = runs["inside"], runs["outside"]

    figure, (left, right) = kit.panels(2, height=3.6)
    left.set(title="Fits, from the first seed", xlabel="x", ylabel="y", ylim=(-3.4, 2.6))
    left.axvspan(-3, 3, color="0.94")
    left.plot(WIDER, target(WIDER), color="0.7", linestyle="-", linewidth=4, label="target")
    kit.curves(left, WIDER[:, 0], {f"{width} units": runs["fit"][width][0] for width in (widest, 4)})
    left.legend(loc="lower center", ncols=3, fontsize=9, edgecolor="none", columnspacing=1)
    right.set(title="Error", xlabel="hidden units", ylabel="root mean square error", xscale="log", yscale="log")
    kit.curves(right, widths, {"inside the range": kit.along(inside), "outside it": kit.along(outside)})
    return Findings(
        f"Networks with one hidden layer of 1 to {widest} {'linear' if linear else 'tanh'} units learn sin 2x + "
        "0.5 cos 5x from 200 points between -3 and 3. They are tested on other points, from -6 to 6.",
        [
            Claim(
                "Enough hidden units bring the error under a tenth of one unit's.",
                inside[widest] < inside[1] / 10,
                f"The error was {inside[1].mean():.2g} with one unit and {inside[widest].mean():.2g} with {widest}.",
            ),
            Claim(
                "That is no promise outside the range of the data, where the error is over ten times as large.",
                outside[widest] > 10 * inside[widest],
                f"There the widest network's error was {outside[widest].mean():.2g}. Always answering 0 would give "
                f"{target(WIDER)[~IS_INSIDE].std():.2g}.",
            ),
        ],
        [
            Picture("Wider and wider", figure, "The training points lie in the shaded range."),
            kit.tabulate("Error", "Hidden units", {"Inside": (inside, ".3f"), "Outside": (outside, ".3f")}),
        ],
    )

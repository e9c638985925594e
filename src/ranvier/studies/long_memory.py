"""A plain recurrent network rewrites its whole state at every step, so the gradient fades on its way back in time.

An LSTM adds to a cell instead, and the cell keeps its contents for as long as the forget gate stays open. Hochreiter
and Schmidhuber, 1997; Gers et al., 2000. The control is `--gap 4`, which is short enough for any network.
"""

from typing import Annotated, Any

import numpy as np

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import Tensor, nn, optim
from ranvier.studies import kit
from ranvier.studies.kit import Array, Between, Claim, Count, Findings, Picture

SYMBOLS, WIDTH = 4, 16
KINDS = ("plain", "LSTM, gates half open", "LSTM")


class Recaller(nn.Module):
    def __init__(self, kind: str) -> None:
        super().__init__()
        self.memory = (nn.RNN if kind == "plain" else nn.LSTM)(SYMBOLS + 1, WIDTH, batch_first=True)
        self.output = nn.Linear(WIDTH, SYMBOLS)
        if kind == "LSTM":  # Start with the input gates nearly shut and the forget gates nearly open.
            bias = self.memory.get_parameter("bias_ih_l0").data
            bias[:WIDTH], bias[WIDTH : 2 * WIDTH] = -4, 4

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.memory(x)[0][:, -1])


def sequences(count: int, gap: int) -> tuple[Array, Array]:
    """Random symbols, one input for each. A last input marks the first of them, which is the one to remember."""
    symbols = kit.generator().integers(SYMBOLS, size=(count, 1 + gap))
    x = np.eye(SYMBOLS + 1, dtype=np.float32)[symbols]
    x[:, 0, -1] = 1
    return x, symbols[:, 0]


@kit.study
def run(*, gap: Annotated[int, Between(4, 1000)] = 60, epochs: Count = 10, seeds: Count = 3) -> Findings:
    """Does an LSTM remember for longer than a plain recurrent network?

    Args:
        gap: The most distractions between a symbol and the question.
        epochs: Passes over the 2,000 sequences.
        seeds: Repetitions of the experiment.
    """
    gaps = sorted({4, max(4, gap // 3), gap})

    def score(kind: str, gap: int) -> float:
        model = Recaller(kind)
        optimizer = optim.Adam(model.parameters(), 0.02)
        kit.train(model, *sequences(2000, gap), optimizer=optimizer, clip_norm=1, epochs=epochs, batch_size=40)
        return kit.accuracy(model, *sequences(512, gap))

    def trial(kind: str) -> dict[str, Any]:
        symbols, first = sequences(40, gap)
        x = rv.tensor(symbols, requires_grad=True)
        [gradient] = rv.autograd.grad(F.cross_entropy(Recaller(kind)(x), first), x)
        reach = abs(gradient.numpy()).mean((0, 2))[::-1]
        return {"reach": reach / reach[0], "accuracy": [score(kind, each) for each in gaps]}

    runs = kit.compare(trial, KINDS, seeds)
    plain, half_open, lstm = (scores[:, -1] for scores in runs["accuracy"].values())
    faded, _, kept = (reach[:, -1] for reach in runs["reach"].values())

    figure, (left, right) = kit.panels(2)
    left.set(
        title="Before training", xlabel="steps back in time", ylabel="gradient, relative to the last step", yscale="log"
    )
    kit.curves(left, range(gap + 1), runs["reach"])
    left.set_ylim(bottom=max(1e-20, left.get_ylim()[0]), top=100)
    right.set(title="After training", xlabel="gap", ylabel="test accuracy", xscale="log", ylim=(0, 1.03))
    kit.curves(right, gaps, runs["accuracy"], legend=False)
    kit.percent(right.yaxis)
    columns = {kind: (dict(zip(gaps, scores.T)), ".0%") for kind, scores in runs["accuracy"].items()}
    return Findings(
        f"Networks of {WIDTH} units see a marked symbol, one of four, then up to {gap} more, and must name the "
        "first. The plain network and one LSTM have the default start, in which every gate is half open. The other "
        "starts with its forget gates open and its input gates shut.",
        [
            Claim(
                "Across the gap, an LSTM passes back over 1,000 times the gradient that a plain network does.",
                kept > 1000 * faded,
                f"The first step got {kept.mean():.1g} of the last step's gradient, against {faded.mean():.1g}.",
            ),
            Claim(
                "An LSTM learns to bridge a gap that a plain network cannot.",
                (lstm > 0.9) & (plain < 0.9),
                f"Across {gap} steps they scored {lstm.mean():.0%} and {plain.mean():.0%}. Chance is 25%, and 90% "
                "counts as learnt.",
            ),
            Claim(
                "An LSTM learns that however its gates start.",
                half_open > 0.9,
                f"With its gates half open at the start, it scored {half_open.mean():.0%} after the same training.",
            ),
        ],
        [
            Picture("Fading and lasting memory", figure, "A gate that is half open halves the gradient at every step."),
            kit.tabulate("Test accuracy", "Gap", columns),
        ],
    )

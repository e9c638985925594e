"""Backpropagation is the chain rule, applied from the loss backwards so that no product is worked out twice.

Finite differences give the same gradient with no calculus, by nudging one weight at a time: a good check, and a
hopeless way to train. The control is `--nudge 2`, which is too coarse to agree.
"""

import time
from typing import Annotated, Any

import numpy as np

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import Tensor, nn
from ranvier.studies import kit
from ranvier.studies.kit import Array, Between, Claim, Count, Findings, Picture, Positive
from ranvier.training import BackpropStep, backprop_step

X, Y = np.array([[1.0, 2.0]]), np.array([[1.0]])
WEIGHTS = {"0.weight": [[0.5, -0.25], [-1.0, 1.0]], "0.bias": [0.0, 0.0], "2.weight": [[2.0, -1.0]], "2.bias": [0.0]}


def by_backpropagation(model: nn.Module, x: Array, y: Array) -> Array:
    gradients = rv.autograd.grad(F.mse_loss(model(x), y), list(model.parameters()))
    return nn.utils.parameters_to_vector(gradients).numpy()


@rv.no_grad()
def by_differences(model: nn.Module, x: Array, y: Array, nudge: float) -> Array:
    """(loss(w + nudge) - loss(w - nudge)) / (2 nudge), for each weight in turn."""

    def slope(weights: Tensor, place: tuple[int, ...]) -> float:
        centre, losses = weights[place].item(), []
        for step in (nudge, -nudge):
            weights[place] = centre + step
            losses.append(F.mse_loss(model(x), y).item())
        weights[place] = centre
        return (losses[0] - losses[1]) / (2 * nudge)

    return np.array([slope(weights, place) for weights in model.parameters() for place in np.ndindex(weights.shape)])


def diagram(step: BackpropStep) -> Picture:
    values = [X[0], step["1"].activation[0], step["2"].activation[0]]
    places = [[(0, 1), (0, -1)], [(3, 1), (3, -1)], [(6, 0)]]
    figure, [axes] = kit.panels(1, height=3.2)
    axes.set(xlim=(-0.6, 6.6), ylim=(-1.7, 1.7))
    axes.set_axis_off()
    box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "linewidth": 0}
    for column, layer in enumerate(["0", "2"]):
        for (to, source), weight in np.ndenumerate(WEIGHTS[f"{layer}.weight"]):
            ends = np.array([places[column][source], places[column + 1][to]])
            axes.plot(*ends.T, color="grey", linestyle="-", linewidth=1)
            label = f"w = {weight:g}\n∂ = {step[layer].gradients['weight'][to, source]:.3f}"
            axes.annotate(label, tuple(0.7 * ends[0] + 0.3 * ends[1]), ha="center", va="center", size=9, bbox=box)
    circle = {"boxstyle": "circle", "facecolor": "#DCECF7", "edgecolor": kit.COLOURS[0]}
    for place, value in zip([place for column in places for place in column], np.concatenate(values)):
        axes.annotate(f"{value:.3f}", place, ha="center", va="center", bbox=circle)
    caption = (
        "Circles hold the inputs, the sigmoid units and the output. ∂ is the slope of the loss along the weight w."
    )
    return Picture("One step, small enough to follow by hand", figure, caption)


@kit.study
def run(
    *,
    rate: Positive = 0.1,
    nudge: Positive = 1e-5,
    widest: Annotated[int, Between(16, 1024)] = 64,
    seeds: Count = 3,
) -> Findings:
    """What does backpropagation compute, and what does it save?

    Args:
        rate: The learning rate of the one step.
        nudge: How far finite differences move each weight.
        widest: Hidden units of the largest network that is timed.
        seeds: Repetitions of the check on random networks.
    """
    small = kit.mlp([2, 2, 1], nn.Sigmoid).double()
    small.load_state_dict({name: np.array(values) for name, values in WEIGHTS.items()})
    step = backprop_step(small, X, Y, loss="mse", lr=rate)
    exact, nudges = by_backpropagation(small, X, Y), np.logspace(-13, 0, 14)
    errors = [abs(by_differences(small, X, Y, each) - exact).max() for each in nudges]
    names = [
        f"{name}{list(place)}" for name, weights in small.named_parameters() for place in np.ndindex(weights.shape)
    ]
    gradients = {"Backpropagation": exact, "Finite differences": by_differences(small, X, Y, nudge)}
    small.load_state_dict({f"{layer.name}.{key}": new for layer in step.layers for key, new in layer.updated.items()})
    after = F.mse_loss(small(X), Y).item()

    def race(width: int) -> dict[str, Any]:
        model, rng = kit.mlp([10, width, 1], nn.Sigmoid).double(), kit.generator()
        x, y, passes = rng.normal(size=(8, 10)), rng.normal(size=(8, 1)), []
        model.register_forward_hook(lambda *_: passes.append(1))
        began = time.perf_counter()
        slow = by_differences(model, x, y, nudge)
        between, count = time.perf_counter(), len(passes)
        fast = by_backpropagation(model, x, y)
        times = {
            "finite differences": 1000 * (between - began),
            "backpropagation": 1000 * (time.perf_counter() - between),
        }
        return {"weights": len(fast), "passes": count, "gap": abs(fast - slow).max(), **times}

    widths = [widest // 16, widest // 4, widest]
    runs = kit.compare(race, widths, seeds)
    gap, sizes = np.max(list(runs["gap"].values()), 0), [runs["weights"][width][0] for width in widths]
    slow, fast = runs["finite differences"][widest].min(), runs["backpropagation"][widest].min()

    figure, (left, right) = kit.panels(2)
    left.set(title="Agreement", xlabel="nudge", ylabel="largest difference", xscale="log", yscale="log")
    kit.curves(left, nudges, {"error": errors})
    right.set(title="Cost", xlabel="weights", ylabel="milliseconds for one gradient", xscale="log", yscale="log")
    kit.curves(right, sizes, {way: kit.along(runs[way]).min(0) for way in ("backpropagation", "finite differences")})
    cost = {"Weights": (runs["weights"], ",.0f"), "Forward passes by differences": (runs["passes"], ",.0f")}
    return Findings(
        "A 2-2-1 network with sigmoid hidden units takes one step on the input (1, 2), towards the target 1, under "
        f"squared error. Then both ways to a gradient are compared on random networks of up to {sizes[-1]:,} weights, "
        "in double precision.",
        [
            Claim(
                "A small step against the gradient lowers the loss.",
                after < step.loss,
                f"At a rate of {rate:g}, the loss went from {step.loss:.4g} to {after:.4g}.",
            ),
            Claim(
                "Backpropagation agrees with finite differences to six decimal places.",
                gap < 1e-6,
                f"With a nudge of {nudge:g}, the largest difference in any random network was {gap.max():.1e}.",
            ),
            Claim(
                "Backpropagation is over ten times as fast.",
                slow > 10 * fast,
                f"For {sizes[-1]:,} weights it made one pass each way in {fast:.2f} ms. Finite differences "
                f"made {runs['passes'][widest][0]:,} forward passes in {slow:,.0f} ms.",
            ),
        ],
        [
            diagram(step),
            step.table,
            kit.tabulate("The check", "Weight", {way: (dict(zip(names, g)), ".8f") for way, g in gradients.items()}),
            Picture(
                "Finite differences",
                figure,
                "A large nudge meets the curve's bend, and a tiny one rounding error. Times are the best of the seeds.",
            ),
            kit.tabulate("The cost", "Hidden units", cost),
        ],
    )

"""On each mistake, the perceptron adds the example to its weights or takes it away. Rosenblatt, 1958.

If a line separates the classes by a margin, it stops within (radius / margin)² mistakes; if none does, it never stops.
Hebb's rule ignores mistakes, and the delta rule weighs them. The control is `--flipped 0.1`, after which no line fits.
"""

import warnings
from typing import Any

import numpy as np

from ranvier import classic
from ranvier.studies import kit
from ranvier.studies.kit import Array, Claim, Count, Findings, Picture, Share

MARGINS, OFFSET = (0.02, 0.05, 0.1, 0.2, 0.4), 0.3
CORNERS, XOR = np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1]]), np.array([0, 1, 1, 0])
LINE = np.linspace(-1.1, 1.1, 2)


def separated(margin: float, flipped: float) -> tuple[Array, Array]:
    """Points in the unit disc that keep `margin` clear of a line, which passes OFFSET from its centre."""
    rng = kit.generator()
    x = rng.uniform(-1, 1, (2000, 2))
    x = x[(np.hypot(*x.T) < 1) & (abs(x @ (0.6, 0.8) - OFFSET) > margin)][:200]
    return x, (x @ (0.6, 0.8) > OFFSET) ^ (rng.random(len(x)) < flipped)


def fitted(model: Any, x: Array, y: Array) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*converge")  # Whether it does is what we are here to see.
        return model.fit(x, y)


@kit.study
def run(*, flipped: Share = 0.0, passes: Count = 200, seeds: Count = 5) -> Findings:
    """When does a perceptron stop learning?

    Args:
        flipped: The share of the points in the plane that get the wrong label.
        passes: The most passes over the data.
        seeds: Repetitions of the experiment.
    """
    x, y, test_x, test_y = kit.digits()
    pool, test = np.flatnonzero(np.isin(y, (4, 9))), np.isin(test_y, (4, 9))

    def converge(margin: float) -> dict[str, Any]:
        model = fitted(classic.Perceptron(max_iter=passes), *separated(margin, flipped))
        return {"updates": model.n_updates_, "stopped": model.converged_}

    def tell_apart() -> dict[str, float]:
        rows = kit.generator().choice(pool, 400, replace=False)
        is_nine, answers = y[rows] == 9, test_y[test] == 9
        weights = classic.hebb(x[rows], 2 * is_nine - 1)
        return {
            "Hebb": ((test_x[test] @ weights > 0) == answers).mean(),
            "perceptron": fitted(classic.Perceptron(max_iter=passes), x[rows], is_nine).score(test_x[test], answers),
            "delta": fitted(classic.DeltaRule(max_iter=passes), x[rows], is_nine).score(test_x[test], answers),
        }

    runs, rules = kit.compare(converge, MARGINS, seeds), kit.repeat(tell_apart, seeds)
    updates, stopped = kit.along(runs["updates"]), kit.along(runs["stopped"])
    # The bias is a third weight whose input is 1. In that space the radius is √2, and the margin a little narrower.
    bounds = 2 * (1 + OFFSET**2) / np.square(MARGINS)
    xor = fitted(classic.Perceptron(max_iter=passes), CORNERS, XOR)
    lifted = fitted(classic.Perceptron(max_iter=passes), np.c_[CORNERS, CORNERS.prod(1)], XOR)

    figure, axes = kit.panels(4, columns=2, height=3.1)
    points, labels = separated(0.05, flipped)
    record = fitted(classic.Perceptron(max_iter=passes, record=True), points, labels).updates_
    lines = [-(w[0] * LINE + b) / w[1] for w, b in zip(record["coef"][-50:, 0], record["intercept"][-50:, 0]) if w[1]]
    axes[0].plot(LINE, np.transpose(lines), color="0.75", linestyle="-", linewidth=0.7, zorder=0)
    axes[0].plot(LINE, lines[-1], color="black", linestyle="-")
    kit.scatter(axes[0], points, labels)
    axes[0].set(title="The boundary after each mistake", xlim=LINE, ylim=LINE)
    axes[1].set(title="Mistakes before stopping", xlabel="margin", ylabel="mistakes", xscale="log", yscale="log")
    kit.curves(axes[1], MARGINS, {"measured": updates, "the bound": bounds})
    axes[2].set(title="XOR", xlabel="pass", ylabel="mistakes among the four points")
    mistakes = {"two inputs": xor.mistakes_, "and their product": lifted.mistakes_}
    kit.curves(
        axes[2],
        range(1, min(passes, 12) + 1),
        {k: np.pad(v, (0, passes))[: min(passes, 12)] for k, v in mistakes.items()},
    )
    axes[3].set(title="Handwritten 4 against 9", xlabel="test accuracy", ylabel="rule")
    kit.dots(axes[3], rules)
    kit.percent(axes[3].xaxis)
    columns = {
        "Mistakes": (runs["updates"], ",.0f"),
        "Bound": (dict(zip(MARGINS, bounds)), ",.0f"),
        "Stopped": (runs["stopped"], ".0%"),
    }
    return Findings(
        f"A perceptron makes up to {passes} passes over 200 points in the plane, {flipped:.0%} of them mislabelled, "
        "and over the four points of XOR. Then three rules learn to tell handwritten 4s from 9s, from 400 examples.",
        [
            Claim(
                "On separable data the perceptron stops, within (radius / margin)² mistakes.",
                (stopped & (updates <= bounds)).all(1),
                f"It stopped in {stopped.sum()} of {stopped.size} runs. At the narrowest margin it made up to "
                f"{updates[:, 0].max():,} mistakes, against a bound of {bounds[0]:,.0f}.",
            ),
            Claim(
                "On XOR it never stops, until it is given a feature that makes XOR separable.",
                lifted.converged_ and not xor.converged_,
                f"Pass {xor.n_iter_} made {xor.mistakes_[-1]} mistakes. With the product of the inputs as a third, "
                f"pass {lifted.n_iter_} made {lifted.mistakes_[-1]}.",
            ),
            Claim(
                "On patterns that overlap, rules that correct their errors beat Hebb's.",
                np.minimum(rules["perceptron"], rules["delta"]) > rules["Hebb"],
                "The accuracies were: "
                + ", ".join(f"{rule} {score.mean():.1%}" for rule, score in rules.items())
                + ".",
            ),
        ],
        [
            Picture("Learning from mistakes", figure, "In the first panel, the black line is the last."),
            kit.tabulate("Convergence", "Margin", columns),
            kit.tabulate("Three rules", "Rule", {"Test accuracy": (rules, ".1%")}),
        ],
    )

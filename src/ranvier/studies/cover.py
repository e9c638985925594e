"""A hyperplane in d dimensions has d + 1 weights, and can fit random labels on about twice as many points. Cover, 1965.

So a perfect fit to fewer points than that says nothing about the labels. The control is `--planted`, which takes the
labels from a hyperplane, so that any number of points can be separated.
"""

from typing import Annotated, Any

import numpy as np

from ranvier import classic
from ranvier.studies import kit
from ranvier.studies.kit import Between, Claim, Count, Findings, Picture

LOADS = (1, 1.5, 2, 2.5, 3.5)  # Points for each weight.


@kit.study
def run(
    *, dimensions: Annotated[int, Between(4, 200)] = 19, trials: Count = 50, planted: bool = False, seeds: Count = 3
) -> Findings:
    """How many random labels can a hyperplane fit?

    Args:
        dimensions: Those of the larger space. The smaller has three.
        trials: Sets of points for each count and seed.
        planted: Label the points by a random hyperplane instead.
        seeds: Repetitions of the experiment.
    """
    counts = {d: [round(load * (d + 1)) for load in LOADS] for d in (3, dimensions)}

    def is_separable(points: int, d: int) -> bool:
        rng = kit.generator()
        x = rng.normal(size=(points, d))
        return classic.separable(x, x @ rng.normal(size=d) > 0 if planted else rng.random(points) < 0.5)

    def trial(d: int) -> dict[str, Any]:
        return {"share": [np.mean([is_separable(n, d) for _ in range(trials)]) for n in counts[d]]}

    shares, draws = kit.compare(trial, counts, seeds)["share"], trials * seeds
    measured = np.array([shares[d].mean(0) for d in counts])
    formula = np.array([[classic.cover_probability(n, d) for n in counts[d]] for d in counts])
    allowed = 3.5 * np.sqrt(formula * (1 - formula) / draws) + 2 / draws  # Sampling error, rare events included.
    falls = measured[:, 1] - measured[:, 3]

    figure, [axes] = kit.panels(1)
    axes.set(xlabel="points for each weight, n / (d + 1)", ylabel="sets that could be separated")
    for d, means, colour, marker in zip(counts, measured, kit.COLOURS, "os"):
        points = range(d + 1, counts[d][-1] + 1)
        axes.plot(
            np.divide(points, d + 1), [classic.cover_probability(n, d) for n in points], label=f"formula, d = {d}"
        )
        axes.scatter(np.divide(counts[d], d + 1), means, color=colour, marker=marker, label=f"measured, d = {d}")
    axes.legend(frameon=False)
    kit.percent(axes.yaxis)
    rows = [f"d = {d}, n = {n}" for d in counts for n in counts[d]]
    columns = {"Measured": (dict(zip(rows, measured.flat)), ".1%"), "Formula": (dict(zip(rows, formula.flat)), ".1%")}
    return Findings(
        f"For each number of points n, {draws} sets of Gaussian points in 3 and in {dimensions} dimensions get "
        f"labels {'from a hyperplane' if planted else 'by coin toss'}. A linear program decides whether they can be "
        "separated.",
        [
            Claim(
                "The share that can be separated follows Cover's formula, within sampling error: one half at n = "
                "2(d + 1).",
                (abs(measured - formula) <= allowed).all(),
                f"There it was {measured[0, 2]:.0%} in 3 dimensions and {measured[1, 2]:.0%} in {dimensions}. The "
                f"largest gap from the formula was {100 * abs(measured - formula).max():.1f} points.",
            ),
            Claim(
                "The fall is sharper in more dimensions.",
                falls[1] > falls[0],
                f"From 1.5 to 2.5 points a weight, the share fell by {100 * falls[0]:.0f} points in 3 dimensions "
                f"and by {100 * falls[1]:.0f} in {dimensions}.",
            ),
        ],
        [
            Picture("The capacity of a hyperplane", figure, "The bias counts as a weight."),
            kit.tabulate("Sets that could be separated", "Size", columns),
        ],
    )

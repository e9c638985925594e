"""Of all the lines that separate two classes, a support vector machine takes the one that is farthest from both.

Only the nearest points hold it in place. Where classes overlap it lowers |w|² / 2 + C Σ hinge, so that C is the price
of slack. Cortes and Vapnik, 1995. The control is `--cheap 100`, which makes slack as dear in both machines.
"""

from typing import Annotated, Any

import numpy as np

from ranvier import classic
from ranvier.studies import kit
from ranvier.studies.kit import Array, Between, Claim, Count, Findings, Picture

DEAR = 100.0


def clouds(points: int, may_overlap: bool) -> tuple[Array, Array]:
    """Two classes, labelled -1 and 1."""
    y = np.resize([-1, 1], points)
    x = kit.generator().normal(0.7 * y[:, None], 0.8, (points, 2))
    if not may_overlap:
        x += 0.75 * (y * (0.6 - y * x.sum(1)).clip(0))[:, None]  # Push each stray back to its own side.
    return x, y


def margin(model: Any, x: Array, y: Array) -> float:
    """The least of y (w·x + b) / |w|: the distance from the boundary to the nearest point."""
    return (y * model.decision_function(x)).min() / np.linalg.norm(model.coef_)


def machine(x: Array, y: Array, price: float = np.inf, solver: str = "dual", tol: float = 1e-6) -> Any:
    return classic.SVM(kernel="linear", C=price, solver=solver, tol=tol).fit(x, y)


def draw(axes: Any, title: str, model: Any, x: Array, y: Array) -> None:
    mesh = np.meshgrid([-3.5, 3.5], [-3.5, 3.5])
    scores = model.decision_function(np.reshape(mesh, (2, -1)).T).reshape(2, 2)
    axes.contour(*mesh, scores, [-1, 0, 1], colors="black", linestyles=[":", "-", ":"], linewidths=1)
    axes.scatter(*model.support_vectors_.T, s=70, facecolor="none", edgecolor="black", linewidth=0.6)
    kit.scatter(axes, x, y)
    axes.set(title=title, aspect="equal", xlim=(-3.5, 3.5), ylim=(-3.5, 3.5))


@kit.study
def run(
    *,
    points: Annotated[int, Between(20, 5000)] = 80,
    cheap: Annotated[float, Between(1e-4, DEAR)] = 0.03,
    seeds: Count = 5,
) -> Findings:
    """Which separating line is the best?

    Args:
        points: Points in the two classes together.
        cheap: The lower of the two prices of slack, C. The higher is 100.
        seeds: Repetitions of the experiment.
    """
    prices = {"cheap": cheap, "dear": DEAR}

    def hard() -> dict[str, float]:
        x, y = clouds(points, may_overlap=False)
        svm = machine(x, y)
        is_support = np.isin(np.arange(points), svm.support_)

        def moved(kept: Array) -> float:
            return float(np.linalg.norm(machine(x[kept], y[kept]).coef_ - svm.coef_) / np.linalg.norm(svm.coef_))

        return {
            "SVM": margin(svm, x, y),
            "perceptron": margin(classic.Perceptron().fit(x, y), x, y),
            "supports": is_support.sum(),
            "supports kept": moved(is_support),
            "supports dropped": moved(~is_support),
        }

    def soft(price: str) -> dict[str, float]:
        x, y = clouds(points, may_overlap=True)
        svm = machine(x, y, prices[price])
        return {"margin": svm.margin_[0], "slack": svm.slacks(x, y).sum(), "supports": len(svm.support_)}

    def solve() -> dict[str, float]:
        x, y = clouds(points, may_overlap=True)
        return {solver: machine(x, y, 1.0, solver, tol=1e-3).objective_[0] for solver in ("dual", "subgradient")}

    widest, runs, objectives = kit.repeat(hard, seeds), kit.compare(soft, prices, seeds), kit.repeat(solve, seeds)
    width, slack, excess = runs["margin"], runs["slack"], objectives["subgradient"] / objectives["dual"] - 1

    figure, axes = kit.panels(3, height=3.2)
    apart, mixed = clouds(points, may_overlap=False), clouds(points, may_overlap=True)
    draw(axes[0], "hard margin", machine(*apart), *apart)
    for panel, price in zip(axes[1:], prices.values()):
        draw(panel, f"soft margin, C = {price:g}", machine(*mixed, price), *mixed)
    columns = {
        "Margin, 1 / |w|": (width, ".2f"),
        "Total slack": (slack, ".1f"),
        "Support vectors": (runs["supports"], ".0f"),
    }
    return Findings(
        f"Linear machines separate two clouds of {points} points in all: first with a gap between them, and then "
        f"overlapping, with slack priced at C = {cheap:g} (cheap) and C = {DEAR:g} (dear).",
        [
            Claim(
                "The SVM leaves a wider margin than the perceptron does.",
                widest["SVM"] > widest["perceptron"],
                f"The nearest point lay {widest['SVM'].mean():.2f} from its line, and "
                f"{widest['perceptron'].mean():.2f} from the perceptron's.",
            ),
            Claim(
                "The support vectors alone decide the line, to within 0.1%.",
                (widest["supports kept"] < 1e-3) & (widest["supports dropped"] > 1e-3),
                f"There were {widest['supports'].mean():.1f} on average. Dropping all other points changed w by "
                f"{widest['supports kept'].mean():.2%}, and dropping them changed it by "
                f"{widest['supports dropped'].mean():.2%}.",
            ),
            Claim(
                "A lower C buys a wider margin with more slack.",
                (width["cheap"] > width["dear"]) & (slack["cheap"] > slack["dear"]),
                f"The margin went from {width['dear'].mean():.2f} to {width['cheap'].mean():.2f}, and the total slack "
                f"from {slack['dear'].mean():.1f} to {slack['cheap'].mean():.1f}.",
            ),
            Claim(
                "Subgradient descent and the dual problem reach the same objective, to within 1%.",
                abs(excess) < 0.01,
                f"At C = 1 they differed by at most {abs(excess).max():.2%}.",
            ),
        ],
        [
            Picture("Margins", figure, "The dotted lines are the margin's edges, and the support vectors are circled."),
            kit.tabulate("Soft margins", "Slack is", columns),
        ],
    )

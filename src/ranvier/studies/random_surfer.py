"""A page's rank is the share of time that a surfer who follows links at random spends on it. Page et al., 1999.

Those shares settle if every page can reach every other and the paths have no common period. Jumping to a random page
now and then makes that true of any web. The control is `--teleport 0`, which leaves the faults as they are.
"""

from typing import Annotated, Any

import numpy as np

from ranvier import classic
from ranvier.studies import kit
from ranvier.studies.kit import Array, Between, Claim, Count, Findings, Picture

PLACES = {"A": (0, 1), "B": (1, 1), "C": (1, 0), "D": (0, 0)}
WEBS = {
    "healthy": "AB BC CD DA AC CA",
    "dead end": "AB BC CD AC CA",
    "trap": "AB BC CD DD AC CA",
    "cycle": "AB BC CD DA",
}
STEPS, SHOWN = 1000, 21


def links(web: str) -> list[tuple[str, ...]]:
    return [tuple(link) for link in WEBS[web].split()]


def ranks_by_step(web: str, teleport: float) -> Array:
    """Where a surfer who starts at A may be. One who cannot jump is lost at a dead end."""
    chain, ranks = classic.Chain(links(web), alpha=1 - teleport), [np.array([1.0, 0, 0, 0])]
    for _ in range(STEPS):
        ranks.append(chain.step(ranks[-1], leak=teleport == 0))
    return np.array(ranks)


def draw(axes: Any, web: str) -> None:
    for source, target in links(web):
        if source == target:
            axes.annotate("↺", np.add(PLACES[source], (-0.27, -0.1)), ha="center", va="center", size=20)
        else:
            arrow = {
                "arrowstyle": "-|>",
                "color": "0.3",
                "shrinkA": 12,
                "shrinkB": 12,
                "connectionstyle": "arc3,rad=-0.15",
            }
            axes.annotate("", PLACES[target], PLACES[source], arrowprops=arrow)
    for (page, place), colour in zip(PLACES.items(), kit.COLOURS):
        axes.annotate(
            page, place, ha="center", va="center", color="white", bbox={"boxstyle": "circle", "color": colour}
        )
    axes.set(title=web, xlim=(-0.45, 1.3), ylim=(-0.3, 1.3), aspect="equal")
    axes.set_axis_off()


@kit.study
def run(
    *,
    teleport: Annotated[float, Between(0, 1)] = 0.15,
    clicks: Annotated[int, Between(1000, 10**8)] = 1_000_000,
    seeds: Count = 3,
) -> Findings:
    """Where does a random surfer spend the time?

    Args:
        teleport: The chance of jumping to a random page instead of following a link.
        clicks: Steps of the simulated surfer.
        seeds: Repetitions of the simulation.
    """
    plain, jumping = ({web: ranks_by_step(web, chance) for web in WEBS} for chance in (0, teleport))
    lengths = clicks // np.array([1000, 100, 10, 1])

    def surf() -> dict[str, Any]:
        seed = int(kit.generator().integers(2**31))
        visits = [
            classic.random_surfer(links("healthy"), int(n), alpha=1 - teleport, seed=seed).scores for n in lengths
        ]
        return {"errors": abs(visits - jumping["healthy"][-1]).sum(1)}

    def change(ranks: Array) -> float:
        return abs(ranks[-1] - ranks[-2]).sum()

    def is_sound(ranks: Array) -> bool:
        return change(ranks) < 1e-9 and ranks[-1].min() > 1e-6

    errors = kit.repeat(surf, seeds)["errors"]

    figure, axes = kit.panels(12, columns=4, height=2.1)
    for column, web in enumerate(WEBS):
        draw(axes[column], web)
        for panel, ranks, title in zip(axes[4 + column :: 4], (plain, jumping), ("links only", "with jumps")):
            panel.set(title=title, xlabel="step", ylabel="rank", ylim=(-0.03, 1.03))
            kit.curves(panel, range(SHOWN), dict(zip(PLACES, ranks[web][:SHOWN].T)), legend=False)
    figure.legend(handles=axes[4].lines, loc="outside lower center", ncols=4, frameon=False)
    columns = {
        page: ({web: ranks[-1, place] for web, ranks in jumping.items()}, ".3f") for place, page in enumerate(PLACES)
    }
    return Findings(
        f"On four webs of four pages, the surfer's chances of being on each page are followed for {STEPS:,} steps "
        f"from page A: by links only, and with a chance of {teleport:g} of a jump. A surfer who can jump always "
        "does so from a dead end. On the healthy web, one surfer is also simulated.",
        [
            Claim(
                "By links only, the ranks settle on a healthy web, but a dead end drains them, a trap hoards them "
                "and a cycle never rests.",
                [web for web in WEBS if is_sound(plain[web])] == ["healthy"],
                f"With a dead end, {plain['dead end'][-1].sum():.0%} of the rank was left. The trap held "
                f"{plain['trap'][-1, 3]:.0%}. On the last step {change(plain['cycle']) / 2:.0%} of the rank moved "
                f"in the cycle, and {change(plain['healthy']) / 2:.0%} in the healthy web.",
            ),
            Claim(
                "With jumps, the ranks settle on every web and every page keeps some.",
                all(map(is_sound, jumping.values())),
                f"The largest change on the last step was {max(map(change, jumping.values())):.1g}, and the lowest "
                f"rank was {min(ranks[-1].min() for ranks in jumping.values()):.3f}.",
            ),
            Claim(
                "One surfer's shares of visits approach the ranks, to within 0.01 in all.",
                errors[:, -1] < 0.01,
                f"They were off by {errors[:, 0].mean():.2g} after {lengths[0]:,} clicks, and "
                f"{errors[:, -1].mean():.2g} after {clicks:,}.",
            ),
        ],
        [
            Picture("Four webs", figure, "Each line is the chance that the surfer is on one page."),
            kit.tabulate("Final ranks, with jumps", "Web", columns),
            kit.tabulate(
                "The simulated surfer",
                "Clicks",
                {"Total error": ({f"{n:,}": e for n, e in zip(lengths, errors.T)}, ".4f")},
            ),
        ],
    )

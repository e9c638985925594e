"""A generator is rewarded for fooling the discriminator, and not for variety.

If it learns much faster than the discriminator, its best move is to put every sample at the one place that looks most
real, and to flee when the discriminator catches up. The control is `--haste 1`, which makes the two equally quick.
"""

from typing import Annotated, Any

import numpy as np

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import optim
from ranvier.studies import kit
from ranvier.studies.kit import Array, Between, Claim, Count, Findings, Picture, Positive

ANGLES = np.arange(8) * np.pi / 4
MODES = 2 * np.stack([np.cos(ANGLES), np.sin(ANGLES)], 1).astype(np.float32)
SPREAD, BATCH, LOOKS = 0.1, 128, 20


def covered(points: Array) -> int:
    """The modes that have at least 2% of the points within three standard deviations."""
    is_near = np.linalg.norm(points[:, None] - MODES, axis=2) < 3 * SPREAD
    return int((is_near.mean(0) >= 0.02).sum())


def play(haste: float, steps: int) -> Array:
    """Samples of the generator at even intervals in the game."""
    generator, discriminator = kit.mlp([8, 64, 64, 2]), kit.mlp([2, 64, 64, 1])
    forging = optim.Adam(generator.parameters(), 0.001 * haste**0.5, betas=(0.5, 0.999))
    judging = optim.Adam(discriminator.parameters(), 0.001 / haste**0.5, betas=(0.5, 0.999))
    modes = rv.tensor(MODES).repeat(BATCH // len(MODES), 1)

    @rv.compile
    def step() -> None:
        real, fake = modes + SPREAD * rv.randn(BATCH, 2), generator(rv.randn(BATCH, 8))
        judging.zero_grad()
        (-F.logsigmoid(discriminator(real)) - F.logsigmoid(-discriminator(fake.detach()))).mean().backward()
        judging.step()
        forging.zero_grad()
        (-F.logsigmoid(discriminator(fake))).mean().backward()
        forging.step()

    def look() -> Array:
        for _ in range(steps // LOOKS):
            step()
        return rv.predict(generator, rv.randn(512, 8))

    return np.array([look() for _ in range(LOOKS)])


@kit.study
def run(*, haste: Positive = 30.0, steps: Annotated[int, Between(LOOKS, 10**6)] = 4000, seeds: Count = 3) -> Findings:
    """Why does a GAN sometimes draw only one kind of thing?

    Args:
        haste: The hasty generator's learning rate over its discriminator's.
        steps: Rounds of the game.
        seeds: Repetitions of the experiment.
    """
    games, times = {"even": 1.0, "hasty generator": haste}, steps // LOOKS * np.arange(1, LOOKS + 1)

    def trial(game: str) -> dict[str, Any]:
        samples = play(games[game], steps)
        counts = np.array([covered(points) for points in samples])
        late = slice(-LOOKS // 4, None)
        return {"samples": samples, "counts": counts, "late": counts[late].mean()}

    runs = kit.compare(trial, games, seeds)
    even, hasty = runs["late"].values()

    snapshots, axes = kit.panels(8, columns=4, height=2.45)
    for panel, (game, look) in zip(axes, [(game, look) for game in games for look in (4, 9, 14, 19)]):
        panel.plot(*MODES.T, "o", markersize=14, fillstyle="none", color="black")
        panel.plot(*runs["samples"][game][0, look].T, ".", markersize=2, color=kit.COLOURS[game != "even"])
        panel.set(
            title=f"{game.split()[0]}, step {times[look]:,}",
            xlabel="$x_1$",
            ylabel="$x_2$",
            xlim=(-3.5, 3.5),
            ylim=(-3.5, 3.5),
            aspect="equal",
        )
    coverage, [panel] = kit.panels(1, height=2.8)
    panel.set(xlabel="step", ylabel="modes covered", ylim=(-0.2, 8.2))
    kit.curves(panel, times, runs["counts"])
    return Findings(
        "A GAN with the non-saturating loss learns points in eight clusters on a ring: once with equal learning rates, "
        f"and once with the generator's {haste:g} times the discriminator's. A cluster, or mode, is covered if it gets "
        "2% of the samples. The counts are means over the last quarter of the game.",
        [
            Claim(
                "In an even game the generator covers over 6 of the 8 modes.",
                even > 6,
                f"It covered {even.mean():.1f}.",
            ),
            Claim(
                "A hasty generator collapses to under half as many.",
                hasty < even / 2,
                f"It covered {hasty.mean():.1f} at a time.",
            ),
        ],
        [
            Picture("The generator's samples", snapshots, "The first seed. The circles are the real clusters."),
            Picture("Coverage", coverage, "Each count is from 512 samples."),
            kit.tabulate("Late in the game", "Game", {"Modes covered": (runs["late"], ".1f")}),
        ],
    )

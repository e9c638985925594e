"""A generator is rewarded for fooling the discriminator, and not for variety.

If it learns much faster than the discriminator, its best move is to put every sample at the one place that looks most
real, and to flee when the discriminator catches up. The control is `--haste 1`, which makes the two equally quick.
"""

from typing import Annotated, Any

import numpy as np

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import nn, optim
from ranvier.studies import kit
from ranvier.studies.kit import Array, Between, Claim, Count, Findings, Picture

ANGLES = np.arange(8) * np.pi / 4
MODES = 2 * np.stack([np.cos(ANGLES), np.sin(ANGLES)], 1).astype(np.float32)
SPREAD, BATCH, LOOKS = 0.1, 128, 20


def covered(points: Array) -> int:
    """The modes that have at least 2% of the points within three standard deviations."""
    is_near = np.linalg.norm(points[:, None] - MODES, axis=2) < 3 * SPREAD
    return int((is_near.mean(0) >= 0.02).sum())


def play(haste: int, steps: int) -> Array:
    """Samples at even intervals in a game where the generator takes `haste` steps to the discriminator's one."""
    generator, discriminator = kit.mlp([8, 64, 64, 2]), kit.mlp([2, 64, 64, 1])
    for layer in generator[::2]:
        nn.init.he_normal_(layer.weight)  # The samples start well spread, so any collapse is the game's doing.
    forging, judging = (optim.Adam(each.parameters(), betas=(0.5, 0.999)) for each in (generator, discriminator))
    modes = rv.tensor(MODES).repeat(BATCH // len(MODES), 1)

    @rv.compile
    def judge() -> None:
        real, fake = modes + SPREAD * rv.randn(BATCH, 2), generator(rv.randn(BATCH, 8)).detach()
        judging.zero_grad()
        (-F.logsigmoid(discriminator(real)) - F.logsigmoid(-discriminator(fake))).mean().backward()
        judging.step()

    @rv.compile
    def forge() -> None:
        forging.zero_grad()
        (-F.logsigmoid(discriminator(generator(rv.randn(BATCH, 8))))).mean().backward()
        forging.step()

    looks = []
    for step in range(steps):
        if step % haste == 0:
            judge()
        forge()
        if (step + 1) % (steps // LOOKS) == 0:
            looks.append(rv.predict(generator, rv.randn(512, 8)))
    return np.array(looks[:LOOKS])


@kit.study
def run(*, haste: Count = 5, steps: Annotated[int, Between(LOOKS, 10**6)] = 3000, seeds: Count = 3) -> Findings:
    """Why does a GAN sometimes draw only one kind of thing?

    Args:
        haste: Steps of the hasty generator for each step of its discriminator.
        steps: Steps of the generator.
        seeds: Repetitions of the experiment.
    """
    games, times = {"even": 1, "hasty generator": haste}, steps // LOOKS * np.arange(1, LOOKS + 1)

    def trial(game: str) -> dict[str, Any]:
        samples = play(games[game], steps)
        counts = np.array([covered(points) for points in samples])
        late = slice(-LOOKS // 4, None)
        spread = np.sqrt(samples[late].var(1).sum(1)).mean()  # That of the real points is 2.
        return {"samples": samples, "counts": counts, "late": counts[late].mean(), "spread": spread}

    runs = kit.compare(trial, games, seeds)
    (even, hasty), (wide, narrow) = runs["late"].values(), runs["spread"].values()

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
        "A GAN with the non-saturating loss learns points in eight clusters on a ring: once with the two networks "
        f"taking turns, and once with {haste} steps of the generator to each of the discriminator. A cluster, or mode, "
        "is covered if it gets 2% of the samples. The figures are means over the last quarter of the game.",
        [
            Claim(
                "In an even game the generator covers most of the 8 modes.",
                even > 4,
                f"It covered {even.mean():.1f}.",
            ),
            Claim(
                "A hasty generator collapses: it covers under 3 modes at a time, with under half the data's spread.",
                (hasty < 3) & (narrow < 1),
                f"It covered {hasty.mean():.1f} at a time. Its samples lay {narrow.mean():.2f} from their own "
                f"centre, against {wide.mean():.2f}.",
            ),
        ],
        [
            Picture("The generator's samples", snapshots, "The first seed. The circles are the real clusters."),
            Picture("Coverage", coverage, "Each count is from 512 samples."),
            kit.tabulate(
                "Late in the game", "Game", {"Modes covered": (runs["late"], ".1f"), "Spread": (runs["spread"], ".2f")}
            ),
        ],
    )

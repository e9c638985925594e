"""In a narrow valley, a rate that is safe across it is slow along it. Momentum cancels the zigzag and builds up speed.

Plain descent also stops in the first hollow that it meets, whereas momentum can roll through one and noise can shake
it out. The control is `--narrowness 1 --bumps 0`: a round bowl, and a smooth slope.
"""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import numpy as np

import ranvier as rv
from ranvier import Tensor, optim
from ranvier.studies import kit
from ranvier.studies.kit import Array, Between, Claim, Count, Findings, NonNegative, Picture

OPTIMIZERS: dict[str, Callable[..., optim.Optimizer]] = {
    "plain": optim.SGD,
    "momentum": partial(optim.SGD, momentum=0.7),
    "Nesterov": partial(optim.SGD, momentum=0.7, nesterov=True),
    "Adam": partial(optim.Adam, betas=(0.7, 0.999)),
}
RATES = np.geomspace(0.003, 3, 31)
STEPS = 200
WAYS_OUT = {"plain": (0, 0), "momentum": (0.97, 0), "annealed noise": (0, 1)}  # Momentum, and whether there is noise.


@kit.study
def run(
    *,
    narrowness: Annotated[float, Between(1, 200)] = 40.0,
    bumps: NonNegative = 0.3,
    noise: NonNegative = 8.0,
    seeds: Count = 3,
) -> Findings:
    """What do momentum and noise do for gradient descent?

    Args:
        narrowness: How many times as sharply the valley curves across as along.
        bumps: The height of the bumps that make local minima.
        noise: The standard deviation of the noise added to the gradient.
        seeds: Repetitions of the experiment, each from other starts.
    """

    def valley(x: Any, y: Any) -> Any:
        return (x**2 + narrowness * y**2) / 2

    def hills(x: Tensor) -> Tensor:
        return 0.1 * x**2 + bumps * (1 - rv.cos(np.pi * x))

    def cross(name: str) -> dict[str, Any]:
        """The path at the rate that gets to the bottom soonest and stays there."""
        start, point = rv.tensor([-4.0, 1.0]) + 0.2 * rv.randn(2), rv.zeros(2, requires_grad=True)
        optimizer = OPTIMIZERS[name]([point])

        @rv.compile
        def step() -> Tensor:
            optimizer.zero_grad()
            valley(*point).backward()
            optimizer.step()
            return point.detach().clone()

        def descend(rate: float) -> dict[str, Any]:
            point.data.copy_(start)
            optimizer.param_groups[0]["lr"] = float(rate)
            for state in optimizer.state[point].values():
                state.zero_()
            path = np.array([start.numpy(), *(step().numpy() for _ in range(STEPS))])
            has_arrived = (abs(path) < 0.01).all(1)
            return {"path": path, "rate": rate, "steps": np.flatnonzero(~has_arrived).max() + 1}

        return min(map(descend, RATES), key=lambda result: result["steps"])

    def escape(name: str) -> dict[str, Any]:
        """Five hundred descents at once: each element of `x` is one."""
        (momentum, is_noisy), x = WAYS_OUT[name], (12 * rv.rand(500) - 6).requires_grad_()
        optimizer = optim.SGD([x], 0.03, momentum=momentum)

        @rv.compile
        def step(shaking: float) -> None:
            optimizer.zero_grad()
            (hills(x) + shaking * rv.randn(500) * x).sum().backward()
            optimizer.step()

        for shaking in np.linspace(noise * is_noisy, 0, 2000):
            step(float(shaking))
        return {"ends": x.detach().numpy(), "found": (abs(x) < 0.5).float().mean().item()}

    paths, escapes = kit.compare(cross, OPTIMIZERS, seeds), kit.compare(escape, WAYS_OUT, seeds)
    steps, found = paths["steps"], escapes["found"]

    down, axes = kit.panels(4, columns=2, height=2.3)
    mesh: tuple[Array, ...] = np.meshgrid(np.linspace(-5, 2, 100), np.linspace(-1.6, 1.6, 100))
    for panel, name in zip(axes, OPTIMIZERS):
        panel.contour(*mesh, valley(*mesh) ** 0.5, 10, colors="0.8", linewidths=0.8)
        panel.plot(*paths["path"][name][0, : steps[name][0] + 1].T, marker=".", markersize=4, linewidth=0.8)
        panel.set(
            title=f"{name}: {steps[name][0]} steps", xlabel="$w_1$", ylabel="$w_2$", xlim=(-5, 2), ylim=(-1.6, 1.6)
        )
    out, axes = kit.panels(3, height=2.8)
    line = rv.linspace(-7, 7, 300)
    for panel, name in zip(axes, WAYS_OUT):
        panel.plot(line.numpy(), hills(line).numpy(), color="0.4")
        ends, counts = np.unique(escapes["ends"][name][0].round(0), return_counts=True)
        panel.scatter(ends, hills(rv.tensor(ends)).numpy(), s=counts, color=kit.COLOURS[0], alpha=0.7, linewidth=0)
        panel.set(title=f"{name}: {found[name][0]:.0%}", xlabel="w", ylabel="loss", ylim=(-0.7, None))

    def way_out(name: str) -> Claim:
        return Claim(
            f"With {name}, a further fifth of the descents reach the lowest minimum.",
            found[name] > found["plain"] + 0.2,
            f"It was reached by {found[name].mean():.0%} of them, against {found['plain'].mean():.0%} with plain "
            "descent.",
        )

    return Findings(
        f"Four optimizers descend a valley that is {narrowness:g} times as curved across as along, each at the best "
        f"of {len(RATES)} rates and with any momentum at 0.7, until they stay within 0.01 of the bottom; "
        f"{STEPS + 1} steps means never. Then 500 descents start at random on a bumpy slope, for 2,000 steps at one "
        "rate.",
        [
            Claim(
                "In a narrow valley, momentum more than halves the number of steps.",
                steps["momentum"] < steps["plain"] / 2,
                "The steps were: " + ", ".join(f"{name} {count.mean():.0f}" for name, count in steps.items()) + ".",
            ),
            way_out("momentum"),
            way_out("annealed noise"),
        ],
        [
            Picture("Down a valley", down, "Each dot is a step of the first seed."),
            kit.tabulate("The valley", "Optimizer", {"Best rate": (paths["rate"], ".2g"), "Steps": (steps, ".0f")}),
            Picture(
                "Out of local minima",
                out,
                "The area of a disc shows how many descents ended there, and the title the share at the lowest.",
            ),
            kit.tabulate("The bumpy slope", "Descent", {"At the lowest minimum": (found, ".0%")}),
        ],
    )

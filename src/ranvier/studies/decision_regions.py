"""A unit cuts the plane with a line. A hidden layer can join such cuts into a convex region, and a second one can
join those into any shape.

That is often taught as if one hidden layer could do no more, which the last claim tests. The control is `--linear`:
with no activation between them, any number of layers is one layer.
"""

from functools import partial
from typing import Annotated, Any

import numpy as np

import ranvier as rv
from ranvier import nn, optim
from ranvier.studies import kit
from ranvier.studies.kit import Array, Between, Claim, Count, Findings, Picture

SHAPES = {
    "half plane": lambda x: x[:, 0] + 0.6 * x[:, 1] > 0.2,
    "disc": lambda x: np.hypot(*x.T) < 1.6,
    "two islands": lambda x: np.minimum(np.hypot(*(x - 0.95).T), np.hypot(*(x + 0.95).T)) < 1,
}
DEPTHS = {"no hidden layer": 0, "one hidden layer": 1, "two hidden layers": 2}
SIDE = 100
GRID = np.stack(np.meshgrid(*[np.linspace(-2, 2, SIDE)] * 2), -1).reshape(-1, 2)
LEARNT = 0.93


def draw(runs: dict[str, kit.Runs]) -> Picture:
    figure, axes = kit.panels(9, columns=3, height=2.7)
    for panel, (shape, depth) in zip(axes, [(shape, depth) for shape in SHAPES for depth in DEPTHS]):
        points, region = runs[shape]["points"][depth][0], runs[shape]["region"][depth][0]
        panel.contourf(
            *GRID.T.reshape(2, SIDE, SIDE),
            region.reshape(SIDE, SIDE),
            [-np.inf, 0, np.inf],
            colors=kit.COLOURS,
            alpha=0.2,
        )
        kit.scatter(panel, points, SHAPES[shape](points), size=8)
        panel.set(
            title=f"{depth}: {runs[shape]['accuracy'][depth][0]:.0%}",
            aspect="equal",
            xticks=[-2, 0, 2],
            yticks=[-2, 0, 2],
        )
    return Picture("Three shapes, three depths", figure, "The shading is the first seed's decision, with its accuracy.")


@kit.study
def run(
    *, width: Annotated[int, Between(1, 1024)] = 12, steps: Count = 1000, linear: bool = False, seeds: Count = 3
) -> Findings:
    """What shapes can a network cut out of the plane?

    Args:
        width: Units in each hidden layer.
        steps: Steps of full-batch training.
        linear: Leave out the activations.
        seeds: Repetitions of the experiment.
    """

    def trial(shape: str, depth: str) -> dict[str, Any]:
        x: Array = kit.generator().uniform(-2, 2, (600, 2))
        model = kit.mlp([2, *[width] * DEPTHS[depth], 1], nn.Identity if linear else nn.Tanh)
        kit.train(
            model,
            x,
            SHAPES[shape](x)[:, None] * 1.0,
            loss="binary_cross_entropy_with_logits",
            optimizer=optim.Adam(model.parameters(), 0.03),
            epochs=steps,
            batch_size=None,
            shuffle=False,
        )
        region = rv.predict(model, GRID, batch_size=len(GRID))[:, 0]
        return {"points": x, "region": region, "accuracy": ((region > 0) == SHAPES[shape](GRID)).mean()}

    runs = {shape: kit.compare(partial(trial, shape), DEPTHS, seeds) for shape in SHAPES}
    none, one, two = ({shape: runs[shape]["accuracy"][depth] for shape in SHAPES} for depth in DEPTHS)
    return Findings(
        f"Networks with 0, 1 and 2 hidden layers of {width} {'linear' if linear else 'tanh'} units learn three shapes "
        f"from 600 random points. A shape counts as learnt if over {LEARNT:.0%} of the square is classed rightly.",
        [
            Claim(
                "With no hidden layer, a network learns a half plane but not a disc.",
                (none["half plane"] > LEARNT) & (none["disc"] <= LEARNT),
                f"It scored {none['half plane'].mean():.1%} and {none['disc'].mean():.1%}.",
            ),
            Claim(
                "One hidden layer learns a convex region.",
                one["disc"] > LEARNT,
                f"It scored {one['disc'].mean():.1%} on the disc.",
            ),
            Claim(
                "Two hidden layers learn separate regions.",
                two["two islands"] > LEARNT,
                f"They scored {two['two islands'].mean():.1%} on the islands.",
            ),
            Claim(
                "Separate regions need two hidden layers.",
                one["two islands"] <= LEARNT,
                f"One hidden layer scored {one['two islands'].mean():.1%} on the islands.",
            ),
        ],
        [
            draw(runs),
            kit.tabulate("Accuracy", "Network", {shape: (runs[shape]["accuracy"], ".1%") for shape in SHAPES}),
        ],
    )

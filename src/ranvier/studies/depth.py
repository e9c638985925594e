"""A deep network reuses what its early layers compute, so it can fit some patterns with fewer weights than a wide one.

But past some depth a plain network gets worse even on its training data. Shortcuts repair that: each block need only
learn a change to its input. He et al., 2015. The control is `--rings 1 --deepest 4`.
"""

from typing import Annotated, Any

import numpy as np

import ranvier as rv
from ranvier import nn, optim
from ranvier.studies import kit
from ranvier.studies.kit import Array, Between, Claim, Count, Findings, Picture

SHAPES = {"wide": [2, 220, 1], "deep": [2, 16, 16, 16, 16, 1]}  # 881 weights each.
SIDE = 100
GRID = np.stack(np.meshgrid(*[np.linspace(-2, 2, SIDE)] * 2), -1).reshape(-1, 2)
WIDTH = 32


def tower(depth: int, has_shortcuts: bool) -> nn.Sequential:
    """Both kinds have the same weights, and batch norm so that no gradient vanishes."""

    def layer() -> list[nn.Module]:
        return [nn.BatchNorm1d(WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH)]

    blocks = [nn.Sequential(*layer(), *layer()) for _ in range(depth // 2)]
    body = map(nn.Residual, blocks) if has_shortcuts else blocks
    return nn.Sequential(nn.Linear(784, WIDTH), *body, nn.BatchNorm1d(WIDTH), nn.ReLU(), nn.Linear(WIDTH, 10))


@kit.study
def run(
    *, rings: Count = 3, deepest: Annotated[int, Between(4, 100)] = 24, epochs: Count = 60, seeds: Count = 3
) -> Findings:
    """Is a deeper network a better one?

    Args:
        rings: Boundaries between the centre of the pattern and its edge.
        deepest: Layers in the blocks of the deepest network for digits, which has two to a block.
        epochs: Passes over the points of the pattern. A twentieth as many are made over the digits.
        seeds: Repetitions of the experiment.
    """
    x, y, _, _ = kit.digits()
    depths, passes = sorted({2, deepest // 4 * 2, deepest // 2 * 2}), max(1, epochs // 20)

    def pattern(points: Array) -> Array:
        return np.hypot(*points.T)[:, None] * (rings + 0.5) // 2 % 2

    def on_rings(shape: str) -> dict[str, Any]:
        points, model = kit.generator().uniform(-2, 2, (4000, 2)), kit.mlp(SHAPES[shape])
        options = {"loss": "binary_cross_entropy_with_logits", "schedule": "one_cycle", "batch_size": 50}
        kit.train(
            model, points, pattern(points), optimizer=optim.Adam(model.parameters(), 0.02), epochs=epochs, **options
        )
        region = rv.predict(model, GRID) > 0
        weights = sum(each.numel() for each in model.parameters())
        return {"region": region.reshape(SIDE, SIDE), "accuracy": (region == pattern(GRID)).mean(), "weights": weights}

    def on_digits(kind: str) -> dict[str, Any]:
        def loss(model: nn.Module) -> float:
            optimizer = optim.SGD(model.parameters(), 0.05, momentum=0.9)
            return kit.train(model, x, y, optimizer=optimizer, schedule="cosine", epochs=passes, batch_size=50).last[
                "loss"
            ]

        return {"loss": [loss(tower(depth, kind == "residual")) for depth in depths]}

    shapes, losses = kit.compare(on_rings, SHAPES, seeds), kit.compare(on_digits, ["plain", "residual"], seeds)["loss"]
    (wide, deep), (plain, residual) = shapes["accuracy"].values(), losses.values()

    regions, axes = kit.panels(3, height=3.1)
    shown = {"the pattern": pattern(GRID).reshape(SIDE, SIDE)}
    shown |= {f"{name}: {shapes['accuracy'][name][0]:.0%}": shapes["region"][name][0] for name in SHAPES}
    for panel, (title, region) in zip(axes, shown.items()):
        panel.imshow(region, "cividis", extent=(-2, 2, -2, 2), origin="lower")
        panel.set(title=title, xlabel="$x_1$", ylabel="$x_2$")
    towers, [panel] = kit.panels(1)
    panel.set(xlabel="layers", ylabel="training loss", yscale="log")
    kit.curves(panel, depths, losses)

    def change(loss: Array) -> str:
        first, *_, last = loss.mean(0)
        return f"Its training loss was {first:.2f} with 2 layers and {last:.2f} with {depths[-1]}."

    columns = {"Weights": (shapes["weights"], ".0f"), "Accuracy": (shapes["accuracy"], ".1%")}
    return Findings(
        "A ReLU network with one hidden layer of 220 units and one with four of 16 learn a pattern of rings from 4,000 "
        f"points. Then networks of up to {depths[-1]} layers with batch norm learn 4,000 handwritten digits for "
        f"{passes} epochs, with and without a shortcut around each pair of layers.",
        [
            Claim(
                "With the same number of weights, a deep network learns the rings better than a wide one, by 3 points.",
                deep > wide + 0.03,
                f"The deep one classed {deep.mean():.1%} of the square rightly, and the wide one {wide.mean():.1%}.",
            ),
            Claim(
                "Many more layers double the training loss of a plain network.",
                plain[:, -1] > 2 * plain[:, 0],
                change(plain),
            ),
            Claim("With shortcuts they do not.", residual[:, -1] <= 2 * residual[:, 0], change(residual)),
        ],
        [
            Picture("Depth against width", regions, "The decisions of the first seed, with their accuracy."),
            kit.tabulate("On the rings", "Network", columns),
            Picture(
                "Plain against residual", towers, "This is the loss on the training digits, so it is not overfitting."
            ),
            kit.tabulate(
                "Training loss on the digits", "Layers", {k: (dict(zip(depths, v.T)), ".3f") for k, v in losses.items()}
            ),
        ],
    )

"""A filter is a small set of weights that slides over the image, and its feature map shows where it found its pattern.

Later filters read earlier maps, so they see more of the image and find more complex things. The control is
`--size 1`: a filter of one pixel can see no pattern, however deep it is.
"""

from typing import Any, Literal

import numpy as np

import ranvier as rv
from ranvier import nn, optim
from ranvier.studies import kit
from ranvier.studies.kit import Array, Claim, Count, Findings, Picture

MAPS = 16


def network(size: int) -> nn.Sequential:
    """Three stages with equally many maps, so that their features can be compared."""

    def stage(inputs: int) -> nn.Module:
        return nn.Sequential(nn.Conv2d(inputs, MAPS, size, padding="same"), nn.ReLU(), nn.MaxPool2d(2))

    return nn.Sequential(stage(1), stage(MAPS), stage(MAPS), nn.Flatten(), nn.Linear(MAPS * 3 * 3, 10))


def probe(stages: nn.Module, digits: kit.Digits) -> float:
    """The accuracy of a linear classifier that is told how strongly each filter fired at most, but not where."""
    x, test_x = (
        np.c_[rv.predict(stages, images).max((2, 3)), np.ones(len(images))] for images in (digits.x, digits.test_x)
    )
    weights = np.linalg.lstsq(x, np.eye(10)[digits.y])[0]
    return ((test_x @ weights).argmax(1) == digits.test_y).mean()


def mismatch(layer: nn.Module, images: Array) -> float:
    """How far the maps of a moved image are from the moved maps of the image, away from the border."""
    of_moved, moved = rv.predict(layer, np.roll(images, 2, -1)), np.roll(rv.predict(layer, images), 2, -1)
    return np.std((of_moved - moved)[..., 6:-6]) / np.std(moved)


@kit.study
def run(
    *, size: Literal[1, 3, 5, 7] = 5, examples: kit.Examples = 2000, epochs: Count = 3, seeds: Count = 3
) -> Findings:
    """What do the filters of a convolutional network find?

    Args:
        size: The height and width of each filter.
        examples: Digits to train on.
        epochs: Passes over them.
        seeds: Repetitions of the experiment.
    """
    digits = kit.digits(examples, flat=False)

    def trial() -> dict[str, Any]:
        model = network(size)
        optimizer = optim.Adam(model.parameters(), 0.01)
        kit.train(model, digits.x, digits.y, optimizer=optimizer, schedule="one_cycle", epochs=epochs, batch_size=50)
        dense = nn.Sequential(nn.Flatten(), nn.Linear(784, 784), nn.Unflatten(1, (1, 28, 28)))
        return {
            "model": {"first": model},
            "probe": [probe(model[:depth], digits) for depth in (1, 2, 3)],
            "accuracy": kit.accuracy(model, digits.test_x, digits.test_y),
            "shared": mismatch(model[0][0], digits.test_x[:50]),
            "dense": mismatch(dense, digits.test_x[:50]),
        }

    runs = kit.repeat(trial, seeds)
    model, probes = runs["model"][0]["first"], runs["probe"]
    layers = {
        "same": nn.Conv2d(1, MAPS, size, padding="same"),
        "valid": nn.Conv2d(1, MAPS, size, padding="valid"),
        "valid, stride 2": nn.Conv2d(1, MAPS, size, stride=2),
    }
    sides = {name: layer(digits.x[:1]).shape[-1] for name, layer in layers.items()}
    counts = {name: rv.summary(layer, (1, 28, 28)) for name, layer in layers.items()}

    figure, axes = kit.panels(4, columns=2, height=1.55)
    kit.show_images(axes[0], model[0][0].weight.detach().numpy()[:, 0], "The first filters", signed=True)
    for depth, panel in enumerate(axes[1:], 1):
        maps = model[depth - 1][:2](model[: depth - 1](rv.tensor(digits.x[1:2]))).detach().numpy()[0]
        kit.show_images(panel, maps, f"Maps of layer {depth}, {maps.shape[1]} x {maps.shape[2]}")
    columns = {
        "Side of a map": (sides, ".0f"),
        "Parameters": ({name: count.parameters for name, count in counts.items()}, ",.0f"),
        "Connections": ({name: count.connections for name, count in counts.items()}, ",.0f"),
    }
    caption = f"The first seed's network, looking at a {digits.y[1]}. Weights are red above zero and blue below."
    return Findings(
        f"A network of three layers of {MAPS} filters of {size} x {size}, each followed by ReLU and pooling, learns "
        f"{examples:,} handwritten digits and reaches {runs['accuracy'].mean():.1%}. After each layer, a linear "
        "classifier is told only the strongest response of each filter.",
        [
            Claim(
                "Deeper filters find features that say more about the digit: the third layer beats the first by 15 "
                "points.",
                probes[:, 2] > probes[:, 0] + 0.15,
                "The classifier scored {:.0%}, {:.0%} and {:.0%} after layers 1, 2 and 3.".format(*probes.mean(0)),
            ),
            Claim(
                "With shared weights, moving the image only moves the maps. A fully connected layer has no such rule.",
                (runs["shared"] < 1e-4) & (runs["dense"] > 0.1),
                f"After a move of 2 pixels, the maps differed by {runs['shared'].mean():.0%} of their spread, and a "
                f"random dense layer's by {runs['dense'].mean():.0%}. The first layer's {counts['same'].parameters:,} "
                f"parameters serve {counts['same'].connections:,} connections.",
            ),
            Claim(
                '"Same" padding keeps the size of the image, and "valid" shrinks it.',
                sides["valid"] < sides["same"] == 28,
                f"From 28 pixels, they gave {sides['same']} and {sides['valid']}.",
            ),
        ],
        [
            Picture("Filters and feature maps", figure, caption),
            kit.tabulate("What the features tell", "Layer", {"Accuracy": (dict(enumerate(probes.T, 1)), ".1%")}),
            kit.tabulate(f"{MAPS} filters of {size} x {size} on one image", "Padding", columns),
        ],
    )

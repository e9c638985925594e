"""A fully connected layer treats its inputs as an unordered list. A convolution assumes that neighbours are related.

Moving the pixels about, in the same way in every image, loses no information but breaks that assumption. The control
is `--share 0`, which moves none.
"""

from typing import Any

import numpy as np

from ranvier import nn, optim
from ranvier.studies import kit
from ranvier.studies.kit import Array, Claim, Count, Examples, Findings, Picture, Share

NETWORKS = {
    "fully connected": lambda: nn.Sequential(nn.Flatten(), kit.mlp([784, 64, 10])),
    "convolutional": lambda: nn.Sequential(
        *(nn.Conv2d(1, 8, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 16, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(256, 10)),
    ),
}


def permutation(share: float) -> Array:
    """An order of the 784 pixels in which this share of them have changed places at random."""
    rng, order = kit.generator(), np.arange(784)
    moved = rng.choice(784, round(share * 784), replace=False)
    order[moved] = rng.permutation(moved)
    return order


def permuted(images: Array, order: Array) -> Array:
    return images.reshape(-1, 784).take(order, axis=1).reshape(images.shape)


@kit.study
def run(*, share: Share = 1.0, examples: Examples = 4000, epochs: Count = 5, seeds: Count = 3) -> Findings:
    """Does a network care where each pixel is?

    Args:
        share: The share of the pixels that change places.
        examples: Digits to train on.
        epochs: Passes over them.
        seeds: Repetitions of the experiment, each with another permutation.
    """
    x, y, test_x, test_y = kit.digits(examples, flat=False)

    def trial(kind: str, share: float) -> dict[str, Any]:
        order, model = permutation(share), NETWORKS[kind]()
        optimizer = optim.Adam(model.parameters(), 0.01)
        kit.train(model, permuted(x, order), y, optimizer=optimizer, schedule="cosine", epochs=epochs, batch_size=50)
        return {"accuracy": kit.accuracy(model, permuted(test_x, order), test_y)}

    before = kit.compare(lambda kind: trial(kind, 0), NETWORKS, seeds)["accuracy"]
    after = kit.compare(lambda kind: trial(kind, share), NETWORKS, seeds)["accuracy"]
    lost = {kind: 100 * (before[kind] - after[kind]) for kind in NETWORKS}

    def evidence(kind: str) -> str:
        return f"Its test accuracy went from {before[kind].mean():.1%} to {after[kind].mean():.1%}."

    figure, (left, right) = kit.panels(2, height=2.8)
    shown = np.concatenate([x[:4], permuted(x[:4], permutation(share))])
    kit.show_images(left, shown[:, 0], "Four digits, and the same permuted", columns=4)
    right.set(xlabel="test accuracy", ylabel="network and pixels")
    both = {"in place": before, "permuted": after}
    kit.dots(right, {f"{kind},\n{pixels}": both[pixels][kind] for kind in NETWORKS for pixels in both})
    kit.percent(right.xaxis)
    columns = {"In place": (before, ".1%"), "Permuted": (after, ".1%"), "Points lost": (lost, ".1f")}
    return Findings(
        f"Two networks learn {examples:,} handwritten digits for {epochs} epochs, once as they are and once with "
        f"{share:.0%} of the pixels moved. The training and the test images share one permutation.",
        [
            Claim(
                "Permuting the pixels leaves a fully connected network's accuracy alone, to within 2 points.",
                abs(lost["fully connected"]) < 2,
                evidence("fully connected"),
            ),
            Claim(
                "It costs a convolutional network more than 2 points.",
                lost["convolutional"] > 2,
                evidence("convolutional"),
            ),
        ],
        [
            Picture("The same pixels in other places", figure, "Each dot is one seed, and each bar their mean."),
            kit.tabulate("Test accuracy", "Network", columns),
        ],
    )

"""A generative adversarial network: a generator learns to draw by trying to fool a discriminator.

Goodfellow and others, "Generative adversarial nets", 2014, with the convolutional networks of Radford, Metz and
Chintala's DCGAN, 2015. The losses say little about the pictures, and nothing about mode collapse, in which the
generator draws only a few kinds. So a classifier that takes no part in the game judges the samples.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import Tensor, data, nn, optim
from ranvier.core.graph import Array
from ranvier.report import Table
from ranvier.report.page import Picture
from ranvier.training import History, Run
from ranvier.vision.augment import Augment
from ranvier.zoo.lenet5 import LeNet5
from ranvier.zoo.shared import EpochSettings, credit, write_new_picture

Loss = Literal["non-saturating", "minimax"]

LATENT = 32
SURE = 0.9  # The judge is confident of an image if it gives one class a higher probability than this.


@dataclass(frozen=True, kw_only=True)
class Settings(EpochSettings):
    """Train a generative adversarial network to draw digits."""

    data: Literal["mnist", "mnist-sample", "fashion-mnist"] = "mnist"
    """The sample of 5,000 digits comes with Ranvier. The others are downloaded once."""
    loss: Loss = "non-saturating"
    """The generator lowers -log D(G(z)), or under minimax log(1 - D(G(z))), which is flat where it is losing badly."""
    epochs: int = 20
    lr: float = 0.001
    """Adam's learning rate, which falls to 0 along a cosine. Under minimax the discriminator takes a fifth of it."""


# The networks


class Generator(nn.Module):
    """From codes of shape (N, 32), drawn from a standard normal, to images of (N, 1, 28, 28), from 0 to 1."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Linear(LATENT, 96 * 4 * 4, bias=False), nn.Unflatten(1, (96, 4, 4)), nn.BatchNorm2d(96), nn.ReLU()),
            *(nn.ConvTranspose2d(96, 64, 3, stride=2, padding=1, bias=False), nn.BatchNorm2d(64), nn.ReLU()),
            *(nn.ConvTranspose2d(64, 32, 4, stride=2, padding=1, bias=False), nn.BatchNorm2d(32), nn.ReLU()),
            nn.ConvTranspose2d(32, 1, 4, stride=2, padding=1),
        )

    def forward(self, codes: Tensor) -> Tensor:
        return (self.layers(codes) - 2).sigmoid()  # So the first images are about as dark as real ones.

    def example_input(self) -> Array:
        return random_codes(1)

    def draw(self, codes: Array) -> Array:
        """An image for each code, however they are arranged: (..., 32) to (..., 1, 28, 28)."""
        images = rv.predict(self, codes.reshape(-1, LATENT), compile=codes.size > 500 * LATENT)
        return images.reshape(*codes.shape[:-1], 1, 28, 28)

    def find_codes(self, images: Array, seed: int = 0) -> Array:
        """The codes that draw most nearly these images, of bytes: the best of many, improved by gradient descent."""
        wanted, tried = (images / 255).astype(np.float32), random_codes(2000, seed)
        drawn = self.draw(tried)
        nearest = [((drawn - image) ** 2).sum((1, 2, 3)).argmin() for image in wanted]
        codes, target = rv.tensor(tried[nearest], requires_grad=True), rv.tensor(wanted)
        optimizer, was_training = optim.Adam([codes], lr=0.05), self.training
        self.eval()
        for _ in range(100):
            error = ((self(codes) - target) ** 2).sum() + 0.05 * (codes**2).sum()  # Long codes draw nonsense.
            (codes.grad,) = rv.autograd.grad(error, codes)
            optimizer.step()
        self.train(was_training)
        return codes.detach().numpy()


class Discriminator(nn.Module):
    """The logit of the probability that each image is a real one."""

    def __init__(self) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList([nn.Conv2d(1, 16, 4), nn.Conv2d(16, 32, 4), nn.Conv2d(32, 64, 3)])
        self.norms = nn.ModuleList(nn.BatchNorm2d(maps, track_running_stats=False) for maps in (32, 64))
        self.output = nn.Linear(64 * 4 * 4, 1)

    def forward(self, images: Tensor, learns: bool = True) -> Tensor:
        """Without `learns`, gradients pass through to the images but do not reach the weights."""

        def weights(layer: nn.Module) -> tuple[Tensor, Tensor]:
            weight, bias = layer.parameters()
            return (weight, bias) if learns else (weight.detach(), bias.detach())

        x = 2 * images - 1
        for convolution, norm in zip(self.convolutions, [None, *self.norms]):
            x = F.conv2d(x, *weights(convolution), stride=2, padding=1)
            x = F.leaky_relu(x if norm is None else F.batch_norm(x, None, None, *weights(norm), training=True), 0.2)
        return F.linear(x.flatten(1), *weights(self.output))


def random_codes(count: int, seed: int = 0) -> Array:
    return np.random.default_rng(seed).standard_normal((count, LATENT), np.float32)


def between(start: Array, end: Array, steps: int) -> Array:
    """Codes of shape (N, steps, 32) that lead from each start to its end, and keep their length on the way."""
    angles = np.linspace(0, math.pi / 2, steps, dtype=np.float32)[:, None]
    return np.cos(angles) * start[:, None] + np.sin(angles) * end[:, None]


# Training


class Game(nn.Module):
    """From real images to each player's loss. A loss reaches only its own player, so one step on the sum moves both."""

    def __init__(self, loss: Loss = "non-saturating") -> None:
        super().__init__()
        self.generator, self.discriminator, self.loss = Generator(), Discriminator(), loss
        for weight in self.parameters():
            if weight.ndim > 1:
                nn.init.normal_(weight, std=0.02)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        real, fake = images.float() / 255, self.generator(rv.randn(len(images), LATENT))
        # D is the sigmoid of a logit, so log D = logsigmoid(logit) and log(1 - D) = logsigmoid(-logit).
        value = F.logsigmoid(self.discriminator(real)) + F.logsigmoid(-self.discriminator(fake.detach()))
        verdict = self.discriminator(fake, learns=False)
        return -value, F.logsigmoid(-verdict) if self.loss == "minimax" else -F.logsigmoid(verdict)


def play(this: Run[Settings], game: Game, images: data.LabelledImages, judge: LeNet5) -> History:
    settings = this.settings
    # Under minimax, a discriminator that gets ahead leaves the generator with no gradient to catch up by.
    handicap = 0.2 if settings.loss == "minimax" else 1
    players: list[dict[str, Any]] = [
        {"params": list(game.generator.parameters())},
        {"params": list(game.discriminator.parameters()), "lr": handicap * settings.lr},
    ]

    def track_coverage(history: History) -> None:
        history.add(verdict := judged(judge, game.generator.draw(random_codes(2000))))
        print(f"  rarest class {rarest(verdict):.1%}  confident {verdict['confident_share']:.1%}", file=sys.stderr)

    return this.fit(
        game,
        images.train_images,
        images.train_labels,  # They only count the rows: neither player sees a label.
        loss=lambda losses, _: losses[0] + losses[1],
        metrics={"discriminator": lambda losses, _: losses[0], "generator": lambda losses, _: losses[1]},
        optimizer=optim.Adam(players, settings.lr, betas=(0.5, 0.999)),
        schedule="cosine",
        epochs=settings.epochs,
        batch_size=settings.batch_size,
        callbacks=track_coverage,
        keep=game.generator,
    )


# Evaluation


def trained_judge(images: data.LabelledImages) -> LeNet5:
    """A classifier that has seen only real images, about 120,000 times."""
    judge = LeNet5("modern", images.classes)
    rv.fit(
        judge,
        images.train_images,
        images.train_labels,
        optimizer=lambda parameters: optim.AdamW(parameters, 0.01),
        schedule="one_cycle",
        epochs=min(8, math.ceil(120_000 / len(images.train_labels))),
        augment=Augment(shift=1),
        progress=False,
    )
    return judge


def judged(judge: LeNet5, images: Array) -> dict[str, float]:
    """The share of the images in each class, and the share that the judge is sure of."""
    probabilities = judge.probabilities(rv.predict(judge, images))
    shares = np.bincount(probabilities.argmax(1), minlength=len(judge.classes)) / len(images)
    confident = float((probabilities.max(1) > SURE).mean())
    return {"confident_share": confident} | {f"share_{name}": float(x) for name, x in zip(judge.classes, shares)}


def rarest(verdict: dict[str, float]) -> float:
    return min(share for name, share in verdict.items() if name.startswith("share_"))


def compared(samples: dict[str, float], real: dict[str, float], judge_accuracy: float) -> Table:
    names = {name: name.replace("share_", "Class ") for name in samples} | {
        "confident_share": f"Judged over {SURE:.0%} sure"
    }
    note = (
        "Neither paper has a figure of this kind, so real test images stand beside our 10,000 samples instead. The "
        f"judge is a LeNet-5 that learnt from real images alone, and reads {judge_accuracy:.1%} of the test images "
        "rightly. DCGAN's networks are wider, and take turns where ours move at once."
    )
    rows = [(label, f"{samples[name]:.1%}", f"{real[name]:.1%}") for name, label in names.items()]
    return Table("Result", ("", "Samples", "Real images"), rows, note=note)


def pictures(generator: Generator, history: History, images: data.LabelledImages) -> list[Picture]:
    from ranvier.report import plots

    codes = random_codes(128, seed=1)
    samples = generator.draw(codes.reshape(8, 16, LATENT))
    walks = generator.draw(between(codes[:6], codes[6:12], 16))
    real, drawn = images.train_images.reshape(-1, 28 * 28) / np.float32(255), samples[0].reshape(-1, 28 * 28)
    nearest = real[(np.einsum("ij,ij->i", real, real) - 2 * drawn @ real.T).argmin(1)].reshape(samples[0].shape)
    neighbours = plots.image_rows(np.stack([samples[0], nearest]), ["sample", "nearest real"])
    shown = [
        Picture("Samples", plots.image_rows(samples), "Drawn from random codes, and not picked."),
        Picture("Interpolations", plots.image_rows(walks), "Each row moves from one code to another."),
        Picture("Are they copies?", neighbours, "Samples, and the training image that is nearest to each."),
    ]
    if tracked := len(history.get("confident_share", ())):  # An epoch that was cut short is not judged.
        curves = {name: history[name][:tracked] for name in ("epoch", "discriminator", "generator", "confident_share")}
        shares = {name: history[f"share_{name}"] for name in images.classes}
        coverage = plots.class_shares(curves["epoch"], shares)
        shown += [
            Picture("Mode coverage", coverage, "Of 2,000 samples after each epoch. A band that narrows is a collapse."),
            Picture(
                "Learning curves", plots.learning_curves(curves), "Each player's loss, and the judge's confidence."
            ),
        ]
    return shown


def run(settings: Settings) -> dict[str, float]:
    """Train, judge, fill the run folder, and return the final figures."""
    this = Run("gan", settings)
    settings = this.settings
    images, game = data.load(settings.data), Game(settings.loss)
    title, layers = f"DCGAN, with the {settings.loss} loss", rv.summary(game.generator, LATENT)
    this.show(f"{title}. {credit(images)}", layers, "First a classifier is trained, to judge the samples.")
    judge = trained_judge(images)

    history = play(this, game, images, judge)

    verdict = judged(judge, game.generator.draw(random_codes(10_000, seed=2)))
    accuracy = float((rv.predict(judge, images.test_images).argmax(1) == images.test_labels).mean())
    metrics = verdict | {"smallest_share": rarest(verdict), "judge_accuracy": accuracy}
    results = compared(verdict, judged(judge, images.test_images), accuracy)
    this.record(metrics, results)
    this.report(title, [credit(images), results, *pictures(game.generator, history, images), layers.table])
    return metrics


def use(
    model: Generator,
    digits: Sequence[Path] = (),
    /,
    *,
    out: Path = Path("drawn.png"),
    rows: int = 8,
    interpolate: bool = False,
    seed: int = 0,
) -> None:
    """Draw a sheet of new images, or turn each of your own digits into the next.

    Args:
        digits: Pictures of one digit each. Each gets a row, which begins with the generator's copy of it.
        out: The image file to write. It must not exist yet.
        rows: Rows of 16 images, if no digits are given.
        interpolate: Let each row move from one random image to another.
        seed: The same seed draws the same images.
    """
    if not 1 <= rows <= 1000 or seed < 0:
        raise ValueError(f"--rows is from 1 to 1,000 and --seed is 0 or more, but got {rows} and {seed}.")
    codes = random_codes(16 * rows, seed).reshape(rows, 16, LATENT)
    if digits:
        from ranvier.vision.figures import read_digit

        own = model.find_codes(np.stack([read_digit(path.expanduser()) for path in digits]), seed)
        codes = between(own, np.roll(own, -1, 0) if len(own) > 1 else codes[0, :1], 16)
    elif interpolate:
        codes = between(codes[:, 0], codes[:, -1], 16)
    write_new_picture(np.block([list(row) for row in model.draw(codes)]), out)

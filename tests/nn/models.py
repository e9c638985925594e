"""Whole models, trained from the same weights and batches in Ranvier and in PyTorch."""

import math

import numpy as np
import torch

import ranvier as rv
from tests.nn.oracle import arrays, twins, unchanged

STEPS = 20


def mlp(lib):
    nn = lib.nn
    return nn.Sequential(nn.Linear(6, 12), nn.ReLU(), nn.Linear(12, 9), nn.Tanh(), nn.Linear(9, 3))


def resnet(lib):
    nn, F = lib.nn, lib.nn.functional

    def convolution(inputs, outputs, size, stride):
        return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))

    class Block(nn.Module):
        def __init__(self, inputs, outputs, stride):
            super().__init__()
            self.first, self.second = convolution(inputs, outputs, 3, stride), convolution(outputs, outputs, 3, 1)
            self.shortcut = nn.Sequential() if stride == 1 else convolution(inputs, outputs, 1, stride)

        def forward(self, x):
            out = self.second(F.relu(self.first(x), inplace=True))
            out += self.shortcut(x)
            return F.relu(out)

    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 3)
    return nn.Sequential(convolution(3, 4, 3, 1), nn.ReLU(), Block(4, 4, 1), Block(4, 8, 2), *head)


def lstm(lib):
    nn = lib.nn

    class CharacterModel(nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding, self.lstm = nn.Embedding(7, 5), nn.LSTM(5, 8, num_layers=2, batch_first=True)
            self.head = nn.Linear(8, 7)

        def forward(self, x):
            return self.head(self.lstm(self.embedding(x))[0]).transpose(1, 2)

    return CharacterModel()


def transformer(lib):
    nn, F = lib.nn, lib.nn.functional

    class Transformer(nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding, self.position = nn.Embedding(7, 8), nn.Parameter(lib.randn(6, 8))
            self.norm1, self.norm2 = nn.LayerNorm(8), nn.LayerNorm(8)
            self.qkv, self.mix = nn.Linear(8, 24, bias=False), nn.Linear(8, 8)
            self.feed_forward = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8))
            self.head = nn.Linear(8, 7, bias=False)
            self.head.weight = self.embedding.weight
            self.register_buffer("mask", lib.tril(lib.ones(6, 6)))

        def forward(self, tokens):
            x = self.embedding(tokens) + self.position
            q, k, v = (part.view(-1, 6, 2, 4).transpose(1, 2) for part in self.qkv(self.norm1(x)).split(8, dim=2))
            scores = (q @ k.transpose(-2, -1) / math.sqrt(4)).masked_fill(self.mask == 0, -math.inf)
            x = x + self.mix((F.softmax(scores, dim=-1) @ v).transpose(1, 2).contiguous().view(x.shape))
            return self.head(x + self.feed_forward(self.norm2(x))).transpose(1, 2)

    return Transformer()


def dcgan(lib):
    nn = lib.nn
    generator = nn.Sequential(
        *(nn.ConvTranspose2d(5, 6, 4, bias=False), nn.BatchNorm2d(6), nn.ReLU(True)),
        *(nn.ConvTranspose2d(6, 1, 4, 2, 1, bias=False), nn.Tanh()),
    )
    discriminator = nn.Sequential(
        *(nn.Conv2d(1, 4, 4, 2, 1, bias=False), nn.LeakyReLU(0.2, inplace=True)),
        *(nn.Conv2d(4, 6, 4, 2, 1, bias=False), nn.BatchNorm2d(6), nn.LeakyReLU(0.2, inplace=True)),
        *(nn.Conv2d(6, 1, 2, bias=False), nn.Sigmoid(), nn.Flatten(0)),
    )
    return nn.ModuleDict({"generator": generator, "discriminator": discriminator})


def classifier_step(lib, model, make_optimizer):
    optimizer = make_optimizer(lib.optim, model.parameters())

    def step(x, labels):
        optimizer.zero_grad()
        loss = lib.nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss

    return step


def adversarial_step(lib, model, make_optimizer):
    generator, discriminator, criterion = model["generator"], model["discriminator"], lib.nn.BCELoss()
    optimizers = [make_optimizer(lib.optim, network.parameters()) for network in (generator, discriminator)]

    def step(real, noise):
        fake, yes = generator(noise), lib.ones(len(real), dtype=real.dtype)
        discriminator.zero_grad()
        losses = [criterion(discriminator(real), yes), criterion(discriminator(fake.detach()), 1 - yes)]
        for loss in losses:
            loss.backward()
        optimizers[1].step()
        generator.zero_grad()
        losses.append(criterion(discriminator(fake), yes))
        losses[-1].backward()
        optimizers[0].step()
        return lib.stack(losses)

    return step


def text(rng):
    return rng.integers(7, size=(4, 6)), rng.integers(7, size=(4, 6))


# Each model's step, and how to draw a batch for it.
MODELS = {
    mlp: (classifier_step, lambda rng: (rng.normal(size=(10, 6)), rng.integers(3, size=10))),
    resnet: (classifier_step, lambda rng: (rng.normal(size=(6, 3, 8, 8)), rng.integers(3, size=6))),
    dcgan: (adversarial_step, lambda rng: (rng.uniform(-1, 1, (6, 1, 8, 8)), rng.normal(size=(6, 5, 1, 1)))),
    lstm: (classifier_step, text),
    transformer: (classifier_step, text),
}


def train(build, make_optimizer, dtype, run):
    """For Ranvier and then PyTorch: the losses, the first step's gradients and the final state."""
    make_step, draw = MODELS[build]
    results = []
    for lib, model, wrap in zip((rv, torch), twins(build, dtype), (run, unchanged)):
        step, rng, losses = wrap(make_step(lib, model, make_optimizer)), np.random.default_rng(0), []
        for number in range(STEPS):
            losses.append(step(*(lib.tensor(x.astype(dtype) if x.dtype.kind == "f" else x) for x in draw(rng))))
            if number == 0:
                gradients = np.concatenate([g.ravel() for g in arrays([p.grad for p in model.parameters()])])
        results.append({"losses": arrays(losses), "gradients": gradients, "state": arrays(model.state_dict())})
    return results


def assert_within(ours, theirs, tolerance):
    for mine, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(mine, expected, rtol=0, atol=tolerance, strict=True)


def assert_float64_training_matches(build, make_optimizer, run):
    ours, theirs = train(build, make_optimizer, "float64", run)
    assert_within(ours["losses"] + ours["state"], theirs["losses"] + theirs["state"], 1e-8)


def assert_float32_training_matches(build, make_optimizer, run):
    ours, theirs = train(build, make_optimizer, "float32", run)
    assert_within([ours["gradients"]], [theirs["gradients"]], 1e-4 * abs(theirs["gradients"]).max())
    assert_within(ours["losses"], theirs["losses"], 1e-3)

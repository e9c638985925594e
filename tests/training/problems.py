"""Small problems and models that the training tests share, so that they also share compiled kernels."""

import numpy as np

import ranvier as rv
from ranvier import nn, optim


def blobs(rows=48, seed=0):
    """Three classes that are easy to tell apart, in four features."""
    labels = np.arange(rows) % 3
    noise = np.random.default_rng(seed).normal(0, 0.5, (rows, 4))
    return (2 * np.eye(3, 4)[labels] + noise).astype(np.float32), labels


def mlp():
    return nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))


def noisy_mlp():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.25), nn.Linear(8, 3))


def seeded(build, seed=0):
    rv.manual_seed(seed)
    return build()


def constant(value=0.0):
    """A model whose one weight is its answer, for inputs of 1."""
    model = nn.Linear(1, 1, bias=False)
    nn.init.constant_(model.weight, value)
    return model


def column(*values):
    return np.array(values, np.float32).reshape(-1, 1)


def sgd(lr):
    return lambda parameters: optim.SGD(parameters, lr)


def adam(lr=0.02):
    return lambda parameters: optim.Adam(parameters, lr)


def fit(model, *data, **options):
    return rv.fit(model, *data, **{"progress": False} | options)


def weights_of(model):
    return {name: np.array(tensor) for name, tensor in model.state_dict().items()}


def assert_same_bits(first, second):
    assert list(first) == list(second)
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], name)

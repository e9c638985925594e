"""The standard networks as JAX functions, with images channels-last and weights stored as XLA multiplies them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import relu, sigmoid

from benchmarks.workloads import starting_weight

Arrays = dict[str, Array]


@dataclass
class Layers:
    """Layers that find their weights by PyTorch's names, and make those that are missing."""

    variant: str
    weights: Arrays = field(default_factory=dict)
    statistics: Arrays = field(default_factory=dict)

    def weight(self, name: str, *shape: int, arrange: Callable[[np.ndarray], np.ndarray] = np.asarray) -> Array:
        if name not in self.weights:
            self.weights[name] = arrange(starting_weight(name, shape))
        return jnp.asarray(self.weights[name])

    def linear(self, name: str, x: Array, outputs: int) -> Array:
        """Images are flattened as they lie, with the weights put in that order."""

        def arrange(weight: np.ndarray) -> np.ndarray:
            return weight.reshape(outputs, x.shape[-1], -1).T.reshape(-1, outputs)

        flat = x.reshape(len(x), -1)
        weight = self.weight(f"{name}.weight", outputs, flat.shape[1], arrange=arrange)
        return flat @ weight + self.weight(f"{name}.bias", outputs)

    def mlp(self, prefix: str, x: Array, *widths: int) -> Array:
        for index, width in enumerate(widths):
            x = self.linear(f"{prefix}{2 * index}", relu(x) if index else x, width)
        return x

    def filter(self, name: str, x: Array, outputs: int, size: int, stride: int, padding: int) -> Array:
        shape = (outputs, x.shape[-1], size, size)
        weight = self.weight(f"{name}.weight", *shape, arrange=lambda weight: weight.transpose(2, 3, 1, 0))
        layout = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(x, weight, [stride] * 2, [(padding, padding)] * 2, dimension_numbers=layout)

    def conv(self, name: str, x: Array, outputs: int, size: int, stride: int = 1, padding: int = 0) -> Array:
        return self.filter(name, x, outputs, size, stride, padding) + self.weight(f"{name}.bias", outputs)

    def normalised_conv(self, name: str, x: Array, outputs: int, size: int, stride: int = 1) -> Array:
        x = self.filter(f"{name}.0", x, outputs, size, stride, size // 2)
        mean = x.mean((0, 1, 2))
        variance = (x * x).mean((0, 1, 2)) - mean * mean
        running = self.statistics.get(name, np.zeros((2, outputs), np.float32))
        self.statistics[name] = 0.9 * running + 0.1 * jnp.stack([mean, variance])
        scale = self.weight(f"{name}.1.weight", outputs) * lax.rsqrt(variance + 1e-5)
        return (x - mean) * scale + self.weight(f"{name}.1.bias", outputs)

    def max_pool(self, x: Array) -> Array:
        if self.variant == "pooling by reshape":
            batch, height, width, channels = x.shape
            return x.reshape(batch, height // 2, 2, width // 2, 2, channels).max((2, 4))
        return lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")


def tabular(layers: Layers, x: Array) -> Array:
    return layers.mlp("", x, 128, 128, 2)


def mlp(layers: Layers, x: Array) -> Array:
    return layers.mlp("", x, 256, 128, 10)


def lenet(layers: Layers, x: Array) -> Array:
    x = layers.max_pool(relu(layers.conv("0", x, 6, 5, padding=2)))
    x = layers.max_pool(relu(layers.conv("3", x, 16, 5)))
    return layers.mlp("7.", x, 120, 84, 10)


def dqn(layers: Layers, x: Array) -> Array:
    x = relu(layers.conv("0", x, 32, 8, stride=4))
    x = relu(layers.conv("2", x, 64, 4, stride=2))
    x = relu(layers.conv("4", x, 64, 3))
    return layers.mlp("7.", x, 512, 18)


def lstm(layers: Layers, tokens: Array) -> Array:
    """Time comes first in `tokens`. Only the recurrent product is inside the loop."""
    embedded = layers.weight("embedding.weight", 65, 64)[tokens]
    bias = layers.weight("cells.bias_ih_l0", 512) + layers.weight("cells.bias_hh_l0", 512)
    driven = embedded @ layers.weight("cells.weight_ih_l0", 512, 64, arrange=np.transpose) + bias
    recurrent = layers.weight("cells.weight_hh_l0", 512, 128, arrange=np.transpose)

    def cell(state: tuple[Array, Array], drive: Array) -> tuple[tuple[Array, Array], Array]:
        hidden, memory = state
        write, keep, candidate, show = jnp.split(drive + hidden @ recurrent, 4, axis=1)
        memory = sigmoid(keep) * memory + sigmoid(write) * jnp.tanh(candidate)
        hidden = sigmoid(show) * jnp.tanh(memory)
        return (hidden, memory), hidden

    zeros = jnp.zeros((tokens.shape[1], 128))
    _, states = lax.scan(cell, (zeros, zeros), driven, unroll=4 if layers.variant == "unrolled" else 1)
    return layers.linear("head", states.reshape(-1, 128), 65)


def resnet20(layers: Layers, x: Array) -> Array:
    x = relu(layers.normalised_conv("0", x, 16, 3))
    for block, (inputs, outputs) in enumerate(pairwise([16] * 4 + [32] * 3 + [64] * 3), start=2):
        inner = relu(layers.normalised_conv(f"{block}.first", x, outputs, 3, stride=outputs // inputs))
        shortcut = x if inputs == outputs else layers.normalised_conv(f"{block}.shortcut", x, outputs, 1, stride=2)
        x = relu(layers.normalised_conv(f"{block}.second", inner, outputs, 3) + shortcut)
    return layers.linear("13", x.mean((1, 2)), 10)


NETWORKS = {network.__name__: network for network in (tabular, mlp, lenet, dqn, lstm, resnet20)}
# Other ways to write a network, which XLA runs faster on some machines.
VARIANTS = {"lenet": ["pooling by reshape"], "lstm": ["unrolled"]}

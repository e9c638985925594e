"""Networks drawn from a seed, to show that speed does not depend on knowing the model."""

import math
from functools import partial
from itertools import pairwise
from random import Random
from typing import Any

from benchmarks import networks
from benchmarks.workloads import Workload

COUNTS = {"mlp": 9, "conv": 12, "rnn": 2, "gru": 2, "lstm": 2, "attention": 3}
# Multiplications in one forward pass. A batch is cut down to this, which keeps a step to about a tenth of a second.
BUDGET = 2e9
ACTIVATIONS = ["ReLU", "ReLU", "ReLU", "LeakyReLU", "Tanh", "GELU", "SiLU", "ELU"]


def draw(seed: int) -> dict[str, Workload]:
    """The seed's networks by name, from `mlp-1` to `attention-3`."""
    families = {"mlp": _dense, "conv": _convolutional, "attention": _attention}
    families |= {kind.lower(): partial(_recurrent, kind=kind) for kind in ("RNN", "GRU", "LSTM")}
    names = [f"{family}-{number}" for family, count in COUNTS.items() for number in range(1, count + 1)]
    return {name: families[name.partition("-")[0]](name, Random(f"{seed} {name}")) for name in names}


def _size(random: Random, low: int, high: int) -> int:
    """Uniform in its logarithm. Half are the powers of two that people choose, and the rest anything."""
    exponent = random.uniform(math.log2(low), math.log2(high))
    return min(max(round(2 ** random.choice([exponent, round(exponent)])), low), high)


def _batch(random: Random, multiplications: float, batch_norm: bool = False) -> int:
    return max(min(_size(random, 1, 512), int(BUDGET / multiplications)), 4 if batch_norm else 1)


def _dense(name: str, random: Random) -> Workload:
    widths = [_size(random, 4, 1024), *(_size(random, 16, 1024) for _ in range(random.randint(1, 4)))]
    widths.append(_size(random, 2, 100))
    batch_norm, dropout = random.random() < 0.4, random.choice([0.0, 0.0, 0.1, 0.5])
    network = partial(
        networks.mlp, widths=widths, activation=random.choice(ACTIVATIONS), batch_norm=batch_norm, dropout=dropout
    )
    batch = _batch(random, sum(map(math.prod, pairwise(widths))), batch_norm)
    return Workload(name, network, batch, (widths[0],), widths[-1], dropout=dropout > 0)


def _convolutional(name: str, random: Random) -> Workload:
    channels, side = random.choice([1, 1, 3, 3, 4]), _size(random, 12, 64)
    shape, classes = (channels, side, side), _size(random, 2, 100)
    activation, batch_norm = random.choice(ACTIVATIONS), random.random() < 0.5
    layers: list[tuple[Any, ...]] = []
    multiplications = 0
    for depth in range(random.randint(2, 5)):
        outputs = _size(random, 4, 256 if depth else 64)
        form = random.choice(["plain", "plain", "plain", "grouped", "depthwise", "transposed"]) if depth else "plain"
        if form == "transposed" and side <= 32:
            layers.append(("ConvTranspose2d", channels, outputs, 4, 2, 1))
            multiplications += side**2 * 16 * channels * outputs
            side *= 2
        else:
            size = random.choice([3, 5] if form == "depthwise" else [1, 3, 3, 5])
            stride = random.choice([1, 1, 2]) if side >= 8 else 1
            padding = random.choice([0, size // 2, size // 2]) if side >= 12 else size // 2
            groups = {"grouped": math.gcd(channels, random.choice([2, 4, 8])), "depthwise": channels}.get(form, 1)
            outputs = channels if form == "depthwise" else math.ceil(outputs / groups) * groups
            layers.append(("Conv2d", channels, outputs, size, stride, padding, 1, groups))
            side = (side + 2 * padding - size) // stride + 1
            multiplications += (side * size) ** 2 * channels * outputs // groups
        channels = outputs
        layers += [("BatchNorm2d", channels)] * batch_norm + [(activation,)]
        if side >= 8 and random.random() < 0.4:
            layers.append((random.choice(["MaxPool2d", "MaxPool2d", "AvgPool2d"]), 2))
            side //= 2
    if channels * side**2 > 8192 or random.random() < 0.3:
        layers.append(("AdaptiveAvgPool2d", 1))
        side = 1
    layers += [("Flatten",), ("Linear", channels * side**2, classes)]
    batch = _batch(random, multiplications, batch_norm)
    return Workload(name, partial(networks.stack, layers=layers), batch, shape, classes)


def _recurrent(name: str, random: Random, kind: str) -> Workload:
    symbols, embedding, hidden = _size(random, 10, 500), _size(random, 8, 128), _size(random, 16, 256)
    length, layers, bidirectional = _size(random, 8, 128), random.choice([1, 1, 2]), random.random() < 0.25
    sizes = {"symbols": symbols, "embedding": embedding, "hidden": hidden, "layers": layers}
    network = partial(networks.recurrent, kind=kind, **sizes, bidirectional=bidirectional)
    batch = _batch(random, length * (1 + bidirectional) * hidden * (4 * layers * (embedding + hidden) + symbols))
    return Workload(name, network, batch, (length,), symbols, tokens=True)


def _attention(name: str, random: Random) -> Workload:
    symbols, length = _size(random, 10, 500), _size(random, 8, 128)
    heads, head_width = random.choice([1, 2, 3, 4, 8]), _size(random, 8, 48)
    width = heads * head_width
    network = partial(networks.attention, symbols=symbols, heads=heads, head_width=head_width)
    batch = _batch(random, length * width * (12 * width + 2 * length + symbols))
    return Workload(name, network, batch, (length,), symbols, tokens=True)

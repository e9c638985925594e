"""What is timed: a network with its batches and starting weights, the same in every process."""

import zlib
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmarks import networks

LEARNING_RATE = 1e-3
INPUT_SETS = 8


@dataclass(frozen=True)
class Workload:
    name: str
    network: partial[networks.Module]
    batch: int
    shape: tuple[int, ...]  # Of one example.
    classes: int
    tokens: bool = False  # Whether an example is a sequence of symbols, each with a label of its own.
    dropout: bool = False  # Turning this off makes the network's dropout layers pass everything.

    @property
    def has_images(self) -> bool:
        return len(self.shape) == 3

    def build(self, library: Any) -> networks.Module:
        """The network with its starting weights, where `library` is `ranvier` or `torch`."""
        model = self.network(library.nn)
        state = model.state_dict()
        for name in state:
            if not name.endswith("num_batches_tracked"):
                state[name] = library.from_numpy(starting_weight(name, tuple(state[name].shape)))
        model.load_state_dict(state)
        for module in model.modules():
            if isinstance(module, library.nn.Dropout) and not self.dropout:
                module.p = 0.0
        return model

    def inputs(self) -> list[np.ndarray]:
        random, shape = np.random.default_rng(0), (self.batch, *self.shape)
        if self.tokens:
            return [random.integers(self.classes, size=shape) for _ in range(INPUT_SETS)]
        return [random.standard_normal(shape, np.float32) for _ in range(INPUT_SETS)]

    def labels(self) -> list[np.ndarray]:
        """One set more than there are inputs, so that the pairs keep changing and cannot be learnt by heart."""
        count = self.batch * self.shape[0] if self.tokens else self.batch
        return list(np.random.default_rng(1).integers(self.classes, size=(INPUT_SETS + 1, count)))

    def __str__(self) -> str:
        settings = "".join(f", {name}={value!r}" for name, value in self.network.keywords.items())
        return f"{self.name}: {self.network.func.__name__}(nn{settings}) on {(self.batch, *self.shape)}"


def starting_weight(name: str, shape: tuple[int, ...]) -> np.ndarray:
    """The values of the tensor with this state-dict name."""
    noise = np.random.default_rng(zlib.crc32(name.encode())).random(shape, np.float32) * 2 - 1
    if len(shape) > 1:
        return noise * (3 / noise[0].size) ** 0.5
    return noise / 10 + name.endswith(("weight", "running_var"))  # Scales start near 1, and offsets near 0.


def _named(*workloads: Workload) -> dict[str, Workload]:
    return {workload.name: workload for workload in workloads}


_character_lstm = partial(networks.recurrent, kind="LSTM", symbols=65, embedding=64, hidden=128)

STANDARD = _named(
    Workload("tabular", partial(networks.mlp, widths=[32, 128, 128, 2]), 64, (32,), 2),
    Workload("mlp", partial(networks.mlp, widths=[784, 256, 128, 10]), 128, (784,), 10),
    Workload("lenet", partial(networks.lenet), 64, (1, 28, 28), 10),
    Workload("dqn", partial(networks.dqn), 32, (4, 84, 84), 18),
    Workload("lstm", _character_lstm, 32, (64,), 65, tokens=True),
    Workload("resnet20", partial(networks.resnet20), 64, (3, 32, 32), 10),
)
LARGE = _named(
    Workload("mlp2048", partial(networks.mlp, widths=[2048, 2048, 2048, 2048, 10]), 256, (2048,), 10),
    Workload("resnet18", partial(networks.resnet18), 16, (3, 224, 224), 1000),
)

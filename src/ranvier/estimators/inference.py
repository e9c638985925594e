"""Running a trained network over a table of any length."""

import math
from collections.abc import Callable

import numpy as np

import ranvier as rv
from ranvier import Tensor, nn
from ranvier.core.graph import Array
from ranvier.estimators.examples import BATCH, Inputs
from ranvier.estimators.network import TableNetwork, by_member
from ranvier.training.probe import layers_of, watching

_VALUES_AT_A_TIME = 1 << 21


def _in_parts(function: Callable[[tuple[Array, ...]], Array], inputs: Inputs, most: int = 64 * BATCH) -> Array:
    """`function` of every row. It is given whole batches, so a row's result does not depend on the others."""
    width = sum(part.shape[1] for part in inputs[np.arange(1)])
    step, parts = max(BATCH, min(most, _VALUES_AT_A_TIME // width // BATCH * BATCH)), []
    for start in range(0, len(inputs), step):
        rows = np.arange(start, min(start + step, len(inputs)))
        parts.append(function(inputs[np.resize(rows, max(len(rows), BATCH))])[: len(rows)])
    return np.concatenate(parts)


def outputs(network: nn.Module, inputs: Inputs) -> Array:
    """(rows, outputs)."""
    return _in_parts(lambda part: rv.predict(network, part, batch_size=BATCH), inputs).reshape(len(inputs), -1)


class _EachMember(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: Tensor) -> Tensor:
        return by_member(self.network, inputs).transpose(0, 1)


def sampled_outputs(network: nn.Module, inputs: Inputs, samples: int) -> Array:
    """(samples, rows, outputs) with dropout on. The members take turns, so their disagreement counts too."""
    each, members = _EachMember(network), network.members if isinstance(network, TableNetwork) else 1

    def sample(part: tuple[Array, ...]) -> Array:
        passes = rv.mc_dropout(each, part, math.ceil(samples / members), batch_size=BATCH)
        return passes.swapaxes(0, 1).reshape(len(part[0]), -1, passes.shape[-1])[:, :samples]

    return _in_parts(sample, inputs).swapaxes(0, 1)


class _HiddenLayer(nn.Module):
    def __init__(self, network: TableNetwork, depth: int) -> None:
        super().__init__()
        self.network, self.depth = network, depth

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.network.activations(*inputs)[:-1][self.depth].transpose(0, 1).flatten(1)


def activations(network: nn.Module, inputs: Inputs, layer: int | str) -> Array:
    """(rows, units) of one hidden layer."""
    if isinstance(network, TableNetwork):
        count = len(network.hidden_layers)
        if isinstance(layer, str) or not -count <= layer < count:
            raise ValueError(f"There are {count} hidden layers, numbered from 0, but layer is {layer!r}.")
        return outputs(_HiddenLayer(network, layer), inputs)

    def watched(part: tuple[Array, ...]) -> Array:
        with watching(network.named_modules() if isinstance(layer, str) else layers_of(network)) as calls:
            rv.predict(network, part, batch_size=len(part[0]), compile=False)
        hidden = calls[:-1]
        known = {call.name: call for call in calls} | dict(enumerate(2 * hidden, -len(hidden)))
        if layer not in known:
            raise ValueError(f"The module has no layer {layer!r}. Its layers are {[call.name for call in calls]}.")
        return np.asarray(known[layer].output).reshape(len(part[0]), -1)

    return _in_parts(watched, inputs, most=4 * BATCH)

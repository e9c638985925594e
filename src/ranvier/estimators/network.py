"""The default network for tables: a small ensemble, computed as one."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import Tensor, nn
from ranvier.core.context import is_tracing
from ranvier.core.graph import Array

_RAMP = 0.2  # Across its bin, a ramp rises from minus this to this.
GATE_SPEED = 10.0  # Gates learn this much faster than weights, so a useless column is shut before it is memorised.
_MOST_ROWS_BINNED = 50_000


def _uniform(bound: float, *shape: int) -> nn.Parameter:
    if is_tracing():  # As when a file is loaded, which needs only the shape.
        return nn.Parameter(rv.zeros(shape))
    return nn.Parameter(rv.tensor(rv.default_generator.numpy().uniform(-bound, bound, shape).astype(np.float32)))


class Linears(nn.Module):
    """A linear layer for each member: from (members, rows, inputs) to (members, rows, outputs)."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = _uniform(inputs**-0.5, members, inputs, outputs)
        self.bias = _uniform(inputs**-0.5, members, 1, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight + self.bias


class Curves(nn.Module):
    """A learnt piecewise-linear curve for each number and unit. Gorishniy, Rubachev and Babenko, 2022.

    From (rows, numbers) to (numbers, rows, units). A curve starts straight, and bends as far as the data asks.
    """

    middles: Tensor
    slopes: Tensor

    def __init__(self, numbers: int, bins: int, units: int) -> None:
        super().__init__()
        self.line, self.bends = _uniform(1, numbers, 1, units), nn.Parameter(rv.zeros(numbers, bins, units))
        self.register_buffer("middles", rv.zeros(numbers, 1, bins))
        self.register_buffer("slopes", rv.zeros(numbers, 1, bins))

    def place_bins(self, numbers: Array) -> None:
        middles, slopes = np.zeros((2, *self.slopes.shape), np.float32)
        for column, values in enumerate(numbers.T):
            edges = _edges(values, bins=slopes.shape[-1])
            middles[column, 0, : len(edges) - 1] = (edges[:-1] + edges[1:]) / 2
            slopes[column, 0, : len(edges) - 1] = 2 * _RAMP / np.diff(edges).clip(1e-6)
        self.middles.copy_(rv.tensor(middles))
        self.slopes.copy_(rv.tensor(slopes))

    def forward(self, numbers: Tensor) -> Tensor:
        x = numbers.T[:, :, None]
        ramps = ((x - self.middles) * self.slopes).clamp(-_RAMP, _RAMP)
        return x * self.line + ramps @ self.bends


def _edges(values: Array, bins: int) -> Array:
    """Quantiles in which no value counts for more than a bin, so that a column of mostly zeros uses all its bins."""
    found, counts = np.unique(values, return_counts=True)
    if len(found) <= bins + 1:
        return found
    for _ in range(6):
        counts = np.minimum(counts, counts.sum() / bins)
    totals = counts.cumsum()
    return np.unique(found[np.searchsorted(totals, np.linspace(totals[0], totals[-1], bins + 1))])


class TableNetwork(nn.Module):
    """`members` networks that share no weights, from `TableEncoder.encode`'s numbers and codes to their mean output.

    In each, a number becomes `embedding` units through curves of `bins` pieces, or with no bins stays as it is, and
    is scaled by a gate. A category becomes a vector of as many units. ReLU layers follow. With bins, the numbers also
    reach the output directly, which carries a trend beyond the range of the training data.
    """

    offsets: Tensor  # Where each column's categories start in `vectors`.

    def __init__(
        self,
        numbers: int,
        category_counts: Sequence[int],
        outputs: int,
        hidden_layers: Sequence[int] = (128, 128),
        members: int = 4,
        bins: int = 48,
        embedding: int = 4,
        dropout: float = 0.05,
        batch_norm: bool = False,
    ) -> None:
        super().__init__()
        self.numbers, self.category_counts, self.outputs = numbers, list(category_counts), outputs
        self.hidden_layers, self.members, self.bins = list(hidden_layers), members, bins
        self.embedding, self.dropout, self.batch_norm = embedding, dropout, batch_norm
        self.gates = nn.Parameter(rv.zeros(members, 1, numbers))
        if bins:
            self.curves = Curves(numbers, bins, members * embedding)
            self.shortcut = nn.Parameter(rv.zeros(members, numbers, outputs))
        if category_counts:
            self.register_buffer("offsets", rv.tensor(np.cumsum([0, *category_counts[:-1]])))
            # From zero, so that a code which training never met adds nothing.
            self.vectors = nn.Parameter(rv.zeros(sum(category_counts), members * embedding))
        sizes = [numbers * (embedding if bins else 1) + len(category_counts) * embedding, *hidden_layers]
        self.hidden = nn.ModuleList(Linears(members, *pair) for pair in pairwise(sizes))
        self.norms = nn.ModuleList(nn.BatchNorm1d(members * size) for size in hidden_layers if batch_norm)
        self.drop, self.output = nn.Dropout(dropout), Linears(members, sizes[-1], outputs)

    def adapt(self, numbers: Array) -> None:
        """Place the bins by the numbers of the training rows."""
        if self.bins:
            sample = np.random.default_rng(0).permutation(len(numbers))[:_MOST_ROWS_BINNED]
            self.curves.place_bins(numbers[sample])

    def _embedded(self, numbers: Tensor, codes: Tensor | None) -> Tensor:
        gates, units = 1 + GATE_SPEED * self.gates, (self.members, self.embedding)
        if self.bins:
            x = (self.curves(numbers).unflatten(2, units).permute(2, 1, 0, 3) * gates[..., None]).flatten(2)
        else:
            x = numbers * gates
        if codes is None:
            return x
        vectors = F.embedding(codes + self.offsets, self.vectors)
        return rv.cat([x, vectors.unflatten(2, units).permute(2, 0, 1, 3).flatten(2)], 2)

    def activations(self, numbers: Tensor, codes: Tensor | None = None) -> list[Tensor]:
        """Each hidden layer and then the output, as (members, rows, units)."""
        x, results = self._embedded(numbers, codes), []
        for depth, layer in enumerate(self.hidden):
            x = layer(x)
            if self.batch_norm:
                x = self.norms[depth](x.transpose(0, 1).flatten(1)).unflatten(1, (self.members, -1)).transpose(0, 1)
            results.append(x := self.drop(F.relu(x)))
        return [*results, self.output(x) + numbers @ self.shortcut if self.bins else self.output(x)]

    def forward(self, numbers: Tensor, codes: Tensor | None = None) -> Tensor:
        return self.activations(numbers, codes)[-1].mean(0)


def by_member(network: nn.Module, inputs: Sequence[Tensor]) -> Tensor:
    """(members, rows, outputs). Any other network is an ensemble of one."""
    if isinstance(network, TableNetwork):
        return network.activations(*inputs)[-1]
    return network(*inputs).reshape(1, len(inputs[0]), -1)

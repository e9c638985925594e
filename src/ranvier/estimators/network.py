"""The default network for tables: a small ensemble, computed as one."""

from collections.abc import Sequence

import numpy as np

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import Tensor, nn
from ranvier.core.graph import Array


def _uniform(bound: float, *shape: int) -> nn.Parameter:
    values = rv.default_generator.numpy().uniform(-bound, bound, shape)
    return nn.Parameter(rv.tensor(values.astype(np.float32)))


class Linears(nn.Module):
    """A linear layer for each member: from (members, rows, inputs) to (members, rows, outputs)."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = _uniform(inputs**-0.5, members, inputs, outputs)
        self.bias = _uniform(inputs**-0.5, members, 1, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight + self.bias


class TableNetwork(nn.Module):
    """`members` networks that share no weights, from `TableEncoder.encode`'s numbers and codes to their mean output."""

    def __init__(
        self,
        numbers: int,
        category_counts: Sequence[int],
        outputs: int,
        hidden_layers: Sequence[int] = (128, 128),
        members: int = 4,
        bins: int = 32,
        embedding: int = 8,
        dropout: float = 0.1,
        batch_norm: bool = False,
    ) -> None:
        super().__init__()
        self.numbers, self.category_counts, self.outputs = numbers, list(category_counts), outputs
        self.hidden_layers, self.members, self.bins = list(hidden_layers), members, bins
        self.embedding, self.dropout, self.batch_norm = embedding, dropout, batch_norm
        width = numbers
        if bins:
            self.register_buffer("starts", rv.zeros(numbers, 1, bins))
            self.register_buffer("slopes", rv.zeros(numbers, 1, bins))
            self.ramps = _uniform(bins**-0.5, numbers, bins, members * embedding)
            width = numbers * embedding
        if category_counts:
            self.register_buffer("offsets", rv.tensor(np.cumsum([0, *category_counts[:-1]])))
            self.vectors = _uniform(0.1, sum(category_counts), members * embedding)
            width += len(category_counts) * embedding
        sizes = [width, *hidden_layers, outputs]
        self.layers = nn.ModuleList(Linears(members, *pair) for pair in zip(sizes, sizes[1:]))
        self.norms = nn.ModuleList(nn.BatchNorm1d(members * size) for size in hidden_layers if batch_norm)
        self.drop = nn.Dropout(dropout)

    def place_bins(self, numbers: Array) -> None:
        starts, slopes = np.zeros((2, self.numbers, 1, self.bins), np.float32)
        for column, values in enumerate(numbers.T):
            edges = np.unique(np.quantile(values, np.linspace(0, 1, self.bins + 1)).astype(np.float32))
            starts[column, 0, : len(edges) - 1], slopes[column, 0, : len(edges) - 1] = edges[:-1], 1 / np.diff(edges)
        self.starts.copy_(rv.tensor(starts))
        self.slopes.copy_(rv.tensor(slopes))

    def embedded(self, numbers: Tensor, codes: Tensor | None) -> Tensor:
        rows, parts = len(numbers), []
        if self.bins:
            filled = ((numbers.T[:, :, None] - self.starts) * self.slopes).clamp(0, 1) - 0.5
            parts.append((filled @ self.ramps).reshape(-1, rows, self.members, self.embedding).permute(2, 1, 0, 3))
        else:
            parts.append(numbers.expand(self.members, rows, -1))
        if codes is not None:
            vectors = F.embedding(codes + self.offsets, self.vectors)
            parts.append(vectors.reshape(rows, -1, self.members, self.embedding).permute(2, 0, 1, 3))
        return rv.cat([part.flatten(2) for part in parts], 2)

    def activations(self, numbers: Tensor, codes: Tensor | None = None) -> list[Tensor]:
        """Each hidden layer and then the output, as (members, rows, units)."""
        x, results = self.embedded(numbers, codes), []
        for depth, layer in enumerate(self.layers[:-1]):
            x = layer(x)
            if self.batch_norm:
                x = self.norms[depth](x.transpose(0, 1).flatten(1)).unflatten(1, (self.members, -1)).transpose(0, 1)
            results.append(x := self.drop(F.relu(x)))
        return [*results, self.layers[-1](x)]

    def forward(self, numbers: Tensor, codes: Tensor | None = None) -> Tensor:
        return self.activations(numbers, codes)[-1].mean(0)

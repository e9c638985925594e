"""Each network, written once: `nn` is `ranvier.nn` or `torch.nn`."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

Module = Any


def mlp(
    nn: Any, widths: Sequence[int], activation: str = "ReLU", batch_norm: bool = False, dropout: float = 0.0
) -> Module:
    layers = []
    for inputs, outputs in pairwise(widths[:-1]):
        layers.append(nn.Linear(inputs, outputs))
        if batch_norm:
            layers.append(nn.BatchNorm1d(outputs))
        layers.append(getattr(nn, activation)())
        if dropout:
            layers.append(nn.Dropout(dropout))
    return nn.Sequential(*layers, nn.Linear(*widths[-2:]))


def lenet(nn: Any) -> Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2)),
        nn.Flatten(),
        mlp(nn, [400, 120, 84, 10]),
    )


def dqn(nn: Any) -> Module:
    return nn.Sequential(
        *(nn.Conv2d(4, 32, 8, stride=4), nn.ReLU()),
        *(nn.Conv2d(32, 64, 4, stride=2), nn.ReLU()),
        *(nn.Conv2d(64, 64, 3), nn.ReLU()),
        nn.Flatten(),
        mlp(nn, [3136, 512, 18]),
    )


def stack(nn: Any, layers: Sequence[tuple[Any, ...]]) -> Module:
    """Layers in a row, each given as its class's name followed by its arguments."""
    return nn.Sequential(*(getattr(nn, kind)(*arguments) for kind, *arguments in layers))


def _normalised_conv(nn: Any, inputs: int, outputs: int, size: int, stride: int = 1) -> Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


def _resnet(nn: Any, stem: Sequence[Module], widths: Sequence[int], depth: int, classes: int) -> Module:
    class Block(nn.Module):
        def __init__(self, inputs: int, outputs: int) -> None:
            super().__init__()
            self.first = _normalised_conv(nn, inputs, outputs, 3, stride=outputs // inputs)
            self.second = _normalised_conv(nn, outputs, outputs, 3)
            self.shortcut = nn.Identity() if inputs == outputs else _normalised_conv(nn, inputs, outputs, 1, stride=2)
            self.relu = nn.ReLU(inplace=True)

        def forward(self, x: Any) -> Any:
            return self.relu(self.second(self.relu(self.first(x))) + self.shortcut(x))

    channels = [widths[0], *(width for width in widths for _ in range(depth))]
    blocks = [Block(inputs, outputs) for inputs, outputs in pairwise(channels)]
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], classes))


def resnet20(nn: Any) -> Module:
    return _resnet(nn, [_normalised_conv(nn, 3, 16, 3), nn.ReLU(inplace=True)], [16, 32, 64], depth=3, classes=10)


def resnet18(nn: Any) -> Module:
    stem = [_normalised_conv(nn, 3, 64, 7, stride=2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    return _resnet(nn, stem, [64, 128, 256, 512], depth=2, classes=1000)


def recurrent(
    nn: Any, kind: str, symbols: int, embedding: int, hidden: int, layers: int = 1, bidirectional: bool = False
) -> Module:
    """Scores for every symbol at every position, one row a position."""

    class Recurrent(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.embedding = nn.Embedding(symbols, embedding)
            self.cells = getattr(nn, kind)(embedding, hidden, layers, batch_first=True, bidirectional=bidirectional)
            self.head = nn.Linear(hidden * (1 + bidirectional), symbols)

        def forward(self, x: Any) -> Any:
            states, _ = self.cells(self.embedding(x))
            return self.head(states).flatten(0, 1)

    return Recurrent()


def attention(nn: Any, symbols: int, heads: int, head_width: int) -> Module:
    """One Transformer block, with scores for every symbol at every position."""
    width = heads * head_width

    class Attention(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.embedding = nn.Embedding(symbols, width)
            self.norm = nn.LayerNorm(width)
            self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))
            self.feed_forward = nn.Sequential(nn.LayerNorm(width), mlp(nn, [width, 4 * width, width], "GELU"))
            self.head = nn.Linear(width, symbols)

        def forward(self, tokens: Any) -> Any:
            x = self.embedding(tokens)
            normalised = self.norm(x)
            query, key, value = (
                project(normalised).reshape(*tokens.shape, heads, head_width).transpose(1, 2)
                for project in (self.query, self.key, self.value)
            )
            weights = (query @ key.transpose(2, 3) * head_width**-0.5).softmax(-1)
            x = x + self.mix((weights @ value).transpose(1, 2).flatten(2))
            return self.head(x + self.feed_forward(x)).flatten(0, 1)

    return Attention()

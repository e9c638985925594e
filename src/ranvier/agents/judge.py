"""A network as the judge of a search."""

from collections.abc import Callable

import numpy as np

from ranvier.agents.game import Game
from ranvier.core.context import no_grad
from ranvier.core.graph import Array
from ranvier.core.ops.elementwise import where
from ranvier.core.tensor import Tensor
from ranvier.nn import Module
from ranvier.runtime import compile

# A batch is padded to one of these or to a multiple of the last, so that few shapes are compiled.
_FEW = (1, 4, 8, 16, 32)


def turned(game: Game, planes: Array, symmetry: int) -> Array:
    return planes.reshape(*planes.shape[:2], -1).take(game.symmetries[0][symmetry], 2).reshape(planes.shape)


class NetworkJudge:
    """Asks a network in evaluation mode for (logits, values). Each batch is seen in a symmetry drawn from `rng`.

    `poll` is called before each batch, and may raise to end a long search.
    """

    def __init__(self, network: Module, game: Game, rng: np.random.Generator) -> None:
        self.game, self.rng = game, rng
        self.poll: Callable[[], object] = lambda: None
        self._back = np.argsort(game.symmetries[1], 1)

        @compile
        @no_grad()
        def forward(planes: Tensor, legal: Tensor) -> tuple[Tensor, Tensor]:
            logits, values = network(planes)
            return where(legal, logits, -1e30).softmax(1), values

        self._forward = forward

    def __call__(self, planes: Array, legal: Array) -> tuple[Array, Array]:
        self.poll()
        count, symmetry = len(planes), int(self.rng.integers(len(self._back)))
        planes, legal = turned(self.game, planes, symmetry), legal.take(self.game.symmetries[1][symmetry], 1)
        size = next((size for size in _FEW if size >= count), count + -count % _FEW[-1])
        if size > count:
            planes, legal = np.resize(planes, (size, *planes.shape[1:])), np.resize(legal, (size, legal.shape[1]))
        priors, values = (result.numpy()[:count] for result in self._forward(planes, legal))
        if not np.isfinite(values).all():
            raise ValueError("The network's values are not finite numbers. Train it with a lower rate.")
        return priors.take(self._back[symmetry], 1), values

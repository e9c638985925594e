"""Training an ensemble through `rv.fit`, with a running average of its weights."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import joblib
import numpy as np

import ranvier as rv
from ranvier import Tensor, nn
from ranvier.core.graph import Array
from ranvier.estimators.examples import Examples
from ranvier.estimators.network import by_member
from ranvier.estimators.optimizer import AveragingOptimizer
from ranvier.estimators.targets import Classes, Targets
from ranvier.training import History


class _Pair(nn.Module):
    """A network that learns, and the running average of its weights, which is what is judged and kept."""

    fingerprint: Tensor  # Of the data and the settings, for resuming.

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.average, self.learner = network, copy.deepcopy(network)
        for name, statistic in network.named_buffers():
            path, _, own_name = name.rpartition(".")
            setattr(self.learner.get_submodule(path), own_name, statistic)
        self.register_buffer("fingerprint", rv.zeros(32, dtype=rv.uint8))

    def forward(self, shares: Tensor, *inputs: Tensor) -> Tensor:
        """(members, rows, outputs) in training. Otherwise (rows, outputs): the members mixed by their `shares`."""
        if self.training:
            return by_member(self.learner, inputs)
        return (by_member(self.average, inputs) * shares.T[:, :, None]).sum(0)


class Trainer:
    """Trains `network` in place. It keeps the optimizer's state from one run to the next."""

    def __init__(self, network: nn.Module, targets: Targets, settings: Mapping[str, Any]) -> None:
        self.pair, self.targets, self.settings = _Pair(network).eval(), targets, settings
        self.optimizer = AveragingOptimizer(self.pair.learner, network, settings)

    def run(self, examples: Examples, checkpoint: Path | None = None, **options: Any) -> History:
        """`options` go to `rv.fit`."""
        targets, width = self.targets, examples.targets.shape[1]

        def loss(outputs: Tensor, packed: Tensor) -> Tensor:
            return (targets.losses(outputs, packed[:, :width]) * packed[:, width:].T).mean()

        def accuracy(outputs: Tensor, packed: Tensor) -> tuple[Tensor, Tensor]:
            assert isinstance(targets, Classes)
            is_counted = (packed[:, width:].T > 0).float()
            return (targets.hits(outputs, packed[:, :width]) * is_counted).sum(), is_counted.sum()

        if checkpoint is not None:
            self._claim(checkpoint, examples)
        return rv.fit(
            self.pair,
            examples.training(self.settings["batch_size"]),
            loss=loss,
            optimizer=self.optimizer,
            validation=examples.validation() if len(examples.held_out) else None,
            metrics=[accuracy] if targets.are_classes else [],
            checkpoint=checkpoint,
            resume=checkpoint is not None,
            **options,
        )

    def set_rate(self, learning_rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = float(learning_rate)

    def _claim(self, checkpoint: Path, examples: Examples) -> None:
        """Going on from another table's checkpoint would give that table's model, without a word."""
        settings = {name: value for name, value in self.settings.items() if name not in ("epochs", "patience")}
        data = [*examples.inputs.table, examples.targets, examples.weights, examples.hidden_from]
        fingerprint = list(joblib.hash([settings, data]).encode())
        self.pair.fingerprint.copy_(rv.tensor(fingerprint))
        if checkpoint.exists():
            match rv.load(checkpoint):
                case {"model": {"fingerprint": Tensor() as saved}} if saved.tolist() == fingerprint:
                    return
            raise ValueError(
                f"{checkpoint} is not from a training on these rows with these settings.\n"
                "Resume as it began, or choose another checkpoint."
            )

    def held_out_outputs(self, examples: Examples) -> tuple[Array, Array]:
        """For each held-out row, the output of the members that never saw it, and its target."""
        rows = examples.held_out
        if not len(rows):
            return np.empty((0, self.targets.outputs)), examples.targets[rows]
        return rv.predict(self.pair, examples.validation())[: len(rows)], examples.targets[rows]

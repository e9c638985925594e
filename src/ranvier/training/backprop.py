"""One step of backpropagation, taken apart layer by layer."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ranvier.core import autograd
from ranvier.core.context import enable_grad
from ranvier.core.graph import Array
from ranvier.nn import Module
from ranvier.report.table import Table, Tabular
from ranvier.training.batches import Rows, labelled
from ranvier.training.objective import Loss, choose_loss
from ranvier.training.probe import Snapshot, check_model, layers_of, watching
from ranvier.training.steps import as_tensors

_MOST_SHOWN = 6


class LayerStep(NamedTuple):
    name: str
    kind: str
    activation: Array  # Forward: the layer's output.
    error: Array | None  # Backward: the gradient of the loss by that output, if anything before it can learn.
    gradients: dict[str, Array]  # By the name of each of the layer's parameters.
    updated: dict[str, Array]  # What gradient descent would make of those parameters.


@dataclass(frozen=True, repr=False)
class BackpropStep(Tabular):
    """The forward pass, backward pass and update of each layer. Prints as a table, and is indexed by layer name."""

    loss: float
    lr: float
    layers: list[LayerStep]

    def __getitem__(self, name: str) -> LayerStep:
        return {layer.name: layer for layer in self.layers}[name]

    @property
    def table(self) -> Table:
        rows = []
        for name, kind, activation, error, gradients, updated in self.layers:
            first, *rest = [(key, _brief(gradients[key]), _brief(updated[key])) for key in gradients] or [("", "", "")]
            rows.append((f"{name} ({kind})", _brief(activation), "" if error is None else _brief(error), *first))
            rows += [("", "", "", *parameter) for parameter in rest]
        return Table(
            f"One step at rate {self.lr:g}, from a loss of {self.loss:.4g}",
            ("Layer", "Activation", "Error", "Parameter", "Gradient", "Updated"),
            rows,
            note=f"Of more than {_MOST_SHOWN} values, the root mean square is shown.",
            text_columns=6,
        )


def _brief(values: Array) -> str:
    if values.size <= _MOST_SHOWN:
        return " ".join(f"{value:.4g}" for value in values.flat)
    return f"rms {np.sqrt(np.mean(np.square(values, dtype=np.float64))):.3g}"


def backprop_step(model: Module, x: Any, y: Any, *, loss: str | Loss | None = None, lr: float = 0.1) -> BackpropStep:
    """What one step of gradient descent on the batch `x`, `y` computes in each layer. The model is left unchanged."""
    check_model(model)
    rows = labelled(x, y, None, model)
    if not isinstance(rows, Rows):
        raise TypeError("backprop_step shows one batch. Pass arrays, such as those of next(iter(loader)).")
    inputs, target, _ = as_tensors(rows.take(rows.chosen))
    with enable_grad(), Snapshot(model.buffers()), watching(layers_of(model)) as calls:
        value = choose_loss(loss, rows.has_labels)(model(*inputs), target).mean()
        calls = [call for call in calls if call.output is not None]
        sources = [*(call.output for call in calls), *model.parameters()]
        sources = [tensor for tensor in dict.fromkeys(sources) if tensor.requires_grad]
        found = zip(sources, autograd.grad(value, sources, allow_unused=True))
    gradient_of = {tensor: gradient.numpy() for tensor, gradient in found if gradient is not None}
    layers = []
    for name, layer, _, output in calls:
        own = {key: p for key, p in layer.named_parameters(recurse=False) if p in gradient_of}
        gradients = {key: gradient_of[p] for key, p in own.items()}
        updated = {key: p.detach().numpy() - lr * gradient_of[p] for key, p in own.items()}
        activation = np.asarray(output)
        layers.append(LayerStep(name, type(layer).__name__, activation, gradient_of.get(output), gradients, updated))
    return BackpropStep(value.item(), lr, layers)

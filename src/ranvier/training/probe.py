"""Using a model for a while and leaving it as it was."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from ranvier.core.context import no_grad
from ranvier.core.dispatch import is_tensor
from ranvier.core.dtypes import DType, float32
from ranvier.core.random import Generator, default_generator
from ranvier.core.tensor import Tensor
from ranvier.nn import BatchNorm1d, BatchNorm2d, Embedding, Module
from ranvier.nn.utils.rnn import PackedSequence

Weights = dict[str, Tensor]

# A process has one random stream, so threads take turns with it. Each training uses every core anyway.
_turn = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: globals().update(_turn=threading.RLock()))


def check_model(model: Any) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"The first argument must be a model (an instance of nn.Module), but got {model!r:.80}.")


def float_type(model: Module) -> DType:
    """The type that `model` computes in, and that float data is converted to."""
    return next((tensor.dtype for tensor in model.parameters() if tensor.dtype.kind == "f"), float32)


def reads_only_floats(model: Module) -> bool:
    """Whether integer inputs can only be meant as amounts: all the layers are our own, and none looks up rows."""
    kinds = {type(module) for module in model.modules()}
    return Embedding not in kinds and all(kind.__module__.startswith("ranvier.nn.") for kind in kinds)


@no_grad()
def copy_weights(model: Module) -> Weights:
    """Parameters and stored statistics as they are now."""
    # Not through detached views: a tensor that has had one costs every later compiled step some bookkeeping.
    return {name: tensor.clone() for name, tensor in model.state_dict(keep_vars=True).items()}


@contextmanager
def in_mode(model: Module, training: bool) -> Iterator[None]:
    """Switch `model` to training or evaluation, and afterwards give each layer the mode that it had."""
    before = [(module, module.training) for module in model.modules()]
    try:
        model.train(training)
        yield
    finally:
        for module, mode in before:
            module.training = mode


class Snapshot:
    """The present values of some tensors and random streams. As a `with` block, it restores them at the end."""

    def __init__(self, tensors: Iterable[Tensor] = (), streams: Iterable[Generator] = (default_generator,)) -> None:
        self.values = [(tensor, tensor.clone()) for tensor in tensors]
        self.states = [(stream, stream.get_state()) for stream in streams]

    def restore(self) -> None:
        for tensor, value in self.values:
            tensor.data.copy_(value)
        for stream, state in self.states:
            stream.set_state(state)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.restore()


class Call(NamedTuple):
    """One use of a layer. Of several inputs or outputs, these are the first."""

    name: str
    layer: Module
    input: Any
    output: Any


def _first_tensor(value: Any) -> Tensor | None:
    if isinstance(value, tuple | list | dict):
        parts = map(_first_tensor, value.values() if isinstance(value, dict) else value)
        return next((part for part in parts if part is not None), None)
    return value.padded if isinstance(value, PackedSequence) else value if is_tensor(value) else None


@contextmanager
def watching(layers: Iterable[tuple[str, Module]]) -> Iterator[list[Call]]:
    """A list that gains a `Call` whenever one of the named `layers` has run."""
    calls: list[Call] = []
    with ExitStack() as hooks:
        for name, layer in layers:

            def note(layer: Module, inputs: Any, output: Any, name: str = name) -> None:
                calls.append(Call(name, layer, _first_tensor(inputs), _first_tensor(output)))

            hooks.callback(layer.register_forward_hook(note).remove)
        yield calls


def layers_of(model: Module) -> list[tuple[str, Module]]:
    """The modules that do the work, by name: all but those that merely hold others."""
    return [
        (name or type(model).__name__, module)
        for name, module in model.named_modules()
        if not list(module.children()) or list(module.parameters(recurse=False)) or hasattr(module, "count_connections")
    ]


def is_batch_norm(module: Module) -> bool:
    return isinstance(module, BatchNorm1d | BatchNorm2d)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Random numbers that follow from `seed`, after which the caller's stream goes on as if none had been drawn."""
    with _turn, Snapshot():
        default_generator.manual_seed(seed)
        yield

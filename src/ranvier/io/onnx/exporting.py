"""`rv.onnx.export`: from its arguments to a file."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ranvier.core.dtypes import float32, float64
from ranvier.core.graph import Array
from ranvier.core.ops.movement import as_dim
from ranvier.core.tensor import Tensor
from ranvier.io.atomic import File
from ranvier.io.onnx.probing import Dynamic, probe
from ranvier.io.onnx.translation import Translation
from ranvier.io.onnx.writer import OPSET, Writer, save
from ranvier.nn.module import Module
from ranvier.runtime import trees

DynamicAxes = Mapping[str, Mapping[int, str] | Sequence[int]]


def export(
    model: Callable[..., Any],
    args: Any,
    f: File | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    input_names: Sequence[str] = (),
    output_names: Sequence[str] = (),
    dynamic_axes: DynamicAxes | None = None,
    opset_version: int = OPSET,
    metadata: Mapping[str, str] | None = None,
) -> Any:
    """Write what `model(*args, **kwargs)` computes in evaluation mode, and return it as an `onnx.ModelProto`.

    Args:
        model: A module, or a function of tensors.
        args: An example input, or a tuple of them. Of tensors and arrays only the shape and type count, and each
            becomes an input of the file. Other arguments are built in.
        input_names, output_names: By default "input" and "output", numbered if there are several.
        dynamic_axes: The axes that may have any size, as in {"input": {0: "batch", 1: "time"}}. By default, the first.
        metadata: Text to keep in the file, such as the names of classes.
    """
    if opset_version != OPSET:
        raise ValueError(f"Only opset {OPSET} can be written, but got {opset_version}. Leave out opset_version.")
    onnx = Writer()
    leaves: list[Any] = []
    structure = trees.flatten((args if type(args) is tuple else (args,), dict(kwargs or {})), leaves, lambda _: False)
    places = [place for place, leaf in enumerate(leaves) if isinstance(leaf, Tensor | np.ndarray)]
    if not places:
        raise TypeError("The second argument is an example input, such as rv.zeros(1, 3, 32, 32), or a tuple of them.")
    examples = [_example(leaves[place], model) for place in places]

    def call(*tensors: Tensor) -> Any:
        if isinstance(model, Module):
            model.eval()  # A recording undoes this.
        given = dict(zip(places, tensors))
        positional, named = trees.unflatten(structure, (given.get(place, leaf) for place, leaf in enumerate(leaves)))
        return model(*positional, **named)

    names = _names(input_names, "input", len(examples))
    dynamic = _dynamic(dynamic_axes, dict(zip(names, examples)), output_names)
    probes = probe(call, examples, dynamic)
    results = _names(output_names or [str(key) for key in probes.keys or ()], "output", len(probes.outputs))
    if len({*names, *results}) < len(names) + len(results):
        raise ValueError(f"Each input and output needs a name of its own, but they are {names} and {results}.")
    translation = Translation(onnx, probes, names, dynamic)
    for name, step in zip(names, probes.inputs):
        onnx.input(name, step.node.dtype, translation.axes(step))
    for name, value, step in zip(results, translation.outputs, probes.outputs):
        onnx.output(name, value, step.node.dtype, translation.axes(step))
    exported = onnx.model(type(model).__name__, metadata)
    if f is not None:
        save(exported, f)
    return exported


def _example(given: Tensor | Array, model: Any) -> Array:
    """NumPy's floats are taken in the model's own type, as `rv.predict` takes them."""
    if isinstance(given, Tensor):
        return given.detach().numpy()
    is_single = isinstance(model, Module) and all(tensor.dtype != float64 for tensor in model.parameters())
    return given.astype(float32) if is_single and given.dtype == float64 else given


def _names(given: Sequence[str], stem: str, count: int) -> list[str]:
    if isinstance(given, str) or len(given) > count:
        raise ValueError(f"{stem}_names is a list of up to {count} names, but got {given!r}.")
    return [*given, *(stem if count == 1 else f"{stem}_{place}" for place in range(len(given), count))]


def _dynamic(asked: DynamicAxes | None, examples: Mapping[str, Array], outputs: Sequence[str]) -> Dynamic:
    if asked is None:
        batch = next(iter(examples.values())).shape[:1]
        return [{0: "batch"} if batch and x.shape[:1] == batch else {} for x in examples.values()]
    # The axes of the outputs follow from those of the inputs.
    if unknown := [name for name in asked if name not in (*examples, *outputs, "output")]:
        raise ValueError(f"dynamic_axes names {unknown}, but the inputs are {list(examples)}.")
    dynamic, sizes = [], dict[str, int]()
    for name, x in examples.items():
        axes = asked.get(name, {})
        named = axes if isinstance(axes, Mapping) else {axis: f"axis_{axis}" for axis in axes}
        dynamic.append({as_dim(axis, x.ndim): label for axis, label in named.items()})
        for axis, label in dynamic[-1].items():
            if sizes.setdefault(label, x.shape[axis]) != x.shape[axis]:
                raise ValueError(f"The axes called {label!r} have sizes {sizes[label]} and {x.shape[axis]}.")
    return dynamic

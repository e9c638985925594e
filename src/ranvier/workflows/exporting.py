"""Writing a saved model as ONNX, with whatever it knows of its own inputs and classes."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ranvier import Tensor, nn
from ranvier.core.graph import Array
from ranvier.io.onnx import ExportError, export
from ranvier.workflows.images import ImageClassifier


def _example(model: Any, shape: Sequence[int] | None) -> Array:
    """A batch of one input, as the model describes it or its first layer implies."""
    if hasattr(model, "example_input"):
        example = model.example_input()
        return example if shape is None else np.zeros((1, *shape), example.dtype)
    first = next((part for part in model.modules() if list(part.parameters(recurse=False))), None)
    if shape is None:
        if not isinstance(first, nn.Linear):
            raise ExportError("This model does not know the shape of one input. Give it, as in --shape 1 28 28.")
        shape = [first.in_features]
    return np.zeros((1, *shape), np.int64 if isinstance(first, nn.Embedding) else float)


def export_model(model: Any, path: Path, shape: Sequence[int] | None = None) -> None:
    """`shape` is that of one example, with no batch."""
    estimator = getattr(model, "estimator", model)
    if hasattr(estimator, "export_onnx") and getattr(model, "encoder", None) is None:
        if shape is not None:
            raise ExportError("A table model takes one input for each of its columns. Leave out --shape.")
        estimator.export_onnx(path)
        return
    if not isinstance(model, nn.Module):
        raise ExportError(f"Only neural networks can be exported, and this is a {type(estimator).__name__}.")
    example = _example(model, shape)
    notes = {name: json.dumps(getattr(model, name)) for name in ("classes", "alphabet") if hasattr(model, name)}
    if isinstance(model, ImageClassifier):

        def with_probabilities(images: Tensor) -> dict[str, Tensor]:
            scores = model.eval()(images)
            return {"output": scores, "probabilities": scores.softmax(1)}

        export(with_probabilities, example, path, metadata=notes)
        return
    if example.dtype == np.int64 and example.ndim == 2:  # Rows of symbols, which many models take at any length.
        with suppress(ExportError):
            export(model, example, path, metadata=notes, dynamic_axes={"input": {0: "batch", 1: "length"}})
            return
    export(model, example, path, metadata=notes)

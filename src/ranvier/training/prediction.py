"""Using a model: in batches, compiled, and in the right mode."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ranvier import nn
from ranvier.core.context import no_grad
from ranvier.core.dispatch import is_tensor
from ranvier.core.errors import ShapeError
from ranvier.core.graph import Array
from ranvier.training.batches import EVALUATION_BATCH, Loaded, Rows, check_count
from ranvier.training.probe import check_model, float_type, in_mode
from ranvier.training.steps import as_tensors
from ranvier.utils.data import DataLoader


def _forward(model: nn.Module, is_compiled: bool) -> Callable[..., Any]:
    if not is_compiled:
        return lambda *inputs: model(*as_tensors(inputs))
    from ranvier.training.predictor import predictor_of

    return predictor_of(model)


def _windows(x: Any, model: nn.Module, batch_size: int) -> Iterator[tuple[tuple[Array, ...], int]]:
    """Batches of inputs, each with the number of its first rows that the batch before has already covered."""
    if isinstance(x, DataLoader):
        for columns in Loaded(x, float_type(model)).columns():
            yield tuple(columns[:-1] or columns), 0
        return
    rows = Rows.of(x, None, None, model)
    total = len(rows.chosen)
    for start in range(0, total or 1, batch_size):
        # The last batch reaches back to be a whole one, which saves compiling for another shape.
        first = max(0, min(start, total - batch_size))
        yield rows.take(rows.chosen[first : first + batch_size]).inputs, start - first


def _rows_of(output: Any, rows: int, start: int) -> Any:
    if isinstance(output, dict):
        return {key: _rows_of(part, rows, start) for key, part in output.items()}
    if isinstance(output, tuple | list):
        return tuple(_rows_of(part, rows, start) for part in output)
    if not is_tensor(output):
        raise TypeError(f"A model must return tensors, but this one returned a {type(output).__name__}.")
    if output.shape[:1] != (rows,):
        if rows == 1:  # The model squeezed its batch away.
            return np.asarray(output)[None]
        raise ShapeError(
            f"Each output must have a row for each of the {rows} examples, but one has shape {output.shape}.\n"
            "Return only predictions, with the batch first. A single example needs a batch of its own: x[None]."
        )
    return np.asarray(output)[start:]


def _joined(parts: list[Any], join: Callable[[list[Array]], Array]) -> Any:
    if isinstance(parts[0], dict):
        return {key: _joined([part[key] for part in parts], join) for key in parts[0]}
    if isinstance(parts[0], tuple):
        return tuple(_joined(list(outputs), join) for outputs in zip(*parts))
    return join(parts)


def _outputs(model: nn.Module, x: Any, batch_size: int, is_compiled: bool, passes: int | None = None) -> Any:
    """The outputs for all of `x`, or with `passes`, that many of them stacked."""
    check_count("batch_size", batch_size)
    forward, batches = _forward(model, is_compiled), []
    with no_grad():
        for inputs, start in _windows(x, model, batch_size):
            try:
                results = [forward(*inputs) for _ in range(passes or 1)]
            except ShapeError as error:
                error.add_note("The first dimension of x counts examples. A single one needs a batch: x[None].")
                raise
            outputs = [_rows_of(result, len(inputs[0]), start) for result in results]
            batches.append(_joined(outputs, np.stack) if passes else outputs[0])
    if not batches:
        raise ValueError("The DataLoader gave no batches to predict.")
    return _joined(batches, lambda arrays: np.concatenate(arrays, 1 if passes else 0))


def predict(model: nn.Module, x: Any, *, batch_size: int = EVALUATION_BATCH, compile: bool = True) -> Any:
    """The model's outputs for every row of `x`, as a NumPy array, with dropout off and stored statistics in use.

    `x` is an array, tensor or memory map, a tuple of them for several inputs, or a DataLoader, whose targets are
    left out. A model that returns a tuple or dict gives a tuple or dict of arrays.
    """
    check_model(model)
    with in_mode(model, training=False):
        return _outputs(model, x, batch_size, compile)


def _drops_units(module: nn.Module) -> bool:
    if isinstance(module, nn.RNN | nn.LSTM | nn.GRU):
        return module.dropout > 0
    if isinstance(module, nn.Dropout | nn.Dropout1d | nn.Dropout2d):
        return True
    # A call of F.dropout shows only as a name in the code of `forward`.
    forward = inspect.unwrap(module.forward)
    names = forward.__code__.co_names if hasattr(forward, "__code__") else ()
    return any(name.startswith("dropout") and name not in module._modules for name in names)


def mc_dropout(
    model: nn.Module, x: Any, samples: int = 100, *, batch_size: int = EVALUATION_BATCH, compile: bool = True
) -> Any:
    """Predictions with dropout left on, as an array of (samples, rows, ...). Gal and Ghahramani, 2016.

    Their mean is a prediction and their spread its uncertainty. Every other layer is in evaluation mode.
    """
    check_model(model)
    check_count("samples", samples)
    dropping = [module for module in model.modules() if _drops_units(module)]
    if not dropping:
        raise ValueError("This model has no dropout, so every sample would be the same. Train it with an nn.Dropout.")
    with in_mode(model, training=False):
        for module in dropping:
            module.training = True
        return _outputs(model, x, batch_size, compile, samples)

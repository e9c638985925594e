"""Checking the settings that a user gave, and choosing the rest from the size of the table."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ranvier.estimators.encoder import Encoded, TableEncoder
from ranvier.training.batches import check_count

OF_THE_NETWORK = ("hidden_layers", "members", "bins", "embedding", "dropout", "batch_norm")


class _Size(NamedTuple):
    most_rows: float
    width: int
    members: int
    bins: int
    dropout: float
    batch_size: int
    learning_rate: float
    epochs: int


_SIZES = [
    _Size(2_000, 64, 4, 16, 0.15, 64, 0.005, 30),
    _Size(8_000, 96, 4, 48, 0.05, 256, 0.015, 30),
    _Size(100_000, 128, 2, 48, 0.03, 512, 0.02, 20),
    _Size(math.inf, 128, 2, 48, 0.03, 1024, 0.015, 10),
]
_FEWEST_STEPS, _MOST_EPOCHS = 400, 200
_MOST_CURVED = 100  # With more numbers than this, curves cost more time and add more noise than they are worth.
_MOST_IN_ENSEMBLE = 2_000  # Columns. With more, a single network's first layer is large enough.

_RANGES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "dropout": ("from 0 up to but not including 1", lambda value: 0 <= value < 1),
    "validation_fraction": ("from 0 up to but not including 1", lambda value: 0 <= value < 1),
    "learning_rate": ("above 0", lambda value: 0 < value < math.inf),
    "weight_decay": ("of 0 or more", lambda value: 0 <= value < math.inf),
    "time_limit": ("of seconds above 0", lambda value: value > 0),
}


def check(given: Mapping[str, Any]) -> None:
    for name in ("members", "epochs", "batch_size", "patience"):
        if given[name] is not None:
            check_count(name, given[name])
    for name, (wanted, holds) in _RANGES.items():
        if given[name] is not None and not (isinstance(given[name], Real) and holds(given[name])):
            raise ValueError(f"{name} is a number {wanted}, but got {given[name]!r}.")
    if (layers := given["hidden_layers"]) is not None:
        if np.ndim(layers) != 1:
            raise ValueError(f"hidden_layers is a list of widths, such as (128, 64), but got {layers!r}.")
        for width in layers:
            check_count("Each of hidden_layers", width)
    if given["validation_split"] not in ("random", "time"):
        raise ValueError(f'validation_split is "random" or "time", but got {given["validation_split"]!r}.')
    if not isinstance(given["encoder"], TableEncoder | None):
        raise ValueError(f"encoder is a TableEncoder, but got {given['encoder']!r:.80}. Put others in a Pipeline.")
    if given["module"] is not None:
        if not callable(given["module"]):
            raise ValueError(f"module is an nn.Module or a function that makes one, but got {given['module']!r:.80}.")
        if idle := [name for name in OF_THE_NETWORK if given.get(name) is not None and given[name] is not False]:
            raise ValueError(f"{idle[0]} shapes the default network, so it cannot be used with a module of your own.")


def chosen(given: Mapping[str, Any], table: Encoded, is_partial: bool) -> dict[str, Any]:
    """Every setting of the network and its training."""
    (rows, numbers), categories = table.numbers.shape, table.codes.shape[1]
    is_sparse = sparse.issparse(table.numbers)
    # The first part of a stream says little about how long the stream is.
    size = next(size for size in _SIZES[is_partial:] if rows <= size.most_rows)
    settings: dict[str, Any] = {
        "hidden_layers": (size.width, size.width),
        "members": size.members if numbers + categories <= _MOST_IN_ENSEMBLE else 1,
        "bins": 0 if is_sparse or numbers > _MOST_CURVED else size.bins,
        "embedding": 8 if numbers + categories <= 12 else 4,
        # The more numbers, the likelier that most are noise. A sparse table's signal is spread thinly over all.
        "gate_closing": 0.0 if is_sparse else np.interp(numbers, [20, 60], [0, 0.25]),
        "dropout": size.dropout,
        "batch_norm": False,
        "learning_rate": size.learning_rate,
        "weight_decay": 0.02,
        "batch_size": size.batch_size,
    }
    if given["module"] is not None:
        settings = {"members": 1, "learning_rate": 0.003, "weight_decay": 0.02, "batch_size": min(size.batch_size, 128)}
    settings |= {name: given[name] for name in settings if given.get(name) is not None}
    steps = math.ceil(rows / settings["batch_size"])
    epochs = given["epochs"] or min(_MOST_EPOCHS, max(size.epochs, _FEWEST_STEPS // steps))
    # While gates are shutting, the validation loss can rise for a time before it falls much further.
    patience = max(4, epochs // (2 if settings.get("gate_closing") else 4))
    settings |= {"epochs": epochs, "patience": given["patience"] or patience}
    return {name: np.asarray(value).tolist() for name, value in settings.items()}  # Searches give NumPy's numbers.

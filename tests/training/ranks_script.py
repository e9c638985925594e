"""Run by `test_parallel.py`, alone and under mpiexec: python ranks_script.py SCENARIO FOLDER."""

import os
import signal
import sys
from pathlib import Path

import numpy as np

import ranvier as rv
from ranvier import nn, optim
from ranvier.core import ranks
from ranvier.training import L2
from ranvier.utils.data import DataLoader, TensorDataset

RANK = int(os.environ.get("PMI_RANK", 0))
rng = np.random.default_rng(0)
X, Y = rng.standard_normal((67, 5), np.float32), rng.integers(3, size=67)


def fitted(*data, middle=(), last=(), **options):
    rv.manual_seed(RANK)  # The first rank's weights and random numbers must win.
    model = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), *middle, nn.Linear(8, 3), *last)
    options = {"optimizer": lambda weights: optim.SGD(weights, 0.1, momentum=0.9), "epochs": 2} | options
    history = rv.fit(model, *data, progress=False, **options)
    return dict(model.state_dict()) | {name: np.array(values) for name, values in history.items()}


def agree(folder):
    """Batches of 16 leave 3 rows, too few to divide, and batches of 20 leave 7, which divide unevenly."""
    padded, eager = np.where(np.arange(67) % 5, Y, -100), {"compile": False}
    weighted = nn.CrossEntropyLoss(rv.tensor([1.0, 5, 0.2]))
    sequences = np.stack([Y % 2, np.where(np.arange(67) % 7 < 3, Y % 2, -100)], 1)
    in_pairs = {"last": [nn.Unflatten(1, (3, 1)), nn.ConstantPad1d((0, 1), 0.5)], **eager}
    loader = DataLoader(TensorDataset(rv.tensor(X), rv.tensor(Y)), 20, shuffle=True)
    results = {
        "compiled": fitted(X, Y, batch_size=20, middle=[nn.Dropout(0.3)], penalty=L2(0.1), clip_norm=0.5),
        "lone rows": fitted(X, Y, batch_size=16, validation=(X[:9], Y[:9]), patience=1, **eager),
        "padding": fitted(X, padded, batch_size=20, loss=weighted, metrics=["accuracy"], **eager),
        "weights": fitted(X, Y, batch_size=20, class_weight="balanced", validation=0.2, **eager),
        "weighted padding": fitted(X, sequences, batch_size=20, sample_weight=1 + Y, **in_pairs),
        "summed": fitted(X, X[:, :3] / 9, batch_size=20, loss=nn.L1Loss(reduction="sum"), epochs=1, **eager),
        "loader": fitted(loader, middle=[nn.Dropout(0.3)], **eager),
        "batch norm": fitted(X, Y, batch_size=20, middle=[nn.BatchNorm1d(8)], **eager),
        "time limit": fitted(X, Y, batch_size=20, epochs=10**6, time_limit=0.05 + 1e6 * RANK, **eager),
    }
    rv.save(results | {"threads": rv.get_num_threads()}, folder / f"{ranks.count()}-{RANK}")


def trouble(folder, scenario):
    def strike(history):
        if RANK == 1 and history["epoch"][-1] == 2:
            if scenario == "raises":
                raise KeyError("a mistake in a callback")
            if scenario == "exits":
                sys.exit(3)
            if scenario in ("SIGKILL", "SIGINT"):
                os.kill(os.getpid(), getattr(signal, scenario))

    options = {"checkpoint": folder / "checkpoint", "resume": True, "callbacks": strike, "compile": False}
    try:
        result = fitted(X + RANK * (scenario == "differs"), Y, batch_size=20, epochs=4, **options)
    except KeyError:
        return  # A handler of the user's must not leave the other ranks waiting.
    if not RANK:
        rv.save(result, folder / "result")


if __name__ == "__main__":
    scenario, folder = sys.argv[1], Path(sys.argv[2])
    agree(folder) if scenario == "agree" else trouble(folder, scenario)

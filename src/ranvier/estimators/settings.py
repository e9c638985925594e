"""The settings that are chosen from the size of the table."""

import math
from typing import Any


def defaults(rows: int, numbers: int, categories: int, is_sparse: bool) -> dict[str, Any]:
    batch_size = 64 if rows < 2000 else 256
    steps = math.ceil(rows / batch_size)
    epochs = min(100, max(8, 3000 // steps))
    return {
        "hidden_layers": (128, 128),
        "members": 4,
        "bins": 0 if is_sparse or numbers > 100 else 8 if rows < 2000 else 32,
        "embedding": 8,
        "dropout": 0.1,
        "learning_rate": 3e-3,
        "weight_decay": 0.02,
        "batch_size": batch_size,
        "epochs": epochs,
        "patience": max(5, epochs // 4),
    }

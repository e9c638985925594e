"""Finding the model that a command names."""

from pathlib import Path
from typing import Any


def load_model(place: str | Path) -> Any:
    """What a model file holds, or the one in a run folder."""
    from ranvier.io import load

    path = Path(place).expanduser()
    path = path / "model.safetensors" if path.is_dir() else path
    if not path.exists():
        raise FileNotFoundError(f"There is no model at {path}. Name a model.safetensors file, or its run folder.")
    return load(path)

"""From a table to a model, its report and its predictions. Each part is imported when it is first asked for."""

import importlib
from typing import Any

_HOMES = {
    "Settings": "settings",
    "TableModel": "model",
    "evaluate": "using",
    "plan": "planning",
    "run": "training",
    "use": "using",
    "write_predictions": "using",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"{__name__} has no {name!r}.")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

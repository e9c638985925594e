"""A model's compiled forward pass. Importing this loads the compiler."""

import inspect
from typing import Any

from ranvier.nn import Module
from ranvier.runtime import Compiled


class _Predictor(Compiled):
    def __reduce__(self) -> Any:
        return tuple, ()  # A pickle or deep copy of the model gets nothing in its place.


def predictor_of(model: Module) -> Compiled:
    """It is kept on the model, since a table elsewhere would keep the model alive."""
    model = inspect.unwrap(model)  # It may be compiled already.
    predictor = vars(model).get("_predictor")
    if not isinstance(predictor, _Predictor) or predictor.__wrapped__ is not model:
        predictor = vars(model)["_predictor"] = _Predictor(model)
    return predictor

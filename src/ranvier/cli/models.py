"""Commands that begin with a saved model. The rest of the command is parsed by what that kind of model offers."""

import importlib
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ranvier.cli.loading import load_model
from ranvier.cli.parsing import call


def _home(model: object) -> Any:
    """The module that knows what this model reads."""
    name = type(model).__module__
    if name.startswith("ranvier.workflows.images"):
        return importlib.import_module("ranvier.workflows.images")
    if name.startswith("ranvier.classic.embeddings"):
        return importlib.import_module("ranvier.cli.word2vec")
    if name.startswith("ranvier.workflows.tables") or all(
        hasattr(model, each) for each in ("n_features_in_", "predict")
    ):
        return importlib.import_module("ranvier.workflows.tables")
    return importlib.import_module(name) if name.startswith("ranvier.zoo.") else None


def _given(model: object, function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` with its first parameter filled, and hidden from the parser."""

    def bound(*arguments: Any, **options: Any) -> Any:
        return function(model, *arguments, **options)

    signature = inspect.signature(function, eval_str=True)
    _, *others = signature.parameters.values()
    bound.__doc__, bound.__annotations__ = function.__doc__, {each.name: each.annotation for each in others}
    bound.__signature__ = signature.replace(parameters=others)  # type: ignore[attr-defined]
    return bound


def call_with_model(command: str, function: str, summary: str, arguments: Sequence[str]) -> None:
    """Load the model that the first argument names, and pass the others to its module's `function`."""
    if not arguments or arguments[0] in ("--help", "-h"):
        print(f"Usage: ranvier {command} MODEL DATA [OPTIONS]\n\n{summary}\n")
        print("MODEL is a model.safetensors file, or the run folder that holds it.")
        print(f"The options depend on the model: ranvier {command} MODEL --help")
        return
    path = Path(arguments[0])
    model = load_model(path)
    offered = getattr(_home(model), function, None)
    if offered is None:
        raise ValueError(
            f"{path} holds a {type(model).__name__}, which ranvier {command} cannot use. In Python, use rv.load."
        )
    call(f"ranvier {command} MODEL", _given(model, offered), arguments[1:])

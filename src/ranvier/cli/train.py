"""`ranvier train`: train a model on a table or a folder of images."""

import importlib
from collections.abc import Sequence
from pathlib import Path

from ranvier.cli.parsing import call


def _names_a_folder(arguments: Sequence[str]) -> bool:
    """Whether the data is a folder. Other folders can be named too, but only after their flag."""
    loose = [word for before, word in zip(["", *arguments], arguments) if before not in ("--out", "--test")]
    has_target = any(word.partition("=")[0] == "--target" for word in arguments)
    return not has_target and any(word and Path(word).expanduser().is_dir() for word in loose)


def main(arguments: Sequence[str]) -> None:
    workflow = importlib.import_module(f"ranvier.workflows.{'images' if _names_a_folder(arguments) else 'tables'}")
    if settings := call("ranvier train", workflow.Settings, arguments or ["--help"]):
        workflow.run(settings)

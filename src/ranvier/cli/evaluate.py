"""`ranvier evaluate`: score a saved model on data with known answers."""

from collections.abc import Sequence

from ranvier.cli.models import call_with_model

_SUMMARY = "Score a saved model on a table that has its target column, or on a folder with one sub-folder a class."


def main(arguments: Sequence[str]) -> None:
    call_with_model("evaluate", "evaluate", _SUMMARY, arguments)

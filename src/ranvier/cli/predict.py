"""`ranvier predict`: use a saved model."""

from collections.abc import Sequence

from ranvier.cli.models import call_with_model

_SUMMARY = """\
Use a saved model. For a table, it writes each row as CSV with a prediction and its probabilities or interval:
--out FILE, --threshold P, --positive CLASS, --coverage SHARE."""


def main(arguments: Sequence[str]) -> None:
    call_with_model("predict", "use", _SUMMARY, arguments)

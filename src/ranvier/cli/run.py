"""`ranvier run`: train a classic system."""

import importlib
from collections.abc import Sequence

from ranvier.cli.parsing import call, pick
from ranvier.zoo import SYSTEMS


def main(arguments: Sequence[str]) -> None:
    if name := pick("ranvier run", "system", SYSTEMS, arguments):
        system = importlib.import_module(f"ranvier.zoo.{name.replace('-', '_')}")
        if settings := call(f"ranvier run {name}", system.Settings, arguments[1:]):
            system.run(settings)

"""The commands, and how their failures become exit codes. A command imports what it needs only when it runs."""

import difflib
import importlib
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated, Any

from cyclopts import App, CycloptsError, Parameter, Token, convert

from ranvier.zoo import SYSTEMS

_FAILED, _MISUSED, _INTERRUPTED = 1, 2, 130


def _converted(kind: Any, tokens: Sequence[Token]) -> Any:
    """As Cyclopts converts, except that it would round `--epochs 2.5`."""
    value = convert(kind, tokens)
    if kind is int and convert(float, tokens) % 1:
        raise ValueError("It must be a whole number.")
    return value


def _app(name: str, **options: Any) -> App:
    """A parser that leaves exiting to `main`."""
    staying: dict[str, Any] = {"exit_on_error": False, "suppress_keyboard_interrupt": False}
    return App(
        name,
        default_parameter=Parameter(negative=(), converter=_converted),
        result_action="return_value",
        **staying,
        **options,
    )


app = _app("ranvier", help="Neural networks for the computer you already have.", version=lambda: version("ranvier"))


@app.command(help_flags=(), version_flags=())
def run(*arguments: Annotated[str, Parameter(allow_leading_hyphen=True)]) -> None:
    """Train a classic system. With no name, list them."""
    if not arguments or arguments[0] in ("--help", "-h"):
        print("Usage: ranvier run SYSTEM [OPTIONS]\n\nSystems:")
        print(*(f"  {name:12}{description}" for name, description in SYSTEMS.items()), sep="\n")
        print("\nFor a system's options: ranvier run SYSTEM --help")
        return
    name, *flags = arguments
    if name not in SYSTEMS:
        guesses = difflib.get_close_matches(name.lower(), SYSTEMS) or SYSTEMS
        raise ValueError(f"There is no system called {name!r}. Try: ranvier run {' or '.join(guesses)}")
    system = importlib.import_module(f"ranvier.zoo.{name}")
    settings = _app(f"ranvier run {name}", default_command=system.Settings, version_flags=())(flags)
    if settings is not None:  # Otherwise the flags asked for help.
        system.run(settings)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    try:
        app(sys.argv[1:] if arguments is None else arguments)
    except CycloptsError:  # It has been shown already.
        return _MISUSED
    except KeyboardInterrupt as interrupt:
        print("\nInterrupted.", *getattr(interrupt, "__notes__", ()), file=sys.stderr)
        return _INTERRUPTED
    except (OSError, ValueError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return _FAILED
    return 0

"""From a command's words to a call."""

import difflib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cyclopts import App, Parameter, Token, convert


def _converted(kind: Any, tokens: Sequence[Token]) -> Any:
    """As Cyclopts converts, except that it would round `--epochs 2.5`."""
    value = convert(kind, tokens)
    if kind is int and convert(float, tokens) % 1:
        raise ValueError("It must be a whole number.")
    return value


def call(command: str, function: Callable[..., Any], arguments: Sequence[str]) -> Any:
    """Call a function or a dataclass with the arguments that its signature describes. None if they asked for help."""
    parser = App(
        command,
        default_command=function,
        default_parameter=Parameter(negative=(), converter=_converted),
        result_action="return_value",
        version_flags=(),
        exit_on_error=False,
        suppress_keyboard_interrupt=False,
    )
    return parser(arguments)


def pick(command: str, noun: str, choices: Mapping[str, str], arguments: Sequence[str]) -> str | None:
    """The choice that the first argument names. With no name, print them all and return None."""
    if not arguments or arguments[0] in ("--help", "-h"):
        width = max(map(len, choices)) + 2
        print(f"Usage: {command} {noun.upper()} [OPTIONS]\n")
        print(*(f"  {name:{width}}{description}" for name, description in choices.items()), sep="\n")
        print(f"\nFor a {noun}'s options: {command} {noun.upper()} --help")
        return None
    name = arguments[0]
    if name not in choices:
        guesses = difflib.get_close_matches(name.lower(), choices) or choices
        raise ValueError(f"There is no {noun} called {name!r}. Try: {command} {' or '.join(guesses)}")
    return name

"""The commands, and how their failures become exit codes. Each is a module here, imported only when it runs."""

import importlib
import io
import sys
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout

from cyclopts import CycloptsError

import ranvier
from ranvier.cli.parsing import pick
from ranvier.core import ranks
from ranvier.core.extras import MissingExtraError

COMMANDS = {
    "run": "Train a classic system. With no name, list them.",
    "study": "Check a claim about neural networks by experiment. With no name, list them.",
    "train": "Train a model on your own table or folder of images.",
    "predict": "Use a saved model.",
    "evaluate": "Score a saved model on data with known answers.",
    "compare": "Show several runs side by side.",
    "export": "Write a saved model as ONNX.",
    "dream": "DeepDream: change a picture to excite a network.",
    "go": "Play Go against a trained network.",
    "word2vec": "Learn word vectors from a text.",
    "pagerank": "Rank the nodes of a graph.",
}
_FAILED, _MISUSED, _INTERRUPTED = 1, 2, 130
_UNFORESEEN = "A file was edited, or this is a fault in Ranvier. Set PYTHONDEVMODE=1 to see where it happened."


def _dispatch(arguments: Sequence[str]) -> None:
    if list(arguments) == ["--version"]:
        print(ranvier.__version__)
    elif name := pick("ranvier", "command", COMMANDS, arguments):
        importlib.import_module(f"ranvier.cli.{name}").main(arguments[1:])


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label need not fit the terminal's encoding.
    try:
        with nullcontext() if ranks.is_first() else redirect_stdout(io.StringIO()):
            _dispatch(sys.argv[1:] if arguments is None else arguments)
    except CycloptsError:  # It has been shown already.
        return _MISUSED
    except KeyboardInterrupt as interrupt:
        print("\nInterrupted.", *getattr(interrupt, "__notes__", ()), file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        sys.stdout = None
        return _FAILED
    except (OSError, ValueError, MissingExtraError) as error:
        return _failed(str(error))
    except MemoryError as error:
        return _failed(f"There is not enough memory. {error}")
    except Exception as error:
        if arguments is not None or sys.flags.dev_mode:  # A caller in Python can make use of a traceback.
            raise
        return _failed(f"{type(error).__name__}: {error!s:.300}\n{_UNFORESEEN}")
    return 0


def _failed(message: str) -> int:
    print(f"Error: {message}", file=sys.stderr)
    ranks.abort()
    return _FAILED

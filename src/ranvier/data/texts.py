"""Plain text to learn from: a user's file, or Shakespeare."""

import unicodedata
from pathlib import Path

from ranvier.data.download import Source, fetch
from ranvier.data.errors import DataError

SHAKESPEARE_CREDIT = "a selection of Shakespeare's plays, collected by Andrej Karpathy"
MOST_BYTES = 2**28

_SHAKESPEARE = Source(
    "shakespeare",
    "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/",
    {"input.txt": "6fb458f1232090904fb40fe944165e91"},
)
_ADVICE = "Save it as UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16."


def read_shakespeare() -> str:
    return read_text(fetch(_SHAKESPEARE)[0])


def read_text(path: str | Path, encoding: str = "utf-8") -> str:
    """A file's characters, the same whichever system ended its lines or composed its accents."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise DataError(f"There is no text file called {path}.")
    if (size := path.stat().st_size) > MOST_BYTES:
        raise DataError(
            f"{path} has {size / 2**20:,.0f} MiB, and the limit is {MOST_BYTES // 2**20}. Use a part of it."
        )
    try:
        text = path.read_text(encoding)
    except LookupError:
        raise ValueError(f"There is no encoding called {encoding!r}. Common ones are cp1252 and utf-16.") from None
    except UnicodeError:
        raise DataError(f"{path} is not plain text in {encoding}. {_ADVICE}") from None
    if (place := text.find("\0")) >= 0:
        line = text.count("\n", 0, place) + 1
        raise DataError(f"{path} has a NUL character on line {line}, so it is not plain text in {encoding}. {_ADVICE}")
    return unicodedata.normalize("NFC", text.removeprefix("\ufeff"))

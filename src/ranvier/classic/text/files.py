"""Plain and compressed files, read a block at a time."""

import bz2
import errno
import gzip
import io
import lzma
import os
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

File = str | os.PathLike[str]

BLOCK = 1 << 19  # Characters. A block and what is made from it stay in cache.
_open_gzip = partial(gzip.open, compresslevel=1)  # On numbers, the default is far slower, to save a tenth.
OPENERS: dict[str, Callable[..., Any]] = {".gz": _open_gzip, ".bz2": bz2.open, ".xz": lzma.open}


@contextmanager
def opened(file: File) -> Iterator[IO[bytes]]:
    """The bytes of a file, unpacked if its name ends in .gz, .bz2, .xz or .zip."""
    path = Path(file).expanduser()
    suffix = path.suffix.lower()
    with ExitStack() as stack:
        stream: IO[bytes] = stack.enter_context(path.open("rb"))
        try:
            if suffix == ".zip":
                stream = stack.enter_context(_only_member(stream, file))
            elif suffix in OPENERS:
                stream = stack.enter_context(OPENERS[suffix](stream))
            yield stream
        except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            # Any other number means that the disk failed. A damaged zip can ask for a place before its start.
            if getattr(error, "errno", None) not in (None, errno.EINVAL):
                raise
            raise ValueError(f"{file} is cut short, damaged or not a {suffix} file: {error}") from None


def _only_member(stream: IO[bytes], file: File) -> IO[bytes]:
    try:
        archive = zipfile.ZipFile(stream)
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise ValueError(f"{file} holds {len(names)} files. Unpack it, and name the one to read.")
        return archive.open(names[0])
    except (RuntimeError, UnicodeError) as error:  # A password, a rare method of compression, or a garbled name.
        raise ValueError(f"{file} must be unpacked first: {error}") from None


def blocks(file: File, encoding: str = "utf-8", breaks: str = "\n") -> Iterator[str]:
    """The text of a file in composed form, in blocks that each end with one of `breaks`. Lines end in \\n."""
    with opened(file) as stream:
        try:
            reader = io.TextIOWrapper(stream, encoding)
            rest, text = "", reader.read(BLOCK).removeprefix("\ufeff")
            while text:
                if "\0" in text:
                    raise UnicodeError("it holds zero bytes")
                text = rest + text
                end = max(map(text.rfind, breaks)) + 1
                if len(rest := text[end:]) > BLOCK:
                    raise ValueError(f"{file} has over {BLOCK:,} characters with no break, from {rest[:20]!r} on.")
                if end:
                    yield unicodedata.normalize("NFC", text[:end])
                text = reader.read(BLOCK)
        except UnicodeError as error:
            raise ValueError(
                f"{file} is not {encoding} text ({getattr(error, 'reason', error)}). "
                "Save it as UTF-8, or give its encoding, such as cp1252 or utf-16."
            ) from None
        except LookupError:
            raise ValueError(f"There is no text encoding called {encoding!r}.") from None
    if rest:
        yield unicodedata.normalize("NFC", rest + "\n")

"""Writing a file so that a crash or a full disk leaves the earlier one as it was."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

File = str | os.PathLike[str] | IO[bytes]


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write to, which takes the place of `path` only if the block ends without an error."""
    target = Path(path).expanduser().resolve()  # Writing to a link changes the file that it points to.
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}. Create it first.")
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder. Give the name of a file.")
    if target.exists() and not target.is_file():
        yield target  # A pipe or a device such as /dev/null has no contents to protect, and must not be replaced.
        return
    # It keeps the suffix, from which libraries choose a format.
    temporary = target.with_name(f".{secrets.token_hex(8)}.partial{Path(path).suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        if error.errno and str(error.filename or temporary) == str(temporary):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error  # The name that the user knows.
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write(data: bytes, f: File) -> None:
    """Write to an open file, or to a path whose earlier file is replaced only once the new one is complete."""
    if isinstance(f, str | os.PathLike):
        with replacing(f) as temporary:
            temporary.write_bytes(data)
    else:
        f.write(data)

"""Object code on disk, by kernel, processor and version. Whatever goes wrong with it, the kernel is compiled anew."""

from __future__ import annotations

import hashlib
import itertools
import os
import struct
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from ranvier.backends.cpu import loader
from ranvier.backends.cpu.machine import Machine
from ranvier.backends.cpu.routines import Source

MOST_BYTES = 128 * 2**20
_PRUNE_EVERY = 500  # New kernels.
_HEADER = struct.Struct("<qq")
_DIGEST_BYTES = 16
_written = itertools.count()


class Compiled(NamedTuple):
    name: str
    code: bytes
    tiles: int
    cycles: int


def folder() -> Path:
    if chosen := os.environ.get("RANVIER_CACHE"):
        return Path(chosen)
    from platformdirs import user_cache_path

    return user_cache_path("ranvier") / "kernels"


def _digest(*parts: bytes) -> bytes:
    return hashlib.blake2b(b"".join(parts), digest_size=_DIGEST_BYTES).digest()


@cache
def _generators() -> bytes:
    """Stands for the version: any change to the code generators changes it."""
    return _digest(
        repr(loader.VERSION).encode(), *(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    )


@lru_cache(maxsize=2048)
def compiled(description: tuple[object, ...], write: Callable[..., Source], machine: Machine) -> Compiled:
    """The object code of `write(description, function name, machine)`."""
    key = _digest(_generators(), repr((write.__name__, description, machine)).encode())
    name, path = f"k{key.hex()}", folder() / f"{key.hex()}.kernel"
    with suppress(OSError):
        stored = path.read_bytes()
        checksum, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if checksum == _digest(key, payload):
            with suppress(OSError):
                os.utime(path)
            return Compiled(name, payload[_HEADER.size :], *_HEADER.unpack_from(payload))
    text, tiles, cycles = write(description, name, machine)
    code = loader.assemble(text, machine)
    payload = _HEADER.pack(tiles, min(cycles, 2**62)) + code
    with suppress(OSError):
        _write(path, _digest(key, payload) + payload)
    return Compiled(name, code, tiles, cycles)


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if next(_written) % _PRUNE_EVERY == 0:
        prune(path.parent)
    with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".kernel", delete=False) as file:
        file.write(content)
    Path(file.name).replace(path)


def prune(directory: Path, most_bytes: int = MOST_BYTES) -> None:
    """Delete the kernels that were used longest ago, until the rest fit."""
    total = 0
    for status, path in sorted(((p.stat(), p) for p in directory.glob("*.kernel")), key=lambda item: -item[0].st_mtime):
        total += status.st_size
        if total > most_bytes:
            path.unlink(missing_ok=True)

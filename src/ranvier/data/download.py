"""Finding a data set's files on this computer, or downloading them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from ranvier.data.errors import DataError


@dataclass(frozen=True)
class Source:
    """Where a data set is published."""

    name: str  # Also its folder, in the cache and under RANVIER_DATA.
    address: str
    checksums: Mapping[str, str]  # MD5, as the publishers give it, by file name.


def fetch(source: Source, folder: Path | None = None, download: bool = True) -> list[Path]:
    """The paths of the source's files, downloaded if need be into `folder`, or else into the user's cache.

    Checksums guard downloads and the cache. Files in `folder` or under RANVIER_DATA are the user's own and may be
    packed differently, so their reader checks them instead. While RANVIER_DATA is set, nothing is downloaded.
    """
    return [_fetch_file(source, file, folder, download) for file in source.checksums]


def _fetch_file(source: Source, file: str, folder: Path | None, download: bool) -> Path:
    url = source.address + file
    if folder is not None and (path := _existing(folder / file)):
        return path
    if root := os.environ.get("RANVIER_DATA"):
        wanted = Path(root, source.name, file).expanduser()
        if path := _existing(wanted):
            return path
        raise DataError(
            f"RANVIER_DATA is set, but has no {source.name}/{file}.\n"
            f"Save {url} as {wanted}, or unset RANVIER_DATA to have it downloaded."
        )
    cached = platformdirs.user_cache_path("ranvier") / "data" / source.name / file
    wanted = cached if folder is None or cached.exists() else folder / file

    import pooch  # It brings an HTTP client with it, which the user's own files do not need.

    if wanted.exists() and pooch.file_hash(str(wanted), "md5") == source.checksums[file]:
        return wanted
    if not download:
        raise DataError(f"{wanted} is missing or damaged.\nPass download=True, or save {url} there.")
    try:
        return Path(pooch.retrieve(url, f"md5:{source.checksums[file]}", fname=file, path=wanted.parent))
    except (OSError, ValueError) as error:  # pooch reports a wrong checksum as a ValueError.
        reason = "what arrived has the wrong checksum" if type(error) is ValueError else type(error).__name__
        raise DataError(
            f"Could not download {source.name} ({reason}).\nGet {url} some other way and save it as {wanted}."
        ) from error


def _existing(path: Path) -> Path | None:
    """The file, or what a browser or `gunzip` leaves in its place."""
    return next((found for found in (path, path.with_name(path.name.removesuffix(".gz"))) if found.is_file()), None)

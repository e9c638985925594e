"""Finding a user's images among whatever else their folders hold."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

SUFFIXES = (".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
# The part of the data that a folder holds, by its name.
PARTS = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}
_LEFT_BY_SYSTEMS = {"__macosx", "__pycache__", "$recycle.bin", "@eadir", "desktop.ini", "thumbs.db"}


def as_text(name: str) -> str:
    """A file's name with any bytes that are not UTF-8 spelt out, so that it can be written down."""
    return os.fsencode(name).decode(errors="backslashreplace")


def entries(folder: Path) -> list[Path]:
    """What a folder holds, in order of name, less what is hidden."""
    visible = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted((path for path in visible if path.name.lower() not in _LEFT_BY_SYSTEMS), key=lambda path: path.name)


def class_folders(root: Path) -> dict[str, Path]:
    folders: dict[str, Path] = {}
    for path in filter(Path.is_dir, entries(root)):
        # macOS may spell an accented name with other code points than Windows and Linux do.
        name = unicodedata.normalize("NFC", as_text(path.name))
        if folders.setdefault(name, path) is not path:
            raise FileExistsError(f"{root} has two folders called {name}, spelt in different ways. Merge them.")
    if not folders:
        raise FileNotFoundError(
            f"{root} has no folders. Put the images of each class in one: {root / 'cat'}, and so on."
        )
    return dict(sorted(folders.items()))


def part_folders(root: Path) -> dict[str, Path]:
    """The "train", "validation" and "test" folders in `root`, under any of their usual names, if it is split so."""
    folders = [path for path in entries(root) if path.is_dir()]
    found = {PARTS[name]: path for path in folders if (name := path.name.lower()) in PARTS}
    # Trains are also something to photograph.
    return found if "train" in found and (len(found) > 1 or len(folders) == 1) else {}


def files_in(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[str]:
    """Every file under a folder, at any depth."""
    if (real := folder.resolve()) in above:
        return  # A link back to a folder that holds this one.
    inside = entries(folder)
    yield from (str(path) for path in inside if not path.is_dir())
    for path in filter(Path.is_dir, inside):
        yield from files_in(path, above | {real})


def strays(root: Path) -> dict[str, str]:
    """The images that lie beside the folders of the classes, each with the reason to skip it."""
    loose = [str(path) for path in entries(root) if path.suffix.lower() in SUFFIXES and path.is_file()]
    return {path: f"{path} is not in the folder of a class" for path in loose}


def wrong_suffix(path: str) -> str | None:
    """The reason to skip a file that is not named as an image."""
    return None if path.lower().endswith(SUFFIXES) else f"{path} does not have the suffix of an image that can be read"

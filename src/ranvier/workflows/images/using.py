"""`ranvier predict` and `ranvier evaluate`, for a classifier of photos."""

import csv
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from ranvier.data import DataError
from ranvier.report import scores
from ranvier.report.spreadsheet import inert
from ranvier.report.table import printable
from ranvier.vision import photos
from ranvier.vision.listing import as_text
from ranvier.workflows.images.classifier import ImageClassifier
from ranvier.workflows.images.splitting import folders_of
from ranvier.workflows.output import csv_output

_FILES_AT_ONCE = 256


def _name_skipped(skipped: dict[str, str]) -> None:
    for reason in skipped.values():
        print(f"Skipped: {printable(reason)}", file=sys.stderr)


def write_predictions(
    model: ImageClassifier, places: photos.File | Iterable[photos.File], file: IO[str], delimiter: str = ","
) -> None:
    """Write CSV with a row for each image among these files and folders. Other files are named on standard error."""
    paths, writer, rows = photos.find_photos(places), csv.writer(file, delimiter=delimiter, lineterminator="\n"), 0
    for start in range(0, len(paths), _FILES_AT_ONCE):
        some = photos.read_photos(paths[start : start + _FILES_AT_ONCE], model.size, crop=False)
        _name_skipped(some.skipped)
        for path, chances in zip(some.paths, model.probabilities(some.images)):
            if not rows:
                writer.writerow(["path", "prediction", *(f"probability_{name}" for name in model.classes)])
            writer.writerow(
                [inert(as_text(path)), inert(model.classes[chances.argmax()]), *map("{:.6g}".format, chances)]
            )
            rows += 1
    if not rows:
        raise DataError("There is no image there that can be read. This model takes image files, or folders of them.")


def use(model: ImageClassifier, images: list[Path], /, *, out: Path | None = None, overwrite: bool = False) -> None:
    """Write each image's path, its predicted class and the probability of each class, as CSV.

    Args:
        images: Image files, or folders of them.
        out: A .csv or .tsv file to write, perhaps ending in .gz, .bz2 or .xz, in place of standard output.
        overwrite: Replace that file if it exists.
    """
    with csv_output(out, overwrite) as (file, delimiter):
        write_predictions(model, images, file, delimiter)


def evaluate(model: ImageClassifier, data: Path, /) -> dict[str, float]:
    """Score the model on images whose classes are known.

    Args:
        data: A folder with one sub-folder a class. If it holds train and test folders, the test folder is used.
    """
    folders, _ = folders_of(Path(data).expanduser(), None)
    folder = folders.get("test", folders["train"])
    found = photos.read_folder(folder, model.size, classes=model.classes, crop=False)
    _name_skipped(found.skipped)
    probabilities = model.probabilities(found.images)
    figures = scores.class_scores(found.labels, probabilities)
    results = scores.scores_table("Result", {"This model": figures}, f"On {len(found.paths):,} images in {folder}.")
    print(results, scores.class_table(found.labels, probabilities.argmax(1), model.classes), sep="\n\n")
    return figures

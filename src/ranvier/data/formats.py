"""Readers for the files that MNIST and CIFAR-10 are published in. Each gives the training and the test split."""

import gzip
import io
import math
import tarfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import numpy as np

from ranvier.core.graph import Array
from ranvier.data.errors import DataError

Split = tuple[Array, Array]  # uint8 images (N, C, H, W) and int64 labels (N,).

MOST_BYTES = 2**29  # Of one file, once unpacked. CIFAR-10 is a third of this.
_CLASSES = 10
_CIFAR_BATCHES = [*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin"]


def read_mnist(paths: Sequence[Path]) -> tuple[Split, Split]:
    """Four IDX files: training images and labels, then test images and labels."""
    return _read_idx_pair(*paths[:2]), _read_idx_pair(*paths[2:])


def read_cifar10(paths: Sequence[Path]) -> tuple[Split, Split]:
    """One archive of six batches, in which a record is a label byte and then three planes of 32 x 32."""
    [path] = paths
    with _reading(path, "the binary version of CIFAR-10"):
        contents, batches = _contents(path), {}
        with tarfile.open(fileobj=contents, mode="r:") as archive:
            for member in archive:
                if (name := PurePosixPath(member.name).name) in _CIFAR_BATCHES and member.isfile():
                    records = np.frombuffer(contents.getbuffer(), np.uint8, member.size, member.offset_data)
                    batches[name] = records.reshape(-1, 1 + 3 * 32 * 32)
        if missing := [name for name in _CIFAR_BATCHES if name not in batches]:
            raise ValueError(f"it lacks {', '.join(missing)}")
        *train, test = (batches[name] for name in _CIFAR_BATCHES)
        return _cifar_split(train), _cifar_split([test])


def _cifar_split(batches: list[Array]) -> Split:
    images = np.concatenate([batch[:, 1:] for batch in batches]).reshape(-1, 3, 32, 32)
    return images, _as_labels(np.concatenate([batch[:, 0] for batch in batches]))


def _read_idx_pair(images_path: Path, labels_path: Path) -> Split:
    with _reading(images_path, "an IDX file of images"):
        images = _read_idx(images_path, (28, 28))
    with _reading(labels_path, f"an IDX file of labels for {images_path.name}"):
        labels = _read_idx(labels_path, ())
        if len(labels) != len(images):
            raise ValueError(f"it has {len(labels):,} labels for {len(images):,} images")
        return images[:, None], _as_labels(labels)


def _read_idx(path: Path, item_shape: tuple[int, ...]) -> Array:
    """An IDX file is two zeros, a type code (8 for bytes), the number of dimensions, their sizes, and the values."""
    ndim, contents = 1 + len(item_shape), _contents(path)
    if contents.read(4) != bytes([0, 0, 8, ndim]):
        raise ValueError("it does not begin as one does")
    shape = tuple(int.from_bytes(contents.read(4), "big") for _ in range(ndim))
    values = np.frombuffer(contents.getbuffer(), np.uint8, offset=contents.tell())
    if shape[1:] != item_shape:
        raise ValueError(f"its items have shape {shape[1:]}, not {item_shape}")
    if len(values) != math.prod(shape):
        raise ValueError(f"it has {len(values):,} values where its header says {math.prod(shape):,}")
    return values.reshape(shape)


def _as_labels(labels: Array) -> Array:
    if not len(labels):
        raise ValueError("it is empty")
    if labels.max() >= _CLASSES:
        raise ValueError(f"it has the label {labels.max()}, but there are {_CLASSES} classes")
    return labels.astype(np.int64)


def _contents(path: Path) -> io.BytesIO:
    """All of a file, unpacked. No size that the file claims is trusted."""
    contents = io.BytesIO()
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
        while contents.write(stream.read(2**20)):
            if contents.tell() > MOST_BYTES:
                raise ValueError(f"it holds more than {MOST_BYTES // 2**20} MiB")
    contents.seek(0)
    return contents


@contextmanager
def _reading(path: Path, expected: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error, tarfile.TarError) as error:
        raise DataError(f"{path} should be {expected}, but: {error}.\nDelete it and get a fresh copy.") from error

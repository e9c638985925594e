"""Each reader either reads a damaged file or names it in a short error, and takes little memory to do so."""

import bz2
import gzip
import io
import lzma
import random
import struct
import tarfile
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ranvier.data import DataError, formats, load
from ranvier.data.tables import read_table
from ranvier.vision.recordings import read_recording
from tests.data.files import idx, write_cifar10, write_mnist

TEXT = b"x,when,churn\n" + b'1.5,2024-01-31,"a, b"\n2,2024-02-01,c\n' * 5
IMAGES, ARCHIVE = "mnist/train-images-idx3-ubyte.gz", "cifar10/cifar-10-binary.tar.gz"
PACKERS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
BOOKS = sorted(Path(__file__).with_name("tables").glob("books/*"))


@pytest.fixture
def folder(tmp_path):
    write_mnist(tmp_path / "mnist")
    write_cifar10(tmp_path / "cifar10")
    for suffix, pack in PACKERS.items():
        (tmp_path / f"table.csv{suffix}").write_bytes(pack(TEXT))
    for book in BOOKS:
        (tmp_path / book.name).write_bytes(book.read_bytes())
    pd.read_csv(io.BytesIO(TEXT)).to_parquet(tmp_path / "table.parquet")
    np.savez(tmp_path / "drive.npz", images=np.zeros((1, 30, 32), np.uint8), steering=[0.5])
    return tmp_path


def read(path):
    if path.parent.name in ("mnist", "cifar10"):
        return load(path.parent.name, folder=path.parent)
    return read_recording(path) if path.suffix == ".npz" else read_table(path, "churn")


def changed(contents, rng):
    place = rng.randrange(rng.choice([len(contents), min(len(contents), 160)]))  # Sizes and types come early.
    new = rng.choice([rng.randbytes(1), b"\xff\xff\xff\x7f", b"\x7f\xff\xff\xff", bytes(4), b'"', b"\n"])
    return contents[:place] + rng.choice([b"", new + contents[place + len(new) :], new + contents[place:]])


def damaged(contents, rng):
    """Half of the time beneath the packing, whose checksums would otherwise catch everything."""
    if contents.startswith(b"\x1f\x8b") and rng.random() < 0.5:
        return gzip.compress(changed(gzip.decompress(contents), rng), 0)
    if contents.startswith(b"PK") and rng.random() < 0.5:
        old, saved = zipfile.ZipFile(io.BytesIO(contents)), io.BytesIO()
        largest = max(old.infolist(), key=lambda member: member.file_size)
        with zipfile.ZipFile(saved, "w") as new:
            for member in old.infolist():
                new.writestr(member.filename, changed(old.read(member), rng) if member is largest else old.read(member))
        return saved.getvalue()
    return changed(contents, rng)


@pytest.mark.parametrize(
    "name",
    [IMAGES, ARCHIVE, "drive.npz", "table.parquet", *(f"table.csv{x}" for x in PACKERS), *(x.name for x in BOOKS)],
)
def test_a_damaged_file_is_read_or_named(name, folder):
    path, rng, refusals = folder / name, random.Random(0), []
    whole = path.read_bytes()
    read(path)
    for _ in range(16):
        path.write_bytes(damaged(whole, rng))
        try:
            read(path)
        except (DataError, ValueError) as error:
            refusals.append(str(error))
    assert refusals and all(path.name in refusal and len(refusal) < 1500 for refusal in refusals)


def huge_member():
    member = tarfile.TarInfo("data_batch_1.bin")
    member.size = 2**32
    return member.tobuf()


@pytest.mark.parametrize(
    ("name", "start", "filling", "cause"),
    [
        (IMAGES, idx(np.ones((2, 28, 28))), b"\0", "more than 4 MiB"),
        (IMAGES, struct.pack(">4B3I", 0, 0, 8, 3, 2**32 - 1, 28, 28), b"", "header says"),
        (ARCHIVE, huge_member(), b"\0", "more than 4 MiB"),
        (ARCHIVE, huge_member(), b"", "should be the binary version"),
        ("table.csv.gz", TEXT, b"a", "has a line of over"),
    ],
    ids=range(5),
)
def test_a_file_that_claims_or_unpacks_to_too_much_is_refused_in_little_memory(
    name, start, filling, cause, folder, monkeypatch
):
    read(folder / name)  # So that what it imports is not counted.
    monkeypatch.setattr(formats, "MOST_BYTES", 2**22)
    (folder / name).write_bytes(gzip.compress(start) + gzip.compress(filling * 2**20) * 64)
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match=cause):
            read(folder / name)
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()

"""Small files in the formats that data sets are published in."""

import gzip
import io
import struct
import tarfile

import numpy as np


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.astype("u1").tobytes()


def write_mnist(folder):
    """Returns the training images and labels, and the test images and labels."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, arrays = np.random.default_rng(0), []
    for part, count in (("train", 24), ("t10k", 8)):
        images, labels = rng.integers(256, size=(count, 28, 28)), rng.integers(10, size=count)
        (folder / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(images)))
        (folder / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(labels)))
        arrays += [images[:, None], labels]
    return arrays


def write_cifar10(folder, batches=6):
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(1)
    images, labels = rng.integers(256, size=(24, 3, 32, 32)), rng.integers(10, size=24)
    records = np.column_stack([labels, images.reshape(24, -1)]).astype("u1").reshape(6, -1)
    names = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
    with tarfile.open(folder / "cifar-10-binary.tar.gz", "w:gz") as archive:
        # The published archive does not keep its batches in order either.
        for name, batch in reversed(list(zip(names, records))[:batches]):
            entry = tarfile.TarInfo(f"cifar-10-batches-bin/{name}.bin")
            entry.size = batch.size
            archive.addfile(entry, io.BytesIO(batch.tobytes()))
    return [images[:20], labels[:20], images[20:], labels[20:]]

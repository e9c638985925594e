import gzip

import numpy as np
import pytest

from ranvier.data import DataError, load
from tests.data.files import idx, write_cifar10, write_mnist


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RANVIER_DATA", str(tmp_path))


def arrays_of(data):
    return [data.train_images, data.train_labels, data.test_images, data.test_labels]


def test_the_sample_is_balanced_shuffled_and_credited():
    data = load("mnist-sample")
    assert (data.train_images.shape, data.test_images.shape) == ((4000, 1, 28, 28), (1000, 1, 28, 28))
    assert set(np.bincount(data.train_labels)) == {400} and set(np.bincount(data.test_labels)) == {100}
    assert len(set(data.train_labels[:100])) == len(set(data.test_labels[:100])) == 10
    assert not {image.tobytes() for image in data.train_images} & {image.tobytes() for image in data.test_images}
    assert "LeCun" in data.credit


def test_the_labels_of_the_sample_belong_to_its_images():
    data = load("mnist-sample")
    means = np.array([data.train_images[data.train_labels == digit].mean(0) for digit in range(10)])
    nearest = ((data.test_images - means[:, 0]) ** 2).sum((2, 3)).argmin(1)
    assert (nearest == data.test_labels).mean() > 0.75


@pytest.mark.parametrize(
    ("name", "write"), [("mnist", write_mnist), ("fashion-mnist", write_mnist), ("cifar10", write_cifar10)]
)
def test_files_in_the_users_folder_are_read(tmp_path, name, write):
    expected, data = write(tmp_path / name), load(name)
    np.testing.assert_equal(arrays_of(data), expected)
    assert [array.dtype for array in arrays_of(data)] == [np.uint8, np.int64] * 2
    assert (data.name, len(data.classes)) == (name, 10)


@pytest.mark.parametrize(("name", "write"), [("mnist", write_mnist), ("cifar10", write_cifar10)])
def test_files_that_were_decompressed_are_read_too(tmp_path, name, write):
    expected = write(tmp_path / name)
    for path in list((tmp_path / name).iterdir()):
        path.with_suffix("").write_bytes(gzip.decompress(path.read_bytes()))
        path.unlink()
    np.testing.assert_equal(arrays_of(load(name)), expected)


@pytest.mark.parametrize(
    ("file", "contents", "reason"),
    [
        ("images-idx3", b"<html>Not found</html>", "Not a gzipped file"),
        ("images-idx3", gzip.compress(b""), "does not begin"),
        ("images-idx3", gzip.compress(idx(np.ones((24, 28, 28))))[:-9], "ended before"),
        ("images-idx3", gzip.compress(idx(np.ones((24, 28, 28)))[:-1]), "header says 18,816"),
        ("images-idx3", gzip.compress(idx(np.ones((24, 20, 20)))), r"shape \(20, 20\)"),
        ("labels-idx1", gzip.compress(idx(np.ones(23))), "23 labels for 24 images"),
        ("labels-idx1", gzip.compress(idx(np.arange(24))), "label 23"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_named_with_the_reason(tmp_path, file, contents, reason):
    write_mnist(tmp_path / "mnist")
    (tmp_path / "mnist" / f"train-{file}-ubyte.gz").write_bytes(contents)
    with pytest.raises(DataError, match=f"train-{file}.*{reason}"):
        load("mnist")


def test_an_archive_without_every_batch_is_refused(tmp_path):
    write_cifar10(tmp_path / "cifar10", batches=5)
    with pytest.raises(DataError, match="lacks test_batch"):
        load("cifar10")


def test_an_archive_with_one_changed_pixel_is_refused(tmp_path):
    write_cifar10(tmp_path / "cifar10")
    [path] = (tmp_path / "cifar10").iterdir()
    stored = bytearray(gzip.compress(gzip.decompress(path.read_bytes()), compresslevel=0))
    stored[2000] ^= 1
    path.write_bytes(stored)
    with pytest.raises(DataError, match="CRC"):
        load("cifar10")


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"'cifar'.*mnist-sample, mnist, fashion-mnist, cifar10"):
        load("cifar")

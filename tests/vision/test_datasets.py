import numpy as np
import pytest
from PIL import ExifTags, Image

import ranvier as rv
from ranvier.utils.data import DataLoader, Subset, default_collate
from ranvier.vision import transforms as T
from ranvier.vision.datasets import CIFAR10, MNIST, FashionMNIST, ImageFolder
from tests.data.files import write_cifar10, write_mnist

PUBLISHED = [
    (MNIST, write_mnist, "MNIST/raw"),
    (FashionMNIST, write_mnist, "FashionMNIST/raw"),
    (CIFAR10, write_cifar10, ""),
]
NOISE = np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype=np.uint8)


@pytest.fixture(autouse=True)
def no_downloads(tmp_path, monkeypatch):
    monkeypatch.setenv("RANVIER_DATA", str(tmp_path))


def assert_batch_equals_samples(dataset):
    [batch], samples = DataLoader(dataset, len(dataset)), default_collate(list(dataset))
    for ours, expected in zip(batch, samples, strict=True):
        np.testing.assert_array_equal(ours.numpy(), expected.numpy(), strict=True)


@pytest.mark.parametrize(("cls", "write", "folder"), PUBLISHED)
def test_published_sets_are_read_from_root(tmp_path, cls, write, folder):
    _, train_labels, images, labels = write(tmp_path / folder)
    dataset = cls(tmp_path, train=False)
    picture, label = dataset[-1]
    assert (len(cls(tmp_path)), len(dataset), label, type(label)) == (len(train_labels), len(labels), labels[-1], int)
    np.testing.assert_array_equal(picture, images[-1].transpose(1, 2, 0).squeeze())
    np.testing.assert_array_equal(dataset.data, images.transpose(0, 2, 3, 1).squeeze())

    assert cls is CIFAR10 or (dataset.test_data is dataset.data and dataset.test_labels is dataset.targets)

    dataset.transform = T.Compose([T.Resize(20), T.ToTensor(), T.Normalize(0.5, 0.25)])
    dataset.target_transform = lambda label: rv.tensor([label, -label])
    assert_batch_equals_samples(dataset)


def test_a_loader_transforms_each_batch_in_one_call(tmp_path, monkeypatch):
    write_mnist(tmp_path / "mnist")
    sizes, apply = [], T.ToTensor.apply
    monkeypatch.setattr(T.ToTensor, "apply", lambda self, images: sizes.append(len(images)) or apply(self, images))
    list(DataLoader(Subset(MNIST("elsewhere", download=True, transform=T.ToTensor()), range(20)), 16, shuffle=True))
    assert sizes == [16, 4]


def test_replacing_data_and_targets_takes_effect(tmp_path):
    images, labels, _, _ = write_mnist(tmp_path / "mnist")
    dataset = MNIST(tmp_path, transform=T.PILToTensor())
    keep = dataset.targets < 5
    dataset.data, dataset.targets = dataset.data[keep], dataset.targets[keep]
    np.testing.assert_equal(
        [part.numpy() for part in next(iter(DataLoader(dataset, 99)))], [images[labels < 5], labels[labels < 5]]
    )
    assert dataset.class_to_idx["3 - three"] == 3


def write(path, picture=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (picture or Image.fromarray(NOISE)).save(path, **options)
    return path


def test_a_folder_is_numbered_by_name_and_hidden_entries_are_not_data(tmp_path):
    for name in ["dog/b.JPG", "dog/a.png", "dog/more/c.bmp", "cat/z.webp"]:
        write(tmp_path / name)
    for name in [".ipynb_checkpoints/a.png", "__MACOSX/cat/a.png", "cat/._z.png", "cat/.old/a.png", "cat/Thumbs.db"]:
        write(tmp_path / name, format="png")
    (tmp_path / "dog" / "loop").symlink_to(tmp_path / "dog")
    dataset = ImageFolder(tmp_path)
    assert (dataset.classes, dataset.targets, dataset.skipped) == (["cat", "dog"], [0, 1, 1, 1], {})
    assert [path[-5:] for path, _ in dataset.samples] == [".webp", "a.png", "b.JPG", "c.bmp"]


def test_every_kind_of_file_looks_as_it_does_in_a_viewer(tmp_path):
    grey, exif = NOISE[..., 0], Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    clear, palette = Image.fromarray(NOISE).convert("RGBA"), Image.new("P", (60, 40))
    clear.putalpha(0)
    cases = {
        "turned.png": (Image.fromarray(np.rot90(NOISE)), {"exif": exif}, NOISE),
        "turned.tiff": (Image.fromarray(np.rot90(NOISE)), {"exif": exif}, NOISE),
        "grey.png": (Image.fromarray(grey), {}, grey[..., None]),
        "deep.png": (Image.fromarray(grey.astype(np.uint16) * 257), {}, grey[..., None]),
        "deep.pgm": (Image.fromarray(grey.astype(np.uint16) * 257), {}, grey[..., None]),
        "float.tiff": (Image.fromarray(grey.astype(np.float32) / 255), {}, grey[..., None]),
        "clear.png": (clear, {}, 255),
        "palette.gif": (palette, {"transparency": 0}, 255),
        "print.tiff": (Image.fromarray(NOISE).convert("CMYK"), {}, NOISE),
    }
    for name, (picture, options, _) in cases.items():
        write(tmp_path / name / name, picture, **options)
    dataset = ImageFolder(tmp_path)
    assert len(dataset) == len(cases)
    for picture, label in dataset:
        name = dataset.classes[label]
        np.testing.assert_array_equal(picture, np.broadcast_to(cases[name][2], NOISE.shape), name)


def test_bad_files_are_named_and_skipped(tmp_path):
    good = write(tmp_path / "cat" / "good.jpg")
    for name in ("cut.jpg", "cut.png"):
        path = write(good.with_name(name))
        path.write_bytes(path.read_bytes()[:-500])
    good.with_name("empty.png").touch()
    good.with_name("page.jpg").write_text("<html>")
    good.with_name("photo.heic").touch()
    good.with_name("link.png").symlink_to("nowhere")
    with pytest.warns(UserWarning, match=r"(?s)Skipped 6.*cut.jpg.*cut.png.*empty.png.*link.png.*page.jpg.*photo.heic"):
        dataset = ImageFolder(tmp_path)
    assert dataset.samples == [(str(good), 0)] and len(dataset.skipped) == 6


def test_a_class_missing_from_the_test_folder_keeps_the_numbers(tmp_path):
    for name in ["train/cat", "train/dog", "train/\u00e9mu", "test/dog", "test/e\u0301mu", "other/dog"]:
        write(tmp_path / name / "a.png")
    with pytest.warns(UserWarning, match="lacks .'cat'"):
        assert ImageFolder(tmp_path / "test").targets == [1, 2]
    rv.save(ImageFolder(tmp_path / "train").class_to_idx, tmp_path / "classes")
    assert ImageFolder(tmp_path / "other", class_to_idx=rv.load(tmp_path / "classes")).targets == [1]
    with pytest.raises(ValueError, match="'cat'"):
        ImageFolder(tmp_path / "train", class_to_idx={"dog": 0})


@pytest.mark.parametrize("sides", [(20, 20, 20), (20, 30, 20), (200, 200)])
def test_batches_of_a_folder_equal_its_samples_whatever_their_sizes(tmp_path, sides):
    for number, side in enumerate(sides):
        write(tmp_path / str(number) / "a.png", Image.fromarray(np.roll(NOISE, number)).resize((side, side)))
    assert_batch_equals_samples(ImageFolder(tmp_path, T.Compose([T.Resize(16), T.ToTensor()]), lambda label: label / 2))


def test_the_users_own_loader_and_filter_are_used(tmp_path):
    (tmp_path / "cat").mkdir()
    np.save(tmp_path / "cat" / "a.npy", NOISE)
    write(tmp_path / "cat" / "b.png")
    [[images, _]] = DataLoader(ImageFolder(tmp_path, loader=np.load, is_valid_file=lambda path: path.endswith(".npy")))
    np.testing.assert_array_equal(images, NOISE[None])


def test_a_folder_without_classes_or_images_is_explained(tmp_path):
    write(tmp_path / "a.png")
    with pytest.raises(FileNotFoundError, match="each class"):
        ImageFolder(tmp_path)
    (tmp_path / "cat").mkdir()
    with pytest.raises(FileNotFoundError, match="allow_empty"):
        ImageFolder(tmp_path)
    with pytest.warns(UserWarning, match="a.png is not in the folder of a class"):
        assert len(ImageFolder(tmp_path, allow_empty=True)) == 0

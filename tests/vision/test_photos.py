import numpy as np
import pytest
from PIL import ExifTags, Image

from ranvier.data import DataError
from ranvier.vision import photos
from ranvier.vision.listing import part_folders
from ranvier.vision.photos import find_photos, read_folder, read_photo, read_photos

NOISE = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)


def write(path, pixels=NOISE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def test_odd_files_are_read_as_a_viewer_shows_them(tmp_path):
    grey, exif = NOISE[..., 0], Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    write(tmp_path / "a" / "turned.png", np.rot90(NOISE), exif=exif)
    write(tmp_path / "b" / "grey.PNG", grey)
    write(tmp_path / "c" / "deep.png", grey.astype(np.uint16) * 257)
    write(tmp_path / "d" / "clear.png", np.zeros((8, 8, 4), np.uint8))
    write(tmp_path / "e" / "no suffix", format="png")
    found = read_folder(tmp_path, 8)
    assert (found.classes, found.labels.tolist(), found.complaint) == (list("abcde"), [0, 1, 2, 3, 4], "")
    for image, expected in zip(found.images, [NOISE, grey[..., None], grey[..., None], 255, NOISE]):
        np.testing.assert_array_equal(image.transpose(1, 2, 0), np.broadcast_to(expected, NOISE.shape))


def test_bad_files_are_named_and_the_labels_stay_with_their_images(tmp_path):
    for shade in range(40):
        write(tmp_path / f"class {shade % 2}" / f"{shade}.png", np.full((5, 9), shade, np.uint8))
    for hidden in [".cache/a.png", "__MACOSX/a.png", "class 0/._0.png", "class 0/Thumbs.db"]:
        write(tmp_path / hidden, format="png")
    cut = write(tmp_path / "class 0" / "1 cut.png")
    cut.write_bytes(cut.read_bytes()[:-100])
    (tmp_path / "class 1" / "0 notes.txt").write_text("notes")
    (tmp_path / "blank").mkdir()
    write(tmp_path / "loose.jpg")
    found = read_folder(tmp_path, 4)
    shades = found.images[:, 0, 0, 0]
    assert found.classes == ["class 0", "class 1"] and sorted(shades) == list(range(40))
    assert (found.labels == shades % 2).all()
    assert all(path.endswith(f"{shade}.png") for path, shade in zip(found.paths, shades))
    assert len(found.skipped) == 4
    assert all(name in found.complaint for name in ("1 cut.png", "0 notes.txt", "blank", "loose.jpg"))


def test_a_test_folder_is_numbered_as_the_training_folder_is(tmp_path):
    for name in ["Train/cat", "Train/dog", "Train/\u00e9mu", "test/e\u0301mu", "test/dog"]:
        write(tmp_path / name / "a.png")
    parts = part_folders(tmp_path)
    classes = read_folder(parts["train"], 8).classes
    assert read_folder(parts["test"], 8, classes=classes).labels.tolist() == [1, 2]
    with pytest.raises(DataError, match="'cat'"):
        read_folder(parts["train"], 8, classes=["dog"])


def test_photos_of_trains_are_a_class_and_not_a_part(tmp_path):
    for name in ("train/steam", "bus"):
        write(tmp_path / name / "a.png")
    assert part_folders(tmp_path) == {}


def test_a_wide_photo_is_cropped_or_squeezed(tmp_path):
    wide = np.zeros((200, 800), np.uint8)
    wide[:, 240:560] = 255
    path = write(tmp_path / "wide.jpg", wide)
    assert read_photo(path, 10).min() > 245
    assert read_photo(path, 10, crop=False).mean() == pytest.approx(0.4 * 255, abs=4)


def test_files_and_folders_are_found_in_order(tmp_path):
    paths = [str(write(tmp_path / name)) for name in ["z.png", "more/a.png", "more/deeper/b.png"]]
    assert find_photos([paths[0], tmp_path / "more"]) == find_photos(tmp_path) == paths
    with pytest.raises(FileNotFoundError, match="nowhere"):
        find_photos("nowhere")


def test_input_past_the_limits_is_refused_before_it_is_decoded(tmp_path, monkeypatch):
    for side in (13_000, 100_000):
        (tmp_path / "huge.pgm").write_text(f"P5 {side} {side} 255\n")
        assert "150,000,000 pixels" in read_photos([str(tmp_path / "huge.pgm")], 8).complaint
    with pytest.raises(DataError, match="limit is 8 GiB"):
        read_photos(["a.png"] * 100_000, 224)
    monkeypatch.setattr(photos, "MOST_CLASSES", 1)
    for name in "ab":
        write(tmp_path / name / "a.png")
    with pytest.raises(DataError, match="limit is 1 classes"):
        read_folder(tmp_path, 8)

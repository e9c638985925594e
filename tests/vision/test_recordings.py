import numpy as np
import pytest
from PIL import Image

from ranvier.data import DataError
from ranvier.vision import recordings
from ranvier.vision.recordings import as_frames, read_recording

IMAGES = np.array([10, 20, 30], np.uint8)[:, None, None, None] * np.ones((60, 64, 3), np.uint8)


@pytest.fixture
def log(tmp_path):
    (tmp_path / "img").mkdir()
    for number, image in enumerate(IMAGES):
        Image.fromarray(image).save(tmp_path / "img" / f"{number}.png")
    return tmp_path / "log.csv"


def test_a_larger_image_is_cut_to_the_window_and_averaged():
    image = np.random.default_rng(0).integers(256, size=(120, 128), dtype=np.uint8)
    expected = image[:60, 64:].reshape(30, 2, 32, 2).mean((1, 3))
    np.testing.assert_allclose(as_frames([image], (0.5, 0, 1, 0.5))[0], expected, atol=1)


@pytest.mark.parametrize(
    ("images", "cause"), [(IMAGES / 255, "uint8"), (IMAGES[0], "shape"), (IMAGES[0, ..., 0], "shape")]
)
def test_floats_and_a_lone_image_are_refused(images, cause):
    with pytest.raises(ValueError, match=cause):
        as_frames(images)


def test_an_archive_is_put_in_order_of_time(tmp_path):
    np.savez(tmp_path / "drive.npz", images=IMAGES, steering=[1, 2, 3], time_ms=[50, 100, 0])
    recording = read_recording(tmp_path / "drive.npz")
    assert recording.frames.shape == (3, 30, 32)
    assert (recording.frames[:, 0, 0].tolist(), recording.steering.tolist()) == ([30, 10, 20], [3, 1, 2])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"angle": [1, 2, 3]}, "no array called 'steering'"),
        ({"steering": [1, 2]}, "each of its 3 images"),
        ({"steering": [1, np.nan, 3]}, r"nan in steering\[1\]"),
        ({"steering": [1, None, 3]}, "not an archive of numbers"),
    ],
)
def test_a_faulty_archive_names_its_fault(arrays, cause, tmp_path):
    np.savez(tmp_path / "drive.npz", images=IMAGES, **arrays)
    with pytest.raises(DataError, match=cause):
        read_recording(tmp_path / "drive.npz")


def test_a_cut_or_huge_archive_is_refused(tmp_path, monkeypatch):
    path = tmp_path / "drive.npz"
    np.savez(path, images=IMAGES, steering=[1, 2, 3])
    monkeypatch.setattr(recordings, "MOST_BYTES", 1000)
    with pytest.raises(DataError, match="limit"):
        read_recording(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(DataError, match="damaged"):
        read_recording(path)


@pytest.mark.parametrize(
    "saved",
    [
        "image,steering\nimg/0.png,-0.5\nimg/1.png,0\nimg/2.png,0.25\n",
        "\ufeffSteering;speed;Image\r\n-0,5;3;img\\0.png\r\n0;3;img\\1.png\r\n\r\n0,25;3; img\\2.png\r\n",
    ],
)
def test_a_table_is_the_same_however_it_was_saved(saved, log):
    log.write_bytes(saved.encode())
    recording = read_recording(log)
    assert (recording.frames[:, 0, 0].tolist(), recording.steering.tolist()) == ([10, 20, 30], [-0.5, 0, 0.25])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("img/1.png,", "line 3 lacks a number"),
        ("img/1.png,left", "line 3 lacks a number"),
        ("9.png,1", "line 3.*'9.png'"),
    ],
)
def test_a_faulty_row_is_named(row, cause, log):
    log.write_text(f"image,steering\nimg/0.png,0.5\n{row}\nimg/2.png,1\n")
    with pytest.raises(DataError, match=cause):
        read_recording(log)

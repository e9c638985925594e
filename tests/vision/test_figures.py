import numpy as np
import pytest
from PIL import Image, ImageDraw

from ranvier import data
from ranvier.vision.figures import read_digit, read_garment

DIGIT = data.load("mnist-sample").train_images[0]
SEVEN = [(0, 0), (100, 0), (40, 160)]


def saved(array, path):
    Image.fromarray(np.rint(255 * np.clip(array, 0, 1)).astype(np.uint8)).save(path)
    return path


def drawn(size, place, scale, pen, points=SEVEN):
    picture = Image.new("L", size)
    ImageDraw.Draw(picture).line([(place[0] + scale * x, place[1] + scale * y) for x, y in points], 255, pen, "curve")
    return np.asarray(picture) / 255


def likeness(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


@pytest.mark.parametrize("is_inverted", [False, True])
def test_a_digit_of_mnist_comes_back_much_as_it_was(is_inverted, tmp_path):
    read = read_digit(saved(abs(is_inverted - DIGIT[0] / 255), tmp_path / "digit.png"))
    assert (read.shape, read.dtype) == ((1, 28, 28), np.uint8)
    assert likeness(read, DIGIT) > 0.95


def scenes():
    rows, columns = np.mgrid[:450, :600]
    ink, light = drawn((600, 450), (380, 220), 1, 3), 0.55 + columns / 1800
    grain = np.random.default_rng(0).normal(0, 0.02, ink.shape)
    paper = light * (1 - 0.7 * ink) + grain
    return {
        "thin pen off centre": paper,
        "shadow": paper * np.where(columns + rows / 2 > 580, 0.65, 1),
        "ruled paper": paper * np.where(rows % 50 < 2, 0.85, 1),
        "dark table all round": np.where((abs(rows - 225) > 195) | (abs(columns - 300) > 250), 0.15, paper),
        "speck": np.where(np.hypot(rows - 60, columns - 90) < 2, 0.1, paper),
        "chalk": 1 - paper,
        "cropped tight": 1 - drawn((60, 84), (3, 5), 0.5, 11),
    }


@pytest.mark.parametrize("scene", scenes())
def test_a_photo_of_a_digit_reads_like_a_clean_drawing(scene, tmp_path):
    clean = read_digit(saved(drawn((280, 280), (90, 60), 1, 20), tmp_path / "clean.png"))
    assert likeness(read_digit(saved(scenes()[scene], tmp_path / "photo.jpg")), clean) > 0.75


def test_a_blank_picture_and_a_number_of_two_digits_are_refused(tmp_path):
    with pytest.raises(data.DataError, match="is blank"):
        read_digit(saved(np.full((1, 1), 0.9), tmp_path / "blank.png"))
    two = drawn((400, 300), (50, 60), 1, 9) + drawn((400, 300), (200, 60), 1, 9)
    with pytest.raises(data.DataError, match="more than one digit"):
        read_digit(saved(1 - two, tmp_path / "77.png"))


def test_a_garment_fills_the_frame_light_on_black(tmp_path):
    photo = np.full((200, 300), 0.9)
    photo[30:142, 200:256] = 0.2
    read = read_garment(saved(photo, tmp_path / "coat.png"))[0]
    assert read[1:-1, 9:20].min() > 200 and not read[:, :6].any() and not read[:, -6:].any()

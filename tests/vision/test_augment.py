import numpy as np
import pytest

from ranvier.vision import Augment


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def dots(row, column, count=400):
    images = np.zeros((count, 2, 21, 31), np.float32)
    images[:, :, row, column] = 1
    return images


def places(images):
    """Each image's centre of mass, as rows and columns from the middle."""
    np.testing.assert_array_equal(images[:, 0], images[:, 1])
    return np.einsum("nhw,khw->kn", images[:, 0], np.mgrid[-10:11, -15:16]) / images[:, 0].sum((1, 2))


def test_shifts_reach_every_offset_and_no_further(rng):
    moved = set(zip(*places(Augment(shift=2)(dots(10, 15), rng))))
    assert moved == {(down, right) for down in range(-2, 3) for right in range(-2, 3)}


def test_about_half_are_flipped(rng):
    rows, columns = places(Augment(flip=True)(dots(12, 20), rng))
    assert set(rows) == {2} and set(columns) == {-5, 5} and 160 < (columns < 0).sum() < 240


def test_rotation_keeps_the_distance_from_the_centre(rng):
    rows, columns = places(Augment(rotate=30)(dots(10, 23), rng))
    np.testing.assert_allclose(np.hypot(rows, columns), 8, atol=0.15)
    degrees = np.degrees(np.arctan2(rows, columns))
    np.testing.assert_allclose([degrees.min(), degrees.max()], [-30, 30], atol=1.5)


def test_resizing_keeps_the_direction_from_the_centre(rng):
    rows, columns = places(Augment(resize=0.25)(dots(10, 23), rng))
    np.testing.assert_allclose([np.abs(rows).max(), columns.min(), columns.max()], [0, 6, 10], atol=0.15)


def test_crops_are_windows_and_evaluation_takes_the_central_one(rng):
    images, augment = np.tile(np.arange(20).reshape(4, 5), (100, 1, 1, 1)), Augment(crop=(2, 3))
    crops = augment(images, rng)
    assert set(crops[:, 0, 0, 0]) == {0, 1, 2, 5, 6, 7, 10, 11, 12}
    assert (crops - crops[:, :, :1, :1] == images[:, :, :2, :3]).all()
    assert (augment.centre(images) == images[:, :, 1:3, 1:4]).all()


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_what_comes_into_view_is_the_fill(rng, dtype):
    images = np.broadcast_to(np.array([3, 200], dtype)[:, None, None], (9, 2, 5, 6))
    result = Augment(shift=2, flip=True, rotate=45, resize=0.5, fill=(3, 200))(images, rng)
    np.testing.assert_array_equal(result, images, strict=True)


def test_the_seed_decides_and_the_input_is_untouched(rng):
    images, augment = rng.random((4, 3, 8, 8)), Augment(1, True, 10, 0.1, 6)
    kept = images.copy()
    first, again, other = (augment(images, np.random.default_rng(seed)) for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any() and (images == kept).all()
    assert augment(images[:0], rng).shape == (0, 3, 6, 6)


@pytest.mark.parametrize("settings", [{"shift": 0.1}, {"shift": -1}, {"rotate": -5}, {"resize": 32}, {"flip": 0.5}])
def test_settings_out_of_range_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Augment(**settings)


def test_images_that_do_not_fit_are_refused(rng):
    with pytest.raises(ValueError, match="channel axis"):
        Augment(shift=1)(np.zeros((2, 8, 8)), rng)
    with pytest.raises(ValueError, match="does not fit"):
        Augment(crop=9)(np.zeros((2, 1, 8, 8)), rng)

import io

import numpy as np
import pytest
from PIL import Image

import ranvier as rv
from ranvier.vision.utils import make_grid, save_image

IMAGES = rv.tensor([[1.0, 2], [3, 5], [7, 9]]).reshape(3, 1, 1, 2)


@pytest.mark.parametrize("images", [IMAGES, list(IMAGES), IMAGES.clone().requires_grad_()])
def test_images_are_laid_out_in_rows_with_a_border(images):
    border = [-1] * 7
    expected = [border, [-1, 1, 2, -1, 3, 5, -1], border, [-1, 7, 9, -1, -1, -1, -1], border]
    assert make_grid(images, nrow=2, padding=1, pad_value=-1).tolist() == [expected] * 3


def test_one_image_has_no_border():
    assert make_grid(IMAGES[0, 0]).tolist() == [[[1, 2]]] * 3


@pytest.mark.parametrize(
    ("options", "eighths"),
    [({}, [0, 1, 2, 4, 6, 8]), ({"scale_each": True}, [0, 8] * 3), ({"value_range": (2, 6)}, [0, 0, 2, 6, 8, 8])],
)
def test_normalize_stretches_to_between_zero_and_one(options, eighths):
    assert (8 * make_grid(IMAGES, padding=0, normalize=True, **options))[0, 0].tolist() == eighths


def test_a_saved_image_is_rounded_and_clipped(tmp_path):
    images = rv.tensor([[-1, 0.25, 0.5, 2]])
    save_image(images, tmp_path / "a.png")
    save_image(images, stream := io.BytesIO(), format="png")
    for file in (tmp_path / "a.png", stream):
        with Image.open(file) as picture:
            assert np.asarray(picture)[..., 0].tolist() == [[0, 64, 128, 255]]


def test_a_failed_save_leaves_the_earlier_image(tmp_path):
    (path := tmp_path / "a.jpg").write_text("earlier")
    with pytest.raises(OSError, match="RGBA"):
        save_image(rv.ones(4, 2, 2), path)
    assert path.read_text() == "earlier"

import numpy as np
import pytest
from PIL import Image

from ranvier.vision.io import ImageReadMode, read_image

PICTURE = Image.fromarray(np.random.default_rng(0).integers(256, size=(4, 5, 3), dtype=np.uint8))


@pytest.mark.parametrize(
    ("stored", "mode", "read"),
    [
        ("RGB", ImageReadMode.UNCHANGED, "RGB"),
        ("L", ImageReadMode.UNCHANGED, "L"),
        ("P", ImageReadMode.UNCHANGED, "RGB"),
        ("RGBA", ImageReadMode.RGB, "RGB"),
        ("RGB", "gray", "L"),
    ],
)
def test_a_file_is_read_as_bytes_with_channels_first(tmp_path, stored, mode, read):
    picture = PICTURE.convert(stored)
    picture.save(tmp_path / "a.png")
    expected = np.atleast_3d(picture.convert(read)).transpose(2, 0, 1)
    np.testing.assert_array_equal(read_image(tmp_path / "a.png", mode).numpy(), expected, strict=True)


def test_sixteen_bits_are_refused_rather_than_clipped(tmp_path):
    Image.fromarray(np.full((2, 2), 40000, np.uint16)).save(tmp_path / "a.png")
    with pytest.raises(ValueError, match="8 bits"):
        read_image(tmp_path / "a.png", "gray")

"""Moving pictures for a report."""

import io
from collections.abc import Sequence

from PIL import Image

from ranvier.core.graph import Array


def webp(pictures: Sequence[Image.Image | Array], rate: float, quality: int = 80) -> bytes:
    """An animation of images or arrays, at `rate` a second."""
    first, *others = (x if isinstance(x, Image.Image) else Image.fromarray(x) for x in pictures)
    written = io.BytesIO()
    first.save(
        written, "webp", save_all=True, append_images=others, duration=round(1000 / rate), method=0, quality=quality
    )
    return written.getvalue()

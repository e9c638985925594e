"""Moving pictures for a report."""

import io
from collections.abc import Iterable

from PIL import Image

from ranvier.core.graph import Array


def animation(pictures: Iterable[Image.Image | Array], rate: float, kind: str, quality: int = 80) -> bytes:
    """An endless "webp" or "gif" of images or arrays, at `rate` a second. Only WebP has a `quality`."""
    first, *others = (x if isinstance(x, Image.Image) else Image.fromarray(x) for x in pictures)
    written, duration = io.BytesIO(), round(1000 / rate)
    first.save(written, kind, save_all=True, append_images=others, duration=duration, loop=0, method=0, quality=quality)
    return written.getvalue()


def webp(pictures: Iterable[Image.Image | Array], rate: float, quality: int = 80) -> bytes:
    """The kind of animation that reports hold."""
    return animation(pictures, rate, "webp", quality)

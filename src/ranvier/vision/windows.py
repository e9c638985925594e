"""Shifting, cropping and mirroring a batch in one pass, which NumPy would take three to do."""

import numba

from ranvier.backends.jit import native_in_order
from ranvier.core.graph import Array


@native_in_order
def copy_windows(images: Array, tops: Array, lefts: Array, mirrored: Array, fill: Array, out: Array) -> None:
    """Fill `out` with a window of each image. Where that overhangs the image, it shows the channel's `fill`."""
    count, channels, height, width = out.shape
    for n in range(count):
        first = min(max(-lefts[n], 0), width)
        stop = max(min(images.shape[3] - lefts[n], width), first)
        # Unsigned indices need no check for wrapping round, so these loops become vector code.
        length, left = numba.uint64(stop - first), numba.uint64(first + lefts[n])
        start, end = numba.uint64(first), numba.uint64(width - 1 - first)
        for channel in range(channels):
            out[n, channel] = fill[channel]
            for row in range(max(-tops[n], 0), min(images.shape[2] - tops[n], height)):
                source, target = images[n, channel, row + tops[n]], out[n, channel, row]
                if mirrored[n]:
                    for x in range(length):
                        target[end - x] = source[left + x]
                else:
                    for x in range(length):
                        target[start + x] = source[left + x]

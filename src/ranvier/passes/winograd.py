"""3x3 convolution with a quarter of the multiplications: Winograd's F(4x4, 3x3). Lavin and Gray, 2016.

A 6x6 patch and a filter are each turned into 36 values, those are multiplied in pairs and summed over channels, and
the 36 sums are turned back into 4x4 outputs. Patches go through all three steps a few dozen at a time, in scratch
that stays in the cache. The same patch serves other filters too: it gives 5x5 outputs of a 2x2 one, and 2x2 of a 5x5.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

from ranvier.core.dtypes import bool_, float32, int32
from ranvier.core.graph import Node, Shape
from ranvier.passes.forms import CHANNELS_LAST, Factor
from ranvier.passes.kernels import Deferred, Expr, Kernel, Sweep, load, number, product, store
from ranvier.passes.layout import allocate
from ranvier.passes.operands import Operand, bordered, fills_lanes, interior, placed
from ranvier.passes.totals import Total, add_total
from ranvier.passes.views import Affine, View, loop, strided
from ranvier.passes.workspace import Workspace

PATCH, TAPS = 6, range(2, 6)
POINTS = PATCH * PATCH
# The polynomials are sampled at 0, ±A, ±B and infinity. Reciprocal points round far less than the usual 1 and 2.
_A, _B = 2 / 3, 3 / 2
_SCALES = [1 / math.prod(p - q for q in (0, _A, -_A, _B, -_B) if q != p) for p in (0, _A, -_A, _B, -_B)] + [1]
_SCRATCH_BYTES, _MOST_SUMS = 300 * 1024, 4  # For the patches in flight; and partial filter gradients.

Line = list[Expr]


def _tile(taps: int) -> int:
    """The side of the outputs of one patch."""
    return PATCH - taps + 1


def is_worthwhile(batch: int, channels: int, filters: int, size: Shape, taps: int, lanes: int, rival: float) -> bool:
    """Compare rough cycles with direct convolution. Few channels or few patches do not repay the transforms."""
    patches = batch * math.prod(-(-side // _tile(taps)) for side in size)
    into, out = -(-channels // lanes), -(-filters // lanes)
    direct = rival * batch * math.prod(size) * taps**2 * channels * out / 2
    by_patch = POINTS * channels * out / 2 + 150 * (into + out)
    has_long_strips = _strips((batch, filters, *size), channels, taps).patches >= 7
    return (
        min(channels, filters) >= 0.75 * lanes
        and has_long_strips
        and patches * by_patch + 400 * channels * out < 0.7 * direct
    )


_constant = cache(partial(number, dtype=float32))


def _op(name: str, *args: Expr | float) -> Expr:
    return Expr(name, float32, *(arg if isinstance(arg, Expr) else _constant(arg) for arg in args))


def _of_patch(d: Line) -> Line:
    """Each value is the patch times the coefficients of the polynomial that vanishes at all the other points."""
    first, last = (_op("fma", d[k + 2], -(_A**2 + _B**2), _op("add", d[k], d[k + 4])) for k in (0, 1))
    values = [first]
    for point, other in ((_A, _B), (_B, _A)):
        even, odd = _op("fma", d[2], -(other**2), d[4]), _op("fma", d[1], -(other**2), d[3])
        values += [_op("fma", odd, point, even), _op("fma", odd, -point, even)]
    return [*values, last]


def _polynomial(c: Line, x: float) -> Expr:
    return _op("fma", _polynomial(c[1:], x), x, c[0]) if c[1:] else c[0]


def _sampled(c: Line) -> Line:
    """The polynomial with coefficients `c`, at each point."""
    values = [c[0]]
    for point in (_A, _B):
        even, odd = _polynomial(c[::2], point**2), _polynomial(c[1::2], point**2)
        values += [_op("fma", odd, point, even), _op("fma", odd, -point, even)]
    return [*values, c[-1]]


def _gathered(m: Line, count: int) -> Line:
    """The transpose of `_sampled`."""
    parts = [[_op(name, m[k], m[k + 1]) for k in (1, 3)] for name in ("add", "sub")]
    values = [_op("add", _op("add", *parts[0]), m[0])]
    for power in range(1, count):
        near, far = parts[power % 2]
        rest = _op("fma", far, _B**power, m[5]) if power == count - 1 else _op("mul", far, _B**power)
        values.append(_op("fma", near, _A**power, rest))
    return values


def _scaled(values: Line) -> Line:
    return [_op("mul", value, scale) for value, scale in zip(values, _SCALES)]


def _transform(function: Callable[[Line], Line], source: View, target: View) -> Deferred:
    """Apply `function` along the last two axes of `source`, in turn, and store the results along those of `target`."""
    assert source.buffer is not None and target.buffer is not None
    return Deferred(partial(_written_out, function, source, target), {source.buffer}, {target.buffer})


def _written_out(function: Callable[[Line], Line], source: View, target: View) -> Kernel:
    shape = source.shape[:-2]

    def grid(view: View) -> list[list[View]]:
        (rows, columns), (down, across), rest = view.shape[-2:], view.strides[-2:], view.axes[:-2]
        return [
            [View(view.buffer, view.offset + i * down + j * across, rest) for j in range(columns)] for i in range(rows)
        ]

    columns = [function(list(map(load, column))) for column in zip(*grid(source))]
    values = itertools.chain(*(function(list(row)) for row in zip(*columns)))
    return Kernel(shape, list(map(store, itertools.chain(*grid(target)), values)), lane=len(shape) - 1)


class _Strips(NamedTuple):
    """Loops over patches: four that a sweep runs, the first two of them independent, then three within a strip."""

    image_blocks: int
    row_blocks: int
    image_steps: int  # Through a block,
    row_steps: int
    images: int  # and in a strip.
    rows: int
    columns: int
    tile: int

    @property
    def sweep(self) -> Shape:
        return self[:4]

    @property
    def patches(self) -> int:
        return self.images * self.rows * self.columns

    def windows(self, node: Node, side: int, padding: Sequence[int]) -> Operand:
        """Over all these loops and then (channel, row, column): the square of `side` at each patch."""
        _, _, image_steps, row_steps, images, rows, _, tile = self
        image = Affine(0, ((0, image_steps * images), (2, images), (4, 1)))
        down = Affine(-padding[0], ((1, row_steps * rows * tile), (3, rows * tile), (5, tile), (8, 1)))
        across = Affine(-padding[1], ((6, tile), (9, 1)))
        sizes = (*self[:7], node.shape[1], side, side)
        return Operand(node, Factor((image, loop(7), down, across), CHANNELS_LAST), sizes)

    def scratch(self, channels: int) -> View:
        """Each thread's own memory for (point, patch, channel)."""
        return _by_point((), self.patches, channels, is_private=True)

    def by_patch(self, scratch: View) -> View:
        shape = (self.images, self.rows, self.columns, scratch.shape[2], PATCH, PATCH)
        return scratch.permute((1, 2, 0)).reshape(shape).expand(self.sweep + shape)

    def transformed(
        self, work: Workspace, windows: Operand, function: Callable[[Line], Line]
    ) -> tuple[list[Kernel | Deferred], View]:
        node, scratch = windows.node, self.scratch(windows.node.shape[1])
        value = work.values[node]
        view = value.view if value.op == "load" else None
        is_readable = view is not None and (view.is_simple or fills_lanes(view, 1, work.lanes))
        is_ready = is_readable and not any(map(any, windows.border))
        has_whole_images = self.row_blocks == self.row_steps == 1
        if has_whole_images and not is_ready and node not in work.copies:
            staging, source = self.staged(work, windows)
        else:
            staging, source = [], placed(work, windows, lane=7, simple=False)
        return [*staging, _transform(function, source, self.by_patch(scratch))], scratch

    def staged(self, work: Workspace, windows: Operand) -> tuple[list[Kernel], View]:
        """Compute a strip's images into a thread's own bordered scratch, so that the whole batch is never stored."""
        node, border, (image, *others) = windows.node, windows.border, windows.factor.places
        own = (self.images, *node.shape[1:])
        shape = (*self.sweep, *own)
        padded = allocate(bordered(own, border), float32, CHANNELS_LAST, border, is_private=True)
        value = work.rearranged(node, lambda view: view.remap(shape, [image, loop(5), loop(6), loop(7)]))
        copy = Kernel(shape, [store(interior(padded, border).expand(shape), value)])
        return [copy], windows._replace(factor=Factor((loop(4), *others), CHANNELS_LAST)).read(padded, border)

    def product(self, left: View, right: View) -> tuple[Shape, Expr]:
        """The matrix product at each point, of (point, row, k) and (point, k, column)."""
        (_, rows, depth), columns = left.shape, right.shape[2]
        sizes = (*self.sweep, POINTS, rows, columns, depth)
        factors = left.remap(sizes, [loop(4), loop(5), loop(7)]), right.remap(sizes, [loop(4), loop(7), loop(6)])
        return sizes, product(*factors)


def _largest_divisor(number: int, most: float) -> int:
    return max((divisor for divisor in range(1, number + 1) if number % divisor == 0 and divisor <= most), default=1)


def _strips(maps: Shape, channels: int, taps: int, most_blocks: float = math.inf) -> _Strips:
    batch, filters, height, width = maps
    tile = _tile(taps)
    down, across = -(-height // tile), -(-width // tile)
    # Filters too large for the cache are fetched again for each strip, so wide layers need long strips.
    patches = max(_SCRATCH_BYTES / (4 * POINTS * (channels + filters)), 16, channels / 4)
    patches = min(patches, batch * down * across / 2)
    rows = _largest_divisor(down, patches / across)
    images = _largest_divisor(batch, patches / (rows * across))
    image_blocks = _largest_divisor(batch // images, most_blocks)
    row_blocks = _largest_divisor(down // rows, most_blocks / image_blocks)
    steps = batch // images // image_blocks, down // rows // row_blocks
    return _Strips(image_blocks, row_blocks, *steps, images, rows, across, tile)


def lower_winograd(work: Workspace, node: Node) -> Expr:
    images, filters = node.inputs
    ins, outs, side = images.shape[1], node.shape[1], filters.shape[2]
    strips = _strips(node.shape, ins, side)
    if node.attrs["flipped"]:
        factor = Factor((loop(0), loop(1), loop(2, -1, side - 1), loop(3, -1, side - 1)), (2, 3, 0, 1))
    else:
        factor = Factor((loop(1), loop(0), loop(2), loop(3)), (2, 3, 1, 0))
    taps = placed(work, Operand(filters, factor, (ins, outs, side, side)), lane=1, simple=True)
    weights = _by_point((), ins, outs)
    work.tasks.append(Sweep([_transform(lambda line: _scaled(_sampled(line)), taps, _by_filter(weights))]))

    into, patches = strips.transformed(work, strips.windows(images, PATCH, node.attrs["padding"]), _of_patch)
    (sizes, total), sums = strips.product(patches, weights), strips.scratch(outs)
    multiply = Kernel(sizes[:-1], [store(sums.expand(sizes[:-1]), total)], sizes[-1:], lane=6)
    tiles = strips.windows(node, strips.tile, (0, 0))
    whole = allocate(bordered(node.shape, tiles.border), float32, CHANNELS_LAST)
    back = _transform(partial(_gathered, count=strips.tile), strips.by_patch(sums), tiles.read(whole, tiles.border))
    work.tasks.append(Sweep([*into, multiply, back], fixed=4, independent=2))
    return load(work.settle(node, interior(whole, tiles.border)))


def lower_winograd_filters(work: Workspace, node: Node) -> Expr:
    images, maps = node.inputs
    outs, ins, side, _ = node.shape
    strips = _strips(maps.shape, ins, side, _MOST_SUMS)
    first, patches = strips.transformed(work, strips.windows(images, PATCH, node.attrs["padding"]), _of_patch)
    second, gradients = strips.transformed(work, strips.windows(maps, strips.tile, (0, 0)), _sampled)
    sizes, total = strips.product(patches.permute((0, 2, 1)), gradients)
    blocks = strips.image_blocks, strips.row_blocks
    partials = _by_point(blocks, ins, outs)
    running = partials.remap(sizes[:-1], [loop(0), loop(1), loop(4), loop(5), loop(6)])
    step = Expr("position", int32, view=strided(None, sizes[:-1], (0, 0, 1, 1, 0, 0, 0)))
    so_far = _op("where", Expr("eq", bool_, step, number(0, int32)), 0, load(running))
    multiply = Kernel(sizes[:-1], [store(running, _op("add", total, so_far))], sizes[-1:], lane=6)
    work.tasks.append(Sweep([*first, *second, multiply], fixed=4, independent=2))

    sums, result = _by_point((), ins, outs), allocate(node.shape, float32, (2, 3, 1, 0))
    add_total(work, Total("sum", load(partials.permute((2, 3, 4, 0, 1))), sums.shape, blocks), sums)
    back = _transform(lambda line: _gathered(_scaled(line), side), _by_filter(sums), result.permute((1, 0, 2, 3)))
    work.tasks.append(Sweep([back]))
    return load(work.settle(node, result))


def _by_point(leading: Shape, rows: int, columns: int, is_private: bool = False) -> View:
    """Memory for a matrix at each point. The matrices are padded apart, since a transform touches all 36 at once."""
    pitch = allocate((2, columns), float32, (0, 1)).strides[0]
    planes = allocate((math.prod(leading) * POINTS, rows * pitch), float32, (0, 1), is_private=is_private)
    padded = planes.reshape((*leading, POINTS, rows, pitch))
    return padded.slice([*map(range, padded.shape[:-1]), range(columns)])


def _by_filter(by_point: View) -> View:
    return by_point.permute((1, 2, 0)).reshape((*by_point.shape[1:], PATCH, PATCH))

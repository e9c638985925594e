"""Seeded random programs, run compiled and eagerly to find any difference between the two.

    python -m tests.core.random_graphs --seconds 600 --seed 0

A program is a few lines of Python. One that shows a difference is cut down to the lines that matter, and printed.
"""

import argparse
import dataclasses
import itertools
import math
import random
import sys
import time

import numpy as np

import ranvier as rv

SIZES = [1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 13, 16, 17, 24, 33, 64, 70]
LARGE_SIZES = [*SIZES, 100, 128, 129, 200, 257, 513, 1100]  # Enough work for several blocks and threads.
LARGEST_VALUE = 1e3
TOLERANCE = 1e-4  # Of the largest element of each result.


@dataclasses.dataclass(frozen=True)
class Input:
    shape: tuple[int, ...]
    is_argument: bool  # Otherwise the function finds it among its globals, as it would a parameter.
    requires_grad: bool = False
    positions: int = 0  # If not 0, it holds whole numbers below this.


@dataclasses.dataclass(frozen=True)
class Program:
    seed: int
    inputs: dict[str, Input]
    lines: list[str]
    results: list[str]
    differentiated: list[str]
    updates: list[str]  # Lines that come after the backward pass.

    def __str__(self):
        arguments = ", ".join(name for name, given in self.inputs.items() if given.is_argument)
        body = [*self.lines, f"backward(T, [{', '.join(self.differentiated)}])", *self.updates]
        body.append(f"return [{', '.join(self.results)}]")
        used = [f"# {name}: {given}" for name, given in self.inputs.items() if name in "".join(body)]
        return "\n".join([*used, f"def program({arguments}):", *(f"    {line}" for line in body)])


def backward(library, tensors):
    terms = [(x * library.arange(x.numel()).reshape(x.shape).cos()).sum() for x in tensors if x.requires_grad]
    if terms:
        sum(terms).backward()


def descend(x, clear):
    if x.grad is not None:
        x.data -= 0.01 * x.grad.clamp(-1, 1)
        x.grad = None if clear else x.grad


def make(library, given, seed, name, noise=0.0):
    rng = np.random.default_rng([seed, int(name[1:])])
    if given.positions:
        return library.tensor(rng.integers(0, given.positions, given.shape))
    values = rng.normal(size=given.shape) * (1 + noise * rng.normal(size=given.shape))
    return library.tensor(np.asarray(values, np.float32), requires_grad=given.requires_grad)


def run(program, library=rv, wrap=lambda function: function, noise=0.0, calls=3):
    """Everything that can be seen after each call, by name: results, inputs and gradients."""
    named = {name: make(library, given, program.seed, name, noise) for name, given in program.inputs.items()}
    scope = {"T": library, "F": library.nn.functional, "backward": backward, "descend": descend, **named}
    exec(str(program), scope)
    function, seen = wrap(scope["program"]), {}
    library.manual_seed(program.seed)
    for call in range(calls):
        results = function(*(named[name] for name, given in program.inputs.items() if given.is_argument))
        gradients = {f"{name}.grad": x.grad for name, x in named.items() if x.grad is not None}
        for name, x in [*zip(program.results, results), *named.items(), *gradients.items()]:
            seen[f"{name} after call {call}"] = x.detach().numpy().copy()
        for name, given in program.inputs.items():
            if not given.requires_grad:
                named[name].detach_()  # A write may have given it a history, which is not carried between calls.
    return seen


def first_difference(found, expected, doubts=()):
    """`doubts` are runs on inputs that differ by rounding. Where they stray from `expected`, so may `found`."""
    if found.keys() != expected.keys():
        return f"only one run has {sorted(found.keys() ^ expected.keys())}"
    for name, wanted in expected.items():
        if (found[name].shape, found[name].dtype) != (wanted.shape, wanted.dtype):
            return f"{name} is {found[name].dtype}{found[name].shape}, not {wanted.dtype}{wanted.shape}"
        allowed = TOLERANCE * np.abs(wanted[np.isfinite(wanted)], dtype=float).max(initial=1)
        allowed += 2 * max((np.abs(doubt[name] * 1.0 - wanted).max(initial=0) for doubt in doubts), default=0)
        wrong = ~np.isclose(found[name], wanted, rtol=0, atol=np.nan_to_num(allowed), equal_nan=True)
        if wrong.any():
            place = tuple(np.argwhere(wrong)[0].tolist())
            return (
                f"{name} has {found[name][place]} at {place}, not {wanted[place]}; {wrong.sum()} of {wrong.size} differ"
            )
    return None


def compiled_difference(program, wrap=None):
    """How the compiled program differs from the eager one, or None."""
    expected = run(program)
    try:
        found = run(program, wrap=wrap or rv.compile)
    except Exception as error:
        return f"compiling raised {error!r}"
    if first_difference(found, expected) is None:
        return None
    return first_difference(found, expected, [run(program, noise=noise) for noise in np.linspace(-1e-6, 1e-6, 16)])


def shrunk(program, differs):
    """The program without whatever it can lose and still show a difference."""
    for field in ("updates", "results", "differentiated", "lines") * 2:
        for at in reversed(range(len(getattr(program, field)))):
            parts = getattr(program, field)
            smaller = dataclasses.replace(program, **{field: parts[:at] + parts[at + 1 :]})
            try:
                program = smaller if differs(smaller) else program
            except NameError:  # A later line needs this one.
                continue
    return program


class Writer:
    """Writes a program a line at a time, running each line to learn its shape.

    A `portable` program means the same in PyTorch: it draws no random numbers, and owes nothing to memory layout.
    """

    def __init__(self, seed, portable=False):
        self.seed, self.portable, self.rng = seed, portable, random.Random(seed)
        self.inputs, self.lines, self.floats = {}, [], []
        self.scope = {"T": rv, "F": rv.nn.functional}
        self.numbers = itertools.count(100)
        self.is_large = self.chance(0.15) and not portable
        self.sizes, self.most_elements = (LARGE_SIZES, 600_000) if self.is_large else (SIZES, 30_000)

    def write(self):
        kinds = {self.unary: 4, self.binary: 6, self.view: 6, self.copy: 2, self.reduce: 3, self.product: 3}
        kinds |= {self.convolution: 2, self.pool: 1, self.gather: 2, self.join: 2, self.overwrite: 4}
        kinds |= {} if self.portable else {self.draw: 1}
        rv.manual_seed(self.seed)
        self.fresh(self.shape(self.rng.randint(1, 4)))
        for _ in range(self.rng.randint(3, 14)):
            [kind] = self.rng.choices(list(kinds), list(kinds.values()))
            name = self.floats[max(self.rng.randrange(len(self.floats)) for _ in range(3))]  # Mostly a recent one.
            kind(name, tuple(self.scope[name].shape))
        computed = [name for name in self.floats if name not in self.inputs]
        results, differentiated = ([x for x in computed[:-1] if self.chance(0.25)] + computed[-1:] for _ in range(2))
        trained = [name for name, given in self.inputs.items() if given.requires_grad and not given.is_argument]
        updates = [f"descend({name}, clear={self.chance(0.7)})" for name in trained if self.chance(0.6)]
        return Program(self.seed, self.inputs, self.lines, results, differentiated if self.chance(0.8) else [], updates)

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, *options):
        return self.rng.choice(options)

    def shape(self, ndim):
        while math.prod(shape := tuple(self.rng.choices(self.sizes, k=ndim))) > self.most_elements // 4:
            pass
        return shape

    def fresh(self, shape, positions=0):
        name, given = (
            f"a{next(self.numbers)}",
            Input(shape, self.chance(0.5), not positions and self.chance(0.6), positions),
        )
        self.inputs[name], self.scope[name] = given, make(rv, given, self.seed, name)
        self.floats += [] if positions else [name]
        return name

    def fitting(self, shape):
        """An operand that broadcasts to `shape`: often one that is in use already."""
        known = [x for x in self.floats if self.scope[x].ndim <= len(shape) and self.fits(self.scope[x].shape, shape)]
        if known and self.chance(0.6):
            return self.pick(*known)
        return self.fresh(
            tuple(self.pick(size, size, 1) for size in shape[self.rng.randint(0, len(shape)) * self.pick(0, 1) :])
        )

    @staticmethod
    def fits(small, large):
        return all(size in (1, other) for size, other in zip(small[::-1], large[::-1]))

    def define(self, expression, is_view=False):
        expression = f"({expression}).contiguous()" if self.portable and not is_view else expression
        value = eval(expression, self.scope)
        if 0 < value.numel() <= self.most_elements and value.ndim <= 5 and value.abs().max() < LARGEST_VALUE:
            name = f"v{next(self.numbers)}"
            self.scope[name] = value
            self.lines.append(f"{name} = {expression}")
            self.floats.append(name)

    def key(self, shape):
        def part(size):
            start = self.rng.randrange(size)
            stop = self.rng.randint(start + 1, size)
            return self.pick(":", ":", f"{start}:{stop}", f"{start}::{self.pick(2, 3)}", f"{start}", f"{start - size}")

        return ", ".join(map(part, shape)) or "..."

    # Each kind of line takes the name of a tensor, and its shape.

    def unary(self, x, shape):
        self.define(self.pick(
            f"{x}.relu()", f"{x}.tanh()", f"{x}.sigmoid()", f"-{x}", f"{x}.abs()", f"{x} * 0.3 + 1", f"{x}.erf()",
            f"{x}.clamp(max=2).exp()", f"({x} ** 2 + 1).log()", f"({x}.abs() + 0.5).sqrt()", f"{x}.sin()",
            f"{x}.clamp(-0.7, 0.9)", f"({x} > 0.1).float()", f"({x} * 2 + 0.37).long().float()", f"F.leaky_relu({x})",
        ))  # fmt: skip

    def binary(self, x, shape):
        stretched = tuple(self.pick(2, 5, 17) if size == 1 and self.chance(0.5) else size for size in shape)
        a, b = self.rng.sample([x, self.fitting(stretched)], 2)
        self.define(self.pick(
            f"{a} + {b}", f"{a} + {b}", f"{a} - {b}", f"{a} * {b}", f"{a} * {b}", f"{a} / ({b}.abs() + 1)",
            f"T.maximum({a}, {b} + 0.1)", f"T.where({a} > 0.2, {a}, {b})", f"{a} * {b}.masked_fill({b} < -0.3, 0)",
        ))  # fmt: skip

    def view(self, x, shape):
        order, count = self.rng.sample(range(len(shape)), len(shape)), math.prod(shape)
        factor = self.pick(*(n for n in range(1, count + 1) if count % n == 0))
        options = [f"{x}.permute({order})", f"{x}[{self.key(shape)}]", f"{x}.reshape({factor}, -1)"] * 2
        options += [f"{x}.unsqueeze({self.rng.randint(0, len(shape))})", f"{x}.squeeze()", f"{x}.detach()"]
        options += [f"{x}.expand({[self.pick(1, 3), *(self.pick(1, 4) if n == 1 else n for n in shape)]})"]
        if shape:
            dim = self.rng.randrange(len(shape))
            options += [f"{x}.flatten({dim})", f"{x}[{':, ' * dim}{self.fresh((), shape[dim])}]"]
            options += [f"{x}.unfold({dim}, {self.rng.randint(1, min(shape[dim], 4))}, {self.pick(1, 2, 3)})"]
            options += [f"{x}.chunk({self.pick(2, 3)}, {dim})[{self.pick(0, -1)}]"]
        self.define(self.pick(*options), is_view=True)

    def copy(self, x, shape):
        options = [
            f"{x}.clone()",
            f"{x}.repeat({[self.pick(1, 1, 2, 2 if self.is_large else 3) for _ in (0, *shape)]})",
        ]
        if shape:
            dim, border = self.rng.randrange(len(shape)), [self.pick(0, 1, 2) for _ in shape[-2:] * 2]
            options += [f"{x}.flip({dim})", f"{x}.roll({self.pick(1, -2)}, {dim})", f"F.pad({x}, {border})"]
            options += [f"{x}.cumsum({dim})", f"{x}.repeat_interleave(2, {dim})"]
        self.define(self.pick(*options, *([f"{x}.tril()"] if len(shape) > 1 else [])))

    def reduce(self, x, shape):
        if not shape:
            return self.define(f"{x}.sum()")
        dims, keep = self.rng.sample(range(len(shape)), self.rng.randint(1, len(shape))), f"keepdim={self.chance(0.5)}"
        return self.define(self.pick(
            f"{x}.sum({dims}, {keep})", f"{x}.mean({dims}, {keep})", f"{x}.amax({dims}, {keep})",
            f"{x}.min({dims[0]}, {keep}).values", f"{x}.argmax({dims[0]}, {keep}).float()", f"{x}.softmax({dims[0]})",
            f"{x}.log_softmax({dims[0]})", f"{x}.var({dims}, correction=0, {keep})",
            f"{x} - {x}.mean({dims}, keepdim=True)",
        ))  # fmt: skip

    def product(self, x, shape):
        if not shape or math.prod(shape) * max(shape[-2:]) > 50_000_000:
            return
        size, batch = (
            self.pick(*(n for n in self.sizes if n * math.prod(shape) <= 50_000_000)),
            shape[:-2] if self.chance(0.4) else (),
        )
        options = [
            lambda: f"{x} @ {self.fresh((*batch, shape[-1], size))}",
            lambda: f"F.linear({x}, {self.fresh((size, shape[-1]))}, {self.fresh((size,))})",
            lambda: f"{x} @ {self.fresh(shape[-1:])}",
        ]
        if len(shape) > 1:
            options += [lambda: f"{self.fresh((*batch, size, shape[-2]))} @ {x}"]
            options += [lambda: self.pick(f"{x} @ {x}.mT", f"{x}.mT @ {x}")]
        self.define(f"({self.pick(*options)()}) * {self.pick(1, 0.2)}")

    def images(self, x, shape):
        if len(shape) == 4 and math.prod(shape) < 100_000:
            return x, shape
        batch, side = (self.pick(9, 32), 30) if self.is_large else (self.pick(1, 2, 5), 11)
        shape = batch, self.pick(1, 3, 4, 6, 16, 18, 32), self.rng.randint(1, side), self.rng.randint(1, side)
        return self.fresh(shape), shape

    def convolution(self, x, shape):
        x, (_, channels, *image) = self.images(x, shape)
        groups = self.pick(1, self.pick(*(n for n in range(1, channels + 1) if channels % n == 0)))
        each = self.pick(1, 2, 3, 8, 17) if groups < 5 else self.pick(1, 2)
        stride, dilation, padding = (
            [self.pick(*among) for _ in image] for among in ([1, 1, 2, 3], [1, 1, 2], [0, 1, 2])
        )
        kernel = [self.rng.randint(1, min(5, (n + 2 * p - 1) // d + 1)) for n, p, d in zip(image, padding, dilation)]
        bias = self.pick(None, self.fresh((each * groups,)))
        geometry = f"{bias}, stride={stride}, dilation={dilation}, padding={padding}, groups={groups}"
        grown = [
            (n - 1) * s + (k - 1) * d + 1 - 2 * p for n, s, k, d, p in zip(image, stride, kernel, dilation, padding)
        ]
        if min(grown) > 0 and self.chance(0.3):
            filters, extra = self.fresh((channels, each, *kernel)), [self.rng.randrange(step) for step in stride]
            self.define(f"F.conv_transpose2d({x}, {filters} * 0.2, {geometry}, output_padding={extra})")
        else:
            self.define(f"F.conv2d({x}, {self.fresh((each * groups, channels // groups, *kernel))}, {geometry}) * 0.1")

    def pool(self, x, shape):
        x, (_, _, *image) = self.images(x, shape)
        kernel = [self.rng.randint(1, min(size, 3)) for size in image]
        stride, padding = self.pick(kernel, [1, 2]), self.pick(0, [size // 2 for size in kernel])
        self.define(f"F.{self.pick('max', 'avg')}_pool2d({x}, {kernel}, {stride}, {padding})")

    def gather(self, x, shape):
        if not shape:
            return
        dim, chosen = self.rng.randrange(len(shape)), self.shape(self.pick(1, 1, 2))
        places = self.fresh((*shape[:dim], self.pick(1, 3), *shape[dim + 1 :]), shape[dim])
        options = [f"{x}[{':, ' * dim}{self.fresh(chosen[-1:], shape[dim])}]", f"{x}.gather({dim}, {places})"]
        options += [f"{x}.scatter_add({dim}, {places}, {self.fresh(self.inputs[places].shape)})"]
        if len(shape) > 1:
            options += [f"{x}[{self.fresh(chosen, shape[0])}, ..., {self.fresh(chosen[-1:], shape[-1])}]"]
        self.define(self.pick(*options))

    def join(self, x, shape):
        twin = self.pick(*(name for name in self.floats if self.scope[name].shape == shape))
        if not shape or self.chance(0.3):
            return self.define(f"T.stack([{x}, {twin}], {self.rng.randint(0, len(shape))})")
        dim = self.rng.randrange(len(shape))
        other = self.fresh((*shape[:dim], self.pick(1, 3, 16), *shape[dim + 1 :]))
        return self.define(f"T.cat([{', '.join(self.rng.sample([x, twin, other], self.pick(2, 3)))}], {dim})")

    def overwrite(self, x, shape):
        target = self.pick(x, x, f"{x}.detach()" if self.portable else f"{x}.data") + self.pick(
            "", f"[{self.key(shape)}]"
        )
        source = self.fitting(tuple(eval(target, self.scope).shape)) + (".clone()" if self.portable else "")
        options = [f"{target}.add_({source})", f"{target}.mul_({source}.tanh())", f"{target}.copy_({source})"]
        options += [f"{target}[...] = {source}", f"{target}[{target} > 0.3] = -0.4", f"{target}.clamp_(min=-0.6)"]
        if shape:
            options += [f"{x}[{self.fresh((2,), shape[0])}] = 0.7"]
        line = self.pick(*options)
        for attempt in (line, f"with T.no_grad(): {line}"):
            try:
                exec(attempt, self.scope)
            except RuntimeError:  # A leaf that collects gradients, or a read-only view.
                continue
            return self.lines.append(attempt)
        return None

    def draw(self, x, shape):
        self.define(self.pick(
            f"F.dropout({x}, 0.3)", f"{x} + T.randn_like({x})", f"{x} * T.rand({shape[-1:]})",
            f"{x} + T.randint(-3, 4, {shape})", f"{x}.sigmoid().bernoulli()",
        ))  # fmt: skip


def generate(seed, portable=False):
    return Writer(seed, portable).write()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=60, help="how long to go on starting programs")
    parser.add_argument("--seed", type=int, default=0, help="the first program's seed; the rest count up from it")
    options = parser.parse_args()
    deadline, seed, failures = time.monotonic() + options.seconds, options.seed, 0
    while time.monotonic() < deadline:
        print(f"seed {seed}", end="\r", file=sys.stderr)  # Still there to be read if a kernel crashes.
        if compiled_difference(program := generate(seed)):
            program, failures = shrunk(program, compiled_difference), failures + 1
            print(f"Seed {seed}: {compiled_difference(program)}\n{program}\n", flush=True)
        seed += 1
    print(f"{seed - options.seed} programs from seed {options.seed}; {failures} differed.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

import signal
import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest
import torch

import ranvier as rv
from ranvier.backends.cpu import loader, machine
from ranvier.backends.cpu.routines import write_routine
from ranvier.backends.cpu.scheduler import write_scheduler
from ranvier.passes import winograd
from ranvier.passes.kernels import Sweep
from ranvier.passes.nests import flatten
from ranvier.passes.pipeline import plan
from tests.backends.guard_pages import guard_pages
from tests.backends.problems import PROBLEMS, assert_matches_reference, drawn_convolution, with_gradients

AARCH64 = machine.Machine("aarch64-unknown-linux-gnu", "generic", "", 4, 32)
AVX512 = machine.Machine("x86_64-unknown-linux-gnu", "skylake-avx512", "", 16, 32)


@pytest.fixture(params=["host", "haswell"])
def instruction_set(request, monkeypatch):
    if request.param != "host":
        if not machine.host().is_x86:
            pytest.skip("AVX2 needs an x86 processor")
        monkeypatch.setenv("RANVIER_CPU", request.param)
        assert machine.host().lanes == 8


@pytest.mark.parametrize("name", PROBLEMS)
def test_values_and_gradients_match_float64_within_their_buffers(name, instruction_set):
    function, arrays = with_gradients(name)
    compiled = rv.compile(function)
    results = compiled(*arrays)
    assert_matches_reference(results, function, arrays)
    for side in ("before", "after"):
        with guard_pages(side):
            assert all(map(rv.equal, compiled(*arrays), results))


@pytest.mark.parametrize("seed", range(6))
def test_winograd_is_right_for_any_filter_and_stride_even_where_it_does_not_pay(seed, monkeypatch):
    monkeypatch.setattr(winograd, "is_worthwhile", lambda *_: True)
    function, arrays = with_gradients(drawn_convolution(seed))
    compiled = rv.compile(function)
    with guard_pages("after"):
        assert_matches_reference(compiled(*arrays), function, arrays)
    assert sum(isinstance(task, Sweep) and task.fixed > 0 for task in compiled._last[0].program.tasks) >= 3


def test_guard_pages_catch_a_kernel_that_overruns_its_scratch():
    script = """if True:
        import ranvier as rv
        from tests.backends.guard_pages import guard_pages
        compiled, x = rv.compile(lambda x: (x @ x) @ x), rv.ones(16, 16)
        compiled(x)
        next(iter(compiled._last[0].program._offsets)).size -= 1
        with guard_pages("after"):
            compiled(x)
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode in (-signal.SIGSEGV, -signal.SIGBUS)


def test_the_plans_for_sixteen_lanes_are_right_on_any_processor(monkeypatch):
    """LLVM splits vectors that are wider than the host's registers."""
    wide = machine.host()._replace(lanes=16, registers=32)
    monkeypatch.setattr(machine, "_described", lambda _: wide)
    for name in ("dense", "narrow convolution", "winograd"):
        function, arrays = with_gradients(name)
        with guard_pages("after"):
            assert_matches_reference(rv.compile(function)(*arrays), function, arrays)


@pytest.mark.parametrize("target", [AARCH64, AVX512], ids=["aarch64", "avx512"])
def test_code_is_generated_for_other_processors(target):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    sources = [write_scheduler((24, 16), "run", target)]
    for name in ("dense", "few outputs", "pooling", "transposition", "rows", "recurrence"):
        function, arrays = with_gradients(name)
        compiled = rv.compile(function)
        compiled(*arrays)
        tasks = plan(compiled._last[0].graph, target.lanes).tasks
        sources += [write_routine(flatten(task)[0], "kernel", target) for task in tasks]
    machine_numbers = {int.from_bytes(loader.assemble(source.text, target)[18:20], "little") for source in sources}
    assert machine_numbers == {62 if target.is_x86 else 183}  # As the header of an ELF file gives them.


EDGES = [0.0, -0.0, 1e-30, -1e-30, 1e-8, 88.5, 89.0, -87.0, -200.0, 1e30, -1e30, np.inf, -np.inf, np.nan, -1.0]


@pytest.mark.parametrize(
    ("name", "units"), [("exp", 2), ("expm1", 3), ("log", 3), ("log1p", 4), ("tanh", 4), ("sigmoid", 3), ("erf", 5)]
)
def test_series_are_good_to_a_few_units_in_the_last_place(name, units, instruction_set):
    rng = np.random.default_rng(0)
    spread = rng.choice([-1, 1], 100_000) * 10 ** rng.uniform(-12, 12, 100_000)
    x = np.concatenate([rng.uniform(-12, 12, 100_000), rng.uniform(-85, 85, 100_000), spread, EDGES]).astype(np.float32)
    expected = getattr(torch, name)(torch.tensor(x).double()).float().numpy()
    result = rv.compile(lambda x: getattr(x, name)())(x)
    np.testing.assert_allclose(result, expected, rtol=units * 2.0**-23, atol=2.0**-126)


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.uint8])
def test_integer_arithmetic_is_numpys_and_never_traps(dtype):
    info = np.iinfo(dtype)
    values = np.array([info.min, info.max, 0, 1, 2, 7, 65, *([-1, -7] if info.min else [])], dtype)
    a, b = (np.ascontiguousarray(grid) for grid in np.meshgrid(values, values))

    def function(a, b):
        return (
            a // (b | 1),
            a % (b | 1),
            a * b,
            a >> b,
            a ** (b % 70),
            a.abs(),
            a.maximum(b),
            a < b,
            a.float(),
            a.amax(0),
            a.sum(1),
        )

    for result, expected in zip(rv.compile(function)(a, b), function(rv.tensor(a), rv.tensor(b))):
        np.testing.assert_array_equal(result, expected, strict=True)


def test_tiny_numbers_count_as_zero_inside_and_not_outside():
    tiny = np.full(100, 1e-40, np.float32)
    assert not rv.compile(lambda x: x * 3)(tiny).any()
    assert (tiny * 3 > 0).all()


def test_a_very_long_sum_does_not_drift():
    x = np.full((3_000_017, 2), 0.1, np.float32)
    for result in rv.compile(lambda x: (x.mean(), x.mean(0)))(x):
        np.testing.assert_allclose(result, 0.1, rtol=1e-5)

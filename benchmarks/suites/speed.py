"""The suites that time steps side by side."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from benchmarks import fitting, measure
from benchmarks.drawn import draw
from benchmarks.process import Child, alone, spin
from benchmarks.race import Entrant, Result, race
from benchmarks.settings import Settings
from benchmarks.suites.footprint import scaling
from benchmarks.tables import Table, comparison
from benchmarks.workloads import LARGE, STANDARD

RANVIER, PYTORCH, JAX = Entrant("Ranvier", "ranvier"), Entrant("PyTorch", "pytorch"), Entrant("JAX", "jax")

AVX2 = {
    "RANVIER_CPU": "haswell",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "TORCHINDUCTOR_CPP_MARCH": "haswell",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


def _against_fastest(title: str, results: Iterable[Result], settings: Settings) -> Table:
    return _noting_skips(comparison(title, results, {"Speed-up": (["PyTorch", "JAX"], "Ranvier")}), settings)


def _noting_skips(table: Table, settings: Settings) -> Table:
    if settings.runs("pytorch") and not settings.torch_compile:
        table.notes.append("torch.compile was not tried, so PyTorch may be faster than this table shows.")
    return table


def training(settings: Settings) -> Iterator[Table]:
    results = race(settings.select(STANDARD), [RANVIER, PYTORCH, JAX], settings)
    yield _against_fastest("One training step", results, settings)


def width(settings: Settings) -> Iterator[Table]:
    results = race(settings.select(draw(settings.seed)), [RANVIER, PYTORCH], settings)
    yield _against_fastest(f"One training step of the networks drawn from seed {settings.seed}", results, settings)


def large(settings: Settings) -> Iterator[Table]:
    results = race(settings.select(LARGE), [RANVIER, PYTORCH], settings)
    yield _against_fastest("One training step of a large network", results, settings)
    yield scaling(settings)


def bfloat16(settings: Settings) -> Iterator[Table]:
    entrants = [replace(entrant, task="bfloat16") for entrant in (RANVIER, PYTORCH)]
    results = race(settings.select({name: STANDARD[name] for name in ("dqn", "lstm")}), entrants, settings)
    yield _against_fastest("One training step in bfloat16", results, settings)


def avx2(settings: Settings) -> Iterator[Table]:
    results = race(settings.select(STANDARD), [RANVIER, PYTORCH, JAX], settings, AVX2)
    ratios = {"Over PyTorch": (["PyTorch"], "Ranvier"), "Over the faster": (["PyTorch", "JAX"], "Ranvier")}
    table = _noting_skips(comparison("One training step, restricted to AVX2", results, ratios), settings)
    if settings.runs("jax"):
        table.notes.append(
            "XLA's limit does not reach YNNPACK, so JAX's products still use AVX-512 where there is any."
        )
    yield table


def prediction(settings: Settings) -> Iterator[Table]:
    libraries = {"Ranvier": "ranvier", "PyTorch": "pytorch", "ONNX Runtime": "onnx"}
    entrants = [Entrant(title, library, "predict") for title, library in libraries.items()]
    ratios = {f"Over {peer}": ([peer], "Ranvier") for peer in ("PyTorch", "ONNX Runtime")}
    for batch in (1, 256):
        results = race([replace(workload, batch=batch) for workload in settings.select(STANDARD)], entrants, settings)
        yield _noting_skips(comparison(f"Predicting a batch of {batch}", results, ratios), settings)


def eager(settings: Settings) -> Iterator[Table]:
    workloads = settings.select(STANDARD)
    entrants = [
        Entrant("Eager", "ranvier", "eager"),
        Entrant("rv.compile(model)", "ranvier", "model"),
        Entrant("PyTorch eager", "pytorch", "eager"),
    ]
    ratios = {f"{own} speed-up": (["PyTorch eager"], own) for own in ("Eager", "rv.compile(model)")}
    yield comparison("One training step of a plain loop", race(workloads, entrants, settings), ratios)

    table = Table("One step of rv.fit, which shuffles rows, and shifts and flips images")
    for workload in workloads:
        bare, fitted = alone(fitting.bare_and_fitted, workload, settings.rounds)
        row = {"Workload": workload.name, "Bare ms": 1e3 * bare, "rv.fit ms": 1e3 * fitted}
        table.rows.append(row | {"Extra microseconds": 1e6 * (fitted - bare), "Extra %": 100 * (fitted / bare - 1)})
    yield table


def busy(settings: Settings) -> Iterator[Table]:
    workloads, entrants = settings.select(STANDARD), [RANVIER, PYTORCH, JAX]
    quiet = list(race(workloads, entrants, settings))
    with Child() as other:
        other.start(spin)
        loaded = list(race(workloads, entrants, settings))
    table = _against_fastest("One training step beside one other busy process", loaded, settings)
    for row, before, after in zip(table.rows, quiet, loaded):
        timed = [title for title in after.seconds if title in before.seconds]
        row |= {f"{title} slowdown": after.seconds[title] / before.seconds[title] for title in timed}
    yield table

    idle = Table("CPU use in the second after the last step, in per cent of a core")
    for workload in workloads[:1]:
        idle.rows.append({"Workload": workload.name})
        for entrant in entrants:
            if settings.runs(entrant.library):
                idle.rows[-1][entrant.title] = 100 * alone(measure.idle_cpu, entrant.library, workload)
    yield idle

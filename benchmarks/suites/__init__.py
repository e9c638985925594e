"""Each suite is a function from the settings to tables."""

from benchmarks.suites.footprint import memory, startup
from benchmarks.suites.speed import avx2, bfloat16, busy, eager, large, prediction, training, width

SUITES = {
    suite.__name__: suite
    for suite in (training, startup, memory, width, prediction, eager, large, bfloat16, busy, avx2)
}

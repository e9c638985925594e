"""Where a compiled call spends its time."""

from __future__ import annotations

from dataclasses import dataclass

from ranvier.backends.cpu.profile import Timing, peak_flops, time_stages
from ranvier.backends.cpu.program import Program
from ranvier.runtime.arguments import Arguments
from ranvier.runtime.replay import Numbers, Replay


@dataclass(frozen=True, repr=False)
class Explanation:
    kernels: list[Timing]
    peak: float  # Float32 operations a second, over all threads.
    arena_bytes: int

    def __repr__(self) -> str:
        if not self.kernels:
            return "This call has no native kernels: it runs on XLA, is float64, or has empty tensors or a rare shape."
        seconds, flops = sum(k.seconds for k in self.kernels), sum(k.flops for k in self.kernels)
        lines = [f"{'µs':>9} {'time':>5} {'peak':>5} {'tasks':>5}  kernel"]
        for kernel in [*self.kernels, Timing(f"{len(self.kernels)} kernels in all", seconds, flops, 0)]:
            peak = f"{kernel.flops / kernel.seconds / self.peak:.0%}" if kernel.flops else ""
            share, tasks = f"{kernel.seconds / seconds:.0%}", kernel.tasks or ""
            lines.append(f"{kernel.seconds * 1e6:9.1f} {share:>5} {peak:>5} {tasks:>5}  {kernel.description}")
        return "\n".join(
            [*lines, f"Peak {self.peak / 1e9:.0f} GFLOP/s. Scratch memory {self.arena_bytes / 2**20:.1f} MiB."]
        )


def explain(replay: Replay, arguments: Arguments, numbers: Numbers) -> Explanation:
    program = replay.program
    if not isinstance(program, Program):
        return Explanation([], 0, 0)
    arrays = replay.bind(replay.state.arrays(replay.effects.tensors())[0], arguments, numbers)
    copies = tuple(program.layouts[n].copy(array) if n in program.layouts else array for n, array in enumerate(arrays))
    return Explanation(time_stages(program, copies), peak_flops(program.machine), len(program.arena))

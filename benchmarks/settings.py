"""What the command line asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from benchmarks.workloads import Workload

Peer = Literal["pytorch", "jax", "onnx", "none"]


@dataclass(frozen=True)
class Settings:
    only: Sequence[str]
    seed: int
    rounds: int
    peers: Sequence[Peer]
    torch_compile: bool

    def runs(self, library: str) -> bool:
        return library == "ranvier" or library in self.peers

    def select(self, workloads: Mapping[str, Workload]) -> list[Workload]:
        return [workload for name, workload in workloads.items() if not self.only or name in self.only]

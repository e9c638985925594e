"""What the code generators need to know about a processor."""

from __future__ import annotations

import os
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm


class Machine(NamedTuple):
    triple: str
    cpu: str
    features: str
    lanes: int  # Of float32 in a vector register.
    registers: int

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def has_masks(self) -> bool:
        """Whether storing some lanes of a vector is as quick as storing all."""
        return "+avx512vl" in self.features

    @property
    def has_bfloat16(self) -> bool:
        return "+avx512bf16" in self.features


# What RANVIER_CPU may name, to do without the newer instructions of an x86 host: (needed feature, lanes).
_OLDER = {"haswell": ("avx2", 8), "nehalem": ("sse4.2", 4)}


def host() -> Machine:
    return _described(os.environ.get("RANVIER_CPU"))


@cache
def _described(older: str | None) -> Machine:
    triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
    if not triple.startswith("x86_64"):  # Every AArch64 core has NEON, whatever feature detection says.
        return Machine(triple, cpu, "", 4, 32)
    features = llvm.get_host_cpu_features()
    if older is not None:
        if older not in _OLDER or not features.get(_OLDER[older][0]):
            raise ValueError(f"RANVIER_CPU={older!r} must be one of {list(_OLDER)} whose instructions this CPU has.")
        return Machine(triple, older, "", _OLDER[older][1], 16)
    if features.get("avx512vl"):
        return Machine(triple, cpu, features.flatten(), 16, 32)
    return Machine(triple, cpu, features.flatten(), 8 if features.get("avx2") else 4, 16)

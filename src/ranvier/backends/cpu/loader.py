"""All use of LLVM itself: from IR to object code, and from object code to functions in memory."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Iterable
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from ranvier.backends.cpu.functions import LIBRARY
from ranvier.backends.cpu.machine import Machine

VERSION = llvm.llvm_version_info

# llvmlite's own lock has no fork handler. Forking only while this one is held keeps that one free in the child.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@cache
def _initialise() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # A symbol that LLVM cannot find becomes a call to address zero, so find each one here, where failing is an error.
    library = ctypes.CDLL("ucrtbase" if os.name == "nt" else None)
    for name in (*LIBRARY, *(f"{name}f" for name in LIBRARY)):
        llvm.add_symbol(name, ctypes.cast(getattr(library, name), ctypes.c_void_p).value)


def _new_target(machine: Machine) -> Any:
    _initialise()
    target = llvm.Target.from_triple(machine.triple)
    return target.create_target_machine(machine.cpu, machine.features, opt=2, jit=True)


@cache
def _target(machine: Machine) -> Any:
    return _new_target(machine)


def assemble(text: str, machine: Machine) -> bytes:
    """Object code for a module of IR."""
    with _lock, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        target = _target(machine)
        module.triple, module.data_layout = machine.triple, str(target.target_data)
        module.verify()
        # Tiles and vectors are explicit, so all that is left to do is to move variables into registers.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options()))
        return target.emit_object(module)


class Library:
    """Object code loaded into this process, until the library is collected."""

    def __init__(self, objects: Iterable[bytes], machine: Machine) -> None:
        with _lock:
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_target(machine))
            # LLVM reads from the bytes without copying them.
            self._objects = list(objects)
            for code in self._objects:
                self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()

    def address(self, name: str) -> int:
        with _lock:
            address = self._engine.get_function_address(name)
        if not address:
            raise LookupError(f"The compiled code has no function {name}.")
        return address

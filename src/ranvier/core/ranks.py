"""The processes that `mpiexec` started together. Outside it there is one, and MPI is never loaded."""

from __future__ import annotations

import multiprocessing
import os
import sys
from functools import cache
from typing import Any, TypeVar

from ranvier.core.extras import require

Value = TypeVar("Value")


def _announced(mpich: str, open_mpi: str) -> int:
    """A count that the launcher gave. A rank's own workers inherit its variables, but are no ranks themselves."""
    is_worker = multiprocessing.current_process().name != "MainProcess"
    return 1 if is_worker else int(os.environ.get(mpich) or os.environ.get(open_mpi) or 1)


def count() -> int:
    return _announced("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")


def count_on_this_host() -> int:
    return _announced("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")


@cache
def world() -> Any:
    """MPI's communicator. From here on, an exception that ends one rank ends them all."""
    communicator, report = require("mpi4py.MPI", "mpi").COMM_WORLD, sys.excepthook

    def report_and_abort(*failure: Any) -> None:
        report(*failure)
        if failure[0] is not KeyboardInterrupt:  # All ranks get that one, and the first may still be saving.
            abort()

    sys.excepthook = report_and_abort
    return communicator


def is_first() -> bool:
    return count() == 1 or world().rank == 0


def from_first(value: Value) -> Value:
    """What the first rank passed here. Every rank must call it."""
    return value if count() == 1 else world().bcast(value)


def abort() -> None:
    """End the whole job, if there are other ranks that would wait for this one."""
    if count() > 1 and "mpi4py.MPI" in sys.modules:
        sys.stderr.flush()
        world().Abort(1)

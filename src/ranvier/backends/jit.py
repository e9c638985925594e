"""Compiling loops with Numba. The code is kept on disk where that can be done, and is compiled again where not."""

import sys
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching

from ranvier.core.context import Function

FunctionCache: Any = caching.FunctionCache  # It has no annotations.


def native(function: Function) -> Function:
    """Sums may be reordered, so that they fill vectors; infinities keep their meaning. No index is checked."""
    return _compiled(function, fastmath={"reassoc", "contract"}, forceinline=True)


def native_in_order(function: Function) -> Function:
    """As `native`, with the arithmetic done as it is written."""
    return _compiled(function)


def _compiled(function: Function, **options: Any) -> Function:
    compiled: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # No folder can be written to. With cache=True, the import would fail.
        compiled._cache = _Cache(function)
    return compiled


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's own cache fails on a damaged file or a full disk, and notices changes only to the function's file."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # A damaged pickle can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError):
            super().save_overload(*arguments)

    def _index_key(self, *arguments: Any) -> Any:
        """Code from the files that the function's own imports from may have been compiled into it."""
        homes = {getattr(value, "__module__", None) or "" for value in self._py_func.__globals__.values()}
        package = self._py_func.__module__.partition(".")[0]
        files = [sys.modules[name].__file__ for name in sorted(homes) if name.startswith(f"{package}.")]
        return *super()._index_key(*arguments), *(zlib.crc32(Path(file).read_bytes()) for file in files if file)

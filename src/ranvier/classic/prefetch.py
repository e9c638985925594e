"""Asking for memory ahead of its use, in Numba code whose next addresses are random but known."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_LINE = 64  # Bytes.


@intrinsic
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """Start loading the cache lines of `array.flat[place]`. The array must be contiguous."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, into_every_level, as_data = map(cgutils.int32_t, (0, 3, 1))
        for offset in range(0, context.get_abi_sizeof(data.type.pointee), _LINE):
            builder.call(
                hint, [builder.gep(address, [cgutils.int32_t(offset)]), for_reading, into_every_level, as_data]
            )

    return types.void(array, types.intp), generate

"""The operations of `runtime.machine` on a GPU, and its special registers."""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir as llvm
from numba.cuda import cgutils, nvvmutils

from ..llvm.callees import WORD

_INT = llvm.IntType(32)


def register(builder: Any, name: str) -> Any:
    return builder.zext(nvvmutils.call_sreg(builder, name), WORD)


def size(builder: Any, name: str) -> Any:
    return functools.reduce(builder.mul, [register(builder, f"{name}.{axis}") for axis in "xyz"])


def rank(builder: Any, name: str) -> Any:
    """The number of this thread in its block, or of this block in the grid."""
    number = WORD(0)
    for axis in "zyx":
        number = builder.mul(number, register(builder, f"n{name}.{axis}"))
        number = builder.add(number, register(builder, f"{name}.{axis}"))
    return number


def assembly(builder: Any, result: Any, text: str, constraints: str, *args: Any) -> Any:
    function_type = llvm.FunctionType(result, [arg.type for arg in args])
    return builder.asm(function_type, text, constraints, args, side_effect=True)


def _global_access(instruction: str, result: Any = WORD) -> Callable[..., Any]:
    """Naming the address space spares the registers that a generic access takes."""

    def emit(builder: Any, base: Any, word: Any, *operands: Any) -> Any:
        address = builder.add(base, builder.mul(word, WORD(8)))
        constraints = ["=l"] * (result is WORD) + ["l"] * (1 + len(operands)) + ["~{memory}"]
        done = assembly(builder, result, instruction, ",".join(constraints), address, *operands)
        return done if result is WORD else None

    return emit


_store = _global_access("st.volatile.global.u64 [$0], $1;", llvm.VoidType())


def _fence(builder: Any) -> None:
    assembly(builder, llvm.VoidType(), "membar.gl;", "~{memory}")


def _position(builder: Any, given: Any) -> Any:
    earlier = builder.mul(rank(builder, "ctaid"), size(builder, "ntid"))
    return builder.add(earlier, rank(builder, "tid"))


def _store_place(builder: Any, base: Any, word: Any) -> None:
    names = [f"{name}.{axis}" for name in ("ctaid", "tid", "nctaid", "ntid") for axis in "xyz"]
    for offset, name in enumerate(names):
        # Read afresh, or the compiler keeps them in registers from `_position` on.
        value = builder.zext(assembly(builder, _INT, f"mov.u32 $0, %{name};", "=r"), WORD)
        _store(builder, base, builder.add(word, WORD(offset)), value)


def _barrier_count(builder: Any, value: Any) -> Any:
    function_type = llvm.FunctionType(_INT, [_INT])
    barrier = cgutils.get_or_insert_function(
        builder.module, function_type, "llvm.nvvm.barrier0.popc"
    )
    return builder.zext(builder.call(barrier, [builder.trunc(value, _INT)]), WORD)


OPERATIONS: dict[str, Any] = {
    "add": _global_access("atom.global.add.u64 $0, [$1], $2;"),
    "maximum": _global_access("atom.global.max.s64 $0, [$1], $2;"),
    # With a fence in the recorder instead, ptxas makes all of a kernel's atomics wait for a result.
    "compare_and_swap": _global_access("atom.acq_rel.gpu.global.cas.b64 $0, [$1], $2, $3;"),
    "load": _global_access("ld.volatile.global.u64 $0, [$1];"),
    "store": _store,
    "fence": _fence,
    "nanoseconds": lambda builder: assembly(builder, WORD, "mov.u64 $0, %globaltimer;", "=l"),
    "position": _position,
    "store_place": _store_place,
    "barrier_count": _barrier_count,
}

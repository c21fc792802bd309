"""LLVM for the operations of `runtime.machine` that read the same on every target."""

from typing import Any

from llvmlite import ir

WORD = ir.IntType(64)


def pointer(builder: Any, base: Any, word: Any) -> Any:
    return builder.gep(builder.inttoptr(base, WORD.as_pointer()), [word])


def add(builder: Any, base: Any, word: Any, value: Any) -> Any:
    return builder.atomic_rmw("add", pointer(builder, base, word), value, "monotonic")


def maximum(builder: Any, base: Any, word: Any, value: Any) -> Any:
    return builder.atomic_rmw("max", pointer(builder, base, word), value, "monotonic")


def compare_and_swap(builder: Any, base: Any, word: Any, expected: Any, value: Any) -> Any:
    outcome = builder.cmpxchg(
        pointer(builder, base, word), expected, value, "monotonic", "monotonic"
    )
    return builder.extract_value(outcome, 0)


SHARED_OPERATIONS = {"add": add, "maximum": maximum, "compare_and_swap": compare_and_swap}

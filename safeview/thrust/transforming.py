"""`transform`, and the checked kernels that call a user's function for other algorithms."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numba.core import types

from ..launch.for_each import result_type
from ..policies import Policy, par
from .execution import Execution, algorithm
from .operands import Array, Operand, scratch

# Results that are only reduced or counted are held this many at a time.
SCRATCH_ELEMENTS = 1 << 24

# Device code that takes a position in the input.
AtPosition = Callable[[Any], Any]


@algorithm
def transform(source: Any, *rest: Any, policy: Policy = par) -> None:
    """`transform(source, out, function)` or `transform(source, other, out, function)`.

    Stores `function(source[i])`, or `function(source[i], other[i])`, in `out[i]`. If the elements
    of `out` are vectors, the function returns a tuple.
    """
    __tracebackhide__ = True
    run = Execution("transform", policy)
    inputs, out, function = declare(run, source, rest)
    run.callback("function", function)
    with run:
        readers = [run.apart(each, out, may_coincide=True).reader() for each in inputs]
        store(run, applied(function, readers), out)


def declare(run: Execution, source: Any, rest: Sequence[Any]) -> tuple[list[Operand], Array, Any]:
    """The inputs, the output and the function of a transform."""
    if len(rest) not in (2, 3):
        raise TypeError(
            f"{run.title} takes (source, out, function) or (source, other, out, function), "
            f"but is given {1 + len(rest)} arguments; policy is a keyword"
        )
    *others, out, function = rest
    first = run.input("source", source)
    inputs = [first, *(run.input("other", other, like=first) for other in others)]
    out = run.output("out", out, len(first))
    if len(out.shape) > 2:
        run.refuse("out", f"must hold numbers or vectors, but has shape {out.shape}")
    return inputs, out, function


def applied(function: Any, readers: Sequence[AtPosition]) -> AtPosition:
    first, last = readers[0], readers[-1]
    if len(readers) == 1:
        return lambda i: function(first(i))
    return lambda i: function(first(i), last(i))


def store(run: Execution, value_at: AtPosition, out: Array, begin: int = 0) -> None:
    """Fills `out` with the values from position `begin` on. A fault gives that position."""
    target = out.viewer()

    def store_value(i: int) -> None:
        target[i - begin] = value_at(i)

    def store_vector(i: int) -> None:
        items, element = value_at(i), target[i - begin]
        if len(items) != len(element):
            raise ValueError("the function's result is not as long as an element of 'out'")
        for k in range(len(items)):
            element[k] = items[k]

    run.for_each(range(begin, begin + len(out)), store_vector if out.shape[1:] else store_value)


def dtype_of(run: Execution, value_at: AtPosition) -> np.dtype[Any]:
    found = types.unliteral(result_type(run.named(lambda i: value_at(i))))
    if not isinstance(found, types.Number | types.Boolean):
        run.refuse("function", f"must return a number, not {found}", TypeError)
    return np.dtype(found.name)


def in_parts(
    run: Execution, value_at: AtPosition, length: int, dtype: Any
) -> Iterator[tuple[int, Any]]:
    """Positions, each with an array of the values from there on, which the next one overwrites."""
    values = scratch((min(length, SCRATCH_ELEMENTS),), dtype, run.on_device)
    for begin in range(0, length, SCRATCH_ELEMENTS):
        part = values.head(min(length - begin, SCRATCH_ELEMENTS))
        store(run, value_at, part, begin)
        yield begin, part.array()

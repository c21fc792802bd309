"""What a proof assumes of a launch: as plain data, and as a function that tests a launch."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from . import sketch
from .sketch import Input

# A polynomial. Each term has a coefficient, and then the positions of the symbols to multiply.
Terms = tuple[tuple[int, ...], ...]


class Facts(NamedTuple):
    """What the host knows of a launch. An `Input` names one of these."""

    # The grid's x, y and z, then the block's, and then the bytes of dynamic shared memory.
    shape: Sequence[int]
    # The words of a `for_each`'s index space.
    space: Sequence[int]
    # These two have an item for each of the launch's values: the value, and its shape as an array.
    values: Sequence[Any]
    extents: Sequence[Sequence[int]]
    # Whether the arrays at two positions may share memory, or two elements of one do.
    overlap: Callable[[int, int], bool] = lambda one, other: True


_INPUTS = {
    sketch.GRID: "shape[{}]",
    sketch.BLOCK: "shape[3 + {}]",
    sketch.SHARED_BYTES: "shape[6]",
    sketch.SPACE: "space[{}]",
    # NumPy's integers would overflow.
    sketch.NUMBER: "int(values[{}])",
    sketch.FLAG: "int(bool(values[{}]))",
    sketch.EXTENT: "extents[{}][{}]",
    sketch.OVERLAP: "int(overlap({}, {}))",
}
# Each is defined for all operands, since it is worked out before any condition is tested.
_FUNCTIONS = {
    "floordiv": "({}) // ({} or 1)",
    "min": "min({}, {})",
    "max": "max({}, {})",
    "and": "({}) & ({})",
    "or": "({}) | ({})",
    "xor": "({}) ^ ({})",
    "power of two": "1 << ({} & 63)",
    "power of two within": "1 << max({}, 0).bit_length() >> 1",
}


class Symbol(NamedTuple):
    """An input, or else a function of polynomials over the symbols before it."""

    input: Input | None
    function: str = ""
    operands: tuple[Terms, ...] = ()


class Conditions(NamedTuple):
    symbols: tuple[Symbol, ...] = ()
    # None of these may be negative.
    inequalities: tuple[Terms, ...] = ()

    def compiled(self) -> Callable[..., bool]:
        """The function takes the fields of `Facts`. It runs at a launch, so it must be quick."""
        lines = [f"def holds({', '.join(Facts._fields)}):"]
        lines += [f"s{at} = {_expression(each)}" for at, each in enumerate(self.symbols)]
        lines.append(f"return {' and '.join(map(_inequality, self.inequalities)) or True}")
        namespace: dict[str, Any] = {}
        exec("\n    ".join(lines), namespace)
        return namespace["holds"]


def read(wanted: Input, facts: Facts) -> int:
    return _reader(wanted)(*facts)


def apply(function: str, *operands: int) -> int:
    return _function(function)(*operands)


@functools.cache
def _reader(wanted: Input) -> Callable[..., int]:
    return eval(f"lambda {', '.join(Facts._fields)}: {_expression(Symbol(wanted))}")


@functools.cache
def _function(name: str) -> Callable[..., int]:
    return eval(f"lambda x, y=0: {_FUNCTIONS[name].format('x', 'y')}")


def _expression(symbol: Symbol) -> str:
    """Conditions may come from a file, so only their integers ever become code."""
    if symbol.input is not None:
        source, position, detail = symbol.input
        return _INPUTS[source].format(int(position), int(detail))
    return _FUNCTIONS[symbol.function].format(*(f"({_sum(each)})" for each in symbol.operands))


def _inequality(terms: Terms) -> str:
    negated = ((-c, *symbols) for c, *symbols in terms if c < 0)
    return f"{_sum(term for term in terms if term[0] > 0)} >= {_sum(negated)}"


def _sum(terms: Iterable[tuple[int, ...]]) -> str:
    products = (
        "*".join([f"{c:d}"] * (c != 1 or not symbols) + [f"s{at:d}" for at in symbols])
        for c, *symbols in terms
    )
    return " + ".join(products) or "0"

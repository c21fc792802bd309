"""Tests the affine indices of all turns of a loop at once."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from numba.core import cgutils, types

from ...instrument.loops import LoopAccess, Term
from .callees import WORD

# With a count and a stride below this, their product cannot wrap round and hide a bad index.
_LIMIT = 1 << 31


class Turns(NamedTuple):
    """The counter's values, as words."""

    first: Any
    step: Any
    number: Any


class AffineTest:
    """`load` gives the type and value of a variable from outside the loop."""

    def __init__(
        self, context: Any, builder: Any, turns: Turns, load: Callable[[Any], tuple[Any, Any]]
    ) -> None:
        self._context, self._builder, self._turns, self._load = context, builder, turns, load

    def passes(self, accesses: Iterable[LoopAccess]) -> Any:
        """If so, each affine index stays in bounds, and each other one has an axis to be in."""
        context, builder = self._context, self._builder
        later_turns = builder.sub(self._turns.number, WORD(1))
        tests = [builder.icmp_unsigned("<", later_turns, WORD(_LIMIT))]
        for access in accesses:
            array_type, value = self._load(access.array)
            array = context.make_array(array_type)(context, builder, value)
            shape = cgutils.unpack_tuple(builder, array.shape, array_type.ndim)
            for term, extent in zip(access.terms, shape, strict=False):
                start, stride = self._evaluate(term or Term("constant", (0,)))
                tests.append(builder.icmp_unsigned("<", start, extent))
                if term and term.varies:
                    last = builder.add(start, builder.mul(stride, later_turns))
                    shifted = builder.add(stride, WORD(_LIMIT))
                    tests.append(builder.icmp_unsigned("<", shifted, WORD(2 * _LIMIT)))
                    tests.append(builder.icmp_unsigned("<", last, extent))
        return functools.reduce(builder.and_, tests)

    def _evaluate(self, term: Term) -> tuple[Any, Any]:
        """The value on the first turn, and what each turn adds, modulo 2**64."""
        builder = self._builder
        if term.op == "counter":
            return self._turns.first, self._turns.step
        if term.op == "constant":
            return WORD(term.operands[0]), WORD(0)
        if term.op == "invariant":
            found, value = self._load(term.operands[0])
            return self._context.cast(builder, value, found, types.int64), WORD(0)
        (a, da), (b, db) = map(self._evaluate, term.operands)
        if term.op == "mul":  # One of the strides is 0.
            return builder.mul(a, b), builder.add(builder.mul(a, db), builder.mul(da, b))
        combine = getattr(builder, term.op)
        return combine(a, b), combine(da, db)

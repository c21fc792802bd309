"""Numba's operators and built-in functions on integers.

The compilers differ in how they mix types, so only the forms on which they agree get a meaning.
"""

import functools
import operator
from collections.abc import Sequence
from types import ModuleType

from ....prover.sketch import Operand, Sketcher
from ..nodes import NumbaType, Signature
from .values import Value, Values

_NAMES = {"add": "add", "sub": "sub", "mul": "mul", "floordiv": "floordiv", "mod": "mod"}
_NAMES |= {"lshift": "shl", "rshift": "shr", "and_": "and", "or_": "or", "xor": "xor"}
_BINARY = {
    getattr(operator, each): op
    for name, op in _NAMES.items()
    for each in (name, f"i{name}".rstrip("_"))
}
# The test, whether its operands change places, and whether its result is negated.
_COMPARISONS = {
    operator.lt: ("lt", False, False),
    operator.gt: ("lt", True, False),
    operator.le: ("lt", True, True),
    operator.ge: ("lt", False, True),
    operator.eq: ("eq", False, False),
    operator.ne: ("eq", False, True),
}


class Arithmetic:
    """Each method returns None if the result is unknown."""

    def __init__(self, sketcher: Sketcher, types: ModuleType, values: Values) -> None:
        self._new, self._types, self._values = sketcher.new, types, values

    def apply(
        self, function: object, operands: Sequence[Value], signature: Signature, result: NumbaType
    ) -> Value | None:
        """`result` is the type of the variable that is assigned."""
        types = self._types
        if not all(isinstance(each.type, types.Integer | types.Boolean) for each in operands):
            return None
        result = types.unliteral(result)
        if function in (bool, operator.truth, operator.not_) and len(operands) == 1:
            flag = self._values.converted(operands[0], types.boolean).parts
            return Value(
                types.boolean, self._new("not", flag) if function is operator.not_ else flag
            )
        if not operands or types.unliteral(signature.return_type) != result:
            return None
        if function in _COMPARISONS and len(signature.args) == 2:
            return self._compare(function, operands, *map(types.unliteral, signature.args))
        if isinstance(result, types.Boolean):
            found = self._logic(_BINARY.get(function), operands)
        elif isinstance(result, types.Integer):
            found = self._integer(function, operands, signature, result)
        else:
            return None
        return None if found is None else Value(result, found)

    def _compare(
        self, function: object, operands: Sequence[Value], common: NumbaType, other: NumbaType
    ) -> Value | None:
        if common != other or not all(map(self._values.is_integer, operands)):
            return None
        if not isinstance(common, self._types.Integer):
            return None
        # numba-cuda-mlir takes the sign from the operands, and numba-cuda from the signature.
        all_widen = common.signed and all(e.type.bitwidth < common.bitwidth for e in operands)
        if common.signed != any(each.type.signed for each in operands) and not all_widen:
            return None
        op, swaps, negates = _COMPARISONS[function]  # type: ignore[index]
        sides = [self._values.converted(each, common).parts for each in operands]
        flag = self._step(op, common, *sides[:: -1 if swaps else 1])
        return Value(self._types.boolean, self._new("not", flag) if negates else flag)

    def _logic(self, op: str | None, operands: Sequence[Value]) -> Operand | None:
        flags, new = [each.parts for each in operands], self._new
        if op not in ("and", "or") or any(map(self._values.is_integer, operands)):
            return None
        if op == "and":
            return new("both", *flags)
        return new("not", new("both", *(new("not", each) for each in flags)))

    def _integer(
        self, function: object, operands: Sequence[Value], signature: Signature, result: NumbaType
    ) -> Operand | None:
        step, converted = self._step, self._values.converted
        x, *others = numbers = [converted(each, result).parts for each in operands]
        if function in (min, max) and others:
            return functools.reduce(functools.partial(step, function.__name__, result), numbers)
        if function is int and not others:
            return x
        # The compilers widen the operands of a shift or a mask straight to the result's type.
        is_bitwise = _BINARY.get(function) in ("shl", "shr", "and", "or", "xor")
        for wanted, (found, _) in zip(signature.args, operands, strict=False):
            is_own = is_bitwise and self._types.unliteral(wanted) == self._types.unliteral(found)
            if getattr(wanted, "bitwidth", None) != result.bitwidth and not is_own:
                return None
        if function in _BINARY:
            return step(_BINARY[function], result, x, *others)
        if function in (operator.pow, operator.ipow) and others == [2]:
            return step("mul", result, x, x)
        if others or self._types.unliteral(operands[0].type) != result:
            return None
        if function in (operator.neg, operator.invert):
            return step("sub", result, -(function is operator.invert), x)
        if function is abs and result.signed:
            return self._new("select", step("lt", result, x, 0), step("sub", result, 0, x), x)
        return x if function in (abs, operator.pos) else None

    def _step(self, op: str, found: NumbaType, *operands: Operand) -> Operand:
        return self._new(op, *operands, bits=found.bitwidth, signed=found.signed)

"""The integer and predicate instructions of PTX, as steps of a sketch."""

import re
from collections.abc import Callable

from ....prover.sketch import Operand as Term
from ....prover.sketch import Sketcher
from ....ptx.flow import Body
from ....ptx.syntax import Group, Instruction, Name, Number, Operand, bits_of, is_type

_INTEGER = re.compile(r"[bsu](8|16|32|64)")
_LITERAL = re.compile(r"-?(0[xX][0-9a-fA-F]+|[1-9][0-9]*|0)")
_SAME_NAME = ("add", "sub", "and", "or", "xor", "min", "max", "div", "rem")
# The test, whether its operands change places, and whether its result is negated.
_COMPARISONS = {
    "eq": ("eq", False, False),
    "ne": ("eq", False, True),
    **dict.fromkeys(("lt", "lo"), ("lt", False, False)),
    **dict.fromkeys(("gt", "hi"), ("lt", True, False)),
    **dict.fromkeys(("le", "ls"), ("lt", True, True)),
    **dict.fromkeys(("ge", "hs"), ("lt", False, True)),
}


def type_of(instruction: Instruction) -> str | None:
    """The type of its result, if all its types are integers."""
    kinds = [word for word in instruction.modifiers if is_type(word)]
    return kinds[0] if kinds and all(map(_INTEGER.fullmatch, kinds)) else None


def items_of(operand: Operand) -> tuple[Operand, ...]:
    return operand.items if isinstance(operand, Group) else (operand,)


class Arithmetic:
    """`named` gives the value of a name that is no register, and `window` that of a space."""

    def __init__(
        self,
        sketcher: Sketcher,
        body: Body,
        named: Callable[[str], Term | None],
        window: Callable[[str], Term],
    ) -> None:
        self._new, self._registers = sketcher.new, body.registers
        self._named, self._window = named, window

    def integer(self, operand: Operand) -> Term:
        if isinstance(operand, Number) and _LITERAL.fullmatch(text := operand.text.rstrip("uU")):
            return int(text, 0)
        if not isinstance(operand, Name):
            return self._new("unknown")
        value = operand.text if operand.text in self._registers else self._named(operand.text)
        if value is None:
            return self._new("unknown")
        return self._new("add", value, operand.offset) if operand.offset else value

    def flag(self, operand: Operand | None) -> Term:
        if isinstance(operand, Name) and operand.text in self._registers:
            return self._new("not", operand.text) if operand.is_negated else operand.text
        number = self.integer(operand) if isinstance(operand, Number) else None
        return number & 1 if isinstance(number, int) else self._new("unknown", bits=1)

    def extended(self, value: Term, kind: str, register: Name) -> Term:
        """A value of this type, as it arrives in a register that may be wider."""
        is_wider = bits_of(self._registers.get(register.text, kind)) > bits_of(kind)
        return self._step("extend", kind, value) if is_wider else value

    def unknown(self, register: str, instruction: Instruction) -> Term:
        bits = min(bits_of(self._registers[register]), 64)
        kind = type_of(instruction)
        if instruction.opcode == "ld" and kind and bits_of(kind) < bits:
            return self._step("unknown", kind)
        return self._new("unknown", bits=bits)

    def results(self, instruction: Instruction) -> dict[str, Term]:
        """The value of each register that it sets, as far as those are known."""
        opcode, words = instruction.opcode, instruction.modifiers
        if not instruction.operands or {"sat", "cc", "relu", "pack"}.intersection(words):
            return {}
        target, *operands = instruction.operands
        if opcode == "setp" and (kind := type_of(instruction)):
            return self._compare(words, kind, items_of(target), operands)
        if not isinstance(target, Name) or target.text not in self._registers:
            return {}
        result = None
        if words == ("pred",):
            result = self._logic(opcode, list(map(self.flag, operands)))
        elif opcode == "selp" and type_of(instruction):
            result = self._new("select", self.flag(operands[2]), *map(self.integer, operands[:2]))
        elif opcode == "cvta" and "::" not in instruction.form:
            change = ("sub" if "to" in words else "add", self.integer(operands[0]))
            result = self._new(*change, self._window(words[-2]))
        elif opcode == "cvt" and (kind := type_of(instruction)) and len(words) == 2:
            source = self.integer(operands[0])
            is_wider = bits_of(kind) > bits_of(words[1])
            source = self._step("extend", words[1], source) if is_wider else source
            result = self.extended(source, kind, target)
        elif opcode not in ("ld", "st") and (kind := type_of(instruction)):
            result = self._compute(opcode, words[:-1], kind, list(map(self.integer, operands)))
        return {} if result is None else {target.text: result}

    def _compute(
        self, opcode: str, words: tuple[str, ...], kind: str, x: list[Term]
    ) -> Term | None:
        new, step = self._new, self._step
        if opcode in ("mul", "mad"):
            product = self._product(words, kind, x[0], x[1])
            return product if product is None or opcode == "mul" else new("add", product, x[2])
        if words:
            return None
        if opcode in _SAME_NAME and len(x) == 2:
            return step(opcode, kind, *x)
        if opcode in ("shl", "shr"):
            return step(opcode, kind, x[0], step("extend", "u32", x[1]))
        if opcode in ("neg", "not"):
            return new("sub", -(opcode == "not"), x[0])
        if opcode == "abs":
            return new("select", step("lt", kind, x[0], 0), new("sub", 0, x[0]), x[0])
        if opcode in ("bfe", "bfi") and kind[0] != "s":
            return self._field(opcode, kind, x)
        return x[0] if opcode == "mov" else None

    def _product(self, words: tuple[str, ...], kind: str, x: Term, y: Term) -> Term | None:
        if words == ("lo",):
            return self._new("mul", x, y)
        if words not in (("wide",), ("hi",)) or bits_of(kind) > 32:
            return None
        whole = self._new("mul", self._step("extend", kind, x), self._step("extend", kind, y))
        return (
            whole if words == ("wide",) else self._step("shr", f"{kind[0]}64", whole, bits_of(kind))
        )

    def _field(self, opcode: str, kind: str, x: list[Term]) -> Term | None:
        *values, start, length = x
        if not (isinstance(start, int) and isinstance(length, int)):
            return None
        if not (start >= 0 and 0 < length < bits_of(kind) - start):
            return None
        mask, step = (1 << length) - 1, self._step
        if opcode == "bfe":
            return step("and", kind, step("shr", kind, values[0], start), mask)
        rest = step("sub", kind, values[1], step("and", kind, values[1], mask << start))
        return step("add", kind, rest, step("shl", kind, step("and", kind, values[0], mask), start))

    def _compare(
        self, words: tuple[str, ...], kind: str, targets: tuple[Operand, ...], x: list[Operand]
    ) -> dict[str, Term]:
        if words[0] not in _COMPARISONS or not isinstance(target := targets[0], Name):
            return {}
        op, swaps, negates = _COMPARISONS[words[0]]
        flag: Term | None = self._step(op, kind, *map(self.integer, x[1::-1] if swaps else x[:2]))
        flag = self._logic("not" if negates else "mov", [flag or 0])
        if len(x) == 3:
            flag = self._logic(words[1], [flag or 0, self.flag(x[2])])
        return {target.text: flag} if flag and target.text in self._registers else {}

    def _logic(self, opcode: str, flags: list[Term]) -> Term | None:
        new = self._new
        if opcode == "xor" and isinstance(flags[1], int):
            opcode, flags = "not" if flags[1] else "mov", flags[:1]
        if opcode == "or":
            return new("not", new("both", *(new("not", each) for each in flags)))
        if opcode in ("and", "not", "mov"):
            return new({"and": "both", "not": "not", "mov": "copy"}[opcode], *flags)
        return None

    def _step(self, op: str, kind: str, *operands: Term) -> Term:
        return self._new(op, *operands, bits=bits_of(kind), signed=kind[0] == "s")

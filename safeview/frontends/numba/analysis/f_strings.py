"""Turns the f-string of an `assert` or a `raise` into a format string and its values.

No CUDA compiler can build a string, and Numba does not even read a format such as `{x:.3f}`.
"""

import dis
from collections.abc import Callable, Iterator
from types import CodeType, ModuleType
from typing import Any

from ....core.wording import with_doubled_braces
from ..nodes import FunctionIr, Var, op_of

# The first argument of an exception starts with this if the others are the values of its fields.
MARK = "\0"
_HAS_SPEC = 4
_FIELD, _STRING, _NOTHING = (dis.opmap[each] for each in ("BUILD_LIST", "BUILD_SET", "NOP"))


def as_containers(code: CodeType) -> CodeType:
    """Each field becomes a list of its value and any format, and the whole string a set.

    These instructions take as many items from the stack as the old ones, so nothing else moves.
    """
    data = bytearray(code.co_code)
    for each in _in_raises(code):
        has_spec = each.opname == "FORMAT_WITH_SPEC" or (each.arg or 0) & _HAS_SPEC
        new = {
            "BUILD_STRING": (_STRING, data[each.offset + 1]),
            "CONVERT_VALUE": (_NOTHING, 0),
            "FORMAT_SIMPLE": (_FIELD, 1),
            **dict.fromkeys(("FORMAT_VALUE", "FORMAT_WITH_SPEC"), (_FIELD, 2 if has_spec else 1)),
        }.get(each.opname)
        if new:
            data[each.offset : each.offset + 2] = new
    constants = [as_containers(c) if isinstance(c, CodeType) else c for c in code.co_consts]
    if data == code.co_code and all(a is b for a, b in zip(constants, code.co_consts, strict=True)):
        return code
    return code.replace(co_code=bytes(data), co_consts=tuple(constants))


def spread(
    ir: ModuleType, func_ir: FunctionIr, definition: Callable[[FunctionIr, Var], Any]
) -> None:
    """Gives each exception that has such containers a format string and plain values instead."""
    emptied: set[int] = set()

    def text_of(variable: Var, values: list[Var]) -> str:
        found = definition(func_ir, variable)
        if isinstance(found, ir.Const):
            return with_doubled_braces(str(found.value))
        if op_of(found) not in ("build_list", "build_set"):
            values.append(variable)
            return "{}"
        emptied.add(id(found))
        if found.op == "build_set":
            return "".join(text_of(item, values) for item in found.items)
        value, *spec = found.items
        inner = text_of(value, values)
        # A format with fields of its own is dropped.
        form = "".join(text_of(each, []) for each in spec)
        return f"{{:{form}}}" if inner == "{}" and "{" not in form else inner

    for block in func_ir.blocks.values():
        last = block.body[-1]
        is_raise = isinstance(last, ir.Raise) and last.exception is not None
        call: Any = definition(func_ir, last.exception) if is_raise else None
        if op_of(call) == "call":
            values, known = list[Var](), len(emptied)
            text = ": ".join(text_of(each, values) for each in call.args)
            if len(emptied) > known:
                variable = block.scope.redefine("$format", last.loc)
                block.body.insert(0, ir.Assign(ir.Const(MARK + text, last.loc), variable, last.loc))
                call.args = [variable, *values]
    for block in func_ir.blocks.values() if emptied else ():
        for statement in block.find_insts(ir.Assign):
            if id(statement.value) in emptied:
                statement.value = ir.Const(None, statement.loc)


def _in_raises(code: CodeType) -> Iterator[dis.Instruction]:
    """The instructions that make the exception of each `assert` and `raise`."""
    since: list[dis.Instruction] = []
    is_assert = False
    for each in dis.get_instructions(code):
        is_common = each.opname == "LOAD_COMMON_CONSTANT" and each.argrepr == "AssertionError"
        if is_common or each.opname == "LOAD_ASSERTION_ERROR":
            since, is_assert = [], True
        elif each.opname == "RAISE_VARARGS":
            yield from (other for other in since if is_assert or _start(other) >= _start(each))
            since, is_assert = [], False
        else:
            since.append(each)


def _start(instruction: dis.Instruction) -> tuple[int, int]:
    found = instruction.positions or dis.Positions()
    return found.lineno or 0, found.col_offset or 0

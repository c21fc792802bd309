"""How the access that a frame is making was written. It asks the IR, as the compilers do."""

import functools
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

from numba.core import compiler, interpreter, ir
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from ...instrument.columns import columns_of, keeping_columns
from ...instrument.source import SourceMap

_VIEWS = ("T", "flat", "real", "imag", "ravel", "reshape", "transpose", "view")


class Subscript(NamedTuple):
    array: str
    literals: tuple[bool, ...]
    # As `a[i]` is in `a[i][j] = x`.
    is_written_through: bool


def columns_at(code: CodeType, offset: int) -> tuple[int, int | None] | None:
    return columns_of(_positions(code)[offset // 2])


def subscript_in(frame: FrameType, items: int, is_method: bool) -> Subscript:
    return _subscript(frame.f_code, frame.f_lasti, items, is_method)


@functools.cache
def _subscript(code: CodeType, offset: int, items: int, is_method: bool) -> Subscript:
    position = _positions(code)[offset // 2]
    func_ir, source = _translate(code)
    for block in func_ir.blocks.values() if func_ir else ():
        for statement in reversed(block.body):
            if getattr(statement.loc, "position", None) != position:
                continue
            array, index = _operands(statement, is_method)
            if array is not None:
                literals = source.literal_items(func_ir, index, items) if index else [True] * items
                return Subscript(
                    source.spelling(func_ir, array, lambda lookup: lookup.attr in _VIEWS),
                    tuple(literals),
                    statement.target.name in source.only_written_through(func_ir),
                )
    return Subscript("<array>", (False,) * items, False)


def _operands(statement: Any, is_method: bool) -> tuple[Any, Any]:
    if isinstance(statement, ir.SetItem):
        return statement.target, statement.index
    value: Any = statement.value if isinstance(statement, ir.Assign) else None
    op = value.op if isinstance(value, ir.Expr) else None
    if op in ("getitem", "getiter", "exhaust_iter"):
        return value.value, value.index if op == "getitem" else None
    if op == "call":
        operands = [value.func] * is_method + list(value.args) + [None, None]
        return operands[0], operands[1]
    return None, None


@functools.cache
def _positions(code: CodeType) -> list[tuple[int | None, ...]]:
    return list(code.co_positions())


@functools.cache
def _translate(code: CodeType) -> tuple[Any, SourceMap]:
    source = SourceMap(ir)
    source.codes.append(code)
    function = FunctionType(code, {}, closure=tuple(CellType(0) for _ in code.co_freevars))
    try:
        with global_compiler_lock, keeping_columns(interpreter.Interpreter):
            func_ir = compiler.run_frontend(function)
    except (NumbaError, UnsupportedBytecodeError):
        return None, source  # The simulator runs any Python, which is checked all the same.
    for block in func_ir.blocks.values():
        for statement in block.find_insts(ir.Assign):
            is_capture = isinstance(statement.value, ir.Global | ir.FreeVar)
            if is_capture and statement.target.is_temp:
                source.captured[statement.target.name] = statement.value.name
    return func_ir, source

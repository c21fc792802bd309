"""Finds the loops that can run ahead of their guards, because they change no memory."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..nodes import Expr, Statement, Var
from .accesses import AccessFinder, is_ufunc

# A larger loop has enough work to hide its guards, and its copy would double the compile time.
MOST_ACCESSES = 32

_PURE_FUNCTIONS = {*vars(math), "abs", "bool", "float", "int", "len", "max", "min", "round"}
_PURE_EXPRESSIONS = {
    *("binop", "build_tuple", "cast", "exhaust_iter", "getattr", "getitem", "inplace_binop"),
    *("iternext", "null", "pair_first", "pair_second", "static_getitem", "unary", "undef"),
}


class CountedLoop(NamedTuple):
    header: int
    body: frozenset[int]
    iterator: Var


def is_pure(
    finder: AccessFinder, statement: Statement, of_helper: Callable[[Expr], bool | None]
) -> bool:
    """`of_helper` answers for a call to a checked helper, and gives None for any other call."""
    ir = finder.ir
    if not isinstance(statement, ir.Assign):
        return not isinstance(statement, ir.SetItem | ir.StaticSetItem | ir.SetAttr | ir.Print)
    value = statement.value
    if not isinstance(value, ir.Expr):
        return True
    if finder.unchecked(statement) or finder.elementwise(statement):
        return False
    if value.op != "call":
        return value.op in _PURE_EXPRESSIONS
    if (known := of_helper(value)) is not None:
        return known
    callee, (name, operands) = finder.type_of(value.func), finder.library_call(statement)
    module = getattr(getattr(callee, "typing_key", None), "__module__", None) or ""
    is_arithmetic = name in _PURE_FUNCTIONS or is_ufunc(name) or module.endswith("libdevice")
    if is_arithmetic or isinstance(callee, finder.types.NumberClass):
        return name == "len" or not any(map(finder.holds_memory, operands))
    return False


def find_pure_loops(
    finder: AccessFinder, of_helper: Callable[[Expr], bool | None]
) -> Iterator[CountedLoop]:
    """The innermost loops over a `range` that can run on past a bad index, and be run again."""
    func_ir, loops = finder.func_ir, finder.cfg.loops()
    for loop in loops.values():
        steps = list(func_ir.blocks[loop.header].find_exprs("iternext"))
        if len(steps) != 1 or len(loop.body & loops.keys()) > 1:
            continue
        if not isinstance(finder.type_of(steps[0].value), finder.types.RangeIteratorType):
            continue
        statements = [s for label in loop.body for s in func_ir.blocks[label].body]
        count = sum(not a.whole for s in statements for a in finder.accesses(s))
        if 0 < count <= MOST_ACCESSES and all(is_pure(finder, s, of_helper) for s in statements):
            yield CountedLoop(loop.header, frozenset(loop.body), steps[0].value)

"""Moves reads together, so that an optional check can look at them once all are under way.

A check that branches on each value as it is read makes every load wait for the one before.
"""

import operator
from collections.abc import Callable, Iterator

from ..nodes import IrBlock, Statement, op_of
from .accesses import AccessFinder
from .loops import is_pure

# Each value of a batch takes a register.
MOST_READS = 16
# These cannot raise, so it does not show if they come earlier.
_HARMLESS = ("build_tuple", "cast", "getattr", "getitem", "static_getitem", "unary")
_HARMLESS_OPERATORS = (operator.add, operator.sub, operator.mul, operator.lshift, operator.rshift)

Batch = list[Statement]


def batch_reads(
    finder: AccessFinder, block: IrBlock, has_guard: Callable[[Statement], bool]
) -> list[Batch]:
    """Reorders the block. Nothing uses the result of a read before the last read of its batch.

    No statement passes one that has a guard or a side effect.
    """
    body: list[Statement] = []
    batches = []
    for run in _runs(finder, block, has_guard):
        while run:
            first, reads, run = _split(finder, run)
            body += first
            batches += [reads] * (len(reads) > 1)
    block.body = body
    return batches


def _runs(
    finder: AccessFinder, block: IrBlock, has_guard: Callable[[Statement], bool]
) -> Iterator[list[Statement]]:
    run: list[Statement] = []
    for statement in block.body:
        is_plain = isinstance(statement, finder.ir.Assign | finder.ir.Del)
        is_free = is_plain and is_pure(finder, statement, lambda call: None)
        if is_free and not has_guard(statement):
            run.append(statement)
        else:
            yield from (run, [statement])
            run = []
    yield run


def _split(
    finder: AccessFinder, run: list[Statement]
) -> tuple[list[Statement], Batch, list[Statement]]:
    """Returns the statements that can come now, the reads among them, and the rest."""
    now: list[Statement] = []
    reads: Batch = []
    later: list[Statement] = []
    # The variables that get their values later, and those that must keep them until then.
    awaited, needed = set[str](), set[str]()
    for statement in run:
        used = {each.name for each in statement.list_vars()}
        if isinstance(statement, finder.ir.Del):
            used = changed = {statement.value}
        else:
            changed = {statement.target.name} if isinstance(statement, finder.ir.Assign) else set()
        is_ready = not (used & awaited or changed & needed) and _is_harmless(finder, statement)
        if reads and not (is_ready and len(reads) < MOST_READS):
            later.append(statement)
        elif _is_read(finder, statement):
            now.append(statement)
            reads.append(statement)
        else:
            now.append(statement)
            continue
        awaited |= changed
        needed |= used
    return now, reads, later


def _is_read(finder: AccessFinder, statement: Statement) -> bool:
    is_subscript = op_of(finder.expression(statement)) in ("getitem", "static_getitem")
    return (
        is_subscript and bool(finder.accesses(statement)) and not finder.is_array(statement.target)
    )


def _is_harmless(finder: AccessFinder, statement: Statement) -> bool:
    if (expression := finder.expression(statement)) is None:
        return True
    if any(access.whole for access in finder.accesses(statement)):
        return False
    if expression.op == "call":
        return isinstance(finder.type_of(expression.func), finder.types.NumberClass)
    return (
        expression.fn in _HARMLESS_OPERATORS
        if expression.op == "binop"
        else expression.op in _HARMLESS
    )

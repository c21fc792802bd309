"""Finds out what a function's plain writes can reach. Memory that none reaches cannot race."""

from collections.abc import Callable, Iterable

from ....abi import intrinsics
from ..analysis.flows import find_sources
from ..analysis.touches import TouchFinder
from ..nodes import Expr, Statement, Var
from .emitter import Emitter
from .program import Unit
from .survey import Survey

# Used like the position of an argument, for any shared array.
SHARED = -1


class Writes:
    def __init__(self, lowering: Emitter, survey: Survey, touch_finder: TouchFinder) -> None:
        self._lowering, self._survey, self._touch_finder = lowering, survey, touch_finder
        unit, statements = lowering.unit, lowering.statements
        self._slots = range(len(unit.args), len(unit.args) + len(lowering.program.slot_types))
        self._sources = find_sources(lowering.finder, statements, self._hidden_sources)
        helpers = filter(None, map(self._helper, statements))
        is_recursive = any(helper.twin is unit.twin for helper in helpers)
        self._has_caller = unit.twin is not lowering.program.root or is_recursive
        self._shared = {SHARED, *range(len(unit.args) if self._has_caller else 0)}
        # The positions of the arguments and slots, and SHARED.
        self.reached = frozenset[int]().union(*map(self._reached_by, statements))

    def may_be_shared(self, array: Var) -> bool:
        return self._lowering.program.target.has_blocks and bool(
            self._sources[array.name] & self._shared
        )

    def may_reach_shared_after(self, barrier: Statement | None) -> bool:
        """Whether a thread may write shared memory between this barrier and the block's next.

        None stands for the start of the function.
        """
        return self._follows(barrier, lambda each: bool(self._reached_by(each) & self._shared))

    def may_share_after(self, barrier: Statement | None) -> bool:
        """Likewise, whether it may touch shared memory that is not proved to be its own."""
        own = self._lowering.unit.own

        def may_share(statement: Statement) -> bool:
            touches = () if id(statement) in own else self._touch_finder.touches(statement)
            return bool(self._helper(statement)) or any(
                self.may_be_shared(t.array) for t in touches
            )

        return self._follows(barrier, may_share)

    def _follows(self, barrier: Statement | None, test: Callable[[Statement], bool]) -> bool:
        """Whether a statement that passes the test may come before the next barrier."""
        lowering, seen = self._lowering, set[int]()
        bodies = (block.body for block in lowering.blocks.values())
        pending = [body[at + 1 :] for body in bodies for at, s in enumerate(body) if s is barrier]
        pending = pending or [lowering.blocks[min(lowering.blocks)].body]
        while pending:
            for statement in (body := pending.pop()):
                if self._survey.barrier_scope(statement) == intrinsics.BLOCK:
                    break
                if test(statement):
                    return True
            else:
                if self._has_caller and isinstance(body[-1], lowering.ir.Return):
                    return True
                labels = set(body[-1].get_targets()) - seen
                pending += [lowering.blocks[label].body for label in labels]
                seen |= labels
        return False

    def _reached_by(self, statement: Statement) -> set[int]:
        touches = self._touch_finder.touches(statement)
        arrays, reached = [touch.array for touch in touches if touch.access == "write"], set()
        if helper := self._helper(statement):
            own = len(helper.args)
            positions = range(own) if helper is self._lowering.unit else helper.written
            arrays += _operands(statement.value, own, [at for at in positions if 0 <= at < own])
            reached = {self._slots[at - own] for at in positions if at >= own}
            if SHARED in positions or helper is self._lowering.unit:
                reached.add(SHARED)
        return reached.union(*(self._sources[array.name] for array in arrays))

    def _hidden_sources(self, statement: Statement) -> Iterable[int]:
        if self._helper(statement):
            return SHARED, *self._slots
        declared = self._survey.declared_by(statement)
        return [SHARED] if declared and not declared.is_local else []

    def _helper(self, statement: Statement) -> Unit | None:
        return self._lowering.unit.helper_of(self._lowering.finder.expression(statement))


def _operands(call: Expr, parameters: int, positions: list[int]) -> list[Var]:
    """The variables that a call may pass for the parameters at `positions`."""
    if len(call.args) == parameters and not (call.kws or call.vararg):
        return [call.args[at] for at in positions]
    return call.list_vars() if positions else []

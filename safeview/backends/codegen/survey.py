"""Notes how a function uses memory, before any of its code is emitted. See `sites.Sharing`."""

from collections.abc import Iterable
from typing import Any

from ...faults import Place
from ...instrument.flows import find_sources
from ...instrument.touches import TouchFinder, parts_of
from ...instrument.waits import Effects, find_wait_loops
from ...report import text
from ...rules import race

# No element that is checked is larger.
_LARGEST = 16


class Survey:
    def __init__(self, lowering: Any, cfg: Any, touch_finder: TouchFinder) -> None:
        self._lowering, self._finder = lowering, lowering.finder
        self._sharing = lowering.program.table.sharing
        # For each call that declares an array, by its identity: its line, and whether it is local.
        self._declarations: dict[int, tuple[Place, bool]] = {}
        for statement in lowering.statements:
            self._note_declaration(statement)
            self._note_view(statement)
            if (clock := self.clock_of(statement)) is not None:
                self._sharing.clocks.add(clock)
            if self._is_fence(statement):
                self._note_hand_over(text.FENCE, statement.loc)
        for loop in find_wait_loops(lowering.ir, lowering.func_ir, cfg, self._polling):
            loc = lowering.blocks[loop.header].terminator.loc
            self._note_hand_over(text.WAIT_LOOP, loc)
        lowering.unit.written = self._written(touch_finder)

    def clock_of(self, statement: Any) -> int | None:
        """The one that the statement advances, if it is a barrier."""
        name = self._finder.library_call(statement)[0]
        if name == "sync" and self._lowering.is_grid_sync(statement.value):
            return race.GRID_CLOCK
        if name == "syncwarp":
            return race.WARP_CLOCK
        return race.BLOCK_CLOCK if str(name).startswith("syncthreads") else None

    def declared_by(self, statement: Any) -> tuple[Place, bool] | None:
        return self._declarations.get(id(getattr(statement, "value", None)))

    def declaration_of(self, array: Any) -> tuple[Place | None, bool]:
        """If this function declares it."""
        lowering = self._lowering
        for _, definition in lowering.unit.source.lineage(lowering.func_ir, array):
            if id(definition) in self._declarations:
                return self._declarations[id(definition)]
        return None, False

    def _note_declaration(self, statement: Any) -> None:
        if self._finder.library_call(statement)[0] is None:
            return
        lowering, sharing, loc = self._lowering, self._sharing, statement.loc
        space = lowering.program.target.declared_space(self._finder.type_of(statement.value.func))
        if space is None:
            return
        place = Place(text.DECLARED, loc.filename, loc.line, lowering.unit.source.function(loc))
        self._declarations[id(statement.value)] = place, space == "local"
        sharing.declarations[place] = None
        if space == "shared":
            size = self._itemsize(statement.target)
            sharing.narrowest_shared = min(size, sharing.narrowest_shared or size)

    def _note_view(self, statement: Any) -> None:
        finder, sharing = self._finder, self._sharing
        expression = finder.expression(statement)
        if expression is None or not finder.is_array(statement.target):
            return
        operands = [*expression.list_vars(), *finder.library_call(statement)[1]]
        dtype = finder.type_of(statement.target).dtype
        if any(finder.is_array(each) and finder.type_of(each).dtype != dtype for each in operands):
            size = self._itemsize(statement.target)
            sharing.narrowest_view = min(size, sharing.narrowest_view or size)

    def _itemsize(self, array: Any) -> int:
        parts = parts_of(self._finder.types, self._finder.type_of(array).dtype)
        return parts.itemsize if parts else _LARGEST

    def _is_fence(self, statement: Any) -> bool:
        """Or may be one, or a barrier of a kind that has no clock."""
        name = self._finder.library_call(statement)[0] or ""
        return name.startswith(("threadfence", "fence", "barrier", "mbarrier", "cluster_"))

    def _polling(self, statement: Any) -> Effects:
        return Effects(observes=self._lowering.effects(statement).polls)

    def _note_hand_over(self, what: str, loc: Any) -> None:
        if self._sharing.hand_over is None:
            self._sharing.hand_over = self._lowering.unchecked_at(text.hand_over_note(what), loc)

    def _written(self, touch_finder: TouchFinder) -> frozenset[int]:
        lowering = self._lowering
        own = len(lowering.unit.args)
        slots = range(own, own + len(lowering.program.slot_types))
        sources = find_sources(
            lowering.ir,
            lowering.statements,
            self._finder,
            lambda s: slots if self._helper(s) else (),
        )
        written: set[int] = set()
        for statement in lowering.statements:
            touches = touch_finder.touches(statement)
            arrays = [touch.array for touch in touches if touch.access == "write"]
            if helper := self._helper(statement):
                positions = range(len(helper.args)) if helper is lowering.unit else helper.written
                arrays += _operands(statement.value, len(helper.args), positions)
                written.update(
                    slots[at - len(helper.args)] for at in positions if at >= len(helper.args)
                )
            written.update(*(sources[array.name] for array in arrays))
        return frozenset(written)

    def _helper(self, statement: Any) -> Any:
        call = self._finder.expression(statement)
        return self._lowering.helper_of(call) if getattr(call, "op", None) == "call" else None


def _operands(call: Any, parameters: int, positions: Iterable[int]) -> list[Any]:
    """Those that may be passed for the parameters at `positions`."""
    own = [at for at in positions if at < parameters]
    if len(call.args) == parameters and not (call.kws or call.vararg):
        return [call.args[at] for at in own]
    return call.list_vars() if own else []

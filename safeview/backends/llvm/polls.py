"""Lets a thread give up waiting for one that stopped. The policy is in `runtime.waiting`."""

from typing import Any

from numba.core import cgutils, types

from ...instrument.waits import WaitLoop
from ...runtime import layout, waiting
from .callees import WORD
from .program import runtime_function


class Polls:
    def __init__(self, lowering: Any, loops: list[WaitLoop]) -> None:
        self._lowering = lowering
        self._turns = {
            loop: cgutils.alloca_once_value(lowering.builder, WORD(0), "turns") for loop in loops
        }

    def enter_block(self, label: int) -> None:
        builder, stops = self._lowering.builder, self._lowering.stops
        for loop, counter in self._turns.items():
            if label in loop.exits:
                waited = builder.icmp_signed(">=", builder.load(counter), WORD(waiting.WAIT_TURNS))
                with cgutils.if_unlikely(builder, waited):
                    self._call(waiting.note_progress)
                builder.store(WORD(0), counter)
        for loop, counter in self._turns.items():
            if label == loop.header:
                turns = builder.add(builder.load(counter), WORD(1))
                builder.store(turns, counter)
                is_due = cgutils.is_null(builder, builder.urem(turns, WORD(waiting.POLL_TURNS)))
                with cgutils.if_unlikely(builder, is_due):
                    is_stuck = cgutils.is_not_null(builder, self._call(waiting.is_stuck))
                    stops.stop_if(is_stuck, stops.site("abandoned"))

    def sync_grid(self) -> None:
        lowering = self._lowering
        builder, stops = lowering.builder, lowering.stops
        outcome = self._call(waiting.sync_grid, *lowering.program.target.grid_geometry(lowering))
        no_leader = "grid sync was reached by a block whose first thread had already returned"
        for code, site in (
            (waiting.ABANDONED, stops.site("abandoned")),
            (waiting.NO_LEADER, stops.site("exception", message=no_leader)),
        ):
            stops.stop_if(builder.icmp_signed("==", outcome, WORD(code)), site)

    def _call(self, function: Any, *args: Any) -> Any:
        lowering, program = self._lowering, self._lowering.program
        program.waits = True
        args = (lowering.stops.launch_word(layout.SIGNAL), *args)
        compiled = runtime_function(program.target, function, *[types.int64] * len(args))
        lowering.library.add_linking_library(compiled.library)
        return program.target.call(lowering.builder, compiled.fndesc, list(args))[1]

"""The cold code of a checked function: it fills in a report, records it, and may end the thread."""

from collections.abc import Sequence
from typing import Any

from numba.core import cgutils

from ...instrument.columns import columns_of
from ...runtime import layout, recorder
from ...runtime.sites import Site
from .callees import WORD
from .program import REPORT, Program, runtime_function

# An index and an extent for each axis.
Axes = Sequence[tuple[Any, Any]]


class Stops:
    def __init__(self, lowering: Any, program: Program) -> None:
        self._lowering = lowering
        self._program = program
        self._shared_block = None
        # Blocks that return an error on purpose.
        self.exits: set[Any] = set()
        # Where to go instead of stopping, in code that may be running on made-up values.
        self.diversion: Any = None

    def launch_word(self, word: int) -> Any:
        return self._lowering.builder.extract_value(self._lowering.fnargs[-2], word)

    def site(self, kind: str, **details: Any) -> Site:
        loc, source = self._lowering.loc, self._lowering.unit.source
        columns = columns_of(getattr(loc, "position", None))
        place = (loc.filename, loc.line, columns, source.function(loc), source.inlined_calls(loc))
        return Site(kind, *place, **details)

    def stop(self, site: Site, tag: Any = None, modes: int = 0, axes: Axes = ()) -> None:
        """Ends the current block."""
        if self.diversion is not None:
            self._lowering.builder.branch(self.diversion)
            return
        self._describe(site, WORD(0) if tag is None else tag, modes, axes)
        self._lowering.builder.branch(self._record_and_stop())

    def stop_if(self, condition: Any, site: Site, *details: Any) -> None:
        with cgutils.if_unlikely(self._lowering.builder, condition):
            self.stop(site, *details)

    def warn_or_stop(self, site: Site, tag: Any, modes: int, axes: Axes) -> None:
        """The recorder decides, which keeps the code at each site short."""
        builder = self._lowering.builder
        self._describe(site, builder.or_(tag, WORD(layout.WARNING)), modes, axes)
        self._record()
        warned = builder.and_(builder.load(self._word(layout.TAG)), WORD(layout.WARNING))
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, warned)):
            self._stop_thread()

    def _describe(self, site: Site, tag: Any, modes: int, axes: Axes) -> None:
        program = self._program
        program.highest_rank = max(program.highest_rank, len(axes))
        number = program.table.add_site(site)
        self._store(layout.SITE, WORD(number | len(axes) << layout.SITE_BITS))
        self._store(layout.TAG, tag)
        self._store(layout.MODES, WORD(modes))
        for axis, (index, extent) in enumerate(axes):
            self._store(layout.AXES + 2 * axis, index)
            self._store(layout.AXES + 2 * axis + 1, extent)

    def _record_and_stop(self) -> Any:
        if self._shared_block is None:
            builder = self._lowering.builder
            self._shared_block = builder.append_basic_block("safeview.stop")
            with builder.goto_block(self._shared_block):
                self._record()
                self._stop_thread()
        return self._shared_block

    def _stop_thread(self) -> None:
        self.exits.add(self._lowering.builder.block)
        self._program.target.stop_thread(self._lowering.builder)

    def _record(self) -> None:
        target = self._program.target
        launch, report = self._lowering.fnargs[-2:]
        for word, value in enumerate(cgutils.unpack_tuple(self._lowering.builder, launch)):
            self._store(word, value)
        record = runtime_function(target, recorder.record, REPORT)
        target.call_recorder(self._lowering, record, report)

    def _store(self, word: int, value: Any) -> None:
        self._lowering.builder.store(value, self._word(word))

    def _word(self, word: int) -> Any:
        return self._lowering.builder.gep(self._lowering.fnargs[-1], [WORD(word)])

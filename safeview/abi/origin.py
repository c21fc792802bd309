"""What the host remembers of a launch, so that the device only needs to hold a number for it."""

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..core.faults import Place, Unchecked, is_in_algorithm
from . import layout
from .sites import Site, SiteTable

if TYPE_CHECKING:  # It needs NumPy, which `import safeview` must not load.
    from .pointers import Pointees


class Owner:
    """A host thread. Thread identifiers will not do, because they are reused."""

    _numbers = itertools.count()

    def __init__(self) -> None:
        self.number = next(self._numbers)
        # A waiting thread will raise its own faults, so other threads must leave them to it.
        self.waiting = False


class Origin(NamedTuple):
    """Launches with equal origins share their entries in the log."""

    table: SiteTable
    label: str | None
    file: str
    line: int
    # The name of each value that is a named viewer.
    names: tuple[str | None, ...]
    # How many indices a `for_each` has; 0 for an ordinary kernel.
    space_rank: int
    owner: Owner
    # The name of each optional check, with what `Check.prepare` noted for decoding its faults.
    notes: tuple[tuple[str, Hashable], ...] = ()
    # For a kernel that takes bare pointers, what they point to.
    pointees: "Pointees | None" = None

    def aborted(self, cause: str) -> Unchecked:
        """The entry that lists a launch which did not run to its end."""
        note, kernel = f"the rest of an aborted launch ({cause})", self.table.kernel
        return Unchecked(note, self.file, self.line, kernel, kernel)

    def places(self, site: Site, calls: int = 0) -> list[Place]:
        """The user's lines that led to a site, innermost first, given `layout.CALLS`.

        If all are inside `safeview.thrust`, it returns the line that called the algorithm.
        """
        here = Place("", site.file, site.line, site.function)
        places = (here, *site.inlined_calls, *self.table.callers(calls))
        launch = Place("", self.file, self.line, self.table.kernel)
        return [place for place in places if not is_in_algorithm(place.file)] or [launch]

    def iteration(self, report: Sequence[int], position: int) -> tuple[int, ...] | None:
        """The indices that a `for_each` gave to the thread at this position."""
        if not self.space_rank:
            return None
        _, start, step, *extents = report[layout.SPACE : layout.SPACE + 3 + self.space_rank]
        *outer, last = unravel(position, extents[::-1])[::-1]
        return (*outer, start + step * last)


def unravel(number: int, extents: Sequence[int]) -> tuple[int, ...]:
    """The coordinates of a block or a thread from its number. The first varies fastest."""
    return tuple(number // math.prod(extents[:at]) % extents[at] for at in range(len(extents)))

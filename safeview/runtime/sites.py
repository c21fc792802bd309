"""What the host knows about a compiled kernel, to turn its integers back into text."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ..faults import Place, Unchecked
from . import layout


class Site(NamedTuple):
    """A place where a thread can stop."""

    kind: str  # access, abandoned, or the kind of a fault that has `message`
    file: str
    line: int
    columns: tuple[int, int | None] | None
    function: str
    inlined_calls: tuple[Place, ...]
    message: str = ""
    access: str | None = None
    array: str | None = None
    subscripts: int | None = None  # How many axes the index spans, if there is an index.


@dataclass(eq=False)
class SiteTable:
    kernel: str
    sites: list[Site] = field(default_factory=list)
    calls: list[tuple[Place, ...]] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)
    # If so, one thread's fault can cause another's, and time says which came first.
    threads_cooperate: bool = False

    def add_site(self, site: Site) -> int:
        self.sites.append(site)
        return len(self.sites) - 1

    def add_call(self, places: tuple[Place, ...]) -> int:
        """The number for the CALLS word; 0, which ends the chain, if the numbers ran out."""
        self.calls.append(places)
        return len(self.calls) if len(self.calls) < 1 << layout.CALL_BITS else 0

    def callers(self, word: int) -> tuple[Place, ...]:
        places: tuple[Place, ...] = ()
        for _ in range(64 // layout.CALL_BITS):
            word, number = divmod(word, 1 << layout.CALL_BITS)
            if number == 0:
                break
            places += self.calls[number - 1]
        return places

"""What the host knows about a compiled kernel, to turn its integers back into text."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from ..core.faults import Place, Unchecked, is_in_algorithm
from . import layout

if TYPE_CHECKING:
    from ..prover.uses import Uses

# Used like the position of an argument, for any shared array.
SHARED = -1


class Declaration(NamedTuple):
    place: Place
    is_local: bool

    @classmethod
    def at(cls, file: str, line: int, function: str, is_local: bool) -> "Declaration":
        return cls(Place("declared at", file, line, function), is_local)


class Reach(NamedTuple):
    """What an access through a bare pointer touches. Its report gives the offset in bytes."""

    width: int
    # The position of the argument that the pointer came from, or None for a variable of the
    # kernel's own, whose shape and item size follow. An empty shape is dynamic shared memory.
    argument: int | None = None
    shape: tuple[int, ...] = ()
    itemsize: int = 1


class Site(NamedTuple):
    """A place where a thread can stop, or an optional check can report."""

    kind: str  # access, abandoned, unchecked, or the kind of a fault
    file: str
    line: int
    columns: tuple[int, int | None] | None
    function: str
    inlined_calls: tuple[Place, ...]
    message: str = ""
    access: str | None = None
    array: str | None = None
    subscripts: int | None = None  # How many axes the index spans, if there is an index.
    # For a check's lesser kind of finding, such as a race between writes of one value.
    is_mild: bool = False
    # The read or the write of an update such as `h[b] += 1`.
    is_update: bool = False
    # Of the array, if it is known to be a shared or local one.
    declaration: Declaration | None = None
    reach: Reach | None = None
    # Of a record.
    field: str | None = None
    # If `message` is a format string: the dtype of each value. They take the place of the indices.
    values: tuple[str, ...] = ()

    @property
    def is_local(self) -> bool:
        return self.declaration is not None and self.declaration.is_local

    @property
    def place(self) -> tuple[str, int, object]:
        """A summary counts the sites with one place as one."""
        return self.file, self.line, self.columns


@dataclass
class Sharing:
    """How a kernel's threads use memory, as far as the optional checks need to know."""

    # The accesses that a check has asked to number, from 1. See `Thread.number`.
    accesses: dict[Site, int] = field(default_factory=dict)
    # The scopes of its barriers, as `intrinsics` names them.
    barriers: set[str] = field(default_factory=set)
    # The positions of the arguments that a plain write can reach. A tuple has one position.
    written: frozenset[int] = frozenset()
    # If it `hands_over`: those that an atomic can reach, and perhaps SHARED.
    updated: frozenset[int] = frozenset()
    # Those in which a thread may look for another's signal with a read. None stands for all.
    polled: frozenset[int] | None = None
    # The arrays that are proved not to race, by their positions among the flattened values.
    private: frozenset[int] = frozenset()
    # The declarations of shared and local arrays.
    declarations: dict[Place, None] = field(default_factory=dict)
    # In bytes, the smallest element of any shared array, and of any view with another dtype.
    narrowest_shared: int | None = None
    narrowest_view: int | None = None
    # Whether the size of a shared array may depend on the launch's dynamic shared memory.
    has_dynamic_shared: bool = False
    # Whether it has a fence or a lock. If so, the checks are shown its fences and `Signal`s.
    hands_over: bool = False
    # An operation that orders accesses in a way that no check follows, such as "an mbarrier".
    unknown_order: str | None = None

    def number(self, access: Site) -> int:
        return self.accesses.setdefault(access, len(self.accesses) + 1)


class IndexRead(NamedTuple):
    """A read or an atomic whose result may become a part of an index."""

    access: str
    array: str
    # The positions of the arguments that the array may be.
    arguments: tuple[int, ...]
    place: Place


@dataclass
class Flows:
    """How data moves through a kernel, for explaining faults. A tuple has one position."""

    # The lines that may write to an argument, by its position.
    stores: dict[int, list[Place]] = field(default_factory=dict)
    # These two go by the file, the line and the array of an access.
    arguments: dict[tuple[str, int, str | None], set[int]] = field(default_factory=dict)
    index_reads: dict[tuple[str, int, str | None], list[IndexRead]] = field(default_factory=dict)

    def add(
        self,
        access: str,
        array: str | None,
        place: Place,
        arguments: Iterable[int],
        reads: Iterable[IndexRead],
    ) -> None:
        key, arguments = (place.file, place.line, array), set(arguments)
        self.arguments.setdefault(key, set()).update(arguments)
        if reads := dict.fromkeys([*self.index_reads.get(key, ()), *reads]):
            self.index_reads[key] = list(reads)
        # An algorithm tells of its own outputs.
        for at in arguments if access != "read" and not is_in_algorithm(place.file) else ():
            if place not in self.stores.setdefault(at, []):
                self.stores[at].append(place)


@dataclass(eq=False)
class SiteTable:
    # The kernel's name, and where it is defined.
    kernel: str
    file: str
    line: int
    sites: list[Site] = field(default_factory=list)
    calls: list[tuple[Place, ...]] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)
    # When threads cooperate, one's fault can cause another's, so faults are ordered by time.
    threads_cooperate: bool = False
    # Whether it has accesses that are checked against all allocations, for want of their array.
    has_unknown_pointers: bool = False
    # The argument and the span of each of the limits of `pointers`.
    limits: tuple[tuple[int, int], ...] = ()
    sharing: Sharing = field(default_factory=Sharing)
    # The accesses whose bounds are proved, and those that have a guard. One can be among both.
    proved: list[Site] = field(default_factory=list)
    guarded: list[Site] = field(default_factory=list)
    # Which bytes of its arguments it reaches, if `Variant.lists_uses` asks for that.
    uses: "Uses | None" = None
    # None on the simulator, which compiles nothing.
    flows: Flows | None = None

    def whole_kernel(self, note: str) -> Unchecked:
        return Unchecked(note, self.file, self.line, self.kernel, self.kernel)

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

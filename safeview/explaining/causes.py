"""Words the steps from one fault back to its mistake."""

import itertools
import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..abi import layout
from ..core.faults import Cause, Place, is_in_algorithm
from ..interfaces.check import Finding
from ..interfaces.watcher import Given
from ..runtime.history import Launched
from .numbers import Named, Operation, Read, Sources, Traced, plain
from .watching import NOT_FINITE, UNWRITTEN, Arrival
from .writers import Writers

BAD_INDICES = ("out-of-bounds", "negative-index")
# So that a report stays readable at a glance.
MOST_LINES_OF_READS, MOST_ELEMENTS, MOST_NUMBERS, MOST_WRITERS = 2, 3, 4, 4
_OVERWRITTEN = "this launch or a later one may have overwritten what the thread read"


class Causes:
    """`launch` is None if the history no longer has it."""

    def __init__(self, finding: Finding, launch: Launched | None, writers: Writers | None) -> None:
        self._finding, self._fault, self._launch = finding, finding.fault, launch
        self._writers = writers
        site, self._flows = finding.site, finding.origin.table.flows
        self._key = site.file, site.line, site.array

    def of(self, arrival: Arrival | None, obstacle: str | None) -> Iterator[Cause]:
        """`obstacle` says why a thread that could have been run again has no `arrival`."""
        kind = self._fault.kind
        array = arrival.array if arrival else self._array_at_fault()
        if kind in BAD_INDICES:
            if arrival:
                yield from self._of_sources("The index", "The index also", arrival.sources)
            else:
                yield from self._of_code()
            yield from self._of_length(array, arrival)
        elif kind == NOT_FINITE and arrival:
            found = list(self._of_not_finite(arrival.stored))
            obstacle = None if found else _OVERWRITTEN
            yield from found
        elif kind == UNWRITTEN and array and self._writers:
            yield from _first(self._writers.of(array, is_unwritten=True), MOST_WRITERS)
        if obstacle and kind in (*BAD_INDICES, NOT_FINITE):
            yield self._cause("note", f"The values behind it are left out: {obstacle}.")

    def _of_sources(self, subject: str, again: str, sources: Sources) -> Iterator[Cause]:
        """`again` takes the place of `subject` in a second sentence."""
        reads = [each for each in sources if isinstance(each, Read)]
        yield from self._of_reads(f"{subject} came from", reads)
        if numbers := _numbers(sources):
            yield self._cause("number", f"{again if reads else subject} came from {numbers}")
        yield from self._behind(reads)

    def _behind(self, reads: Sequence[Read]) -> Iterator[Cause]:
        """Where the indices of these reads came from, and who wrote what was read."""
        deeper = [each for read in reads for each in read.via if isinstance(each, Read)]
        subject = "Its own index" if len(_distinct(reads)) == 1 else "Their indices"
        yield from self._of_reads(f"{subject} came from", deeper)
        elements: dict[str, list[Read]] = {}
        for read in _distinct(
            [*deeper, *reads] if self._fault.kind == NOT_FINITE else [*reads, *deeper]
        ):
            if read.array is not None:
                elements.setdefault(read.name, []).append(read)
        for same in list(elements.values())[:2] if self._writers else ():
            assert self._writers and same[0].array
            writers: dict[Cause, list[Cause]] = {}
            for read in same[:MOST_ELEMENTS]:
                for causes in itertools.islice(self._writers.of(same[0].array, read.index), 9):
                    writers.setdefault(replace(causes[0], note=""), causes)
            yield from _first(writers.values(), MOST_WRITERS // min(len(elements), 2))

    def _of_reads(self, start: str, reads: Sequence[Read]) -> Iterator[Cause]:
        lines: dict[tuple[str, Place], list[Read]] = {}
        for read in _distinct(reads):
            lines.setdefault((read.name, read.place), []).append(read)
        for at, ((name, place), same) in enumerate(list(lines.items())[:MOST_LINES_OF_READS]):
            shown, array = same[:MOST_ELEMENTS], same[0].array
            elements = _listed(each.element for each in shown)
            is_stale = array and self._writers and self._writers.has_changed_since(array)
            verb = "now " * bool(is_stale) + ("hold" if shown[1:] else "holds")
            values = _listed(str(each.value) for each in shown)
            more = f", and from more of {name!r}" * (len(same) > len(shown))
            note = f"{'And from' if at else start} {elements}, which {verb} {values}{more}"
            yield self._cause("read", note, place)

    def _of_code(self) -> Iterator[Cause]:
        """What the compiled code says, without values."""
        reads = self._flows.index_reads.get(self._key, []) if self._flows else []
        arrays: dict[int, Given] = {}
        for at, read in enumerate(reads[: MOST_LINES_OF_READS + 1]):
            array = self._only(read.arguments)
            arrays |= {array.position: array} if array else {}
            what = "an atomic on" if read.access == "atomic" else "a read of"
            start = "Or from" if at else "The index may have come from"
            name = array.name if array else read.array
            total = self._total_in(array) if read.access == "atomic" else ""
            yield self._cause("read", f"{start} {what} {name!r}{total}", read.place)
        for array in list(arrays.values())[:2] if self._writers else ():
            assert self._writers
            yield from _first(self._writers.of(array), MOST_WRITERS // min(len(arrays), 2))

    def _total_in(self, counter: Given | None) -> str:
        """A counter tells how much room an append would have needed."""
        if counter is None or self._launch is None or math.prod(counter.shape) != 1:
            return ""
        size = counter.dtype.itemsize
        data = (
            self._launch.device.read(counter.address, size) if counter.dtype.kind in "iu" else None
        )
        return f", which now holds {np.frombuffer(data, counter.dtype)[0]}" if data else ""

    def _of_length(self, array: Given | None, arrival: Arrival | None) -> Iterator[Cause]:
        fault, launch = self._fault, self._launch
        if not (fault.index and fault.shape and launch) or fault.axis is None:
            return
        index, extent = fault.index[fault.axis] or 0, fault.shape[fault.axis]
        is_own = fault.iteration == (index,)
        if arrival and any(isinstance(each, Read) for each in arrival.sources):
            is_own = False
        if is_own and launch.space[1:3] == (0, 1) and launch.space[0] > extent:
            axis = f" on axis {fault.axis}" * (len(fault.shape) > 1)
            note = (
                f"The for_each has a count of {launch.space[0]:,}, but {fault.array!r} has a "
                f"length of {extent:,}{axis}"
            )
            yield self._cause("count", note, self._launch_site())
        is_past_end = fault.axis == 0 and index >= extent
        if array and self._writers and is_past_end and array.shape == fault.shape:
            yield from self._writers.last_resize(array)

    def _of_not_finite(self, stored: object) -> Iterator[Cause]:
        origin = stored.origin if isinstance(stored, Traced) else None
        if isinstance(stored, Traced) and np.isfinite(plain(stored)):
            origin = Operation(f"storing {stored!r}", np.inf, self._here(), stored.sources, None)
            origin.is_stale = stored.is_stale
        # Unless its thread had read such a value, the launch itself has put it in the array since.
        is_overwritten = isinstance(origin, Read) and not self._finding.site.is_mild
        if origin is None or is_overwritten or getattr(origin, "is_stale", False):
            return
        last = origin
        while origin is not None:
            subject, last = f"The {'NaN' if np.isnan(origin.value) else 'infinity'}", origin  # type: ignore[call-overload]
            if isinstance(origin, Operation):
                note = f"{subject} was made by {origin.text}"
                yield self._cause("operation", note, origin.place)
            elif isinstance(origin, Read):
                yield from self._of_reads(f"{subject} came from", [origin])
            else:
                yield self._cause("number", f"{subject} came from {_numbers((origin,))}")
            origin = origin.earlier if isinstance(origin, Operation) else None
        if isinstance(last, Operation):
            yield from self._of_sources("The operands", "They also", last.sources)
        elif isinstance(last, Read):
            yield from self._behind([last])

    def _array_at_fault(self) -> Given | None:
        finding, launch = self._finding, self._launch
        if launch is None:
            return None
        if finding.site.reach is not None:
            return self._only([finding.site.reach.argument])
        if finding.report[layout.TAG] & layout.ARGUMENT_MASK:
            alike = {each for each in launch.arrays() if each.name == self._fault.array}
            return alike.pop() if len(alike) == 1 else None
        return self._only(self._flows.arguments.get(self._key, ()) if self._flows else ())

    def _only(self, positions: Collection[int | None]) -> Given | None:
        """The array at these positions, if there is just one."""
        arrays = self._launch.arrays() if self._launch else ()
        found = [each for each in arrays if each.position in positions]
        return found[0] if len(found) == 1 else None

    def _here(self) -> Place:
        return Place("", self._fault.file, self._fault.line, self._fault.function)

    def _launch_site(self) -> Place:
        return Place("", self._fault.launch_file, self._fault.launch_line, self._fault.kernel)

    def _cause(self, cause: str, note: str, place: Place | None = None) -> Cause:
        place = place or self._here()
        place = self._launch_site() if is_in_algorithm(place.file) else place
        return Cause(note, place.file, place.line, place.function, cause)


def _first(writers: Iterable[list[Cause]], most: int) -> Iterator[Cause]:
    for at, (writer, *stores) in enumerate(itertools.islice(writers, most)):
        note = f"Before that, {writer.note}" if at else re.sub("^a", "A", writer.note)
        yield from (replace(writer, note=note), *stores)


def _distinct(reads: Iterable[Read]) -> list[Read]:
    return list({each.element: each for each in reads}.values())


def _numbers(sources: Sources) -> str:
    found = (each for each in sources if isinstance(each, Named))
    ordered = sorted(found, key=lambda each: not each.is_threads)
    return _listed(list(dict.fromkeys(f"{n.name} = {n.value!s}" for n in ordered))[:MOST_NUMBERS])


def _listed(items: Iterable[str]) -> str:
    *others, last = list(items) or [""]
    return f"{', '.join(others)} and {last}" if others else last

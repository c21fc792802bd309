"""Follows the accesses of a replayed thread, and stops it at the one that faulted."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from ..abi import layout
from ..abi.pointers import Pointee
from ..abi.recorder import worst_axis
from ..abi.sites import Site
from ..checks.init import rule as poison
from ..core.faults import is_in_algorithm
from ..core.memory import reach_of
from ..interfaces.check import Finding
from ..interfaces.front_end import Variant
from ..interfaces.watcher import Given
from ..simulator.arrays import Record, WatchedArray
from ..simulator.monitor import Monitor, Step, steps_from
from ..simulator.subscripts import columns_at, subscript_in
from .block import Block
from .copies import Copies
from .numbers import (
    Read,
    Sources,
    Traced,
    any_is_stale,
    here,
    is_number,
    joined,
    plain,
    sources_of,
    traced,
)

UNWRITTEN, NOT_FINITE = "uninitialized-read", "non-finite"
_MOST_SHOWN = 1000


class Arrival(NamedTuple):
    """What the thread had in hand at its fault."""

    array: Given | None = None
    # Of the index at fault.
    sources: Sources = ()
    stored: object = None


class Changes(NamedTuple):
    """What may have been written since the thread read it."""

    arrays: Collection[Given] = ()
    spans: Collection[tuple[int, int]] = ()
    # Whether this run only finds `spans`, and so goes past the fault.
    are_sought: bool = False


class Arrived(BaseException):
    def __init__(self, arrival: Arrival) -> None:
        self.arrival = arrival


class ReplayedArray(WatchedArray):
    _monitor: "Watch"
    # The argument that it is a view of, and the sources of the indices that selected the view.
    _whole: Given | None = None
    _via: Sources = ()
    _is_via_stale = False

    def __repr__(self) -> str:
        if self.size > _MOST_SHOWN:
            return f"<array of shape {self.shape} and dtype {self.dtype}>"
        with self.touching("read", ...):
            return repr(self.view(np.ndarray))

    __str__ = __repr__

    def touching(self, access: str, index: object, *details: Any) -> AbstractContextManager[bool]:
        if self._whole is not None:
            part = self._part(index)
            low, high = reach_of(part.shape, part.strides, part.itemsize)
            self._monitor.copies.fetch(part.ctypes.data + low, part.ctypes.data + high)
        return nullcontext(False)

    def read(self, frame: FrameType, index: Any) -> Any:
        self._monitor.subject = self
        return super().read(frame, index)

    def check_write(self, *args: Any) -> Any:
        self._monitor.subject = self
        return super().check_write(*args)

    def load(self, index: Any, name: str | None = None) -> Any:
        value = super().load(index, name)
        if isinstance(view := value._whole if isinstance(value, Record) else value, ReplayedArray):
            view._via, view._is_via_stale = self._take_sources()
        return value

    def loaded(self, index: Any, value: object, access: str = "read") -> Any:
        watch, address = self._monitor, self._part(index).ctypes.data
        via, is_stale = self._take_sources()
        if watch.is_over or not is_number(value):
            return traced(value)
        if access == "read":
            watch.touches(self, index, access, address, value)
        earlier = watch.stored.get(address)
        if access == "read" and isinstance(earlier, Traced):
            return traced(value, earlier.sources, earlier.origin, is_stale or earlier.is_stale)
        if self._whole is None and (address in watch.stored or self._declaration):
            return traced(value, is_stale=is_stale)
        is_stale |= self._whole is not None and watch.may_be_stale(self._whole, address)
        name, at = self._element(index, address)
        field = self._field_at(address) if self._is_in_record else None
        read = Read(self._whole, name, at, value, here(), via, field, is_stale)
        return traced(value, (read,), read, is_stale)

    def storing(self, index: Any, value: object, access: str = "write") -> None:
        watch, part = self._monitor, self._part(index)
        if watch.is_over:
            return
        address = part.ctypes.data
        low, high = (address + end for end in reach_of(part.shape, part.strides, part.itemsize))
        if part.ndim == 0:
            self.touching("read", index)
            watch.touches(self, index, access, address, value)
            watch.stored[address] = value if access == "write" else None
        else:  # It no longer knows where these came from.
            watch.stored |= {each: None for each in watch.stored if low <= each < high}
        if (start := watch.copies.original(low)) is not None:
            watch.written.add((start, start + high - low))
        if access == "write":
            self._take_sources()

    def _part(self, index: Any) -> np.ndarray:
        """The view that a subscript selects, or the whole array if there is no such view."""
        items, whole = np.index_exp[index], self.view(np.ndarray)
        if any(isinstance(item, np.ndarray | list) for item in items):
            return whole
        return whole[items if any(item is ... for item in items) else (*items, ...)]

    def _take_sources(self) -> tuple[Sources, bool]:
        """Those of the indices so far, and whether any index is stale."""
        indices, self._monitor.indices = self._monitor.indices, ()
        return joined(self._via + sources_of(indices)), self._is_via_stale or any_is_stale(indices)

    def _field_at(self, address: int) -> str | None:
        whole, original = self._whole, self._monitor.copies.original(address)
        if whole is None or original is None:
            return None
        offset, fields = (original - whole.address) % whole.dtype.itemsize, whole.dtype.fields
        inside = (
            name
            for name, (kind, at, *_) in (fields.items() if fields else ())
            if 0 <= offset - at < kind.itemsize
        )
        return next(inside, None)

    def _element(self, index: Any, address: int) -> tuple[str, tuple[int, ...]]:
        whole, original = self._whole, self._monitor.copies.original(address)
        if whole is None or original is None:
            items = tuple(int(each) for each in np.index_exp[index] if is_number(each))
            return subscript_in(self._monitor.users_frame(), len(items), False).array, items
        pointee = Pointee(whole.shape, whole.strides, whole.dtype)
        return whole.name, pointee.index_at(original - whole.address)


class Watch(Monitor):
    array_class = ReplayedArray

    def __init__(
        self, finding: Finding, variant: Variant, block: Block, copies: Copies, changes: Changes
    ) -> None:
        super().__init__(finding.origin, variant.negative, variant.wrapping, (), ())
        self._finding, self._threads, self.copies, self._changes = finding, block, copies, changes
        # The program's addresses that the replay has written, from one up to another.
        self.written: set[tuple[int, int]] = set()
        # The array and the items of the subscript that is being evaluated.
        self.subject: ReplayedArray | None = None
        self.indices: Sequence[object] = ()
        # What the replay has stored at each address.
        self.stored: dict[int, object] = {}
        # From then on, only a debugger touches the arrays.
        self.is_over = False

    def check(self, frame: FrameType, access: str, tag: int, *rest: Any) -> Any:
        if self.is_over:
            return rest[1]
        self.indices = np.index_exp[rest[1]]
        return super().check(frame, access, tag, *rest)

    def may_be_stale(self, array: Given, address: int) -> bool:
        at, (arrays, spans, _) = self.copies.original(address) or 0, self._changes
        is_changed = any(each.address == array.address for each in arrays)
        return is_changed or any(low <= at < high for low, high in spans)

    def poll(self) -> None:
        pass

    def site(self, steps: Any, kind: str, **details: Any) -> Site:
        self._steps = steps
        return Site(kind, "", 0, None, "", (), **details)

    def record(self, report: list[int], site: Site) -> None:
        """Is called for each bad index, of any thread."""
        finding = self._finding
        if finding.site.kind != "access" or not self.is_at_fault(self._steps):
            return
        rank = report[layout.SITE] >> layout.SITE_BITS
        words = (each[layout.AXES : layout.AXES + 2 * rank] for each in (report, finding.report))
        is_same = all((a - b) % (1 << 64) == 0 for a, b in zip(*words, strict=True))
        if is_same and len(finding.fault.shape or ()) == rank:
            items = [each for each in self.indices if each is not None]
            if any(each is ... for each in items):
                blamed = items
            else:
                blamed = items[worst_axis(report)[1] :][:1]
            whole = self.subject._whole if self.subject is not None else None
            raise Arrived(Arrival(whole, sources_of(blamed)))

    def touches(
        self, array: ReplayedArray, index: Any, access: str, address: int, value: object
    ) -> None:
        """Is called for each number that is read or written, since optional checks go on."""
        fault = self._finding.fault
        if fault.threads or access != fault.access or self._finding.site.kind == "access":
            return
        if self._changes.are_sought:
            return
        items = np.index_exp[index]
        if not array._is_in_record and tuple(map(_wrapped, items, array.shape)) != fault.index:
            return
        if fault.kind == NOT_FINITE:
            stored = plain(value).astype(array.dtype) if is_number(value) else 0
            if np.isfinite(stored) or np.isnan(stored) != ("NaN" in fault.message.split("'")[-1]):
                return
        if fault.kind == UNWRITTEN and not self._is_unwritten(array, index, address):
            return
        if self.is_at_fault(steps_from(self.users_frame())):
            raise Arrived(Arrival(array._whole, (), value))

    def is_at_fault(self, steps: Sequence[Step]) -> bool:
        """Whether the thread, its line, its subscript and the calls that led there are the same."""
        fault = self._finding.fault
        if self._threads.current != self._threads.own:
            return False
        own = [s for s in steps if s[0] in self.codes and not is_in_algorithm(s[0].co_filename)]
        if not own:
            return is_in_algorithm(self._finding.site.file)
        (code, offset, line), *callers = own
        calls = (each.line for each in fault.related if each.note == "called from")
        return (
            (code.co_filename, line) == (fault.file, fault.line)
            and (not fault.access or fault.columns in (None, columns_at(code, offset)))
            and all(call == caller[2] for call, caller in zip(calls, callers, strict=False))
        )

    def _is_unwritten(self, array: ReplayedArray, index: Any, address: int) -> bool:
        if address in self.stored:
            return False
        if array._whole is None or array.itemsize < 4:
            return True
        bits = int.from_bytes(array._part(index).tobytes()[:4], "little")
        return bits & poison.FIXED_BITS == poison.PATTERN


def _wrapped(item: Any, extent: int) -> object:
    return int(item) % extent if is_number(item) else None

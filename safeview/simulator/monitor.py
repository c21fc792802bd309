"""Judges the accesses of one simulated launch, and records its faults."""

import dis
import math
import operator
import re
import sys
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Hashable, Iterable
from contextlib import AbstractContextManager
from types import CodeType, FrameType
from typing import Any, NamedTuple, NoReturn, Protocol

import numpy as np

from ..abi import bounds, layout, machine, waiting
from ..abi.origin import Origin
from ..abi.recorder import worst_axis
from ..abi.sites import Site, SiteTable
from ..core.faults import Groups, Losses, Place, Unchecked, is_in_algorithm
from ..core.suppressions import Wrapping
from ..core.wording import SHARED_MISFIT, exception_message
from ..frontends.numba.captures.algorithms import misuse
from ..interfaces.check import Finding
from ..runtime import ledger
from ..runtime.decode import decode, hand_in
from .subscripts import algorithm_in, columns_at, subscript_in

# Python threads are slow, so a loop gets longer than compiled code does to show that it ends.
PATIENCE_SECONDS = 2

_LIBRARIES = ("numba", "numpy", "safeview")
_ALSO_COMPILED = re.compile(
    rf"^range\(\) arg 3|broadcast|^cannot reshape|^can only convert an array"
    rf"|^negative dimensions|^{SHARED_MISFIT}"
)

Dims = tuple[int, ...]
# A frame's code, instruction offset and line.
Step = tuple[CodeType, int, int]


class Field(NamedTuple):
    """A field of a record, or with no name all of it, and the subscript that gave the record."""

    name: str | None
    indices: tuple[int, ...] = ()
    shape: tuple[int, ...] = ()
    array: str | None = None


class Stopped(BaseException):
    """Ends a thread. The kernel's own `except Exception` must not catch it."""


class OptionalChecks(Protocol):
    """See `elements.Elements`."""

    def thread_begins(self) -> None: ...
    def passed_barrier(self) -> None: ...
    def passed_fence(self, scope: str) -> None: ...
    def fill(self, array: np.ndarray) -> np.ndarray: ...
    def touching(
        self,
        access: str,
        array: np.ndarray,
        index: object,
        is_method: bool = ...,
        atomic: tuple[str, object] | None = ...,
        field: Field | None = ...,
    ) -> AbstractContextManager[bool]: ...


class Monitor:
    """`origin` is None under SAFEVIEW=off."""

    # A subclass of `CheckedArray`, if the kernel's arrays need one.
    array_class: type | None = None

    def __init__(
        self, origin: Origin | None, negative: str, wrapping: Wrapping, grid: Dims, block: Dims
    ) -> None:
        self._wrapping = wrapping
        self._origin, self._negative, self._grid, self._block = origin, negative, grid, block
        self.started = time.monotonic_ns()
        self._lock = threading.Lock()
        # By the site and the array's tag: the faults, and the first finding to arrive there.
        self._groups: defaultdict[tuple[Site, int], Groups] = defaultdict(Groups)
        self._first: dict[tuple[Site, int], Finding] = {}
        self._abandoned = 0
        self._last_progress: float | None = None  # None until a thread faults.
        self._thread = threading.local()
        # The code of the user's functions. NumPy's own Python code indexes these arrays too.
        self.codes: set[CodeType] = set()
        self.accesses: set[Step] = set()
        # The numbers of `Thread.number`, by the place in the code.
        self.numbers: dict[Hashable, int] = {}
        self.elements: OptionalChecks | None = None

    def check(
        self,
        frame: FrameType,
        access: str,
        tag: int,
        shape: tuple[int, ...],
        index: object,
        is_method: bool = False,
        holds_records: bool = False,
    ) -> Any:
        """Returns an index that NumPy reads as Numba would, or stops the thread."""
        if frame.f_code not in self.codes:
            if str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES:
                return index
            self.codes.add(frame.f_code)  # It has no twin, as the stub of an `@overload` has none.
        items = [_as_integer(item) for item in (index if isinstance(index, tuple) else [index])]
        subscript = subscript_in(frame, len(items), is_method)
        spanned = sum(item is not None and item is not ... for item in items)
        if (algorithm := algorithm_in(frame)) and (
            reason := misuse(algorithm, subscript.array, len(shape), spanned, holds_records)
        ):
            raise TypeError(reason)
        if spanned > len(shape) or (access == "atomic" and spanned < len(shape)):
            raise TypeError(f"{subscript.array!r} has rank {len(shape)}, but is given {index!r}")
        if any(isinstance(item, float | np.floating) for item in items):
            raise TypeError(f"{subscript.array!r} is indexed with a float, {index!r}")
        if self._origin is None:
            return tuple(items)
        self.accesses.add(_step(frame.f_back if algorithm and frame.f_back else frame))
        report = [0] * layout.AXES + [word for extent in shape for word in (0, extent)]
        report[layout.SITE], report[layout.TAG] = len(shape) << layout.SITE_BITS, tag
        axis = 0
        for item, is_literal in zip(items, subscript.literals, strict=True):
            if isinstance(item, int):
                report[layout.AXES + 2 * axis] = item
                mode = bounds.WRAPPING if is_literal else bounds.SIGNED
                report[layout.MODES] |= mode << 2 * axis
            axis += len(shape) - spanned if item is ... else item is not None
        verdict, _ = worst_axis(report)
        effect = self._negative if verdict == bounds.NEGATIVE else "error"
        if verdict != bounds.IN_BOUNDS and effect != "allow":
            access = "write" if access == "read" and subscript.is_written_through else access
            details = {"access": access, "array": subscript.array, "subscripts": axis or None}
            site = self.site(steps_from(frame), "access", **details)
            suppressed = self._wrapping.arguments_at(site.file, site.line, subscript.array)
            if verdict == bounds.NEGATIVE and tag & layout.ARGUMENT_MASK in suppressed:
                effect = "warn"
            report[layout.TAG] |= layout.WARNING if effect == "warn" else 0
            self.record(report, site)
            if effect == "error":
                raise Stopped
        return tuple(items)

    def refuse_write(self, frame: FrameType, is_method: bool = False) -> NoReturn:
        array = subscript_in(frame, 1, is_method).array
        raise TypeError(f"the kernel writes to {array!r}, which is const (read-only)")

    def is_compiled_too(self, error: Exception) -> bool:
        """False for an error that compiled code would not raise, as for `1 / 0`."""
        steps = steps_of(error)
        code, offset, _ = next((step for step in steps if step[0] in self.codes), steps[0])
        opcode = dis.opname[code.co_code[offset]]
        is_subscript = any(part in opcode for part in ("SUBSCR", "SLICE", "UNPACK"))
        is_misfit = isinstance(error, IndexError | ValueError) and is_subscript
        is_raised = opcode == "RAISE_VARARGS" and code in self.codes
        return bool(is_raised or is_misfit or _ALSO_COMPILED.search(str(error)))

    def record_exception(self, error: Exception) -> None:
        if self._origin is not None:
            kind = "assertion" if type(error) is AssertionError else "exception"
            message = exception_message(type(error), error.args)
            self.record([0] * layout.AXES, self.site(steps_of(error), kind, message=message))

    def list_unchecked(self, note: str, frame: FrameType) -> None:
        if self._origin is not None:
            table = self._origin.table
            if (item := unchecked_at(note, frame, table)) not in table.unchecked:
                table.unchecked.append(item)

    def users_frame(self) -> FrameType:
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
        return next(frame for frame in frames if frame.f_code in self.codes)

    def thread_begins(self) -> None:
        self._thread.barriers = self._thread.polls = 0
        if self.elements is not None:
            machine.simulated.block, machine.simulated.thread = self._numbers()
            self.elements.thread_begins()

    def thread_ends(self) -> None:
        if self._last_progress is not None:
            self._last_progress = time.monotonic()

    def passed_barrier(self) -> None:
        self._thread.barriers += 1
        if self._origin is not None:
            self._origin.table.threads_cooperate = True
        if self.elements is not None:
            self.elements.passed_barrier()

    def poll(self) -> None:
        """Called at atomics, fences and sleeps. Ends a thread that waits for a stopped one."""
        self._thread.polls += 1
        last = self._last_progress
        if last is None or self._thread.polls < waiting.POLL_TURNS:
            return
        if time.monotonic() - last > PATIENCE_SECONDS:
            self.abandon_after_fault()

    def abandon_after_fault(self) -> None:
        if self._last_progress is not None:
            with self._lock:
                self._abandoned += 1
            raise Stopped

    def finish(self) -> None:
        if self._origin is None:
            return
        with self._lock:
            hand_in(
                self._first[key]._replace(fault=fault)
                for key, groups in self._groups.items()
                for fault in groups.faults()
            )
        if self._abandoned:
            ledger.add_losses(self._origin.owner, Losses(abandoned=self._abandoned))

    def site(self, steps: Iterable[Step], kind: str, **details: Any) -> Site:
        (code, offset, line), *callers = (
            step
            for step in steps
            if step[0] in self.codes and not is_in_algorithm(step[0].co_filename)
        )
        calls = tuple(Place("called from", c.co_filename, at, c.co_name) for c, _, at in callers)
        place = (code.co_filename, line, columns_at(code, offset), code.co_name, calls)
        return Site(kind, *place, **details)

    def record(self, report: list[int], site: Site) -> None:
        assert self._origin is not None
        thread: Any = threading.current_thread()
        coordinates = (*thread.blockIdx, *thread.threadIdx, *self._grid, *self._block)
        (block, within), threads = self._numbers(), math.prod(self._block)
        # A fault before a barrier may cause one after it, so it comes first. The example of
        # each fault is still its lowest thread.
        order = (self.started, (block << 32 | self._thread.barriers) * threads + within)
        finding = decode(order, report, coordinates, 1, self._origin, site, None)
        key, fault = (site, report[layout.TAG]), finding.fault
        with self._lock:
            self._first[key] = min(self._first.get(key, finding), finding, key=lambda f: f.order)
            self._groups[key].add((block, within), fault)
            if fault.threads:
                self._last_progress = time.monotonic()

    def _numbers(self) -> tuple[int, int]:
        """The block's in the grid, and the thread's in the block."""
        thread: Any = threading.current_thread()
        return _rank(thread.blockIdx, self._grid), _rank(thread.threadIdx, self._block)


def unchecked_at(note: str, frame: FrameType, table: SiteTable) -> Unchecked:
    code = frame.f_code
    return Unchecked(note, code.co_filename, frame.f_lineno, code.co_name, table.kernel)


def steps_from(frame: FrameType) -> list[Step]:
    return [_step(outer) for outer, _ in traceback.walk_stack(frame)]


def steps_of(error: Exception) -> list[Step]:
    """The frames that the error passed through, innermost first."""
    steps: list[Step] = []
    entry = error.__traceback__
    while entry is not None:
        steps.insert(0, (entry.tb_frame.f_code, entry.tb_lasti, entry.tb_lineno))
        entry = entry.tb_next
    return steps


def _step(frame: FrameType) -> Step:
    return frame.f_code, frame.f_lasti, frame.f_lineno


def _rank(coordinates: Iterable[int], dims: Dims) -> int:
    return int(np.ravel_multi_index(tuple(coordinates), dims, order="F"))


def _as_integer(item: object) -> object:
    """To NumPy a boolean is a mask, and to Numba 0 or 1."""
    if isinstance(item, int | np.integer | np.bool_):
        return int(item)
    return operator.index(item) if isinstance(item, np.ndarray) and item.ndim == 0 else item

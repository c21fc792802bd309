"""The report that people read."""

import contextlib
import linecache
import os
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import TextIO

from ..core.faults import Cause, Fault, Losses
from ..core.wording import count, path, printable, shown, source_lines, who
from .hints import hints

FAULTS_SHOWN = 20

# Takes a text and its role: error, warning, hint or good.
Paint = Callable[[str, str], str]

MIXED_SHAPES = ", at this or other shapes"
_SOURCE_WIDTH = 44
_COLOURS = {"error": "1;31", "warning": "1;33", "hint": "36", "good": "32"}


def plain(text: str, role: str) -> str:
    return text


def colour(text: str, role: str) -> str:
    return f"\x1b[{_COLOURS[role]}m{text}\x1b[0m"


def paint_for(stream: TextIO) -> Paint:
    is_refused = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    with contextlib.suppress(AttributeError, ValueError):  # The program may have closed it.
        is_wanted = stream.isatty() or os.environ.get("FORCE_COLOR")
        return colour if is_wanted and not is_refused else plain
    return plain


def report(faults: Sequence[Fault], losses: Losses) -> str:
    parts = [describe(fault) for fault in faults[:FAULTS_SHOWN]]
    if len(faults) > FAULTS_SHOWN:
        more = count(len(faults) - FAULTS_SHOWN, "more fault")
        parts.append(f"... and {more}; the error's .faults has them all")
    return "\n\n".join(parts + describe_losses(losses))


def describe_with_title(fault: Fault, paint: Paint) -> str:
    return paint(f"safeview: {fault.severity}: ", fault.severity) + describe(fault, paint)


def describe(fault: Fault, paint: Paint = plain) -> str:
    where = [f"in {fault.kernel!r}"]
    if fault.label is not None:
        where = [f"in {fault.label!r}"]
        if fault.kernel != "<lambda>":
            where.append(f"kernel {fault.kernel!r}")
    where += who(fault.iteration, fault.block, fault.thread)
    threads = "" if fault.threads is None else f"; {count(fault.threads, 'thread')} faulted"
    threads += MIXED_SHAPES * fault.mixed_shapes
    lines = [
        paint(printable(fault.message), fault.severity),
        f"  {', '.join(where)}{threads}",
        *source_lines(fault.file, fault.line, fault.function),
    ]
    if marks := _marks(fault):
        lines.append(f"    {paint(marks, fault.severity)}")
    causes = [place for place in fault.related if isinstance(place, Cause)]
    for place in (place for place in fault.related if place not in causes):
        function = place.function and f", in {printable(place.function)}"
        lines.append(f"  {place.note} {path(place.file)}:{place.line}{function}")
        if place.note != "called from":
            lines += source_lines(place.file, place.line, place.function)[1:]
    lines.append(f"  launched at {path(fault.launch_file)}:{fault.launch_line}")
    if fault.test is not None:
        others = f" and {count(len(fault.other_tests), 'other test')}" * bool(fault.other_tests)
        lines[-1] += f", in {printable(fault.test)}{others}"
    lines += [f"  {paint(hint, 'hint')}" for hint in hints(fault)]
    return "\n".join([*lines, *_cause_lines(causes)])


def _cause_lines(causes: Sequence[Cause]) -> Iterator[str]:
    last_quoted = None
    for cause in causes:
        where = f"{path(cause.file)}:{cause.line}"
        if cause.cause in ("writer", "resize"):
            yield f"  {printable(cause.note)} {where}"
        elif cause.cause != "store":
            yield f"  {printable(cause.note)}"
        if cause.cause == "store" or (
            cause.cause in ("read", "operation") and where != last_quoted
        ):
            source = shown(linecache.getline(cause.file, cause.line).strip())
            yield f"    {source:{_SOURCE_WIDTH}}  {where}"
            last_quoted = where


def describe_losses(losses: Losses) -> list[str]:
    lines = []
    if abandoned := losses.abandoned:
        threads = count(abandoned, "thread")
        lines.append(f"Abandoned, as they may have been waiting for a stopped one: {threads}")
    if dropped := losses.dropped:
        lines.append(f"The fault log overflowed; not shown: {count(dropped, 'faulting thread')}")
    if losses.unread_logs:
        lines.append(
            "A kernel faulted, but its CUDA context was destroyed before the fault was read; "
            "call safeview.synchronize() before the reset or the kernel that crashes it"
        )
    return lines


def _marks(fault: Fault) -> str:
    """Carets for under the faulty subscript."""
    if fault.access is None or fault.columns is None:
        return ""
    source = linecache.getline(fault.file, fault.line).rstrip().encode(errors="replace")
    start, end = (_width(source[:at].decode(errors="ignore").lstrip()) for at in fault.columns)
    return " " * start + "^" * (end - start) if end > start else ""


def _width(source: str) -> int:
    visible = (c for c in shown(source) if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in visible)

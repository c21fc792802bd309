"""The report that people read."""

import linecache
import os
from collections.abc import Sequence

from ..faults import Fault, Losses

FAULTS_SHOWN = 20

_ACCESS = {"read": "read from", "write": "write to", "atomic": "atomic update of"}


def access_message(
    kind: str,
    access: str,
    array: str,
    index: tuple[int | None, ...] | None,
    shape: tuple[int, ...],
) -> str:
    action = f"{_ACCESS[access]} {array!r}"
    if index is not None:
        items = ", ".join(":" if item is None else str(item) for item in index)
        negative = "negative " if kind == "negative-index" else ""
        action += f" at {negative}index " + (items if len(index) == 1 else f"({items})")
    if kind == "null-pointer":
        return f"{action}, but it is a null pointer"
    return f"{action}{'; ' if kind == 'negative-index' else ', but '}its shape is {shape}"


def report(faults: Sequence[Fault], losses: Losses) -> str:
    parts = [_describe(fault) for fault in faults[:FAULTS_SHOWN]]
    if len(faults) > FAULTS_SHOWN:
        more = _count(len(faults) - FAULTS_SHOWN, "more fault")
        parts.append(f"... and {more}; the error's .faults has them all")
    if abandoned := losses.abandoned:
        parts.append(f"Abandoned while waiting for a stopped thread: {_count(abandoned, 'thread')}")
    if dropped := losses.dropped:
        parts.append(f"The fault log overflowed; not shown: {_count(dropped, 'faulting thread')}")
    if losses.unread_logs:
        parts.append(
            "A kernel faulted, but its CUDA context was destroyed before the fault was read; "
            "call safeview.synchronize() before resetting the device"
        )
    return "\n\n".join(parts)


def source_lines(file: str, line: int, function: str) -> list[str]:
    """A place in the style of a traceback."""
    lines = [f'  File "{_path(file)}", line {line}, in {printable(function)}']
    if source := linecache.getline(file, line).strip():
        lines.append(f"    {printable(source.expandtabs())}")
    return lines


def printable(text: str) -> str:
    """Escapes what would break a line or drive a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _describe(fault: Fault) -> str:
    where = [f"in {fault.kernel!r}"]
    if fault.label is not None:
        where = [f"in {fault.label!r}"]
        if fault.kernel != "<lambda>":
            where.append(f"kernel {fault.kernel!r}")
    if fault.iteration is not None:
        where.append(f"i={fault.iteration[0] if len(fault.iteration) == 1 else fault.iteration}")
    if fault.block is not None:
        where += [f"block {fault.block}", f"thread {fault.thread}"]
    lines = [
        printable(fault.message),
        f"  {', '.join(where)}; {_count(fault.threads, 'thread')} faulted",
        *source_lines(fault.file, fault.line, fault.function),
    ]
    for place in fault.related:
        lines.append(f"  {place.note} {_path(place.file)}:{place.line}, in {place.function}")
    lines.append(f"  launched at {_path(fault.launch_file)}:{fault.launch_line}")
    if fault.kind == "negative-index":
        lines.append("  If the index is meant to wrap, pass a viewer made with .allow_negative().")
    return "\n".join(lines)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _path(file: str) -> str:
    return printable(file.removeprefix(os.path.join(os.path.realpath("."), "")))

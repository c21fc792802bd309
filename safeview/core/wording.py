"""Phrases that all layers use in their messages, and safe ways to print them."""

import contextlib
import linecache
import os
import re
import sys
from collections.abc import Sequence

from .settings import is_on_github

SHARED_MISFIT = "this shared array does not fit in the launch's shared memory"
GAP = "that is between the elements of this strided view"
DYNAMIC_SHARED = "dynamic shared memory"
READ_ONLY = "it is read-only"
_ACCESS = {"read": "read from", "write": "write to", "atomic": "atomic update of"}
_WORKFLOW_COMMAND = re.compile(r"^\s*::|##\[", re.MULTILINE)
NOUNS = {"read": "read", "write": "write", "atomic": "atomic update"}


def say(message: str) -> None:
    write_to_stderr(as_plain_text(message))


def as_plain_text(message: str) -> str:
    """On GitHub Actions, a line of the user's must not pass for a command to the runner."""
    if not (is_on_github() and _WORKFLOW_COMMAND.search(message)):
        return message
    token = os.urandom(16).hex()
    return f"::stop-commands::{token}\n{message}\n::{token}::"


def write_to_stderr(message: str) -> None:
    """If that is full or closed, the exit status must still be set."""
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stdout.flush()
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(f"{message}\n")
        sys.stderr.flush()


def access_message(
    kind: str,
    access: str,
    array: str,
    index: tuple[int | None, ...] | None,
    shape: tuple[int, ...],
) -> str:
    if kind == "negative-index":
        return f"{action(access, array, index, 'negative index')}; its shape is {shape}"
    problem = "it is a null pointer" if kind == "null-pointer" else f"its shape is {shape}"
    return f"{action(access, array, index)}, but {problem}"


def action(
    access: str,
    array: str,
    index: tuple[int | None, ...] | None,
    noun: str = "index",
    field: str | None = None,
) -> str:
    start = f"{_ACCESS[access]} {f'field {field!r} of ' if field else ''}{array!r}"
    if index is None:
        return start
    items = ", ".join(":" if item is None else str(item) for item in index)
    return f"{start} at {noun} " + (items if len(index) == 1 else f"({items})")


def who(
    iteration: tuple[int, ...] | None, block: tuple[int, ...] | None, thread: tuple[int, ...] | None
) -> list[str]:
    parts = [] if iteration is None else [f"i={iteration[0] if len(iteration) == 1 else iteration}"]
    return parts if block is None else [*parts, f"block {block}", f"thread {thread}"]


def with_doubled_braces(text: str) -> str:
    """So that a format string takes them as text, and not as a field."""
    return text.replace("{", "{{").replace("}", "}}")


def item_spellings(name: str, kind: type, length: int) -> list[str]:
    """How the items of a tuple or a named tuple are written."""
    fields = [f"{name}.{each}" for each in getattr(kind, "_fields", ())]
    return fields or [f"{name}[{at}]" for at in range(length)]


def helper_note(helper: str, array: str) -> str:
    return f"what {helper}() does with {array}"


def unpack_message(count: int) -> str:
    return f"ValueError: expected exactly {count} values to unpack"


def exception_message(exception: type, args: Sequence[object]) -> str:
    title = "assertion failed" if exception is AssertionError else exception.__name__
    return ": ".join([title, *map(str, args)])


def source_lines(file: str, line: int, function: str) -> list[str]:
    """A place in the style of a traceback."""
    lines = [f'  File "{path(file)}", line {line}, in {printable(function)}']
    if source := linecache.getline(file, line).strip():
        lines.append(f"    {shown(source)}")
    return lines


def printable(text: str) -> str:
    """Escapes what would break a line or drive a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def count(number: int, noun: str, plural: str = "s") -> str:
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def path(file: str) -> str:
    with contextlib.suppress(FileNotFoundError):  # The working directory may have been removed.
        file = file.removeprefix(os.path.join(os.getcwd(), ""))
    return printable(file)


def shown(source: str) -> str:
    return printable(source.expandtabs())


NOT_NUMBERS, LONE_RECORD = "the elements of", "the record"


def elements_note(what: str, array: str, checks: Sequence[str]) -> str:
    return f"{what} {array!r}, for {' and '.join(checks)}"

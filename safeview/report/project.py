"""Where a fault is in the project, for the tools that show it beside the code."""

import functools
import linecache
import os
from pathlib import Path

from ..core.faults import Cause, Fault, Place


@functools.cache
def root() -> Path:
    """GitHub's workspace, the repository, or the folder of `pyproject.toml`; or else the current
    one. It stays as it first was, since the program may change or remove that."""
    here = Path.cwd()
    folders = [here, *here.parents]
    workspace = Path(os.environ.get("GITHUB_WORKSPACE") or "missing").resolve()
    marked = (
        each for name in (".git", "pyproject.toml") for each in folders if (each / name).exists()
    )
    return workspace if workspace in folders else next(marked, here)


def relative(file: str) -> str | None:
    """None for a file outside the project, or in an environment inside it."""
    path = Path(os.path.realpath(file))
    is_own = path.is_relative_to(root()) and "site-packages" not in path.parts
    return path.relative_to(root()).as_posix() if is_own and not file.startswith("<") else None


def own_place(fault: Fault) -> Place:
    """The faulty line. If that is in a library, the project's line that led there."""
    here = Place("", fault.file, fault.line, fault.function)
    calls = (each for each in fault.related if each.note == "called from")
    places = (here, *calls, launch_of(fault))
    return next((each for each in places if relative(each.file)), here)


def launch_of(fault: Fault) -> Place:
    return Place("launched at", fault.launch_file, fault.launch_line, fault.kernel)


def columns_at(fault: Fault, place: Place) -> tuple[int, int] | None:
    """Counted in characters, from 1. The end is the first that is not a part of the subscript."""
    line = linecache.getline(fault.file, fault.line).rstrip().encode(errors="replace")
    if not (fault.columns and line) or (place.file, place.line) != (fault.file, fault.line):
        return None
    start, end = (len(line[:at].decode(errors="ignore")) + 1 for at in fault.columns)
    return (start, end) if start < end else None


def note_of(place: Place) -> str:
    """Without the words that would lead up to its file and line."""
    is_whole = isinstance(place, Cause) and place.cause not in ("writer", "resize", "store")
    return place.note if is_whole else f"{place.note} this line"

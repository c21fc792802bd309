"""A fault, as plain data."""

import operator
from dataclasses import astuple, dataclass


@dataclass(frozen=True)
class Place:
    """Another line that matters to a fault, such as a call that led to it."""

    note: str
    file: str
    line: int
    function: str


@dataclass(frozen=True, kw_only=True)
class Fault:
    """One group of threads that stopped for the same reason. See docs/reports.md."""

    kind: str
    severity: str = "error"
    message: str
    access: str | None = None
    array: str | None = None
    label: str | None = None
    kernel: str
    function: str
    file: str
    line: int
    launch_file: str
    launch_line: int
    device: int | None = None
    index: tuple[int | None, ...] | None = None
    shape: tuple[int, ...] | None = None
    axis: int | None = None
    iteration: tuple[int, ...] | None = None
    block: tuple[int, ...] | None = None
    thread: tuple[int, ...] | None = None
    threads: int
    related: tuple[Place, ...] = ()


@dataclass(frozen=True)
class Losses:
    """What a report cannot describe, and only counts."""

    dropped: int = 0  # Threads that found the log full.
    abandoned: int = 0  # Threads that gave up waiting for a stopped one.
    unread_logs: int = 0  # Logs that held a fault when their context was destroyed.

    def __add__(self, other: "Losses") -> "Losses":
        return Losses(*map(operator.add, astuple(self), astuple(other)))

"""The exceptions that carry faults to the host."""

from collections.abc import Iterable

from .faults import Fault


class KernelError(Exception):
    """Threads of a checked kernel faulted.

    `faults` holds the groups, earliest launch first. `dropped` counts the threads whose
    faults did not fit in the log.
    """

    __module__ = "safeview"

    def __init__(self, report: str, faults: Iterable[Fault] = (), dropped: int = 0) -> None:
        super().__init__(report)
        self.faults = list(faults)
        self.dropped = dropped


class OutOfBoundsError(KernelError, IndexError):
    """The earliest fault is an `out-of-bounds` or a `negative-index`."""

    __module__ = "safeview"


class RefusedLaunch(KernelError, TypeError):
    """The earliest fault is an argument that does not fit. Numba and CuPy raise TypeError too."""

"""Faults that were read from a log and are waiting to be raised."""

import contextlib
import os
import threading
import warnings
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Protocol

from ..abi.origin import Owner
from ..core.errors import KernelError, OutOfBoundsError, RefusedLaunch
from ..core.faults import ARGUMENT_MISMATCH, Fault, Groups, Losses, Order, Unchecked, rerun_of
from ..report.text import describe, report
from . import observer


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.owner = Owner()


class AsynchronousDevice(Protocol):
    """A device whose launches return before they end, so that its log must be read later."""

    def wait(self, owner: Owner | None) -> None:
        """Waits for the launches of `owner`, or for everything, and adds their faults."""

    def catch_up(self) -> None:
        """Lets go of the launches that have ended, and adds the faults that have happened."""

    def has_news(self) -> bool:
        """Whether there may be a fault to catch up with. It costs next to nothing."""

    def watch(self) -> None:
        """Reads any new fault. A background thread calls it, in case the program is killed."""


@dataclass
class _Account:
    groups: Groups = field(default_factory=Groups)
    losses: Losses = field(default_factory=Losses)
    unchecked: list[Unchecked] = field(default_factory=list)


devices: list[AsynchronousDevice] = []
# What each optional check remembers of earlier launches, by its name. See `Check.sift`.
since_last_error: defaultdict[str, set[int]] = defaultdict(set)
_accounts: defaultdict[Owner, _Account] = defaultdict(_Account)
_lock = threading.Lock()
_thread = _ThreadState()


def current_owner() -> Owner:
    return _thread.owner


def add(owner: Owner, order: Order, fault: Fault) -> None:
    if observer.current.found(order, fault):
        with _lock:
            _accounts[owner].groups.add(order, fault)


def add_losses(owner: Owner, losses: Losses) -> None:
    if observer.current.lost(losses):
        with _lock:
            _accounts[owner].losses += losses


def add_unchecked(owner: Owner, item: Unchecked) -> None:
    with _lock:
        _accounts[owner].unchecked.append(item)


def collect(owner: Owner | None = None, waits: bool = True) -> KernelError | None:
    """Takes the faults of one host thread, or of all that do not take their own.

    Without `waits`, launches that are still running keep their faults for later.
    """
    for device in list(devices):
        if waits:
            device.wait(owner)
        else:
            device.catch_up()
    return _take(owner)


def wait_at_end() -> None:
    """Waits for all launches, when there is no program left to take the error of a crash."""
    for device in list(devices):
        try:
            device.wait(None)
        except Exception:
            # A crashed device has said so, and left the list. Any other error may hide a fault.
            if device in devices:
                raise


def collect_at_end() -> KernelError | None:
    wait_at_end()
    return _take(None)


def synchronize() -> None:
    """Waits for all launches, then raises for every fault not yet reported, and clears them."""
    __tracebackhide__ = True
    if error := collect():
        raise error


def has_news() -> bool:
    """Whether `raise_known` may have something to report."""
    return bool(_accounts) or any(device.has_news() for device in list(devices))


def raise_known() -> None:
    """Raises the faults that have happened, without waiting. It follows the program's own waits."""
    __tracebackhide__ = True
    for device in list(devices):
        if device.has_news():
            device.catch_up()
    if error := _take(None):
        raise error


def error_for(faults: list[Fault], losses: Losses) -> KernelError | None:
    if not faults and not losses.hide_faults:
        return None
    bad_index = faults and faults[0].kind in ("out-of-bounds", "negative-index")
    error_class: type[KernelError] = OutOfBoundsError if bad_index else KernelError
    if faults and faults[0].kind == ARGUMENT_MISMATCH and faults[0].access is None:
        error_class = RefusedLaunch
    # Raising it puts the host's frames in front of these, so a debugger opens in the kernel.
    frames = [rerun.take_frames() for rerun in map(rerun_of, faults) if rerun]
    error = error_class(report(faults, losses), faults, losses.dropped)
    return error.with_traceback(frames[0]) if frames and rerun_of(faults[0]) else error


def _take(owner: Owner | None) -> KernelError | None:
    if not _accounts:
        return None
    total = _Account()
    with _lock:
        for other in list(_accounts):
            if other is owner or (owner is None and not other.waiting):
                account = _accounts.pop(other)
                total.losses += account.losses
                total.unchecked += account.unchecked
                for order, fault in account.groups.ordered():
                    total.groups.add(order, fault)
    faults = total.groups.faults()
    error = error_for([fault for fault in faults if fault.severity == "error"], total.losses)
    if error:
        since_last_error.clear()
    # The program may have turned warnings into exceptions, and one must not replace the error.
    with contextlib.suppress(Warning) if error else contextlib.nullcontext():
        for item in total.unchecked:
            observer.current.unchecked(item)
        for fault in faults:
            if fault.severity == "warning":
                warnings.warn_explicit(describe(fault), RuntimeWarning, fault.file, fault.line)
    return error


def _leave_faults_to_parent() -> None:
    global _lock
    _lock = threading.Lock()
    devices.clear()
    _accounts.clear()


os.register_at_fork(after_in_child=_leave_faults_to_parent)

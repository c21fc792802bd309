"""Faults that were read from a log and are waiting to be raised."""

import itertools
import os
import threading
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Protocol

from ..errors import KernelError, OutOfBoundsError
from ..faults import Fault, Losses
from ..report.text import report

Ordered = tuple[tuple[int, int], Fault]


class Owner:
    """A host thread. Thread identifiers will not do, because they are reused."""

    _numbers = itertools.count()

    def __init__(self) -> None:
        self.number = next(self._numbers)
        self.waiting = False


class Device(Protocol):
    def wait(self, owner: Owner | None) -> None:
        """Waits for the launches of `owner`, or for everything, and adds their faults."""


@dataclass
class _Account:
    groups: dict[tuple[object, ...], Ordered] = field(default_factory=dict)
    losses: Losses = field(default_factory=Losses)

    def add_fault(self, order: tuple[int, int], fault: Fault) -> None:
        key = _group(fault)
        if key in self.groups:
            threads = fault.threads + self.groups[key][1].threads
            order, first = min(self.groups[key], (order, fault), key=lambda item: item[0])
            fault = replace(first, threads=threads)
        self.groups[key] = order, fault


def _group(fault: Fault) -> tuple[object, ...]:
    site = (fault.file, fault.line, fault.function)
    return (fault.kind, fault.access, fault.label, fault.kernel, site, fault.array)


devices: list[Device] = []
_accounts: defaultdict[Owner, _Account] = defaultdict(_Account)
_lock = threading.Lock()
_thread = threading.local()


def current_owner() -> Owner:
    if not hasattr(_thread, "owner"):
        _thread.owner = Owner()
    return _thread.owner


def add(owner: Owner, order: tuple[int, int], fault: Fault) -> None:
    with _lock:
        _accounts[owner].add_fault(order, fault)


def add_losses(owner: Owner, losses: Losses) -> None:
    with _lock:
        _accounts[owner].losses += losses


def collect(owner: Owner | None = None) -> KernelError | None:
    """Waits, and takes the faults of one host thread, or of all that do not take their own."""
    for device in list(devices):
        device.wait(owner)
    if not _accounts:
        return None
    total = _Account()
    with _lock:
        for other in list(_accounts):
            if other is owner or (owner is None and not other.waiting):
                account = _accounts.pop(other)
                total.losses += account.losses
                for order, fault in account.groups.values():
                    total.add_fault(order, fault)
    if not total.groups and total.losses == Losses():
        return None
    faults = [fault for _, fault in sorted(total.groups.values(), key=lambda item: item[0])]
    bad_index = faults and faults[0].kind in ("out-of-bounds", "negative-index")
    error_class = OutOfBoundsError if bad_index else KernelError
    return error_class(report(faults, total.losses), faults, total.losses.dropped)


def synchronize() -> None:
    """Waits for all launches, then raises for every fault not yet reported, and clears them."""
    __tracebackhide__ = True
    if error := collect():
        raise error


def _leave_faults_to_parent() -> None:
    global _lock
    _lock = threading.Lock()
    devices.clear()
    _accounts.clear()


os.register_at_fork(after_in_child=_leave_faults_to_parent)

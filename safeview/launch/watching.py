"""Shows each launch to the checks that run on the host, and hands in what they find."""

import functools
import time
from collections.abc import Sequence

from ..abi.arguments import Argument, View, as_argument, leaves_of
from ..checks import registry
from ..core.faults import Fault
from ..core.memory import is_array
from ..core.settings import Checks
from ..interfaces.front_end import Source
from ..interfaces.watcher import Given, Host, Issued, Watcher
from ..runtime import ledger, observer, shutdown


def hand_in(faults: Sequence[Fault], may_refuse: bool) -> bool:
    """Takes faults that the host has found. Returns whether their launch must be left out.

    An error that refuses a launch is raised at once, unless the run keeps going.
    """
    __tracebackhide__ = True
    owner, now, is_refused = ledger.current_owner(), time.monotonic_ns(), False
    for at, fault in enumerate(faults):
        is_refused |= fault.severity == "error" and not observer.current.suppresses(fault)
        ledger.add(owner, (now, at), fault)
    is_refused &= may_refuse
    if is_refused and (error := ledger.collect(owner, waits=False)):
        raise error from None
    shutdown.expect_faults(is_pending=True)
    return is_refused


def _report(fault: Fault) -> None:
    hand_in([fault], may_refuse=False)


HOST = Host(
    _report,
    lambda item: observer.current.unchecked(item),
    lambda name: name in observer.current.checks,
)


@functools.cache
def divide(checks: Checks) -> tuple[Sequence[Watcher], bool, Checks]:
    """The checks on the host, whether they need `SiteTable.uses`, and the other checks."""
    watchers = registry.watchers(checks)
    return watchers, any(each.needs_uses for each in watchers), registry.compiled_in(checks)


def allows(watchers: Sequence[Watcher], launch: Issued) -> bool:
    __tracebackhide__ = True
    for watcher in watchers:
        if (faults := watcher.before_launch(launch)) and hand_in(faults, watcher.refuses_launch):
            return False
    return True


def arrays_of(source: Source) -> list[Given]:
    pairs = zip(source.values, source.spellings, strict=True)
    leaves = [(leaf, spelling) for value, spelling in pairs for leaf in leaves_of(value)]
    arrays = []
    for at, (leaf, spelling) in enumerate(leaves):
        if isinstance(leaf, View | Argument) or is_array(leaf):
            array = as_argument(leaf)
            arrays.append(Given(at, array.name or spelling, *array.memory[1:5]))
    return arrays

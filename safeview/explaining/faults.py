"""Adds causes to the faults of a log, within limits of time."""

import time
from dataclasses import replace

from ..core.faults import Cause, Fault
from ..interfaces.check import Finding
from ..runtime import history, observer
from .causes import Causes
from .copies import CannotReplay
from .replay import Replay
from .writers import Writers

SECONDS_FOR_A_THREAD, SECONDS_FOR_A_LOG, MOST_FAULTS = 3, 6, 20
_MOST_REMEMBERED = 4096
_NOT_REACHED = "a second run of the thread did not fault there, perhaps as memory has changed"

# The faults that have been explained, and that the program has gone on after.
_explained: set[tuple[object, ...]] = set()


def explain(findings: list[Finding]) -> list[Finding]:
    deadline, results = time.monotonic() + SECONDS_FOR_A_LOG, list(findings)
    errors_first = sorted(enumerate(findings), key=lambda each: each[1].fault.severity != "error")
    wanted = (each for each in errors_first if _is_wanted(each[1]))
    for _, (at, finding) in zip(range(MOST_FAULTS), wanted, strict=False):
        try:
            fault = _with_causes(finding, deadline)
        except Exception as error:  # The fault itself must not be lost.
            note = f"A bug in safeview keeps it from saying more: {error!r}"
            fault = finding.fault
            cause = Cause(note, fault.file, fault.line, fault.function, "note")
            fault = replace(fault, related=(*fault.related, cause))
        results[at] = finding._replace(fault=fault)
    return results


def _is_wanted(finding: Finding) -> bool:
    """A program that goes on may repeat a fault in every launch, and only the first is shown."""
    fault = finding.fault
    if finding.is_suppressed or finding.site.kind == "unchecked":
        return False
    key = (observer.current, fault.kind, fault.kernel, fault.file, fault.line, fault.columns)
    key += (fault.array, fault.access)  # type: ignore[assignment]
    if not observer.current.raises(fault):
        if key in _explained or len(_explained) >= _MOST_REMEMBERED:
            return False
        _explained.add(key)
    return True


def _with_causes(finding: Finding, deadline: float) -> Fault:
    fault, launch = finding.fault, history.find(finding.origin, finding.order[0])
    replay = arrival = obstacle = None
    writers = launch and Writers(launch)
    if launch is None and finding.site.reach is None:
        obstacle = "too many launches have followed this one"
    elif launch and writers and launch.recipe:
        replay = Replay(finding, launch)
        try:
            limit = min(deadline, time.monotonic() + SECONDS_FOR_A_THREAD)
            arrival = replay.arrival(limit, observer.current.raises(fault), writers)
            obstacle = None if arrival else _NOT_REACHED
        except CannotReplay as error:
            obstacle = str(error)
    causes = Causes(finding, launch, writers).of(arrival, obstacle)
    return replace(fault, related=(*fault.related, *causes), _rerun=replay)

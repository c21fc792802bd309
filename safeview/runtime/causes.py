"""Hands the ledger the causes among what was found, and leaves out what merely follows from one."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from ..faults import NON_FINITE, RACE, UNINITIALIZED, Fault, Order, OtherAccess, Unchecked
from . import allocations, ledger
from .decode import Origin
from .sites import Site


class Finding(NamedTuple):
    order: Order
    fault: Fault
    origin: Origin
    site: Site
    detail: int


# `ledger.raised` at the last report of something that a NaN can come from.
_explained_at: int | None = None


def report(findings: Iterable[Finding]) -> None:
    """Of two with the same order, the earlier comes first."""
    ordered = sorted(findings, key=lambda finding: finding.order)
    for _, launch in itertools.groupby(ordered, lambda finding: finding.order[0]):
        for order, fault, origin, site, _ in _new_nans(_distinct_races(_not_from_stops(launch))):
            if site.kind == "unchecked":
                place = (fault.file, fault.line, fault.function)
                ledger.add_unchecked(origin.owner, Unchecked(fault.message, *place, fault.kernel))
            else:
                ledger.add(origin.owner, order, fault)


def _not_from_stops(launch: Iterable[Finding]) -> list[Finding]:
    """Without the reads of what a stopped thread did not get to write, or NaNs made from them."""
    kept, stop, has_dropped = [], None, False
    for finding in launch:
        if finding.fault.threads:
            stop = finding
        elif finding.fault.kind == UNINITIALIZED:
            awaited = stop and stop.origin.table.threads_cooperate and not finding.site.is_local
            if awaited or allocations.left_incomplete.get(finding.detail) == ledger.raised:
                has_dropped = True
                continue
        kept.append(finding)
    if stop:
        allocations.left_incomplete |= dict.fromkeys(stop.origin.allocating_lines, ledger.raised)
    return [each for each in kept if not (has_dropped and each.fault.kind == NON_FINITE)]


def _distinct_races(launch: list[Finding]) -> list[Finding]:
    """Either side may find a race. One report serves for a pair of lines, and for a `+=`."""
    races = [each for each in launch if each.fault.kind == RACE]
    races.sort(key=lambda each: (each.site.is_mild, each.fault.access != "write"))
    best: dict[frozenset[object], Finding] = {}
    for finding in races:
        sides = _sides(finding)
        if not (finding.site.is_mild and any(sides <= known for known in best)):
            best.setdefault(sides, finding)
    return [each for each in launch if each.fault.kind != RACE or each in best.values()]


def _sides(race: Finding) -> frozenset[object]:
    fault, other = race.fault, race.fault.related[-1]
    assert isinstance(other, OtherAccess)
    # A helper's line may serve several named viewers.
    names = (fault.array,) * 2 if other.array == race.site.array else (race.site.array, other.array)
    return frozenset([(names[0], fault.file, fault.line), (names[1], other.file, other.line)])


def _new_nans(launch: list[Finding]) -> list[Finding]:
    """One that a thread only passed on is reported if nothing else accounts for it."""
    global _explained_at
    sources = [each for each in launch if each.fault.kind in (NON_FINITE, UNINITIALIZED)]
    passed_on = [each for each in sources if each.site.is_mild]
    is_explained = _explained_at == ledger.raised or len(passed_on) < len(sources)
    if sources:
        _explained_at = ledger.raised
    return [each for each in launch if each not in passed_on[0 if is_explained else 1 :]]

"""The report that programs read. See docs/reports.md."""

import json
from dataclasses import asdict, fields
from typing import Any, TypeVar

from ..core.faults import Cause, Fault, OtherAccess, Place
from . import project
from .summary import Findings

VERSION = 1

Record = TypeVar("Record")


def dumps(findings: Findings) -> str:
    report = {
        "version": VERSION,
        "faults": list(map(asdict, findings.groups.faults())),
        "checked": {
            "launches": findings.launches,
            "kernels": len(findings.kernels),
            "sites": len(findings.sites),
            "proved": findings.proved,
        },
        "unchecked": list(map(asdict, findings.unchecked)),
        "suppressed": len(findings.suppressed) + findings.unlisted,
        "suppressions": [
            rule._asdict() | {"faults": list(map(asdict, matched.faults()))}
            for rule, matched in findings.suppressions.items()
        ],
        "dropped": findings.losses.dropped,
        "root": str(project.root()),
    }
    if findings.is_merged:
        report["merged"] = True
    if findings.cut_short:
        report["cut_short"] = findings.cut_short
    if findings.losses.unread_logs:
        report["unread_logs"] = findings.losses.unread_logs
    if findings.lost_events:
        report["lost"] = findings.lost_events
    return json.dumps(report, indent=2) + "\n"


def fault_from(given: dict[str, Any]) -> Fault:
    related = [record_from(_class_of(place), place) for place in given["related"]]
    return record_from(Fault, given | {"related": related})


def record_from(kind: type[Record], given: dict[str, Any]) -> Record:
    """It leaves out the keys that a later release may have added."""
    known = getattr(kind, "_fields", None) or [each.name for each in fields(kind)]  # type: ignore[arg-type]
    kept = {key: value for key, value in given.items() if key in known}
    return kind(**{key: tuple(v) if isinstance(v, list) else v for key, v in kept.items()})


def _class_of(place: dict[str, Any]) -> type[Place]:
    return Cause if "cause" in place else OtherAccess if "access" in place else Place

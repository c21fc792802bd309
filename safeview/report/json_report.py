"""The report that programs read. See docs/reports.md."""

import json
from dataclasses import asdict
from typing import Any

from ..core.faults import Cause, Fault, OtherAccess, Place
from .summary import Findings

VERSION = 1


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
        "suppressed": len(findings.suppressed),
        "dropped": findings.losses.dropped,
    }
    if findings.cut_short:
        report["cut_short"] = findings.cut_short
    if findings.lost_events:
        report["lost"] = findings.lost_events
    return json.dumps(report, indent=2) + "\n"


def fault_from(fields: dict[str, Any]) -> Fault:
    related = [_class_of(place)(**_with_tuples(place)) for place in fields["related"]]
    return Fault(**_with_tuples(fields | {"related": related}))


def _class_of(place: dict[str, Any]) -> type[Place]:
    return Cause if "cause" in place else OtherAccess if "access" in place else Place


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}

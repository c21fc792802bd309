"""The report that programs read. See docs/reports.md."""

import json
from dataclasses import asdict
from typing import Any

from ..faults import Fault, Place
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
        },
        "unchecked": list(map(asdict, findings.unchecked)),
        "suppressed": len(findings.suppressed),
        "dropped": findings.losses.dropped,
    }
    return json.dumps(report, indent=2) + "\n"


def fault_from(fields: dict[str, Any]) -> Fault:
    values: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
    values["related"] = tuple(Place(**place) for place in values["related"])
    return Fault(**values)

"""The report as SARIF 2.1.0, which code-scanning services and editors read."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..core.faults import Fault, Place
from ..core.wording import with_doubled_braces
from . import project
from .summary import Findings, spelt
from .text import describe, describe_losses

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_ROOT = "%SRCROOT%"
_DESCRIPTIONS = {
    "out-of-bounds": "An index outside its array",
    "negative-index": "A negative index that wraps round",
    "null-pointer": "An access through a null pointer",
    "assertion": "A failed assertion",
    "exception": "An exception in a kernel",
    "argument-mismatch": "An argument that the kernel misreads",
    "wild-access": "An address outside every allocation",
    "misaligned": "An address that is no multiple of the access's size",
    "deadlock": "Threads that wait for ever",
    "race": "A data race between threads",
    "uninitialized-read": "A read of memory that nothing has written",
    "non-finite": "The store of a NaN or an infinity",
    "divergent-barrier": "A barrier that only some threads reach",
    "warp-mask": "A warp operation with the wrong mask",
    "use-after-free": "A launch with freed memory",
    "stream-race": "A missing wait between streams",
}
_LINK = re.compile(r"\[([^\[\]]*)\](?=\()")

Json = dict[str, Any]


def dumps(findings: Findings) -> str:
    faults = findings.groups.faults()
    kinds = list(dict.fromkeys(fault.kind for fault in faults))
    rules = [{"id": k, "shortDescription": _message(_DESCRIPTIONS.get(k, k))} for k in kinds]
    driver = {"name": "safeview", "version": sys.modules["safeview"].__version__, "rules": rules}
    is_whole = not (findings.cut_short or findings.lost_events or findings.losses.hide_faults)
    run = {
        "tool": {"driver": driver},
        "originalUriBaseIds": {_ROOT: {"uri": f"{project.root().as_uri().rstrip('/')}/"}},
        "columnKind": "unicodeCodePoints",
        "invocations": [
            {"executionSuccessful": is_whole, "toolExecutionNotifications": _notices(findings)}
        ],
        "results": [_result(fault, kinds.index(fault.kind)) for fault in faults],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _result(fault: Fault, rule: int) -> Json:
    place = project.own_place(fault)
    location = _location(place)
    if columns := project.columns_at(fault, place):
        location["physicalLocation"]["region"] |= {
            "startColumn": columns[0],
            "endColumn": columns[1],
        }
    related = enumerate((*fault.related, project.launch_of(fault)))
    return {
        "ruleId": fault.kind,
        "ruleIndex": rule,
        "level": fault.severity,
        "message": _message(describe(fault)),
        "locations": [location],
        "relatedLocations": [
            {"id": at, "message": _message(project.note_of(each))} | _location(each)
            for at, each in related
        ],
    }


def _notices(findings: Findings) -> list[Json]:
    texts = [*describe_losses(findings.losses), *filter(None, [findings.cut_short])]
    texts += [f"unused suppression: {spelt(rule)}" for rule in findings.unused]
    return [{"level": "warning", "message": _message(text)} for text in texts] + [
        {"level": "warning", "message": _message(f"not checked: {item.note}")}
        | {"locations": [_location(item)]}
        for item in findings.unchecked
    ]


def _location(place: Place) -> Json:
    if (inside := project.relative(place.file)) is not None:
        artifact = {"uri": quote(os.fsencode(inside)), "uriBaseId": _ROOT}
    elif os.path.isabs(place.file):
        artifact = {"uri": Path(place.file).as_uri()}
    else:
        artifact = {"uri": quote(os.fsencode(place.file))}
    region = {"startLine": max(place.line, 1)}
    return {"physicalLocation": {"artifactLocation": artifact, "region": region}}


def _message(text: str) -> Json:
    """In SARIF's plain text, `{0}` is a placeholder and `[a](b)` a link."""
    return {"text": with_doubled_braces(_LINK.sub(r"\\[\1\\]", text))}

"""Reads saved JSON reports, and adds them up."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..core.faults import Groups, Losses, Unchecked
from ..core.suppressions import Suppression
from . import project
from .json_report import VERSION, fault_from, record_from
from .summary import Findings, summarise
from .text import describe, plain


def merge(files: Sequence[str]) -> Findings:
    """A file that is no report raises a ValueError that names it."""
    findings = Findings(has_lower_bounds=len(files) > 1, is_merged=True)
    sites = proved = 0
    for number, file in enumerate(files):
        report = _read(file)
        try:
            report = _moved_here(report, report.get("root"))
            _add(findings, report, number, file if len(files) > 1 else None)
            checked = report["checked"]
            findings.kernels |= set(map(str, range(checked["kernels"])))
            sites, proved = max((sites, proved), (checked["sites"], checked.get("proved", 0)))
            findings.sites, findings.guarded = (
                set(map(str, range(n))) for n in (sites, sites - proved)
            )
            # A value of the wrong type must be refused here, where its file is known.
            summarise(findings, False, False, plain)
            for fault in map(fault_from, report["faults"]):
                describe(fault)
        except (AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
            problem = f"it has no key {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"{file!r} is a damaged report: {problem}") from None
    return findings


def is_from_a_run(file: Path) -> bool:
    try:
        return not _read(str(file)).get("merged")
    except ValueError:
        return False


def _moved_here(part: Any, root: str | None, key: str = "") -> Any:
    """Points a report from another checkout of the project at the files of this one."""
    if isinstance(part, dict):
        return {name: _moved_here(value, root, name) for name, value in part.items()}
    if isinstance(part, list):
        return [_moved_here(each, root) for each in part]
    if root and part and key in ("file", "launch_file") and Path(part).is_relative_to(root):
        here = project.root() / Path(part).relative_to(root)
        return str(here) if os.path.isfile(here) else part
    return part


def _read(file: str) -> dict[str, Any]:
    try:
        report = json.loads(Path(file).read_bytes())
    except OSError as error:
        raise ValueError(f"cannot read {file!r}: {error.strerror}") from None
    except ValueError as error:
        raise ValueError(f"{file!r} is not JSON: {error}") from None
    if not (isinstance(report, dict) and "faults" in report and "version" in report):
        is_sarif = isinstance(report, dict) and "runs" in report
        advice = "; it is SARIF, and only the files of --json can be read" * is_sarif
        raise ValueError(f"{file!r} is not a report of safeview's{advice}")
    if report["version"] != VERSION:
        found = f"{file!r} has the format {report['version']!r}"
        raise ValueError(f"{found}, but this safeview reads only {VERSION}; upgrade it")
    return report


def _add(findings: Findings, report: dict[str, Any], number: int, name: str | None) -> None:
    for at, fields in enumerate(report["faults"]):
        findings.groups.add((number, at), fault_from(fields))
    listed: list[dict[str, Any]] = []
    for fields in report.get("suppressions", ()):
        matched = findings.suppressions.setdefault(record_from(Suppression, fields), Groups())
        for at, each in enumerate(fields["faults"]):
            matched.add((number, at), fault_from(each))
            if each not in listed:
                listed.append(each)
                findings.suppressed.add((number, at), fault_from(each))
    findings.unlisted += 0 if listed else report["suppressed"]
    findings.unchecked |= dict.fromkeys(record_from(Unchecked, e) for e in report["unchecked"])
    findings.launches += report["checked"]["launches"]
    findings.losses += Losses(report["dropped"], 0, report.get("unread_logs", 0))
    findings.lost_events += report.get("lost", 0)
    if reason := report.get("cut_short"):
        reason = f"{name}: {reason}" if name else reason
        findings.cut_short = "; ".join(filter(None, [findings.cut_short, reason]))

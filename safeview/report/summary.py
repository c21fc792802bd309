"""What a whole-program run found, and the lines that end it."""

from dataclasses import dataclass, field

from ..faults import Fault, Groups, Losses, Unchecked
from .text import Paint, count, describe, describe_losses, path, printable


@dataclass
class Findings:
    groups: Groups = field(default_factory=Groups)
    suppressed: Groups = field(default_factory=Groups)
    losses: Losses = field(default_factory=Losses)
    unchecked: dict[Unchecked, None] = field(default_factory=dict)
    launches: int = 0
    kernels: set[str] = field(default_factory=set)
    sites: set[str] = field(default_factory=set)

    @property
    def errors(self) -> list[Fault]:
        return [fault for fault in self.groups.faults() if fault.severity == "error"]

    @property
    def has_errors(self) -> bool:
        return bool(self.errors) or self.losses.hide_faults


def summarise(findings: Findings, require_checked: bool, paint: Paint, in_full: bool) -> str:
    """`in_full` is for when nothing has shown the warnings yet."""
    faults, lines = findings.groups.faults(), [_headline(findings, require_checked, paint)]
    for fault in faults:
        if in_full and fault.severity == "warning":
            line = describe(fault, paint).replace("\n", "\n  ")
        else:
            threads = "" if fault.threads is None else f", {count(fault.threads, 'thread')}"
            label = "" if fault.label is None else f" under {fault.label!r}"
            where = f"{path(fault.file)}:{fault.line}, in {fault.kernel!r}{label}{threads}"
            line = f"{printable(fault.message)} ({where})"
        lines.append(f"{paint(fault.severity, fault.severity)}: {line}")
    lines += describe_losses(findings.losses)
    for item in findings.unchecked:
        where = f"{path(item.file)}:{item.line}, in {item.kernel!r}"
        lines.append(f"{paint('not checked', 'warning')}: {printable(item.note)} ({where})")
    if stopped := sum(fault.threads or 0 for fault in findings.suppressed.faults()):
        incomplete = f"suppressed faults stopped {count(stopped, 'thread')}"
        lines.append(f"{paint('warning', 'warning')}: results are incomplete: {incomplete}")
    return "\n  ".join(lines)


def _headline(findings: Findings, require_checked: bool, paint: Paint) -> str:
    if not findings.launches and not findings.groups:
        suffix = ", which --require-checked makes a failure" if require_checked else ""
        return paint(f"safeview: no launch was checked{suffix}", "error" if suffix else "warning")
    errors = len(findings.errors)
    outcome = ["no faults" if not findings.has_errors else count(errors, "fault")]
    if warnings := len(findings.groups) - errors:
        outcome.append(count(warnings, "warning"))
    if findings.suppressed:
        outcome.append(f"{len(findings.suppressed):,} suppressed")
    checked = (
        f"{count(findings.launches, 'launch', 'es')}, {count(len(findings.kernels), 'kernel')} "
        f"and {count(len(findings.sites), 'access site')}"
    )
    role = "error" if findings.has_errors else "good"
    return f"{paint('safeview: ' + ', '.join(outcome), role)}; checked {checked}"

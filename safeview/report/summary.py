"""What a whole-program run found, and the lines that end it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..checks import registry
from ..core.faults import Fault, Groups, Losses, Order, Unchecked
from ..core.suppressions import Suppression
from ..core.wording import count, path, printable
from .text import MIXED_SHAPES, Paint, describe, describe_losses


@dataclass
class Findings:
    groups: Groups = field(default_factory=Groups)
    suppressed: Groups = field(default_factory=Groups)
    losses: Losses = field(default_factory=Losses)
    unchecked: dict[Unchecked, None] = field(default_factory=dict)
    launches: int = 0
    kernels: set[str] = field(default_factory=set)
    sites: set[str] = field(default_factory=set)
    # The sites that needed a guard in any launch.
    guarded: set[str] = field(default_factory=set)
    # Why the run did not reach its end, and the program's exit status, if they are known.
    cut_short: str | None = None
    status: int | None = None
    # How many events found the journal full. Any of them may have been a fault.
    lost_events: int = 0
    # Each suppression, with the faults that it has matched.
    suppressions: dict[Suppression, Groups] = field(default_factory=dict)
    # Suppressed faults that an older report only counts.
    unlisted: int = 0
    # Whether nothing has shown the warnings in full yet.
    has_unshown: bool = False
    # Saved reports only count their kernels and sites, so those of several cannot be added up.
    has_lower_bounds: bool = False
    is_merged: bool = False

    @property
    def unused(self) -> list[Suppression]:
        return [rule for rule, matched in self.suppressions.items() if not matched]

    def add_suppressed(self, order: Order, fault: Fault, rules: Sequence[Suppression]) -> None:
        self.suppressed.add(order, fault)
        for rule in rules:
            self.suppressions.setdefault(rule, Groups()).add(order, fault)

    def fails(self, require_checked: bool, fail_on_unchecked: bool) -> bool:
        is_empty = require_checked and not self.launches
        return self.has_errors or is_empty or bool(fail_on_unchecked and self.unchecked)

    @property
    def proved(self) -> int:
        return len(self.sites - self.guarded)

    @property
    def errors(self) -> list[Fault]:
        return [fault for fault in self.groups.faults() if fault.severity == "error"]

    @property
    def has_errors(self) -> bool:
        return bool(self.errors) or self.losses.hide_faults or self.lost_events > 0


def summarise(
    findings: Findings, require_checked: bool, fail_on_unchecked: bool, paint: Paint
) -> str:
    faults, lines = findings.groups.faults(), [_headline(findings, require_checked, paint)]
    for fault in faults:
        if findings.has_unshown and fault.severity == "warning":
            line = describe(fault, paint).replace("\n", "\n  ")
        else:
            threads = "" if fault.threads is None else f", {count(fault.threads, 'thread')}"
            threads += MIXED_SHAPES * fault.mixed_shapes
            label = "" if fault.label is None else f" under {fault.label!r}"
            where = f"{path(fault.file)}:{fault.line}, in {fault.kernel!r}{label}{threads}"
            line = f"{printable(fault.message)} ({where})"
        lines.append(f"{paint(fault.severity, fault.severity)}: {line}")
    lines += describe_losses(findings.losses)
    if findings.lost_events:
        lines.append(
            f"The run's journal is full; not shown: {count(findings.lost_events, 'result')}"
        )
    for item in findings.unchecked:
        where = f"{path(item.file)}:{item.line}, in {item.kernel!r}"
        lines.append(f"{paint('not checked', 'warning')}: {printable(item.note)} ({where})")
    if stopped := sum(fault.threads or 0 for fault in findings.suppressed.faults()):
        incomplete = f"suppressed faults stopped {count(stopped, 'thread')}"
        lines.append(f"{paint('warning', 'warning')}: results are incomplete: {incomplete}")
    for rule in findings.unused:
        lines.append(f"{paint('unused suppression', 'warning')}: {spelt(rule)}")
    if findings.cut_short:
        lines.append(f"{paint('cut short', 'warning')}: {printable(findings.cut_short)}")
    if fail_on_unchecked and findings.unchecked:
        lines.append(paint("--fail-on-unchecked makes what was not checked a failure", "error"))
    return "\n  ".join(lines)


def spelt(rule: Suppression) -> str:
    """As the user wrote it, with its reason."""
    keys = {key: value for key, value in rule._asdict().items() if value and key != "reason"}
    text = ", ".join(f"{key} = {value!r}" for key, value in keys.items())
    if rule.is_comment:
        text = f"ignore[{rule.kind}] at {path(rule.file or '')}:{rule.line}"
        text += ", which names no kind of fault" * (rule.kind not in registry.KINDS)
    return printable(text + (f" ({rule.reason})" if rule.reason else ""))


def _headline(findings: Findings, require_checked: bool, paint: Paint) -> str:
    if not (findings.launches or findings.groups or findings.has_errors):
        suffix = ", which --require-checked makes a failure" if require_checked else ""
        return paint(f"safeview: no launch was checked{suffix}", "error" if suffix else "warning")
    errors = len(findings.errors)
    outcome = [_verdict(findings)]
    if warnings := len(findings.groups) - errors:
        outcome.append(count(warnings, "warning"))
    if suppressed := len(findings.suppressed) + findings.unlisted:
        outcome.append(f"{suppressed:,} suppressed")
    at_least = "at least " * findings.has_lower_bounds
    checked = (
        f"{count(findings.launches, 'launch', 'es')}, "
        f"{at_least}{count(len(findings.kernels), 'kernel')} "
        f"and {count(len(findings.sites), 'access site')}"
    )
    if findings.proved:
        checked += f" ({findings.proved:,} proved in bounds)"
    if findings.unchecked:
        checked += f"; {count(len(findings.unchecked), 'item')} not checked"
    is_partial = findings.cut_short or findings.status or findings.unchecked
    role = "error" if findings.has_errors else "warning" if is_partial else "good"
    return f"{paint('safeview: ' + ', '.join(outcome), role)}; checked {checked}"


def _verdict(findings: Findings) -> str:
    if findings.errors:
        return count(len(findings.errors), "fault")
    if findings.has_errors:
        return "faults were lost"
    if findings.cut_short:
        return "the run was cut short, with no fault up to then"
    if findings.status:
        return f"no fault before the program exited with status {findings.status}"
    return "no faults"

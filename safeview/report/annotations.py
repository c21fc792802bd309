"""Marks the faulty lines on GitHub Actions, through the runner's workflow commands."""

from ..core.faults import Fault
from ..core.settings import is_on_github
from ..core.wording import write_to_stderr
from . import project
from .summary import Findings
from .text import describe

_IN_MESSAGE = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_IN_PROPERTY = _IN_MESSAGE | {":": "%3A", ",": "%2C"}


def print_on_github(findings: Findings) -> None:
    for fault in findings.groups.faults() if is_on_github() else ():
        write_to_stderr(_command(fault))


def _command(fault: Fault) -> str:
    place = project.own_place(fault)
    properties = {"file": project.relative(place.file) or place.file, "line": place.line}
    if columns := project.columns_at(fault, place):
        properties |= {"col": columns[0], "endColumn": columns[1] - 1}
    properties["title"] = f"safeview: {fault.kind}"
    escapes = str.maketrans(_IN_PROPERTY)
    listed = ",".join(f"{key}={str(value).translate(escapes)}" for key, value in properties.items())
    level = "error" if fault.severity == "error" else "warning"
    return f"::{level} {listed}::{describe(fault).translate(str.maketrans(_IN_MESSAGE))}"

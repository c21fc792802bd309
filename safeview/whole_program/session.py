"""A whole-program run, as its owner sees it: the processes join it, and it adds up their finds."""

import contextlib
import json
import os
import sys
import threading
import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..core.faults import Groups, Losses, Unchecked
from ..core.settings import (
    RUN_VARIABLE,
    cache_folder,
    checks_enabled,
    requested_backend,
    uses_simulator,
)
from ..core.suppressions import Suppression
from ..devices import selection
from ..libraries import compilers, other_kernels
from ..report import annotations, json_report
from ..report.summary import Findings, summarise
from ..report.text import Paint, plain
from . import report_file
from .journal import Event, Journal, Reader
from .options import Options
from .report_file import Name, ReportFile

# Exit statuses.
FAILED, REFUSED = 1, 2
# A process joins the run just before it imports one of these.
_PACKAGES = ("numba", compilers.MLIR.module, "torch", *other_kernels.PACKAGES)


class Session:
    """Printing it shows the summary so far."""

    def __init__(
        self, journal: Journal, branch: str, options: Options, reports: Sequence[ReportFile] = ()
    ) -> None:
        """Only the outermost run has an empty `branch`."""
        self._journal, self._options, self._reports = journal, options, reports
        self._is_outermost = not branch
        self._reader = Reader(journal, branch)
        self._findings = Findings(suppressions={each: Groups() for each in options.suppressions})
        # Any of the program's threads may find a fault, and then saves the report.
        self._lock = threading.RLock()
        self._saved_faults = 0
        self._has_finished = False
        # By the id of the process: what its uncaught exception means for the run.
        self._uncaught: dict[int, str] = {}

    def __repr__(self) -> str:
        return self.summary()

    def summary(self, paint: Paint = plain) -> str:
        options = self._options
        return summarise(self.findings(), options.require_checked, options.fail_on_unchecked, paint)

    def findings(self) -> Findings:
        self.catch_up()
        self._findings.launches = self._reader.launches()
        self._findings.lost_events = self._journal.lost
        return self._findings

    def catch_up(self) -> Findings:
        """Reads the journal, and returns what was new in it."""
        news = Findings()
        with self._lock:
            for event in self._reader.new_events():
                if "uncaught" in event:
                    self._uncaught[event["process"]] = event["uncaught"]
                else:
                    _add(news, event)
                    _add(self._findings, event)
        return news

    def cut_short(self, reason: str) -> None:
        _add(self.findings(), {"cut_short": reason})

    def program_ended(self, process: int, status: int | None = None) -> None:
        """Notes how the program's main process ended, if that was not well."""
        self.findings().status = status
        if reason := self._uncaught.get(process):
            self.cut_short(reason)

    def save_new_faults(self) -> None:
        """Saves the report now, since the process may be killed without notice."""
        with self._lock, contextlib.suppress(ValueError):  # `finish` will say what is wrong.
            if len(self.findings().groups) != self._saved_faults:
                self._saved_faults = len(self._findings.groups)
                self.save_unfinished()

    def save_unfinished(self) -> None:
        for report in self._reports:
            if not (report.is_stream or self._has_finished):
                report.write(replace(self.findings(), cut_short="the run had not ended yet"))

    def finish(self) -> int:
        """Writes the reports. Returns the exit status that the run calls for, or 0."""
        with self._lock:
            findings, options, self._has_finished = self.findings(), self._options, True
        if self._is_outermost:
            self._journal.end()
            annotations.print_on_github(findings)
        has_failed = findings.fails(options.require_checked, options.fail_on_unchecked)
        are_written = report_file.write_all(self._reports, findings)
        return FAILED if has_failed else 0 if are_written else REFUSED


def start(
    options: Options, prints: str, json_path: Name = None, sarif_path: Name = None
) -> Session:
    """Sets the environment up for the processes to come. What it refuses is a ValueError."""
    if not checks_enabled():
        raise ValueError("SAFEVIEW=off turns all checks off; unset it to check a program")
    cache_folder()  # At a launch, a bad setting would only leave the kernel unchecked.
    _choose_backend()
    reports = report_file.files_for(json_path, sarif_path)
    outer, journal = _outer_run()
    name = "" if journal is None else _new_branch(outer)
    session = Session(journal := journal or _new_journal(), name, options, reports)
    # This replaces the report of an earlier run, and shows that the file can be written.
    session.save_unfinished()
    run = {"journal": journal.address, "branch": name, "options": asdict(options), "prints": prints}
    path = [str(Path(__file__).parent / "startup"), os.environ.get("PYTHONPATH")]
    os.environ[RUN_VARIABLE] = json.dumps(run)
    os.environ[f"{RUN_VARIABLE}_PREFIX"] = sys.prefix
    os.environ[f"{RUN_VARIABLE}_PACKAGES"] = " ".join(_PACKAGES)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, path))
    return session


def environment() -> dict[str, str | None]:
    """The variables that `start` and `branch` set, for `restore`."""
    names = (RUN_VARIABLE, f"{RUN_VARIABLE}_PREFIX", f"{RUN_VARIABLE}_PACKAGES", "PYTHONPATH")
    return {name: os.environ.get(name) for name in names}


def restore(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})


def notice() -> str | None:
    """Says where kernels run, if that is not on a GPU."""
    if uses_simulator():
        return "safeview: no GPU in use, so kernels run on Numba's CUDA simulator"
    if requested_backend() == "virtual":
        return "safeview: no GPU in use, so kernels run on the virtual GPU"
    return None


def outer_options() -> Options | None:
    """The options of an enclosing run, as in `safeview run -m pytest --safeview`."""
    outer, journal = _outer_run()
    return None if journal is None else Options(**outer["options"])


def branch(options: Options | None = None) -> Session:
    """A part of the run in the environment, for this process and its children to come."""
    run, journal = _outer_run()
    # Out of the run's reach, the part still needs a journal of its own.
    journal, name = journal or _new_journal(), _new_branch(run)
    options = options or Options(**run["options"])
    changes = {"journal": journal.address, "branch": name, "options": asdict(options)}
    os.environ[RUN_VARIABLE] = json.dumps(run | changes)
    return Session(journal, name, options)


def _outer_run() -> tuple[Any, Journal | None]:
    """The run that the environment describes, and its journal if that can be reached."""
    run = json.loads(os.environ.get(RUN_VARIABLE, "null"))
    return run, run and Journal.open(*run["journal"])


def _new_branch(run: Any) -> str:
    return f"{run['branch']}{os.urandom(8).hex()}/"


def _new_journal() -> Journal:
    try:
        return Journal.create()
    except OSError as error:
        raise ValueError(f"cannot get shared memory for the run: {error.strerror}") from None


def _choose_backend() -> None:
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            has_gpu = selection.can_use_gpu(selection.find_gpus_apart)
        if not has_gpu:
            selection.choose_without_gpu()
    except RuntimeError as error:
        raise ValueError(str(error)) from None
    for warning in caught:
        print(warning.message, file=sys.stderr)


def _add(findings: Findings, event: Event) -> None:
    if "fault" in event:
        order, fault = tuple(event["order"]), json_report.fault_from(event["fault"])
        if rules := [Suppression(*each) for each in event["suppressed"]]:
            findings.add_suppressed(order, fault, rules)
        else:
            findings.groups.add(order, fault)
    elif "comment" in event:
        findings.suppressions.setdefault(Suppression(*event["comment"]), Groups())
    elif "unshown" in event:
        findings.has_unshown = True
    elif "excused" in event:
        findings.groups.subtract(json_report.fault_from(event["excused"]))
    elif "unchecked" in event:
        findings.unchecked[Unchecked(**event["unchecked"])] = None
    elif "withdrawn" in event:
        findings.unchecked.pop(Unchecked(**event["withdrawn"]), None)
    elif "losses" in event:
        findings.losses += Losses(**event["losses"])
    elif "cut_short" in event:
        findings.cut_short = findings.cut_short or event["cut_short"]
    else:
        findings.kernels.add(str(event["kernel"]))
        findings.sites.update(map(str, event["sites"]))
        findings.guarded.update(map(str, event["guarded"]))

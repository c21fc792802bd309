"""A whole-program run, as its owner sees it: the processes join it, and it adds up their finds."""

import json
import os
import shutil
import sys
import tempfile
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..backends import selection
from ..faults import Losses, Unchecked
from ..report import json_report
from ..report.summary import Findings, summarise
from ..report.text import Paint, plain
from ..settings import RUN_VARIABLE, checks_enabled
from .journal import Event, Reader
from .options import Options

SIMULATOR_NOTICE = "safeview: no GPU in use, so kernels run on Numba's CUDA simulator"
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID")


class Session:
    """Printing it shows the summary so far."""

    def __init__(
        self, folder: Path, options: Options, json_path: Path | None = None, is_inner: bool = False
    ) -> None:
        """The journal of a run that `is_inner` is also part of an outer one's."""
        self._folder, self._options, self._json_path = folder, options, json_path
        self._is_inner = is_inner
        self._reader = Reader(folder)
        self._findings = Findings()

    def __repr__(self) -> str:
        return self.summary()

    def summary(self, paint: Paint = plain, in_full: bool = False) -> str:
        return summarise(self.findings(), self._options.require_checked, paint, in_full)

    def findings(self) -> Findings:
        self.catch_up()
        self._findings.launches = self._reader.launches()
        return self._findings

    def catch_up(self) -> Findings:
        """Reads the journal, and returns what was new in it."""
        news = Findings()
        for event in self._reader.new_events():
            _add(news, event)
            _add(self._findings, event)
        return news

    def save_new_faults(self) -> None:
        """For when we may be killed without notice, as by `MPI_Abort`."""
        if self.catch_up().groups and self._json_path is not None and self._json_path.is_file():
            self._write_json()

    def _write_json(self) -> None:
        if self._json_path is not None:
            self._json_path.write_text(json_report.dumps(self.findings()), "utf-8")

    def finish(self) -> bool:
        """Writes the report and removes the journal. Returns whether the run has failed."""
        findings = self.findings()
        try:
            self._write_json()
        finally:
            if not self._is_inner:
                shutil.rmtree(self._folder, ignore_errors=True)
        return findings.has_errors or (self._options.require_checked and not findings.launches)


def start(options: Options, json_path: str | os.PathLike[str] | None, prints: str) -> Session:
    """Sets the environment up for the processes to come. What it refuses is a ValueError."""
    if not checks_enabled():
        raise ValueError("SAFEVIEW=off turns all checks off; unset it to check a program")
    _choose_backend()
    report = None if json_path is None else _writable(os.fspath(json_path))
    outer = _outer_run()
    folder = Path(tempfile.mkdtemp(prefix="safeview-", dir=outer and outer["folder"]))
    run = {"folder": str(folder), "options": asdict(options), "prints": prints}
    path = [str(Path(__file__).parent / "startup"), os.environ.get("PYTHONPATH")]
    os.environ[RUN_VARIABLE] = json.dumps(run)
    os.environ[f"{RUN_VARIABLE}_PREFIX"] = sys.prefix
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, path))
    return Session(folder, options, report, is_inner=outer is not None)


def outer_options() -> Options | None:
    """Those of the run that this process is in, as in `safeview run -m pytest --safeview`."""
    outer = _outer_run()
    return None if outer is None else Options(**outer["options"])


def _outer_run() -> Any:
    run = json.loads(os.environ.get(RUN_VARIABLE, "null"))
    return run if run and os.path.isdir(run["folder"]) else None


def branch() -> Session:
    """A part of the run in the environment, for this process and its children to come."""
    run = json.loads(os.environ[RUN_VARIABLE])
    folder = tempfile.mkdtemp(dir=run["folder"])
    os.environ[RUN_VARIABLE] = json.dumps(run | {"folder": folder})
    return Session(Path(folder), Options(**run["options"]))


def _choose_backend() -> None:
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            has_gpu = selection.can_use_gpu(selection.find_gpus_apart)
    except RuntimeError as error:
        raise ValueError(str(error)) from None
    for warning in caught:
        print(warning.message, file=sys.stderr)
    if not has_gpu:
        selection.choose_simulator()


def _writable(pattern: str) -> Path:
    rank = next((os.environ[name] for name in _RANK_VARIABLES if name in os.environ), "0")
    path = Path(pattern.replace("{rank}", rank).replace("{pid}", str(os.getpid()))).absolute()
    if pattern == "-":
        raise ValueError("the JSON report needs a file, since standard output is the program's")
    if path.suffix == ".py":
        raise ValueError(f"the JSON report would overwrite the Python file {pattern!r}")
    try:
        path.open("a").close()
    except OSError as error:
        raise ValueError(f"cannot write the report to {pattern!r}: {error.strerror}") from None
    return path


def _add(findings: Findings, event: Event) -> None:
    if "fault" in event:
        groups = findings.suppressed if event["suppressed"] else findings.groups
        groups.add(tuple(event["order"]), json_report.fault_from(event["fault"]))
    elif "excused" in event:
        findings.groups.subtract(json_report.fault_from(event["excused"]))
    elif "unchecked" in event:
        findings.unchecked[Unchecked(**event["unchecked"])] = None
    elif "losses" in event:
        findings.losses += Losses(**event["losses"])
    else:
        findings.kernels.add(str(event["kernel"]))
        findings.sites.update(map(str, event["sites"]))

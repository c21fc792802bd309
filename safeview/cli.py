"""The `safeview` command."""

import argparse
import importlib.machinery
import importlib.util
import os
import signal
import sys
from pathlib import Path

import safeview

from .core.settings import SUPERVISOR_VARIABLE
from .core.wording import as_plain_text, printable, say
from .report import annotations, merging
from .report.summary import summarise
from .report.text import describe_with_title, paint_for
from .whole_program import debugger, report_file, session, supervisor
from .whole_program.arguments import add_options, add_report_options
from .whole_program.options import load_options


def main() -> int:
    parser = argparse.ArgumentParser("safeview", description="Checks GPU kernels.")
    parser.add_argument("--version", action="version", version=f"safeview {safeview.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser(
        "run",
        help="run a Python program with all of its kernels checked",
        usage="safeview run [options] (script.py | -m module) [args ...]",
        description="Runs a program as python does. A fault makes the exit status 1.",
        allow_abbrev=False,
    )
    add_options(run.add_argument, "--")
    run.add_argument("--pdb", action="store_true", help="open pdb in the first faulting thread")
    run.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module")
    run.add_argument("script", nargs=argparse.REMAINDER, help="a script, and its arguments")
    report = commands.add_parser(
        "report",
        help="merge and show saved JSON reports",
        description="Shows reports as one. A fault, or a run that was cut short, gives status 1.",
        allow_abbrev=False,
    )
    report.add_argument("files", nargs="+", metavar="FILE", help="a report that --json wrote")
    add_report_options(report.add_argument, "--")
    commands.add_parser("doctor", help="show patches, versions and devices, and run a self-test")
    arguments = parser.parse_args()
    if arguments.command == "doctor":
        from .doctor import diagnose

        return diagnose()
    try:
        if arguments.command == "report":
            return _show_reports(arguments)
        command, folders = _program(arguments.module, arguments.script)
        names = ("checks", "negative", "keep_going", "require_checked", "fail_on_unchecked")
        options = load_options(folders, **{name: getattr(arguments, name) for name in names})
        if arguments.pdb:
            debugger.ask_for(options)
        started = session.start(options, "all", arguments.json, arguments.sarif)
    except (OSError, ValueError) as error:
        say(f"safeview: {printable(str(error))}")
        return session.REFUSED
    return _run(command, started)


def _show_reports(arguments: argparse.Namespace) -> int:
    findings = merging.merge(arguments.files)
    outputs = report_file.files_for(arguments.json, arguments.sarif)
    inputs = {Path(each).resolve() for each in arguments.files}
    # With `--json shard-*.json`, the first shard would be lost.
    for path in (each.path for each in outputs if not each.is_stream):
        if path not in inputs and merging.is_from_a_run(path):
            raise ValueError(f"the merged report would overwrite a run's report, {str(path)!r}")
    demands, paint = (arguments.require_checked, arguments.fail_on_unchecked), paint_for(sys.stdout)
    parts = [describe_with_title(fault, paint) for fault in findings.groups.faults()]
    text = "\n\n".join([*parts, summarise(findings, *demands, paint)])
    print(as_plain_text(text))
    annotations.print_on_github(findings)
    # A file that cannot be written may be one of the inputs, so it is not removed.
    for output in outputs:
        output.write(findings)
    return session.FAILED if findings.fails(*demands) or findings.cut_short else 0


def _program(module: list[str] | None, rest: list[str]) -> tuple[list[str], list[Path]]:
    """The arguments for `python`, and the folders in which to look for settings."""
    if module:
        package = module[0].partition(".")[0]
        is_here = importlib.machinery.PathFinder.find_spec(package, [os.getcwd()])
        if not package or not (is_here or importlib.util.find_spec(package)):
            raise ValueError(f"there is no module named {module[0]!r}")
        return ["-m", *module, *rest], [Path.cwd()]
    rest = rest[1:] if rest[:1] == ["--"] else rest
    if module is not None or not rest:
        raise ValueError("name a program: safeview run script.py, or safeview run -m module")
    if not os.access(rest[0], os.R_OK):
        problem = "cannot read" if os.path.exists(rest[0]) else "there is no"
        hint = "; leave out the interpreter" if rest[0].startswith("python") and rest[1:] else ""
        raise ValueError(f"{problem} script {rest[0]!r}{hint}")
    return ["--", *rest], [Path(rest[0]).parent, Path.cwd()]


def _run(command: list[str], started: session.Session) -> int:
    if notice := session.notice():
        say(notice)
    os.environ[SUPERVISOR_VARIABLE] = str(os.getpid())
    process, status = supervisor.run_python(command, started.save_new_faults)
    if status < 0:
        ending = f"signal {-status} ({signal.strsignal(-status)})"
        started.cut_short(f"the program was ended by {ending}")
    started.program_ended(process, status)
    say(started.summary(paint_for(sys.stderr)))
    return started.finish() or supervisor.end_like(status)

"""The `safeview` command."""

import argparse
import importlib.machinery
import importlib.util
import os
import signal
import sys
from pathlib import Path

from .core.wording import printable, say
from .report.text import paint_for
from .whole_program import debugger, session, supervisor
from .whole_program.arguments import add_options
from .whole_program.options import load_options


def main() -> int:
    parser = argparse.ArgumentParser("safeview", description="Checks Numba CUDA kernels.")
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
    commands.add_parser("doctor", help="show patches, versions and devices, and run a self-test")
    arguments = parser.parse_args()
    if arguments.command == "doctor":
        from .doctor import diagnose

        return diagnose()
    try:
        command, folders = _program(arguments.module, arguments.script)
        names = ("checks", "negative", "keep_going", "require_checked", "fail_on_unchecked")
        options = load_options(folders, **{name: getattr(arguments, name) for name in names})
        if arguments.pdb:
            debugger.ask_for(options)
        started = session.start(options, arguments.json, prints="all")
    except (OSError, ValueError) as error:
        say(f"safeview: {printable(str(error))}")
        return session.REFUSED
    return _run(command, started)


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
    process, status = supervisor.run_python(command, started.save_new_faults)
    if status < 0:
        ending = f"signal {-status} ({signal.strsignal(-status)})"
        started.cut_short(f"the program was ended by {ending}")
    started.program_ended(process, status)
    say(started.summary(paint_for(sys.stderr)))
    return started.finish() or supervisor.end_like(status)

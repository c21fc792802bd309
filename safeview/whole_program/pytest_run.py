"""`pytest --safeview`."""

import os
from typing import Any

import pytest

from ..core.settings import RUN_VARIABLE, is_main_program
from ..core.wording import as_plain_text
from ..report.text import colour, plain
from ..runtime import ledger, observer
from . import session
from .member import NEEDS_GPU, Member, join_run, needs_cupy
from .options import load_options


class PytestRun:
    def __init__(self, config: pytest.Config, given: dict[str, Any]) -> None:
        given = {name.removeprefix("safeview_"): value for name, value in given.items()}
        given.pop("safeview", None)
        reports = given.pop("json", None), given.pop("sarif", None)
        # `safeview run` then gives the notice and the summary.
        self._is_quiet = is_main_program()
        self._whole = None
        try:
            # A worker on another machine inherits no run.
            if not (hasattr(config, "workerinput") and RUN_VARIABLE in os.environ):
                options = load_options([config.rootpath], session.outer_options(), **given)
                self._whole = session.start(options, "none", *reports)
            join_run(self._whole.save_new_faults if self._whole else None)
            assert isinstance(observer.current, Member)
            observer.current.shows_nothing()
        except (RuntimeError, ValueError) as error:
            raise pytest.UsageError(f"safeview: {error}") from None
        self._summary = ""

    def pytest_exception_interact(self, call: pytest.CallInfo[Any], report: Any) -> None:
        error = call.excinfo and (call.excinfo.value.__cause__ or call.excinfo.value)
        if call.when == "collect" and error and needs_cupy(error):
            report.longrepr = NEEDS_GPU

    def pytest_runtest_logfinish(self) -> None:
        if self._whole is not None:
            self._whole.save_new_faults()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, error: object) -> None:
        if error and self._whole is not None:
            self._whole.cut_short("a worker of pytest-xdist crashed")

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        ledger.collect_at_end()
        if self._whole is None:
            return
        if session.exitstatus in (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR):
            self._whole.cut_short("pytest stopped before its last test")
        terminal = session.config.pluginmanager.get_plugin("terminalreporter")
        has_colour = terminal is not None and terminal.hasmarkup
        self._summary = self._whole.summary(colour if has_colour else plain)
        self._summary = "" if self._is_quiet else as_plain_text(self._summary)
        whole, self._whole = self._whole, None
        if whole.finish() and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
            self._summary += "\nsafeview: this fails the run, though no test has failed"

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if not self._is_quiet and (notice := session.notice()):
            terminalreporter.write_line(notice)
        if self._summary:
            terminalreporter.write_line(self._summary.lstrip("\n"))

    def pytest_unconfigure(self) -> None:
        if self._whole is not None:
            self._whole.cut_short("pytest ran no test")
            self._whole.finish()

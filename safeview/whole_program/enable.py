"""A whole-program run inside a process that has already started, such as a notebook's."""

import atexit
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from ..core.wording import say
from ..devices import selection
from ..frontends.numba.targets.adapters import hooks_of
from ..libraries import compilers
from ..report.text import paint_for
from ..runtime import ledger, observer, shutdown
from . import session
from .member import Member, join_run
from .options import load_options

_session: session.Session | None = None
# The variables as they were before the run. It is empty until the first run starts.
_environment: dict[str, str | None] = {}


def enable(
    *,
    checks: str | Sequence[str] | None = None,
    negative: str | None = None,
    keep_going: bool | None = None,
    require_checked: bool | None = None,
    fail_on_unchecked: bool | None = None,
    json: str | os.PathLike[str] | None = None,
    sarif: str | os.PathLike[str] | None = None,
) -> session.Session:
    """Checks every kernel from now on, as `safeview run` does. Call it before importing Numba.

    Printing the result shows the summary so far. A second call ends the first run, and starts
    another. Under `safeview run` or `pytest --safeview`, that run and its options stay.
    """
    global _session
    given = {"checks": checks, "negative": negative, "keep_going": keep_going}
    given |= {"require_checked": require_checked, "fail_on_unchecked": fail_on_unchecked}
    options = load_options([Path.cwd()], None, **given)
    is_first = not isinstance(observer.current, Member)
    if _session is None and not is_first:
        joined = session.branch()
        join_run()
        return joined
    if _session is not None:
        _finish(os.getpid())
        session.restore(_environment)
    has_had_run = bool(_environment)
    _environment.update(session.environment())
    _session = session.start(options, "unraised", json, sarif)
    join_run(_session.save_new_faults)
    if is_first:
        atexit.unregister(_at_exit)
        atexit.register(_at_exit, os.getpid())
        if notice := session.notice():
            say(notice)
        if not (has_had_run or selection.uses_simulator()) and _has_launched():
            message = "safeview.enable() comes too late for the kernels that have already run"
            warnings.warn(f"{message}; they are checked from their next launch", RuntimeWarning, 2)
    return _session


def disable() -> None:
    """Ends the run that `enable` started, and prints its summary.

    Viewers, `for_each` and `checked` keep their checks. Under `safeview run` or
    `pytest --safeview`, that run goes on.
    """
    if _session is None:
        if isinstance(observer.current, Member):
            message = "safeview.disable() cannot end a run that safeview.enable() did not start"
            warnings.warn(message, RuntimeWarning, 2)
        return
    _at_exit(os.getpid())
    session.restore(_environment)
    observer.use(observer.Observer())


def current() -> session.Session | None:
    return _session


def _has_launched() -> bool:
    return any(hooks_of(each).has_launched() for each in compilers.imported())


def _finish(owner: int) -> bool:
    global _session
    if _session is None or os.getpid() != owner:
        return False
    ledger.wait_at_end()
    ending, _session = _session, None
    ending.program_ended(owner)
    say(ending.summary(paint_for(sys.stderr)))
    return bool(ending.finish())


def _at_exit(owner: int) -> None:
    if _finish(owner):
        shutdown.fail_at_exit()

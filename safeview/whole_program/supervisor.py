"""Runs the program as a child process, so that its report survives however it ends."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Callable

_FORWARDED = {
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM),
    *(signal.SIGUSR1, signal.SIGUSR2),
}
_PR_SET_PDEATHSIG = 1
_SECONDS_BETWEEN_TICKS = 0.5


def run_python(arguments: list[str], tick: Callable[[], None]) -> int:
    """Returns the status, or minus the fatal signal. Signals stay blocked, to let us report."""
    awaited = {*_FORWARDED, signal.SIGCHLD}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    prctl = ctypes.CDLL(None).prctl

    def in_child() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    # MPI launchers hand over open descriptors.
    command = [sys.executable, *_interpreter_options(), *arguments]
    child = subprocess.Popen(command, close_fds=False, preexec_fn=in_child)
    while child.poll() is None:
        received = signal.sigtimedwait(awaited, _SECONDS_BETWEEN_TICKS)
        # One without a sender comes from the terminal, which has signalled the child too.
        if received is not None and received.si_signo in _FORWARDED and received.si_pid:
            child.send_signal(received.si_signo)
        tick()
    return child.returncode


def end_like(status: int) -> int:
    """Dies of the signal that the child died of, as a shell expects."""
    if status < 0:
        sys.stderr.flush()
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    return status


def _interpreter_options() -> list[str]:
    """Those of `python -O -m safeview`, except any that would skip our start-up file."""
    options = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    options += ["-u"] * bool(getattr(sys.stdout, "write_through", False))
    return [option for option in options if option not in ("-E", "-I", "-S")]

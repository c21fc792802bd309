"""Prints the faults that nothing raised when the process ends, and makes it fail."""

import atexit
import ctypes
import functools
import multiprocessing
import multiprocessing.util
import os
import signal
import sys
import threading
import traceback

from ..report.text import say
from . import ledger, observer

SECONDS_TO_REPORT = 5

_exiting = False


def expect_faults(is_pending: bool) -> None:
    """To be called after each launch. `is_pending` if it has not raised its own faults."""
    is_worker = _register()
    if is_pending and _exiting:
        _at_exit()
    elif is_pending and is_worker and threading.current_thread() is threading.main_thread():
        _report_when_terminated()


@functools.cache
def _report_when_terminated() -> None:
    """`with Pool()` ends its workers with SIGTERM."""
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _at_termination)


def _at_termination(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_DFL)
    deadline = threading.Timer(SECONDS_TO_REPORT, os.kill, (os.getpid(), number))
    deadline.daemon = True
    deadline.start()
    if not _exiting:
        _at_worker_exit()
        signal.raise_signal(number)


@functools.cache
def _register() -> bool:
    """Returns whether this is a `multiprocessing` worker."""
    global _exiting
    main = threading.main_thread()
    # If so, the exit handlers are running, and a new one would not.
    _exiting = threading.current_thread() is main and not main.is_alive()
    if multiprocessing.parent_process() is None:
        atexit.register(_at_exit)
        return False
    # A worker process ends with os._exit, which skips atexit.
    multiprocessing.util.Finalize(None, _at_worker_exit, exitpriority=-sys.maxsize)
    return True


def _print_faults() -> bool:
    error = ledger.collect_at_end()
    if error and not observer.current.prints_errors:
        say("safeview: the program ended without raising these faults:")
        say("".join(traceback.format_exception_only(error)).rstrip("\n"))
    return error is not None


def _at_exit() -> None:
    global _exiting
    _exiting = True
    if _print_faults():
        fail_at_exit()


def fail_at_exit() -> None:
    # Python's handlers cannot set the status. C's run later, last first, once Python has run all
    # of its own and closed its files.
    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](libc["_exit"], ctypes.c_void_p(1), None)
    libc["__cxa_atexit"](libc["fflush"], None, None)


def _at_worker_exit() -> None:
    global _exiting
    _exiting = True
    if _print_faults():
        sys.stdout.flush()
        os._exit(1)


os.register_at_fork(after_in_child=_register.cache_clear)
os.register_at_fork(after_in_child=_report_when_terminated.cache_clear)

"""Prints the faults that nothing raised when the process ends, and makes it fail."""

import atexit
import ctypes
import functools
import multiprocessing
import multiprocessing.util
import os
import sys
import traceback

from . import ledger, observer

_exiting = False


def expect_faults() -> None:
    """To be called after each launch."""
    _register(os.getpid())
    if _exiting:
        _at_exit()


@functools.cache
def _register(pid: int) -> None:
    if multiprocessing.parent_process() is None:
        atexit.register(_at_exit)
    else:
        # A worker process ends with os._exit, which skips atexit.
        multiprocessing.util.Finalize(None, _at_worker_exit, exitpriority=-sys.maxsize)


def _print_faults() -> bool:
    error = ledger.collect()
    if error and not observer.current.prints_errors:
        print("safeview: the program ended without raising these faults:", file=sys.stderr)
        print(*traceback.format_exception_only(error), end="", file=sys.stderr, flush=True)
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
    if _print_faults():
        sys.stdout.flush()
        os._exit(1)

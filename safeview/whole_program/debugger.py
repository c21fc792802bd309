"""`safeview run --pdb`."""

import os
import traceback
from types import TracebackType

from ..core.errors import KernelError
from ..core.faults import PACKAGE_FOLDER
from ..core.settings import RUN_VARIABLE, is_main_program
from .options import Options

_VARIABLE = f"{RUN_VARIABLE}_PDB"


def ask_for(options: Options) -> None:
    if options.keep_going:
        raise ValueError("--pdb stops at the first fault, so it cannot go with keep-going")
    os.environ[_VARIABLE] = "1"


def open_if_asked(error: KernelError) -> None:
    """Opens in the faulting thread if that could be run again, and else where the host waited."""
    if not (_VARIABLE in os.environ and is_main_program()):
        return
    import pdb

    trace = None
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if not frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
            trace = TracebackType(trace, frame, frame.f_lasti, line)
    if trace is not None:
        pdb.post_mortem(trace)

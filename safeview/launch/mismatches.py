"""Reports the arguments that a kernel would misread, before its launch."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from ..core.faults import ARGUMENT_MISMATCH, Fault, Place
from ..core.labels import current_label, users_frame
from ..runtime import ledger, observer, shutdown


class Mismatch(NamedTuple):
    argument: str | None
    message: str
    severity: str = "error"


def refuses(mismatches: Sequence[Mismatch], kernel: Place, device: int | None) -> bool:
    """Raises, unless the run keeps going. Returns whether the launch must be left out."""
    __tracebackhide__ = True
    if not mismatches:
        return False
    frame, owner, now = users_frame(), ledger.current_owner(), time.monotonic_ns()
    file, line, is_refused = frame.f_code.co_filename, frame.f_lineno, False
    for at, (argument, message, severity) in enumerate(mismatches):
        fault = Fault(
            kind=ARGUMENT_MISMATCH,
            severity=severity,
            message=message,
            array=argument,
            label=current_label(),
            kernel=kernel.function,
            function=frame.f_code.co_name,
            file=file,
            line=line,
            launch_file=file,
            launch_line=line,
            device=device,
            threads=None,
            related=(Place("defined at", kernel.file, kernel.line, kernel.function),),
        )
        is_refused |= severity == "error" and not observer.current.suppresses(fault)
        ledger.add(owner, (now, at), fault)
    if is_refused and (error := ledger.collect(owner, waits=False)):
        raise error from None
    shutdown.expect_faults(is_pending=True)
    return is_refused

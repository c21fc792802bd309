"""Sends every ordinary launch to its checked twin, or else lists it as unchecked."""

from collections.abc import Callable
from typing import Any

from ..backends.selection import uses_simulator
from ..faults import Unchecked
from ..instrument.problems import Failure, NotLaunched
from ..launch import kernels
from ..runtime import ledger, observer
from .member import Member


def check_all_kernels() -> None:
    hooks = kernels.intercept_launches()
    kernels.route_others = _launch
    hooks.after_waits(ledger.raise_known)
    if not uses_simulator():
        note = "launches of the code that the program took from Numba"
        hooks.when_code_is_taken(lambda function: _list_unchecked(function, note))


def _launch(kernel: Any, config: Any, args: tuple[Any, ...], plain: Callable[[], None]) -> None:
    __tracebackhide__ = True
    member, function = observer.current, kernel.py_func
    assert isinstance(member, Member)
    if not member.selects(function.__module__, function.__name__):
        _list_unchecked(function, "the whole kernel (the settings exclude it)")
        return plain()
    try:
        prepared = kernels.prepare(kernel, config, args, is_implicit=True)
    except Failure as failure:
        reason = failure.reason.partition("\n")[0]
    except Exception as error:
        reason = str(error).partition("\n")[0] or type(error).__name__
    else:
        if prepared is not None and prepared.signature is not None:
            kernels.intercept_launches().owe_signature(kernel, prepared.signature)
        try:
            return kernels.finish(kernel, prepared)
        except NotLaunched as error:
            reason = str(error)
    # If the mistake is the program's, Numba now raises the error that the program expects.
    plain()
    _list_unchecked(function, f"the whole kernel ({reason})")


def _list_unchecked(function: Any, note: str) -> None:
    code, name = function.__code__, function.__name__
    observer.current.unchecked(Unchecked(note, code.co_filename, code.co_firstlineno, name, name))

"""Describes the launch of an ordinary `@cuda.jit` kernel."""

from collections.abc import Sequence
from typing import Any

from ..core.faults import Place
from ..core.problems import Failure
from ..core.settings import NO_CHECKS, Checks
from ..devices.placement import current_gpu
from ..frontends.numba import signatures
from ..frontends.numba.front_end import NUMBA_FRONT_END
from ..frontends.numba.targets.adapters import hooks_of
from ..interfaces.front_end import FrontEnd
from ..libraries import compilers
from ..runtime import observer
from ..simulator.front_end import SIMULATOR_FRONT_END
from . import path
from .description import ITS_STREAM, NOTHING, Launch
from .mismatches import Mismatch, refuses

# The first that recognises a kernel gets it.
FRONT_ENDS: tuple[FrontEnd, ...] = (SIMULATOR_FRONT_END, NUMBA_FRONT_END)
# Each front end recognises all kernels of a class or none, so it is asked only once.
_by_class: dict[type, FrontEnd | None] = {}


def front_end_of(kernel: object) -> FrontEnd | None:
    if kernel.__class__ not in _by_class:
        _by_class[kernel.__class__] = next(
            (each for each in FRONT_ENDS if each.recognises(kernel)), None
        )
    return _by_class[kernel.__class__]


def launch(
    kernel: Any, launcher: object, args: Sequence[object], checks: Checks = NO_CHECKS
) -> None:
    __tracebackhide__ = True
    try:
        prepared = prepare(kernel, launcher, args, checks)
    except Failure as failure:
        raise failure.for_user(kernel.__name__) from failure.crash
    if prepared and (error := path.run(prepared)):
        raise error


def prepare(
    kernel: Any, launcher: object, args: Sequence[object], checks: Checks, is_implicit: bool = False
) -> path.Prepared | None:
    """`launcher` is what `kernel[...]` or `kernel.forall(...)` has returned."""
    front_end, options, compiler = front_end_of(kernel), kernel.targetoptions, None
    assert front_end is not None
    if front_end is SIMULATOR_FRONT_END:
        grid = SIMULATOR_FRONT_END.grid_of(launcher)
    else:
        compiler = compilers.of_dispatcher(kernel)
        grid = hooks_of(compiler).grid_of(launcher)
    if grid.tasks == 0:
        return None
    if options.get("device"):
        raise TypeError(f"{kernel.__name__!r} is a device function, and cannot be launched")
    if options.get("extensions") or getattr(launcher, "pre_launch_callbacks", None):
        raise TypeError(f"{kernel.__name__!r} has extensions= or callbacks, which are unsupported")
    device = current_gpu() if compiler else SIMULATOR_FRONT_END.device()
    checks = checks | observer.current.checks if checks else observer.current.checks
    waits_for = ITS_STREAM if options.get("debug") else NOTHING
    source = front_end.examine(kernel, args)
    try:
        return path.prepare(
            Launch(front_end, source, grid, checks, waits_for, device, compiler, is_implicit)
        )
    except Failure:
        code = kernel.py_func.__code__
        definition = Place("", code.co_filename, code.co_firstlineno, kernel.__name__)
        found = [Mismatch(*each) for each in signatures.misfits(kernel, args)] if compiler else []
        if refuses(found, definition, getattr(device, "ordinal", None)):
            return None
        raise

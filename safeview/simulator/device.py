"""The simulator as a `Device`. It runs each launch on Python threads."""

import contextlib
import math
from collections.abc import Sequence

import numpy as np
from numba.cuda.simulator.kernel import BlockManager

from ..abi.arguments import Argument, RecordArgument
from ..abi.origin import Origin
from ..abi.sites import Site
from ..checks.words import CheckWords
from ..core.memory import as_numpy
from ..core.wording import count, say
from ..devices.host import HostDevice
from ..devices.selection import how_to_get_virtual_gpu
from ..frontends.numba.captures.closures import closure_of
from ..interfaces.build import SIMULATED, Compiled, Linker
from ..interfaces.device import BLOCKS, SHARED_BYTES, THREADS, Loaded, Shape, Starter
from ..interfaces.front_end import Request
from ..runtime import observer
from . import refusals
from .arrays import Record, checked_array, for_kernel
from .device_api import DeviceApi
from .elements import Elements
from .monitor import Monitor, Stopped
from .subscripts import columns_at
from .twins import Twins

# For a kernel of a few lines.
THREADS_A_SECOND = 3000
_threads_worth_a_warning = 10 * THREADS_A_SECOND


class Interpreted(Linker, Loaded):
    """In place of code, the simulator has the request that code would be compiled for."""

    def __init__(self, request: Request) -> None:
        self.request = request


class Simulator(HostDevice):
    architecture = SIMULATED

    def load(self, compiled: Compiled) -> Interpreted:
        assert isinstance(compiled.linker, Interpreted)
        return compiled.linker

    def launch(
        self,
        kernel: Interpreted,
        shape: Shape,
        parameters: bytes,
        values: Sequence[object],
        origin: Origin | None,
        kept_alive: list[object],
        start: Starter | None,
    ) -> None:
        """`parameters` holds only the words of the optional checks."""
        try:
            _run(kernel.request, shape, memoryview(parameters).cast("q"), values, origin)
        except BaseException as error:
            if origin is not None:
                observer.current.aborted(origin.aborted(type(error).__name__))
            raise
        table = origin.table if origin else closure_of(kernel.request).new_table()
        observer.announce(table, kernel.request.variant.checks)


THE_SIMULATOR = Simulator()


def _run(
    request: Request,
    shape: Shape,
    words: Sequence[int],
    leaves: Sequence[object],
    origin: Origin | None,
) -> None:
    grid, block, variant = shape[BLOCKS], shape[THREADS], request.variant
    refusals.check_launch(grid, block)
    _warn_if_slow(request.source.function.name, math.prod((*grid, *block)))
    monitor = Monitor(origin, variant.negative, variant.wrapping, grid, block)
    if origin is not None and variant.checks:
        monitor.elements = Elements(monitor, origin.table, CheckWords(variant.checks), words)
    numbered = enumerate(leaves)

    def convert(value: object) -> object:
        if isinstance(value, tuple):
            return tuple.__new__(type(value), map(convert, value))
        position, value = next(numbered)
        if isinstance(value, RecordArgument):
            return Record(checked_array(as_numpy(value.memory), monitor))
        if isinstance(value, Argument):
            return checked_array(_as_numpy(value), monitor, value.tag(position))
        return for_kernel(value, monitor)

    values = list(map(convert, request.source.values))
    own = len(values) - request.source.captured
    api = DeviceApi(monitor, grid, block, shape[SHARED_BYTES])
    twins = Twins(monitor, api, values[own:], makes_nans="nan" in variant.checks)
    kernel = twins.of(closure_of(request))

    def run_thread() -> None:
        monitor.thread_begins()
        try:
            with contextlib.suppress(Stopped), np.errstate(all="ignore"):
                kernel(*values[:own])
                monitor.thread_ends()
        except Exception as error:
            if not monitor.is_compiled_too(error):
                raise
            monitor.record_exception(error)

    try:
        for z, y, x in np.ndindex(*reversed(grid)):
            api.block_begins()
            BlockManager(run_thread, grid, block, False).run((x, y, z))
    finally:
        monitor.finish()
        for code, offset, line in list(monitor.accesses) if origin else ():
            place = (code.co_filename, line, columns_at(code, offset), code.co_name, ())
            origin.table.add_site(Site("access", *place, access="read"))  # type: ignore[union-attr]


def _warn_if_slow(kernel: str, threads: int) -> None:
    """Speaks again only for a launch that is ten times as large."""
    global _threads_worth_a_warning
    if threads >= _threads_worth_a_warning:
        _threads_worth_a_warning = 10 * threads
        seconds = threads // THREADS_A_SECOND
        duration = count(seconds, "second") if seconds < 120 else count(seconds // 60, "minute")
        say(
            f"safeview: Numba's simulator will take about {duration} or more for the {threads:,} "
            f"threads of {kernel!r}. The virtual GPU, in the extra safeview[cpu], is thousands of "
            f"times as fast; to use it, {how_to_get_virtual_gpu()}."
        )


def _as_numpy(array: Argument) -> np.ndarray:
    if array.kind.null:
        return np.lib.stride_tricks.as_strided(
            np.zeros(1, array.kind.dtype), array.memory.shape, [0] * array.kind.ndim
        )
    return as_numpy(array.memory)

"""A GPU as a `Device`. Each CUDA context has one."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from ...abi.arguments import holds_viewer
from ...core.memory import Memory, runs_of_pattern
from ...interfaces.build import Architecture
from ...interfaces.device import Allocation
from ...interfaces.front_end import Source
from ...libraries import compilers, patching
from ...libraries.compilers import Compiler
from ...libraries.patch_kinds import Job
from ...runtime import ledger
from . import driver, streams
from .driver import api, check
from .flights import Flights
from .kernel import CudaKernel
from .scratch import Lasting, Scratch


class Gpu(Flights):
    allocate = staticmethod(Scratch)
    load = staticmethod(CudaKernel)
    is_pinned = staticmethod(driver.is_pinned)
    order = staticmethod(driver.order)
    wait_for = staticmethod(driver.wait_for_program)

    def __init__(self, context_id: int) -> None:
        super().__init__(context_id)
        major, minor = (
            driver.device_attribute(f"COMPUTE_CAPABILITY_{n}") for n in ("MAJOR", "MINOR")
        )
        self.architecture = Architecture("cuda", (major, minor))

    def is_current(self) -> bool:
        return driver.current_context_id() == self.context_id

    def allocate_zeroed(self, size: int, stream: int | None) -> Allocation | None:
        if stream is not None:
            return Scratch.zeroed(size, stream)
        memory = Lasting(size)
        check(api.cuMemsetD8Async(memory.address, 0, size, self._own_stream))
        with driver.beside_captures():
            driver.wait_for(self._own_stream)
        return memory

    def allocate_constant(self, words: np.ndarray) -> int:
        """Returns the address of a copy that lasts for good."""
        address = Lasting(words.nbytes).address
        self.copy(address, words.ctypes.data, words.nbytes, self._own_stream)
        driver.wait_for(self._own_stream)
        return address

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        check(api.cuMemcpyAsync(target, source, size, stream))

    def read(self, address: int, size: int) -> bytes | None:
        data, stream = np.empty(size, np.uint8), self._own_stream
        with contextlib.suppress(driver.error_class()), self._made_current():
            check(api.cuMemcpyDtoHAsync(data.ctypes.data, address, size, stream))
            check(api.cuStreamSynchronize(stream))
            return data.tobytes()
        return None

    def fill(self, memory: Memory, pattern: int, at_once: bool) -> bool:
        stream = streams.stream_of(memory.owner) or 0
        if at_once and driver.is_capturing(stream):
            return False
        for address, count, size, value in runs_of_pattern(memory, pattern):
            memset = api.cuMemsetD8Async if size == 1 else api.cuMemsetD32Async
            check(memset(address, value, count, stream))
        if at_once:
            driver.wait_for(stream)
        return True

    def join_streams(
        self, source: Source, owners: list[object], stream: int | None, compiler: Compiler | None
    ) -> tuple[int, int | None]:
        if compiler is None:
            return streams.choose_stream(owners, stream)
        ordered, captured = source.values, source.captured
        if captured:  # The compiler itself waits for no captured array.
            ordered = [*ordered[:-captured], *filter(holds_viewer, ordered[-captured:])]
        if not all(map(streams.needs_no_order, map(type, ordered))):
            streams.order_like_compiler(ordered, stream or 0, compiler)
        return stream or 0, None


_gpus: dict[int, Gpu] = {}
_gpus_lock = threading.Lock()


def current_device(create: Callable[[int], Gpu]) -> Gpu:
    context_id = driver.current_context_id()
    if context_id not in _gpus:
        with _gpus_lock, driver.beside_captures():
            if context_id not in _gpus:
                _gpus[context_id] = create(context_id)
                ledger.devices.append(_gpus[context_id])
    return _gpus[context_id]


def _save_faults(context: Any) -> None:
    """Gets the compiler's context while its memory still exists, as in `cuda.close()`."""
    for gpu in list(ledger.devices):
        if isinstance(gpu, Gpu) and gpu.ordinal == int(context.device.id):
            # A reset is also how a program recovers a dead context.
            with contextlib.suppress(driver.error_class()):
                gpu.wait(None)


def _save_faults_before_resets(compiler: Compiler) -> None:
    compilers.examine(compiler)
    patching.install(compiler.module, Job.RESET, patching.preceded_by(_save_faults))


compilers.when_imported(_save_faults_before_resets)

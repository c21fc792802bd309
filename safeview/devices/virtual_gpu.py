"""The virtual GPU as a `Device`. It is a CUDA GPU whose memory is the host's."""

import threading
from collections.abc import Sequence

from ..abi.origin import Origin
from ..core.memory import HostedDeviceArray, describe, is_array
from ..interfaces.device import STREAM, Shape, Starter
from ..interfaces.front_end import Source
from ..libraries.compilers import Compiler
from .cuda import driver
from .cuda.device import Gpu
from .cuda.kernel import CudaKernel
from .host import read_host_memory
from .virtual import jobs, launches
from .virtual.driver.modules import kernels
from .virtual.memory import Loan, is_reachable
from .virtual.run import Run


class _Preparation(threading.local):
    """What is known of the arrays of the launch that this thread is preparing."""

    has_borrowed = are_reachable = False


class VirtualGpu(Gpu):
    def __init__(self, context_id: int) -> None:
        super().__init__(context_id)
        self._arrays = _Preparation()
        launches.watchers[:] = [self._read_log_meanwhile]

    def read(self, address: int, size: int) -> bytes | None:
        return read_host_memory(address, size)

    def join_streams(
        self, source: Source, owners: list[object], stream: int | None, compiler: Compiler | None
    ) -> tuple[int, int | None]:
        """Without a GPU, safeview's containers are in the host's memory. Kernels borrow that."""
        self._arrays.has_borrowed = False
        self._arrays.are_reachable = all(owner is not None for owner in owners)
        for array in filter(is_array, owners):
            low, high = describe(array).span
            if isinstance(array, HostedDeviceArray):
                vars(array)["_loan"], self._arrays.has_borrowed = Loan(low, high - low), True
            elif not is_reachable(low, high - low):
                self._arrays.are_reachable = False
        return super().join_streams(source, owners, stream, compiler)

    def launch(
        self,
        kernel: CudaKernel,
        shape: Shape,
        parameters: bytes,
        values: Sequence[object],
        origin: Origin | None,
        kept_alive: list[object],
        start: Starter | None,
    ) -> None:
        is_checked = origin is not None and not (
            origin.table.unchecked or origin.table.has_unknown_pointers
        )
        kernels[kernel.handle].is_guarded = is_checked and self._arrays.are_reachable
        super().launch(kernel, shape, parameters, values, origin, kept_alive, start)
        if self._arrays.has_borrowed and shape[STREAM] in driver.LEGACY_STREAMS:
            self.wait_for(0)  # NumPy would read the arrays without waiting, where CuPy would wait.

    def _read_log_meanwhile(self, run: Run) -> None:
        """A launch may take hours here, and its faults must be known if it is killed."""
        if self.has_news() and self._lock.acquire(blocking=False):
            try:
                with run.paused() as is_resting:
                    if is_resting and jobs.count_launches() == 1:
                        self._empty_log()
            finally:
                self._lock.release()

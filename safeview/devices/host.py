"""The half of `Device` that is the same for all devices that run in the host's memory."""

import contextlib
import ctypes
import os

import numpy as np

from ..core.memory import Memory, as_numpy, file_in_memory, runs_of_pattern
from ..interfaces.device import Allocation
from ..interfaces.front_end import Source
from ..libraries.compilers import Compiler


def read_host_memory(address: int, size: int) -> bytes | None:
    """The system copies it, and so refuses an address that would crash the process."""
    with open(file_in_memory("safeview"), "r+b", buffering=0) as file:
        try:
            is_whole = file.write((ctypes.c_char * size).from_address(address)) == size
        except OSError:
            return None
        return os.pread(file.fileno(), size, 0) if is_whole else None


class _Buffer:
    """Host memory that lasts for as long as anything refers to it."""

    def __init__(self, size: int) -> None:
        self._array = np.zeros(size, np.uint8)
        self.address = self._array.ctypes.data

    def free(self) -> None:
        pass


class HostDevice:
    """All its work ends before the call returns, so it has no streams to order."""

    context_id = 0

    def is_current(self) -> bool:
        return True

    def allocate(self, size: int, stream: int) -> Allocation:
        return _Buffer(size)

    def allocate_zeroed(self, size: int, stream: int | None) -> Allocation | None:
        # Linux would grant more, and then kill the process for using it.
        if size <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2:
            with contextlib.suppress(MemoryError):
                return _Buffer(size)
        return None

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        ctypes.memmove(target, source, size)

    def read(self, address: int, size: int) -> bytes | None:
        return read_host_memory(address, size)

    def is_pinned(self, memory: Memory) -> bool:
        return False

    def fill(self, memory: Memory, pattern: int, at_once: bool) -> bool:
        for address, count, size, value in runs_of_pattern(memory, pattern):
            run = Memory(None, address, (count,), (size,), np.dtype(f"u{size}"), False, False)
            as_numpy(run).fill(value)
        return True

    def join_streams(
        self, source: Source, owners: list[object], stream: int | None, compiler: Compiler | None
    ) -> tuple[int, int | None]:
        return 0, None

    def order(self, earlier: int, later: int) -> None:
        pass

    def wait_for(self, stream: int) -> None:
        pass

"""The GPU memory that the optional checks use."""

import contextlib
import functools
from collections.abc import Iterator

from ...runtime import poison
from . import driver
from .driver import Result, api, check


@contextlib.contextmanager
def shadow_memory(size: int, stream: int) -> Iterator[int]:
    """Zeroed, for the work that is queued on the stream meanwhile; 0 if it does not fit."""
    outcome = api.cuMemAllocAsync(size, stream) if size else None
    if outcome is None or outcome[0] == Result.CUDA_ERROR_OUT_OF_MEMORY:
        yield 0
        return
    address = int(check(outcome))
    try:
        check(api.cuMemsetD8Async(address, 0, size, stream))
        yield address
    finally:
        check(api.cuMemFreeAsync(address, stream))


def lookalike_table() -> int:
    return _table_in(driver.current_context_id())


def fill(address: int, count: int, size: int, value: int, stream: int) -> None:
    """With `count` integers of 1 or 4 bytes."""
    memset = api.cuMemsetD8Async if size == 1 else api.cuMemsetD32Async
    check(memset(address, value, count, stream))


@functools.cache
def _table_in(context_id: int) -> int:
    with driver.beside_captures():
        address = int(check(api.cuMemAlloc(8 * poison.TABLE_WORDS)))
        stream = check(api.cuStreamCreate(api.CUstream_flags.CU_STREAM_NON_BLOCKING))
        fill(address, 8 * poison.TABLE_WORDS, 1, 0, stream)
        driver.wait_for(stream)
        check(api.cuStreamDestroy(stream))
    return address

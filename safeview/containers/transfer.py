"""Allocates, copies and fills memory wherever it is. A GPU does so on CuPy's current stream."""

import math
from typing import Any

import numpy as np

from ..checks.freed import hosted_memory
from ..core.memory import HostedDeviceArray, Memory, as_numpy, c_strides, describe
from ..devices import cuda
from ..devices.placement import can_reach_from_host
from ..devices.selection import uses_gpu
from ..interfaces import traffic
from ..runtime import history

NUMERIC = "biufc"


def on_gpu(memory: Memory) -> bool:
    return memory.on_device and uses_gpu()


def empty(shape: tuple[int, ...], dtype: np.dtype, on_device: bool) -> Memory:
    if on_device and uses_gpu():
        # As bytes, since CuPy has no dates.
        size, strides = math.prod(shape) * dtype.itemsize, c_strides(shape, dtype.itemsize)
        memory = describe(cuda.arrays.cupy.empty(size, np.uint8))
        return memory._replace(shape=shape, strides=strides, dtype=dtype)
    array = np.empty(shape, dtype)
    return describe(hosted_memory.watched(array).view(HostedDeviceArray) if on_device else array)


def as_array(memory: Memory) -> Any:
    """A CuPy or NumPy array. CuPy has no records or dates, so these get a last axis of bytes."""
    if memory.dtype.kind not in NUMERIC:
        shape, strides = (*memory.shape, memory.dtype.itemsize), (*memory.strides, 1)
        memory = memory._replace(shape=shape, strides=strides, dtype=np.dtype(np.uint8))
    if on_gpu(memory):
        return cuda.arrays.as_cupy(memory)
    if not can_reach_from_host(memory):
        raise TypeError("the data is in GPU memory, but the back end is the CPU")
    return as_numpy(memory)


def duplicate(memory: Memory, on_device: bool) -> Memory:
    made = empty(memory.shape, memory.dtype, on_device)
    copy(made, memory)
    return made


def to_numpy(memory: Memory) -> np.ndarray:
    """A copy. It waits for the stream."""
    made = empty(memory.shape, memory.dtype, on_device=False)
    assign(made, memory)
    return made.owner


def receive(target: Memory, source: Memory) -> None:
    """An `assign` to one of the user's containers."""
    assign(target, source)
    history.note_copy(target, source.on_device)


def assign(target: Memory, source: Memory) -> None:
    """A copy of the user's data, which may be changed or dropped as soon as this returns."""
    if not (on_gpu(target) or on_gpu(source)):
        return copy(target, source)
    cuda.driver.current_context_id()  # A new thread has no context yet.
    stream = cuda.streams.cupy_stream()
    cuda.streams.follow_producers([source.owner], stream, stream)
    copy(target, source)
    if not all(isinstance(each.owner, cuda.arrays.cupy.ndarray) for each in (target, source)):
        cuda.streams.wait_for_stream()


def copy(target: Memory, source: Memory) -> None:
    """Needs equal shapes and no overlap. A copy to or from pinned memory does not wait."""
    if source.size == 0:
        return
    if on_gpu(target) == on_gpu(source):
        as_array(target)[...] = as_array(source)
        return
    if not source.is_c_contiguous or source.dtype != target.dtype:
        if not source.on_device:
            cuda.streams.wait_for_stream()  # The stream may yet write to pinned memory.
        packed = empty(source.shape, target.dtype, source.on_device)
        copy(packed, source)
        source = packed
    if target.is_c_contiguous:
        is_pinned = cuda.driver.is_pinned(source if target.on_device else target)
        if traffic.current:
            reads, writes = ([each] * (is_pinned or each.on_device) for each in (source, target))
            traffic.current.work(cuda.streams.cupy_stream(), "a copy", reads, writes)
        cuda.arrays.copy_bytes(target, source)
        if not is_pinned:
            cuda.streams.wait_for_stream()
    else:
        copy(target, duplicate(source, target.on_device))


def fill(target: Memory, element: np.ndarray) -> None:
    """`element` has the target's dtype, and broadcasts to its shape."""
    value = as_array(describe(element))
    if on_gpu(target):
        value = value[()] if value.ndim == 0 else cuda.arrays.cupy.asarray(value)
    as_array(target)[...] = value

"""What a fault's numbers say about its cause."""

import math
from collections.abc import Iterator

from ..checks import registry
from ..core.faults import Cause, Fault
from ..core.wording import DYNAMIC_SHARED, GAP, SHARED_MISFIT

_MAPPED = ("thrust.gather", "thrust.scatter")


def hints(fault: Fault) -> Iterator[str]:
    yield from registry.hints(fault)
    if fault.message.endswith(SHARED_MISFIT):
        yield "A shape that the kernel computes, even as TILE + 1, takes its bytes from the launch."
        yield "Give enough in kernel[grid, block, stream, bytes], or compute the shape beforehand."
    if GAP in fault.message:
        yield "The kernel gets only its address: pass its strides too, or a contiguous copy."
    if fault.index is None or fault.shape is None or fault.axis is None:
        return
    index, extent = fault.index[fault.axis], fault.shape[fault.axis]
    assert index is not None, "a slice is never at fault"
    axis = f" on axis {fault.axis}" if len(fault.shape) > 1 else ""
    yield _where(index, extent, axis, wraps=fault.offset is None)
    if fault.offset is not None:
        yield from _of_pointer(fault.offset, fault.shape)
    if fault.kernel in _MAPPED and fault.iteration is not None:
        yield f"It is the entry at position {fault.iteration[0]} of the map."
    if fault.severity == "warning":
        yield "--negative=error makes this a fault, and --negative=allow silences it."
    elif fault.kind == "negative-index":
        yield "If that is meant, use a viewer made with .allow_negative(), or --negative=allow."
    elif fault.message.endswith(DYNAMIC_SHARED):
        yield "The launch gives its size in bytes, as `shared_mem=` in CuPy."
    elif fault.iteration is None and (surplus := _surplus_threads(fault, index, extent)):
        yield surplus


def _of_pointer(offset: int, shape: tuple[int, ...]) -> Iterator[str]:
    size = math.prod(shape)
    if len(shape) > 1:
        yield f"That is offset {offset:,} from the pointer, and the array has {size:,} elements."
    # The offset may have been one in bytes, of elements of any of these sizes.
    periods = [(1 << 32) // itemsize for itemsize in (1, 2, 4, 8, 16)]
    if meant := next((offset + p for p in periods if p // 2 <= offset + p < size), None):
        yield f"It looks like a 32-bit overflow of {meant:,}: compute the offset in 64 bits."
    elif -min(size, 1 << 20) <= offset - periods[0] < 0:
        yield f"It looks like a 32-bit overflow: {offset - periods[0]:,} in an unsigned integer."


def _where(index: int, extent: int, axis: str, wraps: bool) -> str:
    if extent == 0:
        return f"No index is valid{axis}: its length is 0."
    if wraps and -extent <= index < 0:
        return f"Index {index}{axis} wraps round to {index + extent}."
    distance = (
        f"{-index:,} before the start" if index < 0 else f"{index - extent + 1:,} past the end"
    )
    return f"Index {index}{axis} is {distance}: the valid ones are 0 to {extent - 1}."


def _surplus_threads(fault: Fault, index: int, extent: int) -> str | None:
    """The example is the first thread to fault, so without a guard it is the first one too many."""
    if not (fault.block and fault.thread and fault.grid_dim and fault.block_dim) or index != extent:
        return None
    if any(isinstance(each, Cause) and each.cause == "read" for each in fault.related):
        return None  # The index is from memory, and equals the thread's number by chance.
    if fault.offset is not None and extent == 0:  # Any index would be thread 0's.
        return None
    axes = zip("xyz", fault.block, fault.thread, fault.grid_dim, fault.block_dim, strict=True)
    for name, block, thread, blocks, threads in axes:
        if block * threads + thread == index and blocks * threads > 1:
            return (
                f"The launch has {blocks:,} x {threads:,} = {blocks * threads:,} threads along "
                f"{name}, for a length of {extent:,}; the surplus ones need a guard, "
                "or the array is too short."
            )
    return None

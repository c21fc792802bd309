"""What is known of the GPU's allocations, for the pointers whose origin is not."""

import contextlib
import mmap
import sys
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...abi import liveness
from ...abi.arguments import View
from ...core.memory import is_gpu_memory
from ...devices import cuda
from ...libraries.patching import Target
from .sights import see


class _Allocation:
    """It lives as long as the memory of CuPy's pool that holds it."""

    __slots__ = ("__weakref__", "address", "size", "with_padding")

    def __init__(self, address: int, size: int, with_padding: int) -> None:
        self.address, self.size, self.with_padding = address, size, with_padding


_of_cupy: weakref.WeakValueDictionary[int, _Allocation] = weakref.WeakValueDictionary()
_lasting: dict[object, int] = {}


def watching(allocator: Target) -> object:
    """Replaces CuPy's allocator. Its pool keeps no list of what is in use."""
    plain = allocator.plain

    def allocate(size: int) -> object:
        pointer = plain(size)
        memory = pointer.mem
        with contextlib.suppress(AttributeError):  # It is not from a pool.
            memory.safeview = _of_cupy[id(memory)] = _Allocation(pointer.ptr, size, memory.size)
        return pointer

    return allocate


def table_for(args: Sequence[object]) -> list[int]:
    live, dead = [], []
    for value in args:
        if seen := see(value):
            low, high = (seen.address + end for end in seen.pointee.span)
            live.append(range(low, high))
            # The virtual GPU can reach the whole pages of a host array, which Python uses too.
            if isinstance(value, View) and not is_gpu_memory(value._argument.memory):
                dead.append(range(low - mmap.PAGESIZE, high + mmap.PAGESIZE))
    for each in filter(None, (reference() for reference in _of_cupy.valuerefs())):
        live.append(range(each.address, each.address + each.size))
        dead.append(range(each.address, each.address + each.with_padding))
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        with contextlib.suppress(RuntimeError):  # Another allocator than PyTorch's own is in use.
            for segment in torch.cuda.memory_snapshot():
                address = segment["address"]
                dead.append(range(address, address + segment["total_size"]))
                for block in segment["blocks"]:
                    # A graph's own pool has memory in use that no tensor holds.
                    if block["state"] != "inactive" or any(segment.get("segment_pool_id", ())):
                        size = block["requested_size"] if block["state"] != "inactive" else 0
                        live.append(range(address, address + (size or block["size"])))
                    address += block["size"]
    return liveness.table_of(live, dead)


def lasting_table(device: Any) -> int:
    if device not in _lasting:
        table = np.array(liveness.table_of((), ()), np.int64)
        with cuda.driver.beside_captures():
            _lasting[device] = device.allocate_constant(table)
    return _lasting[device]

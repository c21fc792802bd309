"""Copies of a launch's arrays. A large one is fetched piece by piece, as it is touched."""

import ctypes
import mmap
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..core.memory import Memory, as_numpy

PIECE, MOST_BYTES, MOST_AT_ONCE = 1 << 14, 64 << 20, 1 << 20
# Linux then grants a mapping that is larger than the host's memory.
_NO_RESERVE = 0x4000

# Takes an address, a size, and whether they are the device's. See `Device.read`.
Reader = Callable[[int, int, bool], bytes | None]


class CannotReplay(Exception):
    """Its text says why."""


class Snapshot:
    """What has been fetched of the program's memory. Later runs of the thread see the same."""

    def __init__(self, read: Reader) -> None:
        self._read = read
        self._pieces: dict[tuple[int, int, bool], bytes] = {}

    def piece(self, address: int, size: int, on_device: bool) -> bytes:
        if (key := (address, size, on_device)) not in self._pieces:
            if len(self._pieces) * PIECE >= MOST_BYTES:
                raise CannotReplay("the thread reads too much memory to be run again")
            if (data := self._read(*key)) is None:
                raise CannotReplay(
                    "the program dropped an array before the fault was found; to see them, "
                    "wait for the GPU right after the launch"
                )
            self._pieces[key] = data
        return self._pieces[key]


class _Region(NamedTuple):
    low: int
    high: int
    on_device: bool
    copy: np.ndarray
    fetched: set[int]


class Copies:
    """Arrays that overlap in the program overlap here too."""

    def __init__(self, snapshot: Snapshot, memories: Sequence[Memory]) -> None:
        self._snapshot = snapshot
        spans: list[list[int]] = []
        for low, high, on_device in sorted((*m.span, m.on_device) for m in memories if m.size):
            if spans and low < spans[-1][1]:
                spans[-1][1] = max(spans[-1][1], high)
            else:
                spans.append([low, high, on_device])
        self._regions = [
            _Region(low, high, bool(on_device), _new_memory(low, high), set())
            for low, high, on_device in spans
        ]

    def of(self, memory: Memory) -> np.ndarray:
        for low, high, _, copy, _ in self._regions if memory.size else ():
            if low <= memory.address < high:
                address = copy.ctypes.data + memory.address - low
                return as_numpy(memory._replace(owner=copy, address=address))
        return as_numpy(memory)

    def original(self, address: int) -> int | None:
        """The program's address for one of ours."""
        for low, high, _, copy, _ in self._regions:
            if 0 <= (offset := address - copy.ctypes.data) < high - low:
                return low + offset
        return None

    def fetch(self, start: int, end: int) -> None:
        """Fills our addresses from `start` up to `end`, if they are an argument's."""
        for region in self._regions:
            if 0 <= (offset := start - region.copy.ctypes.data) < len(region.copy) and start < end:
                self._fetch(region, offset, end - start)

    def fetch_small(self) -> None:
        """For the debugger, since the program may yet change or free them."""
        for region in self._regions:
            if len(region.copy) <= MOST_AT_ONCE:
                self._fetch(region, 0, len(region.copy))

    def _fetch(self, region: _Region, offset: int, size: int) -> None:
        for start in range(offset // PIECE * PIECE, offset + size, PIECE):
            if start not in region.fetched:
                count = min(PIECE, len(region.copy) - start)
                data = self._snapshot.piece(region.low + start, count, region.on_device)
                ctypes.memmove(region.copy.ctypes.data + start, data, count)
                region.fetched.add(start)


def _new_memory(low: int, high: int) -> np.ndarray:
    """It is aligned as the original is, and takes room only where it is written."""
    skipped, flags = low % 16, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
    return np.frombuffer(mmap.mmap(-1, skipped + high - low, flags), np.uint8)[skipped:]

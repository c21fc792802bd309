"""Copies the host arrays of an ordinary launch to the device and back, as Numba does."""

from typing import Any

import numpy as np

from ..abi.arguments import Argument, RecordArgument, View, as_argument, is_hint, may_be_on_host
from ..core.memory import Memory, as_numpy, describe
from ..interfaces.device import Allocation, Device
from ..interfaces.front_end import Source


def for_history(memory: Memory) -> tuple[Any, ...]:
    """A `Memory` without its owner. A host array is described itself, not its device copy."""
    return (describe(memory.owner[1]) if type(memory.owner) is tuple else memory)[1:]


class Staging:
    def __init__(
        self, device: Device, stream: int, is_queued: bool, held: list[Allocation]
    ) -> None:
        """With `is_queued`, the host does not wait for copies of pinned memory.

        The device's buffers are added to `held`, for the caller to free.
        """
        self._device, self._stream, self._is_queued, self._held = device, stream, is_queued, held
        self._to_copy_back: list[tuple[np.ndarray, np.ndarray, Allocation]] = []
        self.arrays: list[object] = []
        # Whether `copy_back` makes the host wait for the launch.
        self.waits = False

    def stage(self, source: Source) -> Source:
        return Source(
            source.function,
            list(map(self._to_device, source.values)),
            source.spellings,
            source.captured,
        )

    def _to_device(self, value: Any) -> object:
        if not may_be_on_host(type(value)):  # type: ignore[arg-type]
            return value
        if isinstance(value, tuple):
            return tuple.__new__(type(value), [self._to_device(item) for item in value])
        hint = None
        if is_hint(type(value)):
            hint, value = type(value).__name__, value.value
        if isinstance(value, np.void) or type(value).__name__ == "DeviceRecord":
            record = Argument(describe(np.asarray(value) if isinstance(value, np.void) else value))
            return RecordArgument(self._stage(record, hint).memory)
        if isinstance(value, View) and value._argument.memory.on_device:
            return value  # If it is out of date, the launch can say which argument it is.
        if isinstance(value, View | np.ndarray):
            return self._stage(as_argument(value), hint, is_plain=not isinstance(value, View))
        return value

    def copy_back(self) -> None:
        for host, packed, buffer in self._to_copy_back:
            self._device.copy(packed.ctypes.data, buffer.address, packed.nbytes, self._stream)
            if self.waits:
                self._device.wait_for(self._stream)
            if packed is not host:
                host[...] = packed

    def _stage(self, array: Argument, hint: str | None, is_plain: bool = False) -> Argument:
        memory = array.memory
        if memory.on_device:
            return array
        host = as_numpy(memory)
        packed = host if array.kind.layout != "A" else np.ascontiguousarray(host)
        device, stream = self._device, self._stream
        self._held.append(buffer := device.allocate(packed.nbytes, stream))
        is_pinned = packed is host and packed.nbytes > 0 and device.is_pinned(memory)
        if packed.nbytes and hint != "Out":
            device.copy(buffer.address, packed.ctypes.data, packed.nbytes, stream)
            if is_pinned and not self._is_queued:
                device.wait_for(stream)
        if packed.nbytes and hint != "In" and not memory.readonly:
            self._to_copy_back.append((host, packed, buffer))
            self.waits |= not (is_plain and is_pinned and self._is_queued and stream != 0)
        staged = memory._replace(
            owner=(buffer, packed), address=buffer.address, strides=packed.strides, on_device=True
        )
        self.arrays.append(copied := array.replace(memory=staged))
        return copied

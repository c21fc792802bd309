"""Copies the host arrays of an ordinary launch to the device and back, as Numba does."""

from typing import Any

import cupy
import numpy as np
from numba.cuda.args import ArgHint, In, Out

from ...memory import as_numpy, describe
from ...viewers import Argument, RecordArgument, Viewer, as_argument
from .driver import api, check


class Staging:
    def __init__(self, stream: int) -> None:
        self._stream = stream
        self._to_copy_back: list[tuple[np.ndarray, np.ndarray, int]] = []

    @property
    def copies_back(self) -> bool:
        return bool(self._to_copy_back)

    def to_device(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple.__new__(type(value), [self.to_device(item) for item in value])
        hint = type(value) if isinstance(value, ArgHint) else None
        value = value.value if hint else value
        if isinstance(value, np.void) or type(value).__name__ == "DeviceRecord":
            record = Argument(describe(np.asarray(value) if isinstance(value, np.void) else value))
            return RecordArgument(self._stage(record, hint).memory)
        if isinstance(value, Viewer | np.ndarray):
            return self._stage(as_argument(value), hint)
        return value

    def copy_back(self) -> None:
        for host, packed, address in self._to_copy_back:
            check(api.cuMemcpyDtoHAsync(packed.ctypes.data, address, packed.nbytes, self._stream))
            check(api.cuStreamSynchronize(self._stream))
            if packed is not host:
                host[...] = packed

    def _stage(self, array: Argument, hint: type | None) -> Argument:
        memory = array.memory
        if memory.on_device:
            return array
        host = as_numpy(memory)
        packed = host if array.kind.layout != "A" else np.ascontiguousarray(host)
        # From the driver, since CuPy's pool would assume that CuPy's stream is the one to use it.
        buffer = cupy.cuda.Memory(packed.nbytes)
        if packed.nbytes:
            if hint is not Out:
                check(
                    api.cuMemcpyHtoDAsync(
                        buffer.ptr, packed.ctypes.data, packed.nbytes, self._stream
                    )
                )
            if hint is not In and not memory.readonly:
                self._to_copy_back.append((host, packed, buffer.ptr))
        staged = memory._replace(
            owner=(buffer, packed), address=buffer.ptr, strides=packed.strides, on_device=True
        )
        return array.replace(memory=staged)

"""The GPU's copies of a launch's host arrays."""

from typing import Any

import cupy
import numpy as np

from ..staging import Staging
from .driver import api, check


class GpuStaging(Staging):
    def __init__(self, stream: int) -> None:
        super().__init__()
        self._stream = stream

    def upload(self, packed: np.ndarray, is_needed: bool) -> tuple[Any, int]:
        # From the driver, since CuPy's pool would assume that CuPy's stream is the one to use it.
        buffer = cupy.cuda.Memory(packed.nbytes)
        if packed.nbytes and is_needed:
            copy = (buffer.ptr, packed.ctypes.data, packed.nbytes)
            check(api.cuMemcpyHtoDAsync(*copy, self._stream))
        return buffer, buffer.ptr

    def download(self, buffer: Any, packed: np.ndarray) -> None:
        check(api.cuMemcpyDtoHAsync(packed.ctypes.data, buffer.ptr, packed.nbytes, self._stream))
        check(api.cuStreamSynchronize(self._stream))

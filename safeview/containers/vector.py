"""`DeviceVector`. Its base class depends on the back end, so importing this module chooses one."""

from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import DTypeLike

from ..checks.freed.hosted_memory import watched
from ..core.memory import describe
from ..devices.selection import uses_gpu
from ..runtime import history
from ..runtime.ledger import synchronize
from ..viewers import Viewer, viewer
from . import conversion, transfer

if not TYPE_CHECKING and uses_gpu():
    import cupy as arrays
    from cupy import asnumpy as _copy_to_host
    from cupy import ndarray as _Base
else:
    import numpy as arrays
    from numpy import array as _copy_to_host

    from ..core.memory import HostedDeviceArray as _Base


class DeviceVector(_Base):
    """An array on the device: a `cupy.ndarray`, or a `numpy.ndarray` when there is no GPU.

    It is made from a length, and then filled with zeros, or as a copy of data.
    """

    __module__ = "safeview"

    def __new__(cls, n_or_data: object, dtype: DTypeLike | None = None) -> Self:
        if (n := conversion.length(n_or_data, dtype, "DeviceVector")) is not None:
            vector = watched(arrays.zeros(n, float if dtype is None else dtype)).view(type=cls)
            history.note(history.WROTE, history.ZEROS, describe(vector))
            return vector
        data, dtype = conversion.contents(n_or_data, dtype, "DeviceVector")
        vector = watched(arrays.empty(data.shape, dtype)).view(type=cls)
        transfer.receive(describe(vector), data)
        return vector

    def viewer(self) -> Viewer:
        return viewer(self)

    def cviewer(self) -> Viewer:
        """A viewer that kernels can only read."""
        return viewer(self).as_const()

    def to_host(self) -> np.ndarray:
        """Waits, raises for any fault not yet reported, and returns a NumPy copy."""
        __tracebackhide__ = True
        synchronize()
        return _copy_to_host(self)

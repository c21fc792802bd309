"""`DeviceVector`. Its base class depends on the back end, so importing this module chooses one."""

import numbers
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..backends.selection import uses_gpu
from ..memory import describe, is_array
from ..runtime.ledger import synchronize
from ..viewers import Viewer, viewer

if not TYPE_CHECKING and uses_gpu():
    import cupy as arrays
    from cupy import asnumpy as _copy_to_host
    from cupy import ndarray as _Base
else:
    import numpy as arrays
    from numpy import array as _copy_to_host

    from ..memory import HostedDeviceArray as _Base


class DeviceVector(_Base):
    """An array on the device: a `cupy.ndarray`, or a `numpy.ndarray` when there is no GPU.

    It is made from a length, and then filled with zeros, or as a copy of data.
    """

    __module__ = "safeview"

    def __new__(cls, n_or_data: Any, dtype: Any = None) -> Self:
        if isinstance(n_or_data, numbers.Integral) and not isinstance(n_or_data, bool):
            if n_or_data < 0:
                raise ValueError(
                    f"a DeviceVector's length must not be negative, but is {n_or_data}"
                )
            return arrays.zeros(int(n_or_data), float if dtype is None else dtype).view(type=cls)
        data = n_or_data
        if isinstance(data, Viewer):
            raise TypeError("a DeviceVector copies an array, not a viewer; pass the array itself")
        data = describe(data).owner if is_array(data) else np.asarray(data, dtype)
        if data.ndim == 0 or getattr(data.dtype, "kind", "f") in "OUS":
            raise TypeError(
                f"DeviceVector takes a length or an array of numbers, not {n_or_data!r}"
            )
        return arrays.array(data, dtype, order="C").view(type=cls)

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

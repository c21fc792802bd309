"""Named, bounds-checked array viewers for Numba CUDA and CuPy kernels."""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import KernelError, OutOfBoundsError
from .labels import KernelLabel
from .policies import par, par_nosync
from .runtime.ledger import synchronize

if TYPE_CHECKING:
    from .containers.pointer import device_ptr, raw_pointer_cast
    from .containers.vector import DeviceVector
    from .launch.for_each import for_each
    from .launch.kernels import checked
    from .viewers import Dense1D, Dense2D, Dense3D, viewer

# pytest imports this package in every project, so even NumPy waits until it is needed.
_LAZY = {
    "Dense1D": "viewers",
    "Dense2D": "viewers",
    "Dense3D": "viewers",
    "DeviceVector": "containers.vector",
    "checked": "launch.kernels",
    "device_ptr": "containers.pointer",
    "for_each": "launch.for_each",
    "raw_pointer_cast": "containers.pointer",
    "viewer": "viewers",
}

__all__ = [
    "Dense1D",
    "Dense2D",
    "Dense3D",
    "DeviceVector",
    "KernelError",
    "KernelLabel",
    "OutOfBoundsError",
    "checked",
    "device_ptr",
    "for_each",
    "par",
    "par_nosync",
    "raw_pointer_cast",
    "synchronize",
    "viewer",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'safeview' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f".{_LAZY[name]}", __name__), name)
    return value


def __dir__() -> list[str]:
    return __all__

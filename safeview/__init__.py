"""Bounds checks and named array viewers for Numba, CUDA C++ and Triton kernels."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from .core.errors import KernelError, OutOfBoundsError
from .core.labels import KernelLabel
from .core.policies import par, par_nosync
from .core.settings import RUN_VARIABLE
from .devices import offer as _offer
from .runtime.ledger import synchronize

__version__ = "0.2.0"

if TYPE_CHECKING:
    from .containers.buffer import DeviceBuffer
    from .containers.host_vector import HostVector
    from .containers.pointer import device_ptr, raw_pointer_cast
    from .containers.vector import DeviceVector
    from .launch.checked import checked
    from .launch.for_each import for_each
    from .viewers import Dense1D, Dense2D, Dense3D, viewer
    from .whole_program.enable import disable, enable

# pytest imports this package in every project, so even NumPy waits until it is needed.
_LAZY = {
    "Dense1D": "viewers",
    "Dense2D": "viewers",
    "Dense3D": "viewers",
    "DeviceBuffer": "containers.buffer",
    "DeviceVector": "containers.vector",
    "HostVector": "containers.host_vector",
    "checked": "launch.checked",
    "device_ptr": "containers.pointer",
    "disable": "whole_program.enable",
    "enable": "whole_program.enable",
    "for_each": "launch.for_each",
    "load_ipython_extension": "ipython_extension",
    "raw_pointer_cast": "containers.pointer",
    "unload_ipython_extension": "ipython_extension",
    "viewer": "viewers",
}

__all__ = [
    "Dense1D",
    "Dense2D",
    "Dense3D",
    "DeviceBuffer",
    "DeviceVector",
    "HostVector",
    "KernelError",
    "KernelLabel",
    "OutOfBoundsError",
    "checked",
    "device_ptr",
    "disable",
    "enable",
    "for_each",
    "par",
    "par_nosync",
    "raw_pointer_cast",
    "synchronize",
    "viewer",
]


def __getattr__(name: str) -> Any:
    if name == "thrust":
        return importlib.import_module(".thrust", __name__)
    if name not in _LAZY:
        raise AttributeError(f"module 'safeview' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f".{_LAZY[name]}", __name__), name)
    return value


def __dir__() -> list[str]:
    return __all__


# Numba reads this when it is imported, so unlike the other back ends it cannot wait for first use.
if os.environ.get("SAFEVIEW_BACKEND") == "simulator":
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
    importlib.import_module(".libraries.mlir_imports", __name__).redirect()


_offer.to_compilers()

if RUN_VARIABLE in os.environ:
    importlib.import_module(".whole_program.member", __name__).join_run()

"""NVIDIA's GPUs. Its modules need CuPy and the driver, so each is imported at first use."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["arrays", "device", "driver", "streams"]

if TYPE_CHECKING:
    from . import arrays, device, driver, streams
else:

    def __getattr__(name: str) -> ModuleType:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return importlib.import_module(f".{name}", __name__)

"""What safeview needs to know of Numba before a back end is chosen. It imports no compiler."""

import sys
from collections.abc import Callable
from typing import Any

from ..memory import is_instance_of

# Takes a kernel, its configuration, its arguments, and a function that launches it as Numba would.
Router = Callable[[Any, Any, tuple[Any, ...], Callable[[], None]], None]

_REGISTRIES = ("numba.core.typing.templates", "numba.cuda.typing.templates")
_registered = dict.fromkeys(_REGISTRIES, 0)
_overloaded: set[int] = set()


def is_dispatcher(value: Any) -> bool:
    """Whether this is a function under `@njit` or `@cuda.jit`."""
    return is_instance_of(value, "numba.core.dispatcher", "Dispatcher") or is_cuda_dispatcher(value)


def is_cuda_dispatcher(value: Any) -> bool:
    return is_instance_of(value, "numba.cuda.dispatcher", "CUDADispatcher") or is_instance_of(
        value, "numba.cuda.simulator.kernel", "FakeCUDAKernel"
    )


def is_overloaded(function: Any) -> bool:
    """Whether Numba compiles something other than this function's body for it."""
    for module in _REGISTRIES:
        entries = sys.modules[module].builtin_registry.globals if module in sys.modules else []
        if len(entries) == _registered[module]:
            continue
        for value, function_type in entries[_registered[module] :]:
            templates = getattr(function_type, "templates", [None])
            # `ov_wrap` is what register_jitable registers, and it returns the function itself.
            overloads = [getattr(template, "_overload_func", None) for template in templates]
            if any(getattr(overload, "__name__", "") != "ov_wrap" for overload in overloads):
                _overloaded.add(id(value))
        _registered[module] = len(entries)
    return id(function) in _overloaded

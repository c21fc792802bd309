"""Intercepts CuPy's waits."""

from collections.abc import Callable

import cupy

from .patching import call_after


def after_waits(callback: Callable[[], None]) -> None:
    # `asnumpy`, `item`, `tolist` and `float()` all go through `get`.
    call_after(cupy.ndarray, "get", callback)
    call_after(cupy.cuda.stream._BaseStream, "synchronize", callback)
    call_after(cupy.cuda.runtime, "deviceSynchronize", callback)

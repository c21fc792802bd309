"""`cuda.atomic`, for kernels that run as Python."""

import operator
import sys
import threading
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

# Each takes the old value and the operands, and returns the new value.
_RESULTS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "and_", "or_", "xor")},
    "inc": lambda old, limit: 0 if old >= limit else old + 1,
    "dec": lambda old, limit: limit if old == 0 or old > limit else old - 1,
    "exch": lambda old, value: value,
    "max": max,
    "min": min,
    "nanmax": np.fmax,
    "nanmin": np.fmin,
    "cas": lambda old, expected, value: value if old == expected else old,
}
NAMES = [*_RESULTS, "compare_and_swap"]
_lock = threading.Lock()


def update(name: str, array: np.ndarray, index: Any, *operands: object) -> object:
    """Returns the old value."""
    with _lock:
        old = array[index]
        array[index] = _RESULTS[name](old, *operands)
    return old


def _function(name: str) -> Callable[..., object]:
    def atomic(array: Any, *operands: object) -> object:
        if name == "compare_and_swap":
            return array.update(sys._getframe(1), "cas", (0,) * array.ndim, list(operands))
        return array.update(sys._getframe(1), name, operands[0], list(operands[1:]))

    return atomic


NAMESPACE = SimpleNamespace(**{name: _function(name) for name in NAMES})

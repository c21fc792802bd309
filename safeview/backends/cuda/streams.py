"""Orders a launch after the work that other libraries have queued on its arrays."""

import sys
from collections.abc import Iterable
from typing import Any

import cupy

from ...memory import is_instance_of
from ...viewers import Argument
from . import driver


def default() -> int:
    return int(cupy.cuda.get_current_stream().ptr)


def follow_producers(arrays: Iterable[Argument], stream: int) -> None:
    """The device does the waiting, and the host goes on."""
    for producer in {_stream_of(array.memory.owner) for array in arrays}:
        if producer is not None:
            driver.order(producer, stream)


def _stream_of(array: Any) -> int | None:
    if isinstance(array, cupy.ndarray):
        return default()
    if is_instance_of(array, "torch", "Tensor"):
        return int(sys.modules["torch"].cuda.current_stream(array.device).cuda_stream)
    return getattr(array, "__cuda_array_interface__", {}).get("stream")

"""Orders a launch after the work that other libraries have queued on its arrays."""

import sys
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import cupy

from ...memory import is_instance_of
from . import driver


def follow_producers(arrays: Iterable[Any], stream: int | None) -> int:
    """Returns the stream, by default CuPy's. The device does the waiting, and the host goes on."""
    of_cupy = int(cupy.cuda.get_current_stream().ptr)
    stream = of_cupy if stream is None else stream
    followed = [None, stream]
    for array in arrays:
        producer: Any = of_cupy if isinstance(array, cupy.ndarray) else stream_of(array)
        if producer not in followed:
            driver.order(producer, stream)
            followed.append(producer)
    return stream


def select_stream(handle: int) -> Any:
    """Makes it CuPy's current one. Returns the context to leave, unless it was that already."""
    if handle == cupy.cuda.get_current_stream().ptr:
        return None
    if not hasattr(cupy.cuda.Stream, "from_external"):  # CuPy 13. CuPy 14 deprecates this class.
        return cupy.cuda.ExternalStream(handle).__enter__()
    stream = SimpleNamespace(__cuda_stream__=lambda: (0, handle))
    return cupy.cuda.Stream.from_external(stream).__enter__()


def wait_for_stream() -> None:
    """For CuPy's current one. Its own `synchronize` raises faults in a whole-program run."""
    driver.wait_for(cupy.cuda.get_current_stream().ptr)


def stream_of(array: Any) -> int | None:
    if isinstance(array, cupy.ndarray):
        return int(cupy.cuda.get_current_stream().ptr)
    if type(array).__name__ == "DeviceNDArray":  # Of either compiler.
        return None if array.stream == 0 else int(array.stream)
    if is_instance_of(array, "torch", "Tensor"):
        return int(sys.modules["torch"].cuda.current_stream(array.device).cuda_stream)
    return getattr(array, "__cuda_array_interface__", {}).get("stream")

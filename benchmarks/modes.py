"""The ways to launch a kernel that the benchmarks compare, all in one process."""

import contextlib
import functools
import statistics
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

from numba.cuda.dispatcher import CUDADispatcher

import safeview as sv

MODES = ("unchecked", "checked", "run")
# safeview replaces this when it is first used.
_NUMBAS_CALL = CUDADispatcher.call


@contextlib.contextmanager
def launching(mode: str, kernel: Any) -> Iterator[Any]:
    """Yields what to launch. `run` is as under `safeview run`, where negative indices warn."""
    if mode == "unchecked":
        with mock.patch.object(CUDADispatcher, "call", _NUMBAS_CALL):
            yield kernel
    elif mode == "checked":
        yield sv.checked(kernel)
    else:
        _enable()
        yield kernel


@functools.cache
def _enable() -> None:
    with warnings.catch_warnings(action="ignore"):  # That earlier launches were not checked.
        sv.enable()


def medians(timers: Sequence[Callable[[], float]], samples: int) -> list[float]:
    """Takes the samples in turns, so that a change of clock speed affects all timers."""
    times = [[timer() for timer in timers] for _ in range(samples)]
    return [statistics.median(column) for column in zip(*times, strict=True)]

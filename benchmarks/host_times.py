"""What a launch costs the host, in time and memory."""

import functools
import itertools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from compiler import cuda
from modes import launching, medians
from workloads import saxpy

import safeview as sv

# Fewer than the driver queues, so that the host never waits for the device.
LAUNCHES = 400
BLOCKS, THREADS = 128, 32
SIZE = BLOCKS * THREADS
_kernel = cuda.jit(saxpy)


def _microseconds(launch: Callable[[], None]) -> float:
    launch()
    cuda.synchronize()
    start = time.perf_counter()
    for _ in range(LAUNCHES):
        launch()
    return (time.perf_counter() - start) / LAUNCHES * 1e6


def _kernel_launch(mode: str) -> float:
    x, y, out = (cuda.to_device(np.zeros(SIZE, "f4")) for _ in range(3))
    with launching(mode, _kernel) as kernel:
        return _microseconds(lambda: kernel[BLOCKS, THREADS](x, y, out))


def _viewers() -> list[Any]:
    return [sv.DeviceVector(SIZE, "f4").viewer().name(name) for name in ("x", "y", "out")]


def _saxpy(x: Any, y: Any, out: Any) -> None:
    sv.for_each(SIZE, lambda i: out.store(i, 2 * x[i] + y[i]), sv.par_nosync)


def _scale(x: Any, y: Any, out: Any, gain: float) -> None:
    sv.for_each(SIZE, lambda i: out.store(i, gain * x[i] + y[i]), sv.par_nosync)


def for_each(samples: int) -> dict[str, list[float]]:
    """By what changes from launch to launch, the times of a plain launch and of a `for_each`."""
    x, y, out = _viewers()
    steps = itertools.count()
    new = iter([out.name(f"out {n}") for n in range((LAUNCHES + 1) * samples)])
    launches = {
        "three viewers": lambda: _saxpy(x, y, out),
        "three viewers and a changing number": lambda: _scale(x, y, out, next(steps) / 2),
        "three viewers, one of them new": lambda: _saxpy(x, y, next(new)),
    }
    timers = [functools.partial(_microseconds, launch) for launch in launches.values()]
    plain, *times = medians([functools.partial(_kernel_launch, "unchecked"), *timers], samples)
    return {name: [plain, time] for name, time in zip(launches, times, strict=True)}


def under_run(samples: int) -> list[float]:
    return medians([functools.partial(_kernel_launch, m) for m in ("unchecked", "run")], samples)


def growth_in_kib(launches: int) -> int:
    """Of the resident memory, over launches that never wait and each have a new label."""
    viewers, resident = _viewers(), []
    for count in (launches // 20, launches):
        for number in range(count):
            with sv.KernelLabel(f"step {number}"):
                _saxpy(*viewers)
        status = Path("/proc/self/status").read_text()
        resident.append(int(status.partition("VmRSS:")[2].split()[0]))
    sv.synchronize()
    return resident[1] - resident[0]

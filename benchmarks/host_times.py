"""What a launch costs the host, in time and memory."""

import contextlib
import functools
import itertools
import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from compiler import cuda
from modes import PLAIN_ENVIRONMENT, launching, medians
from workloads import saxpy

import safeview as sv
from safeview.checks import registry
from safeview.launch import path
from safeview.launch.pointers.given_arrays import GivenArrays
from safeview.runtime import history

# Fewer than the driver queues, so that the host never waits for the device.
LAUNCHES = 400
BLOCKS, THREADS = 128, 32
SIZE = BLOCKS * THREADS
_kernel, _steps = cuda.jit(saxpy), itertools.count()


def _microseconds(launch: Callable[[], None]) -> float:
    launch()
    cuda.synchronize()
    start = time.perf_counter()
    for _ in range(LAUNCHES):
        launch()
    return (time.perf_counter() - start) / LAUNCHES * 1e6


@cuda.jit
def _shift(x, y, out, count, offset):
    i = cuda.grid(1)
    if i < count:
        out[i] = x[i + offset] + y[i]


def _kernel_launch(mode: str, changing: str = "") -> float:
    arrays = [cuda.to_device(np.zeros(SIZE, "f4")) for _ in range(3)]
    sizes = [SIZE - 1 - next(_steps) % (SIZE // 2) for _ in range(LAUNCHES + 1)]
    if changing == "numbers":
        calls = iter([(*arrays, size, SIZE - size) for size in sizes])
    elif changing == "sizes":
        calls = iter([[array[:size] for array in arrays] for size in sizes])
    elif changing == "one size":
        calls = iter([(*arrays[:2], arrays[2][:size]) for size in sizes])
    else:
        calls = itertools.repeat(arrays)
    with launching(mode, _shift if changing == "numbers" else _kernel) as kernel:
        return _microseconds(lambda: kernel[BLOCKS, THREADS](*next(calls)))


def _viewers() -> list[Any]:
    return [sv.DeviceVector(SIZE, "f4").viewer().name(name) for name in ("x", "y", "out")]


def _saxpy(x: Any, y: Any, out: Any, count: int = SIZE) -> None:
    sv.for_each(count, lambda i: out.store(i, 2 * x[i] + y[i]), sv.par_nosync)


def _scale(x: Any, y: Any, out: Any, gain: float) -> None:
    sv.for_each(SIZE, lambda i: out.store(i, gain * x[i] + y[i]), sv.par_nosync)


def for_each(samples: int) -> dict[str, list[float]]:
    """By what changes from launch to launch, the times of a plain launch and of a `for_each`."""
    x, y, out = _viewers()
    sizes = (SIZE - n % SIZE for n in range((LAUNCHES + 1) * samples))
    new = iter([(out.subview(0, size), size) for size in sizes])
    launches = {
        "three viewers": lambda: _saxpy(x, y, out),
        "three viewers and a changing number": lambda: _scale(x, y, out, next(_steps) / 2),
        "three viewers, one of a new size": lambda: _saxpy(x, y, *next(new)),
    }
    timers = [functools.partial(_microseconds, launch) for launch in launches.values()]
    baselines = [functools.partial(_kernel_launch, "unchecked", each) for each in ("", "one size")]
    same, resized, *times = medians([*baselines, *timers], samples)
    return dict(
        zip(launches, map(list, zip([same, same, resized], times, strict=True)), strict=True)
    )


def under_run(samples: int) -> dict[str, list[float]]:
    def times(changing: str) -> list[float]:
        timers = [
            functools.partial(_kernel_launch, mode, changing) for mode in ("unchecked", "run")
        ]
        return medians(timers, samples)

    changes = {
        "": "three arrays",
        "numbers": "two changing numbers too",
        "sizes": "three arrays of new sizes",
    }
    return {title: times(changing) for changing, title in changes.items()}


def growth_in_kib(launches: int) -> int:
    """Of the resident memory, over launches that never wait and each have a new label."""
    viewers, resident = _viewers(), []
    for count in (launches // 20, launches):
        for number in range(count):
            with sv.KernelLabel(f"step {number}"):
                _saxpy(*viewers)
        resident.append(_resident_kib())
    sv.synchronize()
    return resident[1] - resident[0]


def _resident_kib() -> int:
    return int(Path("/proc/self/status").read_text().partition("VmRSS:")[2].split()[0])


@cuda.jit
def _double_tile(data, start):
    data[start + cuda.grid(1)] *= 2


def _ways_to_use_streams(checks: str | None) -> dict[str, Callable[[], None]]:
    kernel, tiled = (sv.checked(each, checks=checks) for each in (_kernel, _double_tile))
    x, y, *outs = (cuda.to_device(np.zeros(SIZE, "f4")) for _ in range(4))
    streams, data = [cuda.stream(), cuda.stream()], cuda.to_device(np.zeros(4 * SIZE, "f4"))
    whole, tiles = ([each[BLOCKS, THREADS, s] for s in streams] for each in (kernel, tiled))
    default, turns = kernel[BLOCKS, THREADS], itertools.count()
    # These are more sizes than safeview remembers.
    parts = itertools.cycle([(x[:size], y[:size], outs[0][:size]) for size in range(SIZE, 1, -1)])
    return {
        "the default stream": lambda: default(x, y, outs[0]),
        "two streams that read the same arrays": lambda: whole[at := next(turns) % 2](
            x, y, outs[at]
        ),
        "one stream, with three arrays of new sizes": lambda: whole[0](*next(parts)),
        "two streams that write tiles of one array": lambda: tiles[(at := next(turns) % 4) % 2](
            data, at * SIZE
        ),
    }


def _in_the_check(launch: Callable[[], None]) -> float:
    """Its microseconds alone. On the virtual GPU, the time of a launch is mostly its kernel's."""
    (check,), issued = registry.watchers(frozenset(["streams"])), []
    with mock.patch.object(check, "before_launch", issued.append):
        _microseconds(launch)
    cuda.synchronize()
    start = time.thread_time()
    for each in issued:
        check.before_launch(each)
    return (time.thread_time() - start) / len(issued) * 1e6


def to_explain_faults(samples: int) -> dict[str, float]:
    """The microseconds in which a launch notes what a report of a later fault may need."""
    import cupy

    source = 'extern "C" __global__ void add(float* x, float* y, float* z) { *z = *x + *y; }'
    raw, arrays = sv.checked(cupy.RawKernel(source, "add")), [cupy.zeros(1, "f4") for _ in "xyz"]
    viewers = _viewers()
    launches = {
        "three viewers": lambda: _saxpy(*viewers),
        "three viewers and a changing number": lambda: _scale(*viewers, next(_steps) / 2),
        "a `RawKernel` with three arrays": lambda: raw((1,), (1,), tuple(arrays)),
    }
    parts = [(path, "_remember"), (history, "renewed"), (GivenArrays, "among")]

    def alone(launch: Callable[[], None]) -> float:
        launch()
        with contextlib.ExitStack() as stack:
            spies = [
                stack.enter_context(
                    mock.patch.object(*part, autospec=True, side_effect=getattr(*part))
                )
                for part in parts
            ]
            launch()
        calls = [(spy.side_effect, call.args) for spy in spies for call in spy.call_args_list]
        sv.synchronize()
        count = history.RECENT_LAUNCHES
        start = time.perf_counter()
        for function, args in calls * count:
            function(*args)
        return (time.perf_counter() - start) / count * 1e6

    timers = [functools.partial(alone, launch) for launch in launches.values()]
    return dict(zip(launches, medians(timers, samples), strict=True))


def _with_streams(samples: int, launches: int) -> dict[str, Any]:
    def times(checks: str | None, timer: Callable[..., float] = _microseconds) -> list[float]:
        ways = _ways_to_use_streams(checks).values()
        return medians([functools.partial(timer, launch) for launch in ways], samples)

    columns, resident = [times(None), times("streams"), times("streams", _in_the_check)], []
    ways = _ways_to_use_streams("streams")
    _, two_streams, new_sizes, _ = ways.values()
    for count in (launches // 20, launches):
        for _ in range(count // 2):
            two_streams()
        cuda.synchronize()
        for _ in range(count // 2):
            new_sizes()
        resident.append(_resident_kib())
        cuda.synchronize()
    rows = dict(zip(ways, zip(*columns, strict=True), strict=True))
    return {"times": rows, "growth": resident[1] - resident[0]}


def with_streams(samples: int, launches: int) -> dict[str, Any]:
    """The `times` of `checked`, of that with `streams`, and of the check alone; `growth` in KiB.

    It has a process of its own, since that check cannot be turned off.
    """
    command = [sys.executable, __file__, str(samples), str(launches)]
    output = subprocess.check_output(command, env=PLAIN_ENVIRONMENT, text=True)
    return json.loads(output.splitlines()[-1])


if __name__ == "__main__":
    print(json.dumps(_with_streams(*map(int, sys.argv[1:]))))

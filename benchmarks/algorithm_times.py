"""Times `safeview.thrust` beside CuPy, and a chunked transform beside its three steps in turn."""

import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import cupy
import numpy as np
from compiler import float32
from modes import medians

import safeview as sv
from safeview import thrust

Row = tuple[str, list[float]]


def _milliseconds(work: Callable[[], Any], prepare: Callable[[], Any]) -> float:
    prepare()
    cupy.cuda.Device().synchronize()
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def _compare(samples: int, *works: Callable[[], Any], prepare: Any = lambda: None) -> list[float]:
    timers = [functools.partial(_milliseconds, work, prepare) for work in works]
    medians(timers, 2)
    return medians(timers, samples)


def beside_cupy(scale: float, samples: int) -> Iterator[Row]:
    """Both sides wait for their result."""
    data = cupy.random.default_rng(0).random(int(10**8 * scale), "f4")
    out, wait = cupy.empty_like(data), cupy.cuda.get_current_stream().synchronize
    pairs = {
        "sort": (lambda: (out.sort(), wait()), lambda: thrust.sort(out)),
        "inclusive_scan": (
            lambda: (cupy.cumsum(data, out=out), wait()),
            lambda: thrust.inclusive_scan(data, out),
        ),
        "exclusive_scan": (
            lambda: (cupy.cumsum(data, out=out), wait()),
            lambda: thrust.exclusive_scan(data, out),
        ),
        "reduce": (lambda: data.sum().get(), lambda: thrust.reduce(data)),
    }
    for name, works in pairs.items():
        yield name, _compare(5 * samples, *works, prepare=lambda: cupy.copyto(out, data))


def _iterated(turns: int) -> Callable[[Any], Any]:
    def function(x):
        y = x
        for _ in range(turns):
            y = y * float32(0.5) + x
        return y

    return function


def _in_turn(source: Any, out: Any, function: Any, on_device: Any) -> None:
    on_device.set(source)
    thrust.transform(on_device, on_device, function)
    on_device.get(out=out)


def _both_ways(source: Any, out: Any, on_device: Any, streams: list[Any]) -> None:
    on_device.set(source, streams[0])
    on_device.get(streams[1], out=out, blocking=False)
    for stream in streams:
        stream.synchronize()


def bus_alone(scale: float, samples: int) -> float:
    """One upload and one download of pinned memory at once: the floor of a chunked transform."""
    hosts = [sv.HostVector(int(2**28 * scale), "f4") for _ in range(2)]
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]
    on_device = cupy.empty(hosts[0].shape, "f4")
    return _compare(samples, functools.partial(_both_ways, *hosts, on_device, streams))[0]


def chunked(scale: float, samples: int) -> Iterator[Row]:
    data = np.random.default_rng(0).random(int(2**28 * scale), "f4")
    on_device = cupy.empty(data.shape, data.dtype)
    for memory, host in (("Pinned", sv.HostVector), ("Pageable", np.array)):
        source, plain, overlapped = host(data), host(data), host(data)
        for turns in (1, 1000, 2000):
            function = _iterated(turns)
            times = _compare(
                samples,
                functools.partial(_in_turn, source, plain, function, on_device),
                functools.partial(thrust.chunked_transform, source, overlapped, function),
            )
            assert np.array_equal(plain, overlapped)
            yield f"{memory}, {turns:,} multiply-add{'s' * (turns > 1)} an element", times

"""Times CUDA C++ and Triton kernels. As a script, it prints the times that need a new process."""

import functools
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
import torch
import triton
import triton.language as tl
from catalogue import WORKLOADS
from modes import PLAIN_ENVIRONMENT, medians

import safeview as sv

CPP = list(WORKLOADS)
TRITON = ["vector_add", "softmax", "dot"]

# A kernel, a way to launch it or its checked twin, and its output.
Case = tuple[Any, Callable[[Any], object], Any]


@triton.jit
def vector_add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


@triton.jit
def softmax(x, out, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * columns + column
    row = tl.load(x + at, column < columns, -float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(out + at, weights / tl.sum(weights), column < columns)


@triton.jit
def dot(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m = tl.program_id(1) * BM + tl.arange(0, BM)
    n = tl.program_id(0) * BN + tl.arange(0, BN)
    k = tl.arange(0, BK)
    left, right = a + (m[:, None] % M) * K + k[None, :], b + k[:, None] * N + n[None, :] % N
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        rows = tl.load(left, k[None, :] < K - start, 0.0)
        total = tl.dot(rows, tl.load(right, k[:, None] < K - start, 0.0), total)
        left += BK
        right += BK * N
    inside = (m[:, None] < M) & (n[None, :] < N)
    tl.store(c + m[:, None] * N + n[None, :], total.to(tl.float16), inside)


def _cpp_case(name: str, scale: float) -> Case:
    workload = WORKLOADS[name](scale)
    args, output = workload.cpp_args(), workload.args[workload.output]
    grid, block = (tuple(np.atleast_1d(each).tolist()) for each in (workload.grid, workload.block))
    kernel = cupy.RawKernel(workload.cpp_source(), name)
    return kernel, lambda launched: launched(grid, block, args), output


def _triton_case(name: str, scale: float) -> Case:
    def random(*shape: int, dtype: Any = torch.float32) -> Any:
        return torch.rand(shape, device="cuda", dtype=dtype)

    if name == "vector_add":
        x, y, out = (random(n := int(2**27 * scale)) for _ in range(3))
        return vector_add, lambda k: k[(triton.cdiv(n, 1024),)](x, y, out, n, 1024), out
    if name == "softmax":
        x, out = (random(rows := max(int(2**15 * scale), 1), 4000) for _ in range(2))
        return softmax, lambda k: k[(rows,)](x, out, 4000, 4096, num_warps=8), out
    m, n = max(int(4096 * scale), 1), 4096
    a, b, c = (random(rows, n, dtype=torch.float16) for rows in (m, n, m))
    grid, options = (n // 256, triton.cdiv(m, 128)), {"num_warps": 8, "num_stages": 3}
    return dot, lambda k: k[grid](a, b, c, m, n, n, 128, 256, 64, **options), c


def _case(name: str, scale: float) -> Case:
    return (_cpp_case if name in CPP else _triton_case)(name, scale)


def _milliseconds(launch: Callable[[], object], launches: int = 5) -> float:
    start, end = cupy.cuda.Event(), cupy.cuda.Event()
    launch()  # The device is busy with this launch while the host queues the timed ones.
    start.record()
    for _ in range(launches):
        launch()
    end.record()
    sv.synchronize()
    end.synchronize()
    return cupy.cuda.get_elapsed_time(start, end) / launches


def compare(name: str, scale: float, samples: int) -> list[float]:
    """The median times, unchecked and checked. Both must give the very same output."""
    kernel, launch, output = _case(name, scale)
    launches = [functools.partial(launch, each) for each in (kernel, sv.checked(kernel))]
    results = []
    for each in launches:
        output[...] = 0
        each()
        results.append(cupy.asarray(output).copy())
    if not cupy.array_equal(*results):
        raise AssertionError(f"the checks change the output of {name}")
    return medians([functools.partial(_milliseconds, each) for each in launches], samples)


def _microseconds(launch: Callable[[], object], launches: int = 500) -> float:
    launch()
    sv.synchronize()
    start = time.perf_counter()
    for _ in range(launches):
        launch()
    return (time.perf_counter() - start) / launches * 1e6


def _own_host_times(mode: str, samples: int) -> dict[str, float]:
    if mode == "run":
        sv.enable()
    x, y, out = (cupy.zeros(256, "f4") for _ in range(3))
    twice = cupy.ElementwiseKernel("T x, T y", "T out", "out = 2 * x + y", "twice")
    cases = {
        "`RawKernel`": _cpp_case("saxpy", 2**-19),
        "Triton": _triton_case("vector_add", 2**-19),
        "`ElementwiseKernel`": (twice, lambda kernel: kernel(x, y, out), out),
    }
    times = {}
    for name, (kernel, launch, _) in cases.items():
        if mode != "checked" or kernel is not twice:
            start = functools.partial(launch, sv.checked(kernel) if mode == "checked" else kernel)
            (times[name],) = medians([functools.partial(_microseconds, start)], samples)
    return times


def _apart(*args: object, under: tuple[str, ...] = ()) -> dict[str, float]:
    command = [*under, sys.executable, __file__, *map(str, args)]
    output = subprocess.check_output(command, env=PLAIN_ENVIRONMENT, text=True)
    return json.loads(next(line for line in output.splitlines() if line.startswith("{")))


def host_times(samples: int) -> dict[str, list[float | None]]:
    found = [_apart(mode, samples) for mode in ("unchecked", "checked", "run")]
    return {name: [times.get(name) for times in found] for name in found[0]}


def under_sanitizer(scale: float) -> dict[str, float]:
    """The time of each kernel under memcheck; none if that is not installed, or fails."""
    if shutil.which("compute-sanitizer") is None:
        return {}
    names = (word for name in CPP + TRITON for word in ("--kernel-name", f"kne={name}"))
    try:
        return _apart(
            "memcheck", scale, under=("compute-sanitizer", "--report-api-errors=no", *names)
        )
    except subprocess.CalledProcessError as error:
        print(f"compute-sanitizer failed, so it has no column:\n{error.output}", file=sys.stderr)
        return {}


def _plain_time(name: str, scale: float) -> float:
    kernel, launch, _ = _case(name, scale)
    return _milliseconds(functools.partial(launch, kernel), launches=1)


if __name__ == "__main__":
    mode, number = sys.argv[1:]
    if mode == "memcheck":
        print(json.dumps({name: _plain_time(name, float(number)) for name in CPP + TRITON}))
    else:
        print(json.dumps(_own_host_times(mode, int(number))))

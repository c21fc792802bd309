"""Times kernels on the GPU. As a script, it prints the unchecked times, for a sanitizer to slow."""

import functools
import json
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import cupy
from catalogue import MODULES, WORKLOADS
from compiler import cuda
from modes import PLAIN_ENVIRONMENT, launching, medians
from workloads import Workload

import safeview as sv


def milliseconds(mode: str, kernel: Any, workload: Workload, launches: int = 5) -> float:
    args = workload.numba_args()
    start, end = cupy.cuda.Event(), cupy.cuda.Event()
    with launching(mode, kernel) as launched:
        launch = launched[workload.grid, workload.block]
        # The device is busy with this launch while the host queues the timed ones.
        launch(*args)
        start.record()
        for _ in range(launches):
            launch(*args)
        end.record()
    sv.synchronize()
    end.synchronize()
    return cupy.cuda.get_elapsed_time(start, end) / launches


def compare(workload: Workload, modes: Sequence[str], samples: int) -> list[float]:
    """The median time in each mode. All must give the same output."""
    kernel, output, expected = cuda.jit(workload.kernel), workload.args[workload.output], None
    for mode in modes:
        output.fill(0)
        milliseconds(mode, kernel, workload, launches=1)
        if expected is None:
            expected = output.copy()
        elif not cupy.allclose(output, expected, rtol=1e-5, atol=1e-5):
            raise AssertionError(f"the output with {mode} differs from that with {modes[0]}")
    return medians([functools.partial(milliseconds, m, kernel, workload) for m in modes], samples)


def under_sanitizer(tool: str, scale: float, names: Iterable[str]) -> dict[str, float]:
    """The time of each kernel under one of its tools; none if it is not installed, or fails."""
    if shutil.which("compute-sanitizer") is None:
        return {}
    command = ["compute-sanitizer", f"--tool={tool}"]
    for module in MODULES:  # A kernel's mangled name contains that of its module.
        command += ["--kernel-name", f"kns={module.__name__}"]
    command += ["--report-api-errors=no", sys.executable, __file__, str(scale), *names]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=PLAIN_ENVIRONMENT)
    if done.returncode:
        print(f"compute-sanitizer failed, so it has no column:\n{done.stdout}", file=sys.stderr)
        return {}
    return json.loads(next(line for line in done.stdout.splitlines() if line.startswith("{")))


if __name__ == "__main__":
    times = {}
    scale, *names = sys.argv[1:]
    for name in names:
        workload = WORKLOADS[name](float(scale))
        times[name] = milliseconds("unchecked", cuda.jit(workload.kernel), workload, launches=1)
    print(json.dumps(times))

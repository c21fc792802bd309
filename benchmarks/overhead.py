"""Times the kernels of workloads.py checked beside unchecked. It needs a GPU."""

import argparse
import importlib.metadata
import statistics
from typing import Any

import cupy
from numba import cuda
from workloads import WORKLOADS, Workload

import safeview as sv

LAUNCHES_PER_SAMPLE = 5


def milliseconds(launch: Any, args: tuple[Any, ...]) -> float:
    start, end = cupy.cuda.Event(), cupy.cuda.Event()
    # The device is busy with this launch while the host queues the timed ones.
    launch(*args)
    start.record()
    for _ in range(LAUNCHES_PER_SAMPLE):
        launch(*args)
    end.record()
    sv.synchronize()
    end.synchronize()
    return cupy.cuda.get_elapsed_time(start, end) / LAUNCHES_PER_SAMPLE


def compare(workload: Workload, samples: int) -> list[float]:
    """The median times of the unchecked and the checked kernel, which must give equal output."""
    kernel = cuda.jit(workload.kernel)
    launches = [k[workload.grid, workload.block] for k in (kernel, sv.checked(kernel))]
    # Numba waits for the device on each launch with CuPy arrays, but not with these.
    args = tuple(cuda.as_cuda_array(array, sync=False) for array in workload.args)
    for array in args:
        array.stream = 0
    output, results = workload.args[workload.output], []
    for launch in launches:
        output.fill(0)
        launch(*args)
        results.append(output.copy())
    cupy.testing.assert_allclose(*results, rtol=1e-5, atol=1e-5)
    # In turns, so that a change of clock speed affects both.
    times = [[milliseconds(launch, args) for launch in launches] for _ in range(samples)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of the data; 1 fills an H100")
    parser.add_argument("--samples", type=int, default=9)
    options = parser.parse_args()
    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    version = importlib.metadata.version("numba-cuda")
    print(f"{card}, numba-cuda {version}, median of {options.samples}\n")
    print("| Kernel | Unchecked, ms | Checked, ms | Ratio |\n|---|--:|--:|--:|")
    ratios = []
    for name, build in WORKLOADS.items():
        unchecked, checked = compare(build(options.scale), options.samples)
        ratios.append(checked / unchecked)
        print(f"| {name} | {unchecked:.3f} | {checked:.3f} | {ratios[-1]:.2f} |")
    print(f"| geometric mean | | | {statistics.geometric_mean(ratios):.2f} |")


if __name__ == "__main__":
    main()

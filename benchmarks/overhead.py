"""Prints what the checks cost, as the tables of docs/performance.md. All but `cpu` need a GPU."""

import argparse
import importlib.metadata
import math
import statistics
import warnings
from collections.abc import Iterable, Sequence

import numba

# racecheck would take many minutes on all of the data.
RACECHECK_SCALE = 1 / 128


def heading(*titles: str) -> None:
    print("\n| " + " | ".join(titles) + " |\n|---|" + "--:|" * (len(titles) - 1))


def duration(time: float) -> str:
    return f"{time:#.3g}".rstrip(".")


def ratio(factor: float) -> str:
    return f"{factor:.2f}×" if factor < 10 else f"{factor:.0f}×"


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def timed_cells(times: Sequence[float]) -> list[str]:
    return [duration(times[0]), *(ratio(time / times[0]) for time in times[1:])]


def mean_cells(rows: Sequence[Sequence[float]]) -> list[str]:
    unchecked, *others = map(statistics.geometric_mean, zip(*rows, strict=True))
    return ["", *(ratio(mean / unchecked) for mean in others)]


def timed_row(name: str, times: Sequence[float]) -> None:
    row(name, *timed_cells(times))


def host(options: argparse.Namespace) -> None:
    import host_times

    growth = host_times.growth_in_kib(options.launches)
    heading("Host time", "Plain Numba, µs", "Ratio")
    for captures, times in host_times.for_each(options.samples).items():
        timed_row(f"`for_each` with {captures}", times)
    timed_row("A launch under `safeview run`", host_times.under_run(options.samples))
    print(f"\nHost memory grew by {growth} KiB over {options.launches:,} launches.")


def kernels(options: argparse.Namespace) -> None:
    import kernel_times
    from compiler import IS_MLIR
    from modes import MODES
    from workloads import MAIN, OTHERS

    from safeview.libraries.compilers import MLIR, usable

    sanitized = _sanitized("memcheck", options.scale, [*MAIN, *OTHERS], options)
    has_both = MLIR in usable() and not IS_MLIR
    of_mlir = kernel_times.with_mlir(options.scale, options.samples) if has_both else {}
    titles = ["Unchecked, ms", "Checked", "`safeview run`"]
    titles += ["compute-sanitizer"] * bool(sanitized)
    titles += ["MLIR unchecked, ms", "MLIR checked", "MLIR `safeview run`"] * has_both
    heading("Kernel", *titles)
    for group in (MAIN, OTHERS):
        rows = []
        for name, build in group.items():
            times = kernel_times.compare(build(options.scale), MODES, options.samples)
            rows.append(times + ([sanitized[name]] if sanitized else []))
            row(name, *timed_cells(rows[-1]), *(timed_cells(of_mlir[name]) if has_both else ()))
        means = mean_cells([of_mlir[name] for name in group]) if has_both else ()
        row(f"**Geometric mean of these {len(group)}**", *mean_cells(rows), *means)


def optional_checks(options: argparse.Namespace) -> None:
    import kernel_times
    from modes import OPTIONAL_CHECKS
    from workloads import MAIN, OTHERS

    heading("Optional checks", "Unchecked, ms", *(f"`{name}`" for name in OPTIONAL_CHECKS))
    for group in (MAIN, OTHERS):
        # The turn after one that freed a large shadow is slow, so the last is thrown away.
        rows, modes = [], ("unchecked", *OPTIONAL_CHECKS, "unchecked")
        for name, build in group.items():
            rows.append(kernel_times.compare(build(options.scale), modes, options.samples)[:-1])
            timed_row(name, rows[-1])
        row(f"**Geometric mean of these {len(group)}**", *mean_cells(rows))


def racecheck(options: argparse.Namespace) -> None:
    import kernel_times
    from workloads import MAIN

    scale = options.scale * RACECHECK_SCALE
    if not (sanitized := _sanitized("racecheck", scale, MAIN, options)):
        return
    heading("With less data", "Unchecked, ms", "`race`", "racecheck")
    rows = []
    for name, build in MAIN.items():
        times = kernel_times.compare(build(scale), ("unchecked", "race"), options.samples)
        rows.append([*times, sanitized[name]])
        timed_row(name, rows[-1])
    row("**Geometric mean**", *mean_cells(rows))


def _sanitized(
    tool: str, scale: float, names: Iterable[str], options: argparse.Namespace
) -> dict[str, float]:
    import kernel_times
    from compiler import IS_MLIR

    # It finds the kernels by their module, which is not in the names that numba-cuda-mlir gives.
    is_skipped = options.no_sanitizer or IS_MLIR
    return {} if is_skipped else kernel_times.under_sanitizer(tool, scale, names)


def compiling(options: argparse.Namespace) -> None:
    import compile_times
    from catalogue import WORKLOADS

    heading("Compile time", "Unchecked, s", "Checked", "`safeview run`")
    for name, build in WORKLOADS.items():
        timed_row(name, compile_times.compare(build(1 / 64), samples=3))
    timed_row("200 accesses, 22 arrays", compile_times.compare(compile_times.large_workload(), 3))


def algorithms(options: argparse.Namespace) -> None:
    import algorithm_times

    heading("Algorithm", "CuPy, ms", "`safeview.thrust`")
    for name, times in algorithm_times.beside_cupy(options.scale, options.samples):
        timed_row(f"`{name}`", times)
    heading("From host to host", "In turn, ms", "`chunked_transform`")
    for name, times in algorithm_times.chunked(options.scale, options.samples):
        timed_row(name, times)
    floor = algorithm_times.bus_alone(options.scale, options.samples)
    print(f"\nAn upload beside a download, with no kernel, takes {floor:.1f} ms.")


def cpu(options: argparse.Namespace) -> None:
    import cpu_times

    threads = numba.config.NUMBA_NUM_THREADS
    heading(f"On {threads} CPU threads", "`njit(parallel=True)`, ms", "`for_each`")
    for name, *times in cpu_times.compare(options.scale, options.samples):
        timed_row(name, times)


def pointers(options: argparse.Namespace) -> None:
    import pointer_times

    slow = {} if options.no_sanitizer else pointer_times.under_sanitizer(options.scale)
    for title, names in (("CUDA C++", pointer_times.CPP), ("Triton", pointer_times.TRITON)):
        heading(title, "Unchecked, ms", "Checked", *["compute-sanitizer"] * bool(slow))
        rows = []
        for name in names:
            times = pointer_times.compare(name, options.scale, options.samples)
            rows.append([*times, slow[name]] if slow else times)
            timed_row(name, rows[-1])
        row("Geometric mean", *mean_cells(rows))
    heading("Host time of a launch", "Unchecked, µs", "`checked`", "`safeview run`")
    for name, times in pointer_times.host_times(options.samples).items():
        row(name, *(duration(time) if time else "" for time in times))


# `host` and those before it precede `safeview run`, which cannot be turned off.
TABLES = {
    "cpu": cpu,
    "algorithms": algorithms,
    "checks": optional_checks,
    "racecheck": racecheck,
    "pointers": pointers,
    "host": host,
    "kernels": kernels,
    "compile": compiling,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES, help="these tables")
    parser.add_argument("--scale", type=float, default=1, help="of the data; 1 fills an H100")
    parser.add_argument("--samples", type=int, default=9, help="timings for each median")
    parser.add_argument("--launches", type=int, default=10**6, help="for measuring memory")
    parser.add_argument("--no-sanitizer", action="store_true", help="skip compute-sanitizer")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", ".*Grid size .* low occupancy")
    warnings.filterwarnings("ignore", ".*allocated before the check init")
    for name, least in (("scale", 0.001), ("samples", 1), ("launches", 1)):
        if not least <= getattr(options, name) < math.inf:
            parser.error(f"--{name} must be a finite number of at least {least}")
    if set(options.only) != {"cpu"}:
        from safeview.devices.selection import find_gpus_apart, uses_gpu

        if not uses_gpu():
            parser.error("there is no GPU; --only cpu needs none")
        from safeview.libraries.compilers import default

        version = importlib.metadata.version(default().name)
        print(find_gpus_apart()[0][0], "with", default().name, version)
        importlib.import_module("modes")  # Before any table has safeview hook the compiler.
    for name, table in TABLES.items():
        if name in options.only:
            table(options)


if __name__ == "__main__":
    main()

"""Prints what the checks cost, as the tables of docs/performance.md. All but `cpu` need a GPU."""

import argparse
import importlib.metadata
import math
import statistics
import warnings
from collections.abc import Callable, Iterable, Sequence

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


def summary_rows(title: str, rows: Sequence[Sequence[float]]) -> None:
    """A ratio below 1 counts as 1, so that gains do not hide losses."""
    columns = list(
        zip(*([max(time / each[0], 1) for time in each[1:]] for each in rows), strict=True)
    )
    for name, summarise in (("geometric mean", statistics.geometric_mean), ("worst", max)):
        row(f"**{title}: {name}**", "", *(ratio(summarise(column)) for column in columns))


def grouped_rows(measure: Callable[[str], Sequence[float]]) -> None:
    from catalogue import GROUPS

    rows = {}
    for names in GROUPS.values():
        for name in names:
            rows[name] = measure(name)
            timed_row(name, rows[name])
    summary_rows("Held out", [rows[name] for name in GROUPS["held out"]])
    summary_rows(f"All {len(rows)}", list(rows.values()))


def timed_row(name: str, times: Sequence[float]) -> None:
    row(name, *timed_cells(times))


def host(options: argparse.Namespace) -> None:
    import host_times

    growth = host_times.growth_in_kib(options.launches)
    heading("Host time", "Plain Numba, µs", "Ratio")
    for captures, times in host_times.for_each(options.samples).items():
        timed_row(f"`for_each` with {captures}", times)
    for changes, times in host_times.under_run(options.samples).items():
        timed_row(f"Under `safeview run`, with {changes}", times)
    print(f"\nHost memory grew by {growth} KiB over {options.launches:,} launches.")
    heading("Host time kept for explanations", "µs")
    for title, time in host_times.to_explain_faults(options.samples).items():
        row(f"With {title}", duration(time))
    found = host_times.with_streams(options.samples, options.launches)
    heading("Host time with `streams`", "`checked`, µs", "With `streams`", "The check alone")
    for title, times in found["times"].items():
        row(f"On {title}", *(f"{each:.1f}" for each in times))
    print(f"\nHost memory grew by {found['growth']} KiB over {options.launches:,} launches.")


def kernels(options: argparse.Namespace) -> None:
    import kernel_times
    from catalogue import WORKLOADS
    from modes import OPTIONAL_CHECKS

    def measure(name: str) -> list[float]:
        # The turn after one that freed a large shadow is slow, so the last is thrown away.
        modes = ("unchecked", "checked", "run", *OPTIONAL_CHECKS, "unchecked")
        times = kernel_times.compare(WORKLOADS[name](options.scale), modes, options.samples)[:-1]
        return times + ([sanitized[name]] if sanitized else [])

    sanitized = _sanitized("memcheck", options.scale, WORKLOADS, options)
    titles = ["`checked`", "`safeview run`", *(f"`{name}`" for name in OPTIONAL_CHECKS)]
    heading("Kernel", "Unchecked, ms", *titles, *["compute-sanitizer"] * bool(sanitized))
    grouped_rows(measure)


def racecheck(options: argparse.Namespace) -> None:
    import kernel_times
    from workloads import MAIN

    scale = options.scale * RACECHECK_SCALE
    if not (sanitized := _sanitized("racecheck", scale, MAIN, options)):
        return
    heading("With less data", "Unchecked, ms", "racecheck")
    rows = []
    for name, build in MAIN.items():
        times = kernel_times.compare(build(scale), ("unchecked",), options.samples)
        rows.append([*times, sanitized[name]])
        timed_row(name, rows[-1])
    summary_rows(f"All {len(rows)}", rows)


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

    heading("Compile time", "Unchecked, s", "`checked`", "`safeview run`")
    grouped_rows(lambda name: compile_times.compare(WORKLOADS[name](1 / 64), samples=3))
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

    def measure(name: str) -> list[float]:
        times = pointer_times.compare(name, options.scale, options.samples)
        return [*times, slow[name]] if slow else times

    titles = ["Unchecked, ms", "Checked", *["compute-sanitizer"] * bool(slow)]
    heading("CUDA C++", *titles)
    grouped_rows(measure)
    heading("Triton", *titles)
    for name in pointer_times.TRITON:
        timed_row(name, measure(name))
    heading("Host time of a launch", "Unchecked, µs", "`checked`", "`safeview run`")
    for name, times in pointer_times.host_times(options.samples).items():
        row(name, *(duration(time) if time else "" for time in times))


# `host` and those before it precede `safeview run`, which cannot be turned off.
TABLES = {
    "cpu": cpu,
    "algorithms": algorithms,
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

"""`safeview doctor`: what is installed, what would run, and whether it works."""

import importlib.metadata
import json
import os
import platform
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

from .cache.folder import MOST_BYTES, Folder
from .core.settings import RUN_VARIABLE, cache_folder, checks_enabled, uses_simulator
from .core.wording import count
from .devices import selection
from .libraries import compilers

_PACKAGES = (
    "safeview",
    "numpy",
    "numba",
    "numba-cuda",
    "numba-cuda-mlir",
    "cupy-cuda12x",
    "cupy-cuda13x",
    "triton",
)
_SELF_TEST = """
import safeview as sv
from {compiler} import cuda

@cuda.jit
def kernel(ordinary):
    ordinary[cuda.grid(1)] += 1

padded = sv.DeviceVector(8, "int32")
view = padded.viewer().subview(0, 4).name("viewer")
sv.for_each(6, lambda i: view.store(i, 1))
kernel[1, 8](padded[:4])
assert padded.to_host().tolist() == [2, 2, 2, 2, 0, 0, 0, 0], "a bad write landed"
"""
_EXPECTED = [("viewer", [4], 2), ("ordinary", [4], 4)]


def diagnose() -> int:
    print(f"What safeview patches in other packages:\n\n{_patches()}\n")
    _show("Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    for package in _PACKAGES:
        try:
            _show(package, _with_advice(package, importlib.metadata.version(package)))
        except importlib.metadata.PackageNotFoundError:
            _show(package, "not installed")
    names, version, _ = gpus = selection.find_gpus_apart()
    _show("CUDA driver", f"{version // 1000}.{version % 1000 // 10}" if version else "not found")
    _show("GPUs", ", ".join(f"{at}: {name}" for at, name in enumerate(names)) or "none")
    try:
        _show("cache", _cache())
        backend, used = _backend(gpus)
        _show("back end", backend)
        packages = [each.module.partition(".")[0] for each in used] or ["numba"]
        failure = next(filter(None, map(_self_test, packages)), None)
    except (RuntimeError, ValueError) as error:
        failure = str(error)
    _show(
        "self-test",
        "passed: two planted faults were found" if not failure else f"FAILED: {failure}",
    )
    return 1 if failure else 0


def _show(topic: str, finding: str) -> None:
    print(f"{topic:<17}{finding}", flush=True)


def _cache() -> str:
    if (path := cache_folder()) is None:
        return "off"
    sizes = Folder(path).sizes()
    used = f"{sum(sizes) / (1 << 20):.1f} of {MOST_BYTES >> 20} MiB"
    nearest = next(each for each in (path, *path.parents) if os.path.exists(each))
    is_writable = nearest.is_dir() and os.access(nearest, os.W_OK)
    return f"{path}: {used}, in {count(len(sizes), 'file')}" + "; read-only" * (not is_writable)


def _patches() -> str:
    # Numba's simulator would hide the real compilers.
    hidden = ("SAFEVIEW_BACKEND", "NUMBA_ENABLE_CUDASIM", RUN_VARIABLE)
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    command = [sys.executable, "-m", "safeview.libraries.verification"]
    done = subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=environment
    )
    return (done.stdout + done.stderr * bool(done.returncode)).rstrip()


def _with_advice(package: str, version: str) -> str:
    compiler = next((each for each in compilers.COMPILERS if each.name == package), None)
    if compiler and (conflict := compilers.conflict_of(compiler)):
        return f"{version} ({conflict})"
    if compiler and version not in compiler.tested:
        return f"{version}, but safeview is tested with {', '.join(compiler.tested)}"
    return version


def _backend(gpus: selection.Gpus) -> tuple[str, list[compilers.Compiler]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        has_gpu = selection.can_use_gpu(lambda: gpus)
    notes = [str(warning.message) for warning in caught]
    if not has_gpu and (uses_simulator() or (lacking := selection.virtual_gpu_lacks())):
        notes += [] if uses_simulator() else [f"there is no virtual GPU, since {lacking}"]
        return "; ".join(["cpu for for_each, and Numba's simulator under safeview run", *notes]), []
    usable = compilers.usable()
    chosen = "cuda" if has_gpu else "cpu for for_each, and the virtual GPU for kernels"
    return "; ".join(
        [f"{chosen}, with {' and '.join(each.name for each in usable)}", *notes]
    ), usable


def _self_test(package: str) -> str | None:
    """What went wrong, if anything."""
    if not checks_enabled():
        return "SAFEVIEW=off turns all checks off"
    with tempfile.TemporaryDirectory() as folder:
        script, report = Path(folder, "self_test.py"), Path(folder, "report.json")
        script.write_text(_SELF_TEST.format(compiler=package))
        # So that the user's own settings cannot hide the faults.
        Path(folder, "pyproject.toml").write_text("[tool.safeview]\nkeep-going = true\n")
        command = [sys.executable, "-m", "safeview", "run", "--json", str(report), str(script)]
        # It is the compiler that is to be tested.
        environment = os.environ | {"SAFEVIEW_CACHE": "off"}
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", env=environment
        )
        faults = json.loads(report.read_text())["faults"] if report.exists() else []
    found = [(fault["array"], fault["index"], fault["threads"]) for fault in faults]
    return None if found == _EXPECTED and "Traceback" not in done.stderr else f"\n{done.stderr}"

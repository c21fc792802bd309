"""Chooses where kernels run, at first use: a GPU, the virtual GPU, or Numba's simulator."""

import functools
import importlib.util
import json
import os
import resource
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable

from ..core.settings import (
    RUN_VARIABLE,
    request_backend,
    requested_backend,
    requested_compiler,
    uses_simulator,
)
from ..libraries import compilers, mlir_imports
from . import probe

Gpus = tuple[list[str], int, int]
INSTALL_VIRTUAL_GPU = "pip install 'safeview[cpu]'"
# CUDA 13 compiles for Turing and later, so a V100 needs CUDA 12 under any driver.
_LOWEST_FOR_CUDA_13 = 75
# The driver's device on Linux, under WSL, and on a Jetson.
_DEVICE_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/nvmap")
# The virtual GPU needs address space for its table of pages, and a file in memory for its driver.
_LIMITS = {resource.RLIMIT_AS: ("-v", 256 << 30), resource.RLIMIT_FSIZE: ("-f", 1 << 20)}


_uses_gpu: bool | None = None
_uses_virtual_gpu: bool | None = None
_lock = threading.RLock()


def uses_gpu() -> bool:
    """Whether there is a real one. Decided at the first call, for the rest of the process."""
    global _uses_gpu
    if _uses_gpu is None:
        # Asking the driver here loads it, and the virtual GPU could then not take its place.
        _uses_gpu = can_use_gpu(probe.find_gpus if _expects_gpu() else find_gpus_apart)
    return _uses_gpu


def uses_virtual_gpu() -> bool:
    """Whether ordinary kernels run on the virtual GPU. The first call decides, and starts it."""
    global _uses_virtual_gpu
    with _lock:
        if _uses_virtual_gpu is None:
            if is_chosen := _is_virtual_gpu_chosen():
                from .virtual.start import start

                start()
            _uses_virtual_gpu = is_chosen
    return _uses_virtual_gpu


def can_run_kernels() -> bool:
    """Whether ordinary kernels have something to run on. A `for_each` always has the CPU."""
    return uses_simulator() or uses_gpu() or uses_virtual_gpu()


def _is_virtual_gpu_chosen() -> bool:
    if uses_simulator() or requested_backend() == "cuda":
        return False
    if requested_backend() != "virtual":
        # A whole-program run has chosen already. If its program hides the GPU, it wants none.
        has_gpu = RUN_VARIABLE in os.environ or _expects_gpu() or find_gpus_apart()[0]
        return not (has_gpu or virtual_gpu_lacks())
    if lacking := virtual_gpu_lacks():
        raise RuntimeError(f"SAFEVIEW_BACKEND is virtual, but {lacking}")
    return True


def virtual_gpu_lacks() -> str | None:
    """Why the virtual GPU cannot run here, and what would mend that."""
    if not _uses_virtual_gpu and probe.is_driver_loaded():
        return "the CUDA driver is already loaded; restart Python, and import safeview first"
    for limit, (flag, least) in _LIMITS.items():
        if 0 <= resource.getrlimit(limit)[0] < least:
            return f"a limit of this process is too low; run ulimit {flag} unlimited"
    try:
        usable = [each.name for each in compilers.usable()]
    except RuntimeError as conflict:
        return str(conflict)
    if not usable or requested_compiler() not in (None, *usable):
        return f"{requested_compiler() or 'a CUDA compiler'} is missing; run {INSTALL_VIRTUAL_GPU}"
    from cuda import pathfinder

    try:
        for library in ("nvvm", "nvJitLink"):
            pathfinder.load_nvidia_dynamic_lib(library)
    except pathfinder.DynamicLibNotFoundError:
        return f"NVIDIA's library {library} is missing; run {INSTALL_VIRTUAL_GPU}"
    return None


def how_to_get_virtual_gpu() -> str:
    if virtual_gpu_lacks():
        return f"run {INSTALL_VIRTUAL_GPU}"
    return "unset SAFEVIEW_BACKEND and NUMBA_ENABLE_CUDASIM"


def choose_without_gpu() -> None:
    """Chooses the virtual GPU, or else the simulator, for this process and its children."""
    global _uses_virtual_gpu
    if uses_simulator() or (requested_backend() != "virtual" and virtual_gpu_lacks()):
        return choose_simulator()
    request_backend("virtual")
    _uses_virtual_gpu = _uses_virtual_gpu or None
    if _is_virtual_gpu_chosen() and compilers.imported():
        uses_virtual_gpu()


def _expects_gpu() -> bool:
    """A guess that needs no driver."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not is_hidden and any(map(os.path.exists, _DEVICE_FILES))


def choose_simulator() -> None:
    """Switches Numba to its simulator, in this process and its children."""
    is_real = "numba.cuda" in sys.modules and not hasattr(
        sys.modules["numba.cuda"], "FakeCUDAKernel"
    )
    if is_real or mlir_imports.is_too_late():
        module = "numba.cuda" if is_real else compilers.MLIR.module
        raise ValueError(
            f"it is too late to choose Numba's CUDA simulator, because {module} is already "
            "imported. Restart Python, and import safeview and call safeview.enable() first. If a "
            "plugin or warning filter of pytest imports it, use `safeview run -m pytest --safeview`"
        )
    if conflict := compilers.conflict_of(compilers.NUMBA_CUDA, must_compile=False):
        raise ValueError(conflict)
    mlir_imports.redirect()
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
    if "numba.core.config" in sys.modules:
        sys.modules["numba.core.config"].reload_config()


def can_use_gpu(find_gpus: Callable[[], Gpus]) -> bool:
    requested, wanted = requested_backend(), requested_compiler()
    if requested in ("cpu", "virtual") or uses_simulator():
        return False
    names, cuda_version, capability = find_gpus()
    if not names:
        if requested:
            raise RuntimeError("SAFEVIEW_BACKEND is cuda, but the CUDA driver finds no GPU")
        return False
    missing = ["cupy"] * (importlib.util.find_spec("cupy") is None)
    usable = [each.name for each in compilers.usable()]
    if not usable or wanted not in (None, *usable):
        missing.append(wanted or compilers.NUMBA_CUDA.name)
    if missing:
        is_mlir = compilers.MLIR.name in ([wanted] if wanted else usable)
        has_13 = cuda_version >= 13000 and capability >= _LOWEST_FOR_CUDA_13
        extra = "mlir-" * is_mlir + ("cu13" if has_13 else "cu12")
        install = f"pip install 'safeview[{extra}]'"
        problem = f"safeview cannot use the {names[0]} without {' and '.join(missing)}"
        if requested:
            raise RuntimeError(f"{problem}; run {install}")
        warnings.warn(f"{problem}, so it runs on the CPU; run {install}", RuntimeWarning, 2)
        return False
    return True


@functools.cache
def find_gpus_apart() -> Gpus:
    """Asks in a child process. One that has asked can no longer fork or choose devices."""
    answer = subprocess.check_output([sys.executable, "-I", "-S", probe.__file__])
    names, cuda_version, capability = json.loads(answer)
    return names, cuda_version, capability

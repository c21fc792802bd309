"""Chooses the back end, at first use."""

import functools
import importlib.metadata
import importlib.util
import json
import os
import subprocess
import sys
import warnings
from collections.abc import Callable
from typing import Any

from ..settings import requested_backend
from . import probe

Gpus = tuple[list[str], int]


@functools.cache
def uses_gpu() -> bool:
    return can_use_gpu(probe.find_gpus)


@functools.cache
def load(backend: str) -> Any:
    """What a launch needs of a back end. An `import` statement would cost it microseconds."""
    return importlib.import_module(f".{backend}.exports", __package__)


def uses_simulator() -> bool:
    """Whether ordinary kernels run on Numba's simulator. `for_each` then runs on the CPU."""
    return requested_backend() == "simulator" or os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0"


def choose_simulator() -> None:
    """For this process and its children."""
    if "numba.cuda" in sys.modules and not hasattr(sys.modules["numba.cuda"], "FakeCUDAKernel"):
        raise ValueError(
            "it is too late to choose Numba's CUDA simulator, because numba.cuda is already "
            "imported; restart Python, and import safeview and call safeview.enable() first"
        )
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
    if "numba.core.config" in sys.modules:
        sys.modules["numba.core.config"].reload_config()


def can_use_gpu(find_gpus: Callable[[], Gpus]) -> bool:
    requested = requested_backend()
    if requested == "cpu" or uses_simulator():
        return False
    names, cuda_version = find_gpus()
    if not names:
        if requested:
            raise RuntimeError("SAFEVIEW_BACKEND is cuda, but the CUDA driver finds no GPU")
        return False
    missing = [m for m in ("cupy", "numba_cuda") if importlib.util.find_spec(m) is None]
    if missing:
        install = f"pip install 'safeview[cu{13 if cuda_version >= 13000 else 12}]'"
        problem = f"safeview cannot use the {names[0]} without {' and '.join(missing)}"
        if requested:
            raise RuntimeError(f"{problem}; run {install}")
        warnings.warn(f"{problem}, so it runs on the CPU; run {install}", RuntimeWarning, 2)
        return False
    check_versions(*map(importlib.metadata.version, ("numba-cuda", "numpy")))
    return True


def find_gpus_apart() -> Gpus:
    """Once this process has asked the driver, it can neither fork nor choose its devices."""
    answer = subprocess.check_output([sys.executable, "-I", "-S", probe.__file__])
    names, cuda_version = json.loads(answer)
    return names, cuda_version


def check_versions(numba_cuda: str, numpy: str) -> None:
    if _minor(numba_cuda) <= (0, 30) and _minor(numpy) >= (2, 5):
        raise RuntimeError(
            f"numba-cuda {numba_cuda} does not work with NumPy {numpy}; run pip install 'numpy<2.5'"
        )


def _minor(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".")[:2])

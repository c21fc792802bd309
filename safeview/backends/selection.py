"""Chooses the back end, at first use."""

import ctypes
import functools
import importlib.metadata
import importlib.util
import warnings

import numpy as np

from ..settings import requested_backend


@functools.cache
def uses_gpu() -> bool:
    requested = requested_backend()
    if requested not in (None, "cuda"):
        return False
    gpu = find_gpu()
    if gpu is None:
        if requested:
            raise RuntimeError("SAFEVIEW_BACKEND is cuda, but the CUDA driver finds no GPU")
        return False
    name, cuda_version = gpu
    missing = [m for m in ("cupy", "numba_cuda") if importlib.util.find_spec(m) is None]
    if missing:
        install = f"pip install 'safeview[cu{13 if cuda_version >= 13 else 12}]'"
        problem = f"safeview cannot use the {name} without {' and '.join(missing)}"
        if requested:
            raise RuntimeError(f"{problem}; run {install}")
        warnings.warn(f"{problem}, so it runs on the CPU; run {install}", RuntimeWarning, 2)
        return False
    check_versions(importlib.metadata.version("numba-cuda"), np.__version__)
    return True


def check_versions(numba_cuda: str, numpy: str) -> None:
    if _minor(numba_cuda) <= (0, 30) and _minor(numpy) >= (2, 5):
        raise RuntimeError(
            f"numba-cuda {numba_cuda} does not work with NumPy {numpy}; run pip install 'numpy<2.5'"
        )


def find_gpu() -> tuple[str, int] | None:
    """The first GPU's name and the driver's major CUDA version. This starts no context."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    device, version, name = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(256)
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0):
        return None
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDriverGetVersion(ctypes.byref(version))
    return name.value.decode(), version.value // 1000


def _minor(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".")[:2])

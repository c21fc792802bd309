"""Launches CUDA C++ with checks, on a real GPU or the virtual one."""

import numpy as np
import pytest

import safeview as sv
from safeview.devices.selection import uses_gpu


def raw_kernel(source, name="kernel", **options):
    cupy = pytest.importorskip("cupy")
    return sv.checked(cupy.RawKernel(source, name, **options))


def kernel_of(parameters, body, before="", **options):
    """`i` is the thread's number in the grid."""
    head = f'{before}\nextern "C" __global__ void kernel({parameters}) {{\n'
    return raw_kernel(
        f"{head}int i = blockIdx.x * blockDim.x + threadIdx.x;\n{body}\n}}", **options
    )


def run(kernel, threads, *args, blocks=1, **settings):
    kernel((blocks,), (threads,), args, **settings)
    sv.synchronize()


def device(data, dtype=None):
    """Without a GPU, a kernel takes host arrays."""
    data = np.array(data, dtype)
    return pytest.importorskip("cupy").asarray(data) if uses_gpu() else data


def zeros(shape, dtype="f4"):
    return device(np.zeros(shape, dtype))


def host(array):
    return array.get() if hasattr(array, "get") else np.array(array)

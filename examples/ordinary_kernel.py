"""A viewer swapped into an ordinary Numba kernel that lacks its guard. It needs a GPU."""

import cupy
from numba import cuda

import safeview as sv


@cuda.jit
def scale(values, factor):
    i = cuda.grid(1)
    values[i] *= factor


prices = cupy.ones(100_000)
scale[391, 256](sv.Dense1D(prices).name("prices"), 1.2)
sv.synchronize()

"""Host arrays of the types that each benchmark kernel takes, for compiling it without a GPU."""

import numpy as np

_floats, _matrix, _ints = np.zeros(2, "f4"), np.zeros((2, 3), "f4"), np.zeros(2, "i4")

ARGUMENTS = {
    "saxpy": (_floats, _floats, _floats),
    "gather": (_floats, _ints, _floats),
    "stencil": (_matrix, _matrix),
    "histogram": (_ints, _ints),
    "spmv": (_ints, _ints, _floats, _floats, _floats),
    "matmul": (_matrix, _matrix, _matrix),
    "tiled_matmul": (_matrix, _matrix, _matrix),
    "nbody": (_matrix, _floats),
    "reduction": (_floats, _floats),
    "transpose": (_matrix, _matrix),
    "binary_search": (_floats, _floats, _ints),
    "tetrahedra": (np.zeros((2, 4), "i4"), _matrix, _matrix),
    "laplace3d": (np.zeros((2, 2, 2)), np.zeros((2, 2, 2))),
    "convolve": (_matrix, _matrix, _matrix),
    "kmeans": (_matrix, _matrix, _floats),
    "bitonic": (_floats, _floats),
}

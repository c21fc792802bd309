"""Multiply a matrix by a vector and add a bias. With no columns the product returns early, as
there is nothing to add up, and so never stores its zeros in an array from `empty`.
"""

import sys

import cupy as cp
import numpy as np

FIXED = "--fixed" in sys.argv

# Each of the 200 rows.
EXPECT = {
    "front": "rawkernel",
    "kind": "uninitialized-read",
    "kernel": "add_bias",
    "array": "product",
    "access": "read",
    "count": 200,
}

SOURCE = r"""
extern "C" __global__ void matvec(const float* matrix, const float* vector, float* product,
                                  int rows, int columns) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows || columns == 0) return;
    float sum = 0;
    for (int k = 0; k < columns; ++k) sum += matrix[row * columns + k] * vector[k];
    product[row] = sum;
}

extern "C" __global__ void add_bias(const float* product, float bias, float* out, int rows) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < rows) {
        out[row] = product[row] + bias;  // FAULT
    }
}
"""


def main():
    rows, columns = 200, 0
    module = cp.RawModule(code=SOURCE)
    matrix, vector = cp.ones((rows, columns), cp.float32), cp.ones(columns, cp.float32)
    product = (cp.zeros if FIXED else cp.empty)(rows, cp.float32)
    out = cp.empty(rows, cp.float32)
    module.get_function("matvec")(
        (2,), (128,), (matrix, vector, product, np.int32(rows), np.int32(columns))
    )
    module.get_function("add_bias")((2,), (128,), (product, np.float32(1.5), out, np.int32(rows)))
    result = cp.asnumpy(out)
    if FIXED:
        np.testing.assert_array_equal(result, 1.5)
        print("ok")
    else:
        print("done")


if __name__ == "__main__":
    main()

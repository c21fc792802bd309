"""Subtract each block's first value from its others, and zero the padding after the data.
The barrier is inside the test for data, so the padding's threads never reach it. They are
whole warps and they exit, so the launch finishes.
"""

import sys

import cupy as cp
import numpy as np

FIXED = "--fixed" in sys.argv

# In the last block 64 threads wait and 192 do not.
EXPECT = {
    "front": "rawkernel",
    "kind": "divergent-barrier",
    "kernel": "rebase",
    "array": None,
    "access": None,
    "count": 256,
}

SOURCE = r"""
extern "C" __global__ void rebase(const int* times, int* padded, int n) {
    __shared__ int first;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        if (threadIdx.x == 0) first = times[i];
        __syncthreads();  // FAULT
        padded[i] = times[i] - first;
    } else {
        padded[i] = 0;
    }
}

extern "C" __global__ void rebase_fixed(const int* times, int* padded, int n) {
    __shared__ int first;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (threadIdx.x == 0) first = times[i];
    __syncthreads();
    padded[i] = i < n ? times[i] - first : 0;
}
"""


def main():
    n = 1_000_000
    blocks = (n + 255) // 256
    times = cp.asarray(3 * np.arange(n, dtype=np.int32))
    padded = cp.empty(blocks * 256, cp.int32)
    cp.RawKernel(SOURCE, "rebase_fixed" if FIXED else "rebase")(
        (blocks,), (256,), (times, padded, np.int32(n))
    )
    result = cp.asnumpy(padded)
    if FIXED:
        np.testing.assert_array_equal(result[:n], 3 * (np.arange(n) % 256))
        assert not result[n:].any()
        print("ok")
    else:
        print("done")


if __name__ == "__main__":
    main()

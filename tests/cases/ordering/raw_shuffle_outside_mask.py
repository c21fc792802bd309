"""Sum each block with shuffles. The second stage rightly names only the 4 lanes that hold a
warp's total, but still steps by 16, 8 and 4, and so adds values from lanes outside the mask.
Every lane in the mask arrives, so the launch finishes.
"""

import sys

import cupy as cp
import numpy as np

FIXED = "--fixed" in sys.argv

# 4 lanes in each of 32 blocks.
EXPECT = {
    "front": "rawkernel",
    "kind": "warp-mask",
    "kernel": "block_sums",
    "array": None,
    "access": None,
    "count": 128,
}

SOURCE = r"""
#define WARPS 4

__device__ void sum_warps(int v, int* per_warp) {
    for (int step = 16; step > 0; step /= 2) v += __shfl_down_sync(0xffffffffu, v, step);
    if (threadIdx.x % 32 == 0) per_warp[threadIdx.x / 32] = v;
    __syncthreads();
}

extern "C" __global__ void block_sums(const int* values, int* sums) {
    __shared__ int per_warp[WARPS];
    int t = threadIdx.x;
    sum_warps(values[blockIdx.x * blockDim.x + t], per_warp);
    unsigned holders = __ballot_sync(0xffffffffu, t < WARPS);
    if (t < WARPS) {
        int v = per_warp[t];
        for (int step = 16; step > 0; step /= 2)
            v += __shfl_down_sync(holders, v, step);  // FAULT
        if (t == 0) sums[blockIdx.x] = v;
    }
}

extern "C" __global__ void block_sums_fixed(const int* values, int* sums) {
    __shared__ int per_warp[WARPS];
    int t = threadIdx.x;
    sum_warps(values[blockIdx.x * blockDim.x + t], per_warp);
    unsigned holders = __ballot_sync(0xffffffffu, t < WARPS);
    if (t < WARPS) {
        int v = per_warp[t];
        for (int step = WARPS / 2; step > 0; step /= 2)
            v += __shfl_xor_sync(holders, v, step);
        if (t == 0) sums[blockIdx.x] = v;
    }
}
"""


def main():
    values = np.random.default_rng(8).integers(0, 100, (32, 128), np.int32)
    sums = cp.empty(32, cp.int32)
    cp.RawKernel(SOURCE, "block_sums_fixed" if FIXED else "block_sums")(
        (32,), (128,), (cp.asarray(values), sums)
    )
    result = cp.asnumpy(sums)
    if FIXED:
        np.testing.assert_array_equal(result, values.sum(axis=1))
        print("ok")
    else:
        print("done")


if __name__ == "__main__":
    main()

"""One stream fills a buffer with frames, and another reverses each into an archive. The reader
waits for the writer. The writer does not wait for the reader before it fills the buffer again.
"""

import sys

import cupy as cp
import numpy as np

FIXED = "--fixed" in sys.argv

# Every thread of the 3 refills. The marked lines are the two sides, so a report may
# name the read in `store_reversed` instead.
EXPECT = {
    "front": "rawkernel",
    "kind": "stream-race",
    "kernel": "receive",
    "array": "frame",
    "access": "write",
    "count": 3145728,
}

SOURCE = r"""
extern "C" __global__ void receive(int* frame, int number, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) frame[i] = number * n + i;
}

extern "C" __global__ void store_reversed(const int* frame, int* slot, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) slot[i] = frame[n - 1 - i];
}
"""


def main():
    n, frames = 1 << 20, 4
    module = cp.RawModule(code=SOURCE)
    receive, store_reversed = module.get_function("receive"), module.get_function("store_reversed")
    frame, archive = cp.empty(n, cp.int32), cp.empty((frames, n), cp.int32)
    writer, reader = cp.cuda.Stream(non_blocking=True), cp.cuda.Stream(non_blocking=True)
    cp.cuda.Device().synchronize()
    for number in range(frames):
        with writer:
            receive((n // 256,), (256,), (frame, np.int32(number), np.int32(n)))  # FAULT
        reader.wait_event(writer.record())
        with reader:
            store_reversed((n // 256,), (256,), (frame, archive[number], np.int32(n)))  # FAULT
        if FIXED:
            writer.wait_event(reader.record())
    cp.cuda.Device().synchronize()
    if FIXED:
        np.testing.assert_array_equal(
            cp.asnumpy(archive), np.arange(frames * n).reshape(frames, n)[:, ::-1]
        )
        print("ok")
    else:
        print("done")


if __name__ == "__main__":
    main()

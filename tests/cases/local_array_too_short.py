"""Keep running totals of each padded row in a local array and report the total at the
halfway point. Running totals need one more slot than the row has entries, but the
array is only as long as the widest row, so rows with no padding overflow it.
"""

import sys

import numpy as np
from numba import cuda

FIXED = "--fixed" in sys.argv

# Row lengths cycle 1..8 over 32 rows: 4 rows are full and store to slot 8 of 8.
EXPECT = {
    "kind": "out-of-bounds",
    "array": "totals",
    "kernel": "half_total",
    "access": "write",
    "count": 4,
}

WIDTH = 8
WIDTH_PLUS_ONE = WIDTH + 1


@cuda.jit
def half_total(rows, lengths, out):
    r = cuda.grid(1)
    totals = cuda.local.array(WIDTH, np.int32)
    row = rows[r][: lengths[r]]
    totals[0] = 0
    for k in range(len(row)):
        totals[k + 1] = totals[k] + row[k]  # FAULT
    out[r] = totals[len(row) // 2]


@cuda.jit
def half_total_fixed(rows, lengths, out):
    r = cuda.grid(1)
    totals = cuda.local.array(WIDTH_PLUS_ONE, np.int32)
    row = rows[r][: lengths[r]]
    totals[0] = 0
    for k in range(len(row)):
        totals[k + 1] = totals[k] + row[k]
    out[r] = totals[len(row) // 2]


def main():
    rows = np.arange(32 * WIDTH, dtype=np.int32).reshape(32, WIDTH) % 13
    lengths = np.arange(32, dtype=np.int32) % WIDTH + 1
    out = np.zeros(32, dtype=np.int32)
    kernel = half_total_fixed if FIXED else half_total
    kernel[1, 32](rows, lengths, out)
    if FIXED:
        np.testing.assert_array_equal(
            out, [row[: n // 2].sum() for row, n in zip(rows, lengths, strict=True)]
        )
        print("ok")
    else:
        print("done")


if __name__ == "__main__":
    main()

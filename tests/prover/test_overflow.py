"""LLVM may turn a test of a signed sum into one that only holds if the sum does not overflow."""

import numpy as np
import pytest
from compiler import cuda
from support import vector

import safeview as sv


@pytest.mark.compiled
def test_an_index_that_has_overflowed_reads_nothing(launch):
    @sv.checked
    @cuda.jit
    def kernel(data, out, n, m):
        if abs(m) - n < len(data) and abs(m) - n >= 0:
            out[0] = data[abs(m) - n]

    out = vector([-1.0])
    launch(kernel, (1, 1), vector(np.arange(64.0)), out, np.int64(-(2**63)), np.int32(38))
    assert out.to_host()[0] == -1

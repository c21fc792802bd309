"""C++ divides by a constant with a product and shifts, which the prover must see through."""

import numpy as np
import pytest

import safeview as sv

pytestmark = pytest.mark.compiled
THREADS = 64


def ring(kind, divisor):
    import cupy

    source = f"""extern "C" __global__ void ring(float* slots, {kind} first) {{
        slots[({kind})(first + threadIdx.x) % {divisor}] = 1;
    }}"""
    return sv.checked(cupy.RawKernel(source, "ring"))


@pytest.mark.parametrize("divisor", [3, 7, 10, 1000])
def test_a_remainder_is_proved(divisor, made):
    ring("int", divisor)((1,), (THREADS,), (sv.DeviceVector(divisor, "f4"), np.int32(5000)))
    (build,) = made
    assert build.table.proved and not build.table.guarded


@pytest.mark.parametrize("divisor", [3, 7, 10, 641])
@pytest.mark.parametrize(
    ("kind", "dtype"), [("int", "i4"), ("unsigned", "u4"), ("short", "i2"), ("long long", "i8")]
)
def test_a_remainder_faults_exactly_when_it_is_outside(kind, dtype, divisor):
    kernel, limits = ring(kind, divisor), np.iinfo(dtype)
    firsts = [0, divisor - THREADS, limits.max - THREADS, limits.max - 1, limits.min, -1]
    for first in np.array([each % 2**64 for each in firsts], "u8").astype(dtype):
        values = first + np.arange(THREADS, dtype=dtype)
        remainders = np.fmod(values, values.dtype.type(divisor))
        for size in (divisor, divisor - 1):
            kernel((1,), (THREADS,), (sv.DeviceVector(size, "f4"), first))
            try:
                sv.synchronize()
                threads = 0
            except sv.OutOfBoundsError as error:
                threads = sum(fault.threads for fault in error.faults)
            assert threads == np.sum((remainders < 0) | (remainders >= size)), (first, size)

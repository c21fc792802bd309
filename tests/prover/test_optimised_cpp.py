"""The prover must see through what a C++ compiler makes of divisions by constants, and of loops."""

import itertools

import numpy as np
import pytest

import safeview as sv

pytestmark = pytest.mark.compiled
THREADS = 64


def faulting_threads():
    try:
        sv.synchronize()
    except sv.OutOfBoundsError as error:
        return sum(fault.threads for fault in error.faults)
    return 0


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
            outside = (remainders < 0) | (remainders >= size)
            assert faulting_threads() == outside.sum(), (first, size)


# Each start and stop is both C++ and Python. The compiler unrolls these loops, odd turns first.
RANGES = [
    ("t", "n"),
    ("b * 8", "n"),
    ("0", "min(t, n)"),
    ("b * 8", "min(b * 8 + 8, n)"),
    ("max(b * 8, t + 1)", "min(b * 8 + 8, n)"),
]


@pytest.mark.parametrize(("start", "stop"), RANGES)
def test_an_unrolled_loop_is_proved_and_faults_only_outside(start, stop, made):
    import cupy

    source = f"""extern "C" __global__ void total(const float* a, float* out, int n) {{
        int t = threadIdx.x, b = blockIdx.x;
        float sum = 0;
        for (int j = {start}; j < {stop}; j++) sum += a[j];
        out[b * 32 + t] = sum;
    }}"""
    kernel, out = sv.checked(cupy.RawKernel(source, "total")), sv.DeviceVector(96, "f4")
    for short, n in itertools.product((0, 1), range(24, 15, -1)):
        kernel((3,), (32,), (sv.DeviceVector(n - short, "f4"), out, np.int32(n)))
        places = [{"t": t, "b": b, "n": n} for b in range(3) for t in range(32)]
        ranges = [eval(f"range({start}, {stop})", place) for place in places]
        assert faulting_threads() == sum(n - short in each for each in ranges)
        # The access of the odd turns may keep its guard.
        assert short or all(len(build.table.guarded) <= 1 for build in made)

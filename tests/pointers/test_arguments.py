import functools

import numpy as np
import pytest
from compiler import cuda
from raw import device, host, kernel_of, raw_kernel, run, zeros
from support import marked_line, only_fault

import safeview as sv

pytestmark = pytest.mark.compiled
PRELUDE = """#include <cupy/complex.cuh>
typedef float Real; enum Mode { OFF, ON }; struct Pair { int a; float b; };"""


@functools.cache
def taking(declared):
    """It copies the first four bytes of its argument, or of what that points to."""
    body = "memcpy(out, &x, sizeof(x) < 4 ? sizeof(x) : 4);"
    if declared.endswith("*"):
        body = "*out = *(const char*)x;"
    return kernel_of(f"{declared} x, int* out", body, PRELUDE)


PAIR = np.array([(1, 2)], [("a", "i4"), ("b", "f4")])


@pytest.mark.parametrize(
    ("declared", "good", "bad"),
    [
        (
            "int",
            [5, -(2**31), np.int64(7), np.uint32(2**31), True, 0.0],
            [2**31, 2.5, np.float32(1)],
        ),
        ("unsigned", [2**32 - 1, -1, np.int32(-1)], [2**32]),
        ("long long", [2**40, np.uint64(3)], [np.int32(-1), 1.0]),
        ("bool", [True, 1, np.bool_(True)], [256]),
        ("Real", [np.float32(2.5), 0, 0.0], [2.5, 1, np.int32(1), np.float64(1)]),
        ("double", [2.5, np.float64(1), 0], [np.float32(1), 3]),
        ("Mode", [1, np.int32(1)], [1.5]),
        ("complex<float>", [np.complex64(1j)], [1 + 2j]),
        ("Pair", [PAIR], [np.int32(1)]),
    ],
)
def test_numbers(declared, good, bad):
    kernel, out = taking(declared), zeros(1, "i4")
    for value in good:
        run(kernel, 1, value, out)
    for value in bad:
        out[0] = 77
        fault = only_fault(run, kernel, 1, value, out)
        assert (fault.kind, fault.array, host(out)[0]) == ("argument-mismatch", "x", 77)


@pytest.mark.parametrize(
    ("declared", "good", "bad"),
    [
        ("const Real*", "f4 c8 u1", "f8 i4 f2"),
        ("int*", "i4 u4", "i8 f4"),
        ("bool*", "? i1", "i4"),
        ("unsigned short*", "i2 f2", "f4"),
        ("complex<double>*", "c16 f8", "c8"),
        ("const float3*", "f4 i4", "f8"),
        ("float**", "u8 i8", "f4"),
        *((declared, "f8 i2", "") for declared in ("void*", "char*", "float4*", "Pair*")),
    ],
)
def test_arrays(declared, good, bad):
    kernel, out = taking(declared), zeros(1, "i4")
    for dtype in good.split():
        run(kernel, 1, device([1] * 16, dtype), out)
    for dtype in bad.split():
        fault = only_fault(run, kernel, 1, zeros(16, dtype), out)
        assert fault.message.endswith(f"but is given an array of {np.dtype(dtype)}")


def test_a_mismatch_is_raised_at_the_launch_and_is_a_type_error_too():
    kernel = taking("Real")
    with pytest.raises(TypeError, match=r"Python float 2.5.*pass numpy.float32\(...\)") as caught:
        kernel((1,), (1,), (2.5, zeros(1, "i4")))  # FAULT
    (fault,) = caught.value.faults
    assert (fault.file, fault.line, fault.kernel) == (__file__, marked_line(), "kernel")


@pytest.mark.parametrize("count", [1, 3])
def test_the_wrong_count(count):
    fault = only_fault(run, taking("int"), 1, *[1] * count)
    assert fault.message.startswith(f"'kernel' takes (x, out), but is launched with {count} arg")


def test_an_array_for_a_number_and_a_float_for_a_pointer():
    assert only_fault(run, taking("int"), 1, zeros(2, "i4"), zeros(1, "i4")).array == "x"
    assert only_fault(run, taking("int*"), 1, 1.5, zeros(1, "i4")).array == "x"


def test_a_shorter_integer_only_warns():
    out = zeros(1, "i4")
    with pytest.warns(RuntimeWarning, match="works only while zeros follow it; pass numpy.uint64"):
        run(taking("size_t"), 1, np.int32(5), out)
    assert host(out)[0] == 5


def test_a_parameter_that_is_never_read_takes_anything():
    out = zeros(1)
    run(kernel_of("float unused, float* out", "*out = 1;"), 1, 2.5, out)
    assert host(out)[0] == 1


def test_a_kernel_in_a_namespace_is_checked_by_its_ptx():
    source = 'namespace n { extern "C" __global__ void k(float* a, float x) { a[3] = x; } }'
    assert only_fault(run, raw_kernel(source, "k"), 1, zeros(3), np.float32(1)).index == (3,)
    assert only_fault(run, raw_kernel(source, "k"), 1, zeros(4), 1.5).array == "x"


@pytest.mark.gpu
@pytest.mark.parametrize("size", [1, 5])
def test_host_memory(size):
    fault = only_fault(run, taking("int*"), 1, np.zeros(size, "i4"), zeros(1, "i4"))
    assert "but is given host memory" in fault.message


@pytest.mark.parametrize(
    ("make", "given"),
    [
        (lambda: np.zeros((4, 4), "i4"), "of int32"),
        (lambda: np.zeros(4, "i8"), "of shape (4,)"),
        (lambda: np.zeros((4, 4), "i8", order="F"), "that is not contiguous in that order"),
    ],
)
def test_an_array_that_does_not_fit_a_signature_of_numba(make, given):
    @cuda.jit("void(int64[:, ::1])")
    def mark(cells):
        cells[0, 0] = 1

    fault = only_fault(sv.checked(mark)[1, 1], make())
    assert (fault.kind, fault.array) == ("argument-mismatch", "cells")
    assert f"but is given an array {given}" in fault.message

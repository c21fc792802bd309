"""The values in the message of an `assert` or a `raise`."""

import numpy as np
import pytest
from compiler import cuda
from support import only_fault, vector

import safeview as sv

NAME = "a {name}"


def test_an_f_string_shows_the_values_of_the_first_thread(backend):
    x, big = backend.array([1.0, -0.1, -7.0], "f4"), backend.array([2**64 - 1], "u8")

    def kernel(i):
        assert x[i] > 0, (
            f"bad {i}: {x[i]!s}, {x[i] * 2:.3f}, {big[0]:#x}, {i > 0} of {x.shape} {{}}"
        )

    fault = only_fault(sv.for_each, 3, kernel)
    expected = "bad 1: -0.1, -0.200, 0xffffffffffffffff, True of (3,) {}"
    assert (fault.kind, fault.message) == ("assertion", f"assertion failed: {expected}")
    assert fault.threads == 2


def test_in_a_helper_a_raise_and_with_a_constant(launch):
    @cuda.jit(device=True)
    def check(value):
        if value > 1:
            raise ValueError(f"{NAME} has {value=}")

    @cuda.jit
    def kernel(a):
        check(a[cuda.grid(1)])

    fault = only_fault(launch, sv.checked(kernel), (1, 2), vector([0, 3]))
    assert fault.message == "ValueError: a {name} has value=3"


def test_a_value_by_itself_and_one_that_has_changed_since(backend):
    a = backend.array([4])

    def kernel(i):
        old = a[0]
        a[0] = 0
        assert old == 0, f"{old}"

    assert only_fault(sv.for_each, 1, kernel).message == "assertion failed: 4"

    def plain(i):
        assert i < 0, i + 2

    assert only_fault(sv.for_each, 1, lambda i: plain(i + a[0])).message == "assertion failed: 2"


@pytest.mark.compiled
def test_a_format_that_does_not_fit_is_dropped(backend):
    x = backend.array([0.5])

    def kernel(i):
        assert x[i] > 1, f"{x[i]:d} and {x[i]:.{i}f} of {x[i] * 1j}"

    assert only_fault(sv.for_each, 1, kernel).message == "assertion failed: 0.5 and 0.5 of ..."


def test_an_f_string_elsewhere_is_still_refused_as_one():
    a = np.zeros(1, "i8")

    def kernel(i):
        assert i == 0, f"bad {i}"
        print(f"thread {i + a[0]}")

    with pytest.raises(TypeError, match=r"str\(int64\)"):
        sv.for_each(1, kernel)

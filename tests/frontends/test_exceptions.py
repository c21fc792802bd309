"""`assert`, and the exceptions that plain Numba CUDA swallows."""

import pytest
from compiler import cuda
from support import faults, marked_line, only_fault

import safeview as sv


def test_assert_in_a_pytest_module(backend):
    mass, out = backend.array([1, -2, 3, -4]), backend.zeros(4)

    def kernel(i):
        assert mass[i] > 0, "mass must be positive"  # FAULT
        out[i] = 1

    with pytest.raises(sv.KernelError) as caught:
        sv.for_each(4, kernel)
    (fault,) = caught.value.faults
    assert not isinstance(caught.value, IndexError)
    assert (fault.kind, fault.message) == ("assertion", "assertion failed: mass must be positive")
    assert (fault.line, fault.threads, fault.iteration) == (marked_line(), 2, (1,))
    assert (fault.access, fault.array, fault.index, fault.shape, fault.axis) == (None,) * 5
    assert backend.host(out).tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("inline", ["never", "always"])
def test_assert_without_text_in_a_device_function(backend, inline):
    out = backend.zeros(3)

    @cuda.jit(device=True, inline=inline)
    def halve(n):
        assert n % 2 == 0  # FAULT
        return n // 2

    fault = only_fault(sv.for_each, 3, lambda i: out.store(i, halve(i)))
    assert (fault.message, fault.function, fault.line) == (
        "assertion failed",
        "halve",
        marked_line(),
    )
    assert backend.host(out).tolist() == [0, 0, 1]


@pytest.mark.not_in_mlir("reshape with several arguments")
def test_other_exceptions(backend):
    rows, out = backend.zeros((8, 3)), backend.zeros(8)

    def kernel(i):
        if i == 0:
            raise ValueError("no zero")
        if i == 1:
            out[i] = (1, 2)[i + 1]
        if i == 2:
            x, y = rows[i]
            out[i] = x + y
        if i == 3:
            raise RuntimeError("bad row", i)
        if i == 4:
            out[i] = rows.reshape(5, 5)[0, 0]
        if i == 5:
            rows[:: i - 5, 0] = 1
        out[i] = 1

    with faults() as found:
        sv.for_each(8, kernel)
    assert {fault.kind for fault in found} == {"exception"}
    assert [(fault.iteration[0], fault.message) for fault in found] == [
        (0, "ValueError: no zero"),
        (1, "IndexError: tuple index out of range"),
        (2, "ValueError: expected exactly 2 values to unpack"),
        (3, "RuntimeError: bad row: 3"),
        (4, "an operation on this line raised an exception"),
        (5, "ValueError: slice step cannot be zero"),
    ]
    assert backend.host(out).tolist() == [0, 0, 0, 0, 0, 0, 1, 1]


def test_division_by_zero_is_no_fault(backend):
    out = backend.zeros(1, "float64")
    sv.for_each(1, lambda i: out.store(i, 1.0 / i))
    assert backend.host(out)[0] == float("inf")


def test_the_earliest_fault_picks_the_class(backend):
    out = backend.zeros(1)

    def fails_assertion(i):
        assert i < 0

    for first, second, error in [
        (lambda i: (out[0], fails_assertion(i)), lambda i: out[1], sv.KernelError),
        (lambda i: out[1], lambda i: (out[0], fails_assertion(i)), sv.OutOfBoundsError),
    ]:
        sv.for_each(1, first, sv.par_nosync)
        sv.for_each(1, second, sv.par_nosync)
        with pytest.raises(sv.KernelError) as caught:
            sv.synchronize()
        assert (type(caught.value), len(caught.value.faults)) == (error, 2)

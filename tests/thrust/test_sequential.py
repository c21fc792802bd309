"""The algorithms that one thread of an ordinary kernel runs."""

import math

import numpy as np
import pytest
from compiler import cuda
from support import faults, marked_line, places

import safeview as sv
from safeview import thrust
from safeview.thrust import reduce, sort


@cuda.jit
def medians(rows, out):
    i = cuda.grid(1)
    window = cuda.local.array(5, np.float64)
    thrust.fill(window, math.inf)
    thrust.copy(rows[i], window)
    sort(window)
    thrust.inclusive_scan(rows[i], rows[i])
    out[i] = window[thrust.lower_bound(window, math.inf) // 2] + 100 * reduce(rows[i])


def test_they_work_on_rows_and_local_arrays(launch):
    rows, out = np.array([[3.0, 1, 2], [9, 7, 4]]), np.zeros(2)
    launch(medians, (1, 2), sv.viewer(rows), out)
    assert out.tolist() == [1302, 4507]


@pytest.mark.compiled
@pytest.mark.filterwarnings("ignore:.*Host array used")
@pytest.mark.not_in_mlir("np.ndindex, which fill and copy use")
def test_they_work_in_a_kernel_that_is_not_checked():
    rows, out = np.array([[3.0, 1, 2], [9, 7, 4]]), np.zeros(2)
    medians[1, 2](rows, out)
    assert out.tolist() == [1302, 4507]


def test_flags_are_counted(launch):
    @cuda.jit
    def kernel(flags, out):
        out[0] = thrust.reduce(flags)

    out = np.zeros(1)
    launch(sv.checked(kernel), (1, 1), np.array([True, False, True]), out)
    assert out[0] == 2


def test_the_other_algorithms_are_for_the_host(launch):
    @cuda.jit
    def kernel(data):
        thrust.exclusive_scan(data, data)

    with pytest.raises(Exception, match="exclusive_scan can only be called from the host"):
        launch(sv.checked(kernel), (1, 1), np.zeros(2))


def test_a_fault_blames_the_callers_line_and_variable(launch):
    @cuda.jit(device=True)
    def keep(row, spare):
        thrust.copy(out=spare, source=row)  # HELPER

    @cuda.jit
    def kernel(out, source, totals):
        i = cuda.grid(1)
        if i == 0:
            thrust.copy(out[i], source[i])  # FIRST
        elif i == 1:
            thrust.copy(out[i], source[i, 1:])  # SECOND
        elif i == 2:
            thrust.inclusive_scan(out[i], totals)  # SCAN
        else:
            keep(out[i], source[i])  # CALL

    with faults() as found:
        totals = sv.viewer(np.zeros(2)).name("running totals")
        launch(kernel, (1, 4), np.ones((4, 5)), np.zeros((4, 4)), totals)
    assert [(f.array, f.access, f.index, f.line, f.function, f.threads) for f in found] == [
        ("source", "write", (4,), marked_line("FIRST"), "kernel", 1),
        ("source", "write", (3,), marked_line("SECOND"), "kernel", 1),
        ("running totals", "write", (2,), marked_line("SCAN"), "kernel", 1),
        ("spare", "write", (4,), marked_line("HELPER"), "keep", 1),
    ]
    assert {fault.file for fault in found} == {__file__}
    assert found[0].columns == (12, 42)
    assert [[place.line for place in places(f)] for f in found] == [
        [],
        [],
        [],
        [marked_line("CALL")],
    ]


def test_a_fault_in_a_comparison_is_its_own(launch):
    @cuda.jit
    def kernel(order, depth):
        def is_nearer(a, b):
            return depth[a] < depth[b]  # FAULT

        thrust.sort(order, is_nearer)

    with faults() as found:
        launch(sv.checked(kernel), (1, 1), np.array([0, 5, 1]), np.zeros(3))
    assert [(f.array, f.index, f.line) for f in found] == [("depth", (5,), marked_line())]


@pytest.mark.parametrize("keys", [np.arange(512), np.arange(512)[::-1].copy(), np.zeros(512, int)])
def test_sorting_takes_n_log_n_comparisons(launch, keys):
    @cuda.jit
    def kernel(keys, count):
        def counted(a, b):
            count[0] += 1
            return a < b

        thrust.sort(keys, counted)

    count, wanted = np.zeros(1, int), np.sort(keys)
    launch(sv.checked(kernel), (1, 1), keys, count)
    assert np.array_equal(keys, wanted)
    assert 511 <= count[0] <= 2 * 512 * 9


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros((2, 2)), "thrust.sort needs 'data' to have rank 1 here, but it has 2"),
        (np.zeros(2, "i4,i4"), "thrust.sort orders numbers, but 'data' holds records"),
        (sv.viewer(np.array([2, 1])).as_const(), "writes to 'data', which is const"),
    ],
)
def test_what_cannot_be_sorted(launch, data, message):
    @cuda.jit
    def kernel(data):
        thrust.sort(data)

    with pytest.raises(Exception, match=message):
        launch(sv.checked(kernel), (1, 1), data)


def test_a_lambda_may_return_what_an_algorithm_does(backend):
    rows = backend.array([[3, 1], [9, 4]])
    sv.for_each(2, lambda i: sort(rows[i]))
    assert backend.host(rows).tolist() == [[1, 3], [4, 9]]

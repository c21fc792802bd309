"""What is a fault, and what the report says about it."""

import enum
from collections import namedtuple

import numba
import numpy as np
import pytest
from compiler import cuda
from support import faults, marked_line, only_fault

import safeview as sv
from safeview.core.faults import Cause


def test_report_of_the_first_program(backend):
    buffer = backend.zeros(1000, "int32")
    with sv.KernelLabel("muda_thrust"):
        view = sv.Dense1D(buffer).name("buffer")
        sv.for_each(1000, lambda i: view.store(i + 1, i), policy=sv.par_nosync)  # FAULT
    with faults(sv.OutOfBoundsError) as found:
        sv.synchronize()
    assert [vars(fault) for fault in found] == [
        {
            "kind": "out-of-bounds",
            "severity": "error",
            "message": "write to 'buffer' at index 1000, but its shape is (1000,)",
            "access": "write",
            "array": "buffer",
            "label": "muda_thrust",
            "kernel": "<lambda>",
            "function": "<lambda>",
            "file": __file__,
            "line": marked_line(),
            "columns": (36, 56),
            "launch_file": __file__,
            "launch_line": marked_line(),
            "device": 0 if backend.is_gpu else None,
            "index": (1000,),
            "shape": (1000,),
            "axis": 0,
            "offset": None,
            "iteration": (999,),
            "block": (3, 0, 0) if backend.is_gpu else None,
            "thread": (231, 0, 0) if backend.is_gpu else None,
            "grid_dim": (4, 1, 1) if backend.is_gpu else None,
            "block_dim": (256, 1, 1) if backend.is_gpu else None,
            "threads": 1,
            "mixed_shapes": False,
            "lost_update": False,
            "related": (
                Cause("The index came from i = 999", __file__, marked_line(), "<lambda>", "number"),
            ),
            "test": None,
            "other_tests": (),
        }
    ]
    assert backend.host(buffer).tolist() == [0, *range(999)]


def test_thread_stops_at_the_fault_and_the_others_go_on(backend):
    source, before, after = backend.array([5, 6, 7]), backend.zeros(5), backend.zeros(5)

    def copy(i):
        before[i] = 1
        after[i] = source[i] + 100

    fault = only_fault(sv.for_each, 5, copy)
    assert (fault.access, fault.array, fault.threads, fault.index) == ("read", "source", 2, (3,))
    assert backend.host(before).tolist() == [1] * 5
    assert backend.host(after).tolist() == [105, 106, 107, 0, 0]
    sv.for_each(3, copy)


def test_a_million_faults_are_one_group_with_the_exact_count(backend):
    out = backend.zeros(10)
    fault = only_fault(sv.for_each, 1_000_010, lambda i: out.store(i, i))
    assert (fault.threads, fault.iteration, fault.index) == (1_000_000, (10,), (10,))
    sv.for_each(10, lambda i: out.store(i, -i))
    assert backend.host(out).tolist() == [-i for i in range(10)]


def test_augmented_assignment_faults_as_a_read(backend):
    a = backend.zeros(3)

    def bump(i):
        a[i] += 2

    assert only_fault(sv.for_each, 4, bump).access == "read"
    assert backend.host(a).tolist() == [2, 2, 2]


def test_each_axis_is_checked_and_not_the_allocation(backend):
    grid = backend.zeros((4, 3))
    fault = only_fault(sv.for_each, 2, lambda i: grid.store((i, 3), 1))
    assert (fault.index, fault.shape, fault.axis) == ((0, 3), (4, 3), 1)
    assert not backend.host(grid).any()


@pytest.mark.not_in_mlir("..., None or .flat in a subscript")
def test_rows_slices_and_transposes_keep_the_name_and_have_their_own_shape(backend):
    v = sv.Dense2D(backend.zeros((4, 6))).name("table")

    def kernel(i):
        if i == 0:
            v[1][6] = 1
        elif i == 1:
            row = v[2]
            row[1:3][2] = 1
        elif i == 2:
            v.T[0, 4] = 1
        elif i == 3:
            v[4][0] = 1
        elif i == 4:
            v[1:100, 6] = 1
        elif i == 5:
            v[..., 7][0] = 1
        elif i == 6:
            v[None, 9][0, 0] = 1
        elif i == 7:
            v.flat[24] = 1
        else:
            v.reshape(24)[25] = 1

    with faults() as found:
        sv.for_each(9, kernel)
    assert {(fault.array, fault.access) for fault in found} == {("table", "write")}
    assert [(fault.index, fault.shape, fault.axis) for fault in found] == [
        ((6,), (6,), 0),
        ((2,), (2,), 0),
        ((0, 4), (6, 4), 1),
        ((4,), (4, 6), 0),
        ((None, 6), (4, 6), 1),
        ((None, 7), (4, 6), 1),
        ((9,), (4, 6), 0),
        ((24,), (24,), 0),
        ((25,), (24,), 0),
    ]
    assert found[4].message == "write to 'table' at index (:, 6), but its shape is (4, 6)"


def test_the_length_is_that_of_the_first_axis(backend):
    cube, out = backend.array(np.arange(24).reshape(2, 3, 4)), backend.zeros(4)

    def kernel(i):
        total = 0
        for k in range(len(cube)):
            total += cube[k, len(cube[k]) - 1, 0]
        out[0], out[1], out[2], out[3] = total, len(cube), len(cube[0].T), len(cube[:, :0])

    sv.for_each(1, kernel)
    assert backend.host(out).tolist() == [8 + 20, 2, 4, 2]


def test_slice_bounds_clamp(backend):
    a = backend.zeros((2, 5))

    def fill(i):
        a[i, 3 : 100 + i] = 7
        a[i, -100:1] = 1

    sv.for_each(2, fill)
    assert backend.host(a).tolist() == [[1, 0, 0, 7, 7]] * 2


def test_a_viewer_chosen_at_run_time_is_named_for_what_it_was(backend):
    left, plain = sv.viewer(backend.zeros(1)).name("left side"), backend.zeros(2)

    def pick(i):
        chosen = left if i % 2 else plain
        chosen[5] = 1

    with faults() as found:
        sv.for_each(5, pick)
    assert [(f.array, f.threads) for f in found] == [("chosen", 3), ("left side", 2)]


def test_unnamed_arrays_are_spelt_as_on_the_line(backend):
    Mesh = namedtuple("Mesh", "points")
    mesh, pair = Mesh(backend.zeros((2, 2))), (backend.zeros(1), backend.zeros(1))

    def kernel(i):
        def inner(values, k):
            return values[k]

        if i == 0:
            mesh.points[0][2] = 1
        elif i == 1:
            pair[1][1] = 1
        elif i == 2:
            alias = mesh
            alias.points.T[3, 0] = 1
        elif i == 3:
            scratch = cuda.local.array(2, np.int64)
            scratch[i] = 1
        else:
            pair[0][0] = inner(pair[1], -1)

    with faults() as found:
        sv.for_each(5, kernel)
    assert [f.array for f in found] == ["mesh.points", "pair", "alias.points", "scratch", "values"]
    assert (found[-1].function, found[-1].kind) == ("inner", "negative-index")


def test_negative_literals_wrap(backend):
    a = backend.array([[1, 2, 3], [4, 5, 6]])

    def kernel(i):
        a[i, -1] += a[-2][-3]
        a.store((i, -2), 0)
        a.atomic_add((-1, 0), 10)

    sv.for_each(2, kernel)
    assert backend.host(a).tolist() == [[1, 0, 4], [24, 0, 7]]


def test_a_negative_literal_beyond_the_array_is_out_of_bounds(backend):
    a = backend.zeros(2)
    fault = only_fault(sv.for_each, 1, lambda i: a[-3])
    assert (fault.kind, fault.index) == ("out-of-bounds", (-3,))


def test_other_negative_indices_are_faults(backend):
    a, last = backend.zeros(3), -1

    def kernel(i):
        marker = -1
        if i == 0:
            a[marker] = 1
        elif i == 1:
            a[last] = 1
        else:
            a[1 - i] = 1

    with pytest.raises(sv.OutOfBoundsError, match=r"allow_negative\(\)") as caught:
        sv.for_each(7, kernel)
    assert [(f.kind, f.index, f.threads) for f in caught.value.faults] == [
        ("negative-index", (-1,), 1),
        ("negative-index", (-1,), 1),
        ("negative-index", (-1,), 3),
        ("out-of-bounds", (-4,), 2),
    ]
    assert not backend.host(a).any()


def test_allow_negative_covers_one_viewer_and_its_rows(backend):
    data, strict = backend.zeros((2, 3)), backend.zeros(3)
    ring = sv.viewer(data).allow_negative()

    def kernel(i):
        ring[-i][-i] = i
        strict[-i] = i

    with faults() as found:
        sv.for_each(4, kernel)
    assert [(f.kind, f.array, f.threads) for f in found] == [
        ("negative-index", "strict", 2),
        ("out-of-bounds", "ring", 1),
    ]
    assert backend.host(data).tolist() == [[0, 2, 0], [0, 0, 1]]


def test_a_subview_is_checked_against_its_window(backend):
    data = backend.zeros(10)
    window = sv.Dense1D(data).name("data").subview(2, 3)
    fault = only_fault(sv.for_each, 4, lambda i: window.store(i, 1))
    assert (fault.array, fault.index, fault.shape) == ("data", (3,), (3,))
    assert backend.host(data).tolist() == [0, 0, 1, 1, 1, 0, 0, 0, 0, 0]


def test_a_subview_of_a_matrix(backend):
    data = backend.zeros((3, 4))
    window = sv.Dense2D(data).subview((1, 1), (2, 2))
    sv.for_each(window.shape, lambda ij: window.store(ij, 1))
    assert backend.host(data).tolist() == [[0, 0, 0, 0], [0, 1, 1, 0], [0, 1, 1, 0]]


@pytest.mark.not_in_mlir("array of rank 0 as an index")
def test_enums_and_rank_zero_arrays_as_indices(backend):
    class Axis(enum.IntEnum):
        X = 0
        W = 3

    a, two = backend.zeros(2), backend.array([2]).reshape(())

    def kernel(i):
        a[Axis.X] = 5
        if i:
            a[two] = 1
        a[Axis.W] = 1

    with faults() as found:
        sv.for_each(2, kernel)
    assert [fault.index for fault in found] == [(3,), (2,)]
    assert backend.host(a).tolist() == [5, 0]


def test_records_and_their_nested_arrays():
    particles = np.zeros(2, [("mass", "f8"), ("velocity", "f8", 3)])

    def kernel(i):
        particles[i].mass = 2
        particles[i].velocity[i + 2] = 1

    with faults() as found:
        sv.for_each(3, kernel)
    assert [(f.array, f.access, f.index, f.shape) for f in found] == [
        ("particles", "write", (3,), (3,)),
        ("particles", "write", (2,), (2,)),
    ]
    assert particles["velocity"].tolist() == [[0, 0, 1], [0, 0, 0]]


def test_a_null_pointer_faults_when_it_is_accessed(backend):
    null = sv.Dense1D(sv.device_ptr(0, 8, "float32")).name("forces")
    out = sv.DeviceVector(4)

    def kernel(i):
        if i == 0:
            out[i] = len(null)
        elif i == 1:
            out[i] = null[3]
        elif i == 2:
            null.atomic_add(100, 1)
        else:
            for x in null:
                out[i] += x

    with pytest.raises(sv.KernelError, match="at index 3, but it is a null pointer") as caught:
        sv.for_each(4, kernel)
    assert type(caught.value) is sv.KernelError
    assert [(f.kind, f.array, f.access) for f in caught.value.faults] == [
        ("null-pointer", "forces", "read"),
        ("null-pointer", "forces", "atomic"),
        ("null-pointer", "forces", "read"),
    ]
    assert out.to_host().tolist() == [8, 0, 0, 0]


@pytest.mark.skipif(
    (0, 66, 0) <= numba.version_info.full <= (0, 68, 0), reason="it allocates to index by an array"
)
def test_what_cannot_be_checked_is_listed():
    a, where = np.zeros(4), np.arange(2)

    def kernel(i):
        a[where] = 1  # UNCHECKED

    with pytest.warns(RuntimeWarning, match="cannot check 'a' indexed by an array") as caught:
        sv.for_each(1, kernel)
    assert (caught[0].filename, caught[0].lineno) == (__file__, marked_line("UNCHECKED"))

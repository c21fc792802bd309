"""Where a bad index came from."""

import collections
import math
import time

import numpy as np
import pytest
from causes import causes, marks, notes
from compiler import IS_MLIR, cuda, float32, int32
from support import faults, only_fault, vector

import safeview as sv
from safeview import thrust
from safeview.core.settings import uses_simulator
from safeview.explaining import faults as explaining
from safeview.explaining import replay

# The simulator cannot tell which arrays a kernel only reads.
HOLDS = "now holds" if uses_simulator() else "holds"

Mesh = collections.namedtuple("Mesh", "edges shift")


def test_through_helpers_tuples_and_rows(backend):
    edges, x = backend.array([[0, 1], [2, 7]], "i4"), backend.zeros(8, "f8")
    mesh = Mesh(edges, 1)

    def ends(mesh, e):
        a, b = mesh.edges[e]  # READ
        return a, b + mesh.shift

    def length(e):
        pair = ends(mesh, e)
        x[pair[0]] = x[pair[1]]

    fault = only_fault(sv.for_each, 2, length)
    assert notes(fault, "read", "number") == [
        "The index came from mesh.edges[1, 1], which holds 7",
        "The index also came from mesh.shift = 1",
    ]
    assert marks(fault, "read") == ["READ"]


def test_only_the_axis_at_fault_counts(backend):
    rows, columns, a = backend.array([0, 1]), backend.array([1, 5]), backend.zeros((2, 2))
    fault = only_fault(sv.for_each, 2, lambda i: a[rows[i], columns[i]])
    assert notes(fault, "read") == ["The index came from columns[1], which holds 5"]


def test_through_floats_casts_and_loops(backend):
    x, starts, bins = backend.array([0.5, 2.5]), backend.array([0, 1, 6]), backend.zeros(4)
    fault = only_fault(sv.for_each, 2, lambda i: bins[int(math.fabs(x[i] / 0.5))])
    assert notes(fault, "read") == ["The index came from x[1], which holds 2.5"]

    def row(i):
        for k in range(starts[i], starts[i + 1]):
            bins[k] = 1

    assert notes(only_fault(sv.for_each, 2, row), "read") == [
        "The index came from starts[1] and starts[2], which hold 1 and 6"
    ]


def test_an_index_of_an_index(backend):
    order, cells, a = backend.array([1, 0]), backend.array([0, 9]), backend.zeros(2)
    assert notes(only_fault(sv.for_each, 2, lambda i: a[cells[order[i]]]), "read") == [
        "The index came from cells[1], which holds 9",
        "Its own index came from order[0], which holds 1",
    ]


def test_arguments_and_thread_numbers_of_the_faulting_launch(launch):
    @cuda.jit
    def shift(a, by):
        a[cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x + by] = 1

    kernel, a = sv.checked(shift), vector(np.zeros(9))
    with faults() as found:
        for by in (0, 1, 2, 0):
            kernel[2, 4](a, by)
        sv.synchronize()
    assert notes(found[0]) == [
        "The index came from cuda.blockIdx.x = 1, cuda.threadIdx.x = 3 and by = 2"
    ]


def test_integers_wrap_as_compiled(launch):
    @cuda.jit
    def kernel(a, rows):
        a[int32(rows[0] * 65536)] = 1

    fault = only_fault(launch, sv.checked(kernel), (1, 1), vector([0]), vector([32769], "i4"))
    assert fault.index == (-(2**31) + 65536,)
    assert notes(fault, "read") == [f"The index came from rows[0], which {HOLDS} 32769"]


def test_a_field_of_a_record_and_a_host_array(launch):
    @cuda.jit
    def kernel(a, items):
        a[items[cuda.grid(1)].cell] = 1

    items = np.array([(1.0, 0), (2.0, 4)], np.dtype([("mass", "f8"), ("cell", "i8")], align=True))
    fault = only_fault(launch, sv.checked(kernel), (1, 2), np.zeros(2), items)
    assert notes(fault, "read") == [f"The index came from items[1].cell, which {HOLDS} 4"]


def test_through_shared_and_local_memory(launch):
    @cuda.jit
    def kernel(out, picks):
        tile, own, t = cuda.shared.array(64, int32), cuda.local.array(1, float32), cuda.threadIdx.x
        tile[t] = picks[cuda.grid(1)]  # READ
        cuda.syncthreads()
        own[0] = tile[63 - t]
        out[int(own[0])] = 1

    picks = np.zeros(128, "i4")
    picks[70] = 11
    fault = only_fault(launch, sv.checked(kernel), (2, 64), vector(np.zeros(4)), vector(picks))
    assert notes(fault, "read") == [f"The index came from picks[70], which {HOLDS} 11"]
    assert marks(fault, "read") == ["READ"]


@pytest.mark.compiled
def test_through_a_shuffle(launch):
    @cuda.jit
    def kernel(out, picks):
        out[cuda.shfl_xor_sync(0xFFFFFFFF, picks[cuda.grid(1)], 1)] = 1

    picks = vector([0] * 37 + [5] + [0] * 26, "i4")
    fault = only_fault(launch, sv.checked(kernel), (1, 64), vector(np.zeros(4)), picks)
    assert notes(fault, "read") == ["The index came from picks[37], which holds 5"]


@pytest.mark.compiled
@pytest.mark.skipif(IS_MLIR, reason="it ignores the return type of a signature")
def test_a_signature_a_grid_sync_and_an_infinity(launch):
    @cuda.jit("int64(float32)", device=True)
    def doubled(x):
        return 2 * x

    @cuda.jit
    def kernel(out, x):
        cuda.cg.this_grid().sync()
        out[doubled(x[cuda.grid(1)])] = 1

    for value in (4.25, np.inf):
        fault = only_fault(
            launch, sv.checked(kernel), (2, 1), vector([0]), vector([0, value], "f4")
        )
        assert notes(fault, "read") == [f"The index came from x[1], which holds {value}"]


def test_the_map_of_an_algorithm(backend):
    source, out = backend.zeros(3), backend.zeros(2)
    fault = only_fault(thrust.gather, backend.array([0, 3]), source, out)
    assert notes(fault, "read") == ["The index came from map[1], which holds 3"]
    assert not any("safeview/" in each.file for each in causes(fault))


def test_values_are_left_out_if_the_thread_does_not_fault_again(backend):
    count, items = backend.zeros(1), backend.zeros(2)
    counter = sv.viewer(count)

    def append(i):
        slot = counter.atomic_add(0, 1)  # READ
        items[slot] = i

    fault = only_fault(sv.for_each, 3, append)
    assert notes(fault, "read") == [
        "The index may have come from an atomic on 'counter', which now holds 3"
    ]
    assert marks(fault, "read") == ["READ"]
    assert "are left out: a second run of the thread did not fault" in notes(fault, "note")[0]
    assert backend.host(count).tolist() == [3]


def test_a_value_that_may_have_changed_is_called_the_present_one(backend):
    picks, a = backend.array([0, 7]), backend.zeros(2)

    def kernel(i):
        picks[0] = a[picks[i]]

    fault = only_fault(sv.for_each, 2, kernel)
    assert notes(fault, "read") == ["The index came from picks[1], which now holds 7"]


def test_the_programs_memory_stays_as_it_is_and_nothing_is_printed_twice(capfd):
    visits, picks = np.zeros(2, "i8"), np.array([0, 5])

    def kernel(i):
        visits[i] += 1
        print("thread", i)
        picks[picks[i]] += 0

    assert notes(only_fault(sv.for_each, 2, kernel), "read")
    assert visits.tolist() == [1, 1]
    assert capfd.readouterr().out.count("thread") == 2


def test_a_huge_array_is_not_copied(monkeypatch):
    # Its pages exist only where they are written.
    picks, out, fetched = np.zeros(1 << 28, "i4"), np.zeros(1), []
    picks[-1] = 3
    read = replay.read_host_memory
    monkeypatch.setattr(replay, "read_host_memory", lambda *a: fetched.append(a[1]) or read(*a))
    fault = only_fault(sv.for_each, 1, lambda i: out[picks[len(picks) - 1 - i]])
    assert notes(fault, "read") == [f"The index came from picks[{2**28 - 1}], which holds 3"]
    assert sum(fetched) < 1 << 20


def test_a_long_thread_is_given_up(monkeypatch):
    ticks = iter(range(10**9))
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks) / 100)
    out = np.zeros(1, "i8")

    def kernel(i):
        turns = 0
        while turns < 10**8:
            turns += 1
        out[turns] = 1

    assert "takes too long" in notes(only_fault(sv.for_each, 1, kernel), "note")[0]


def test_a_bug_in_explaining_does_not_lose_the_fault(monkeypatch):
    monkeypatch.setattr(explaining, "Causes", None)
    out = np.zeros(1)
    fault = only_fault(sv.for_each, 2, lambda i: out[i])
    assert fault.index == (1,) and "A bug in safeview" in notes(fault)[0]

"""Who wrote the array behind a fault."""

import gc
import weakref

import numpy as np
import pytest
from causes import marks, notes
from compiler import cuda
from support import only_fault, run_program, vector

import safeview as sv
from safeview import thrust
from safeview.report import json_report
from safeview.runtime import history

pytestmark = pytest.mark.compiled


def fault_with(picks, count=None):
    """The fault of a gather in which only index 0 is valid."""
    out = vector([0])
    return only_fault(sv.for_each, count or len(picks), lambda i: out[picks[i]])


def test_launches_with_their_labels_and_stores():
    picks, other = vector([0, 0, 0]), vector([0, 0, 0])  # UPLOAD

    def put(array, i):
        array[i] = i  # STORE

    def mark(i):
        put(picks, i)
        other[i] = picks[i]

    with sv.KernelLabel("set up"):
        sv.for_each(3, mark)  # LAUNCH
    sv.for_each(3, lambda i: put(other, i))
    fault = fault_with(picks)
    assert notes(fault, "writer") == [
        "'mark' under 'set up' may have written 'picks', launched at",
        "Before that, an upload wrote picks[1], at",
    ]
    assert marks(fault, "writer", "store")[:2] == ["LAUNCH", "STORE"]


def test_a_write_of_the_whole_hides_those_before_it():
    picks = sv.DeviceBuffer(2, "i8", name="picks")
    sv.for_each(2, lambda i: picks.store(i, 0))
    thrust.sequence(picks)  # SEQUENCE
    thrust.sort(picks)  # SORT
    fault = fault_with(picks)
    assert notes(fault, "writer") == [
        "thrust.sort rearranged 'picks', at",
        "Before that, thrust.sequence wrote 'picks', at",
    ]
    assert marks(fault, "writer") == ["SORT", "SEQUENCE"]


def test_only_what_can_reach_the_element_is_named():
    picks = sv.DeviceVector(4, "i8")
    low, high = picks[:2].viewer(), picks[2:].viewer()
    sv.for_each(2, lambda i: high.store(i, 5))  # HIGH
    sv.for_each(2, lambda i: low.store(i, 0))
    thrust.fill(low, 0)
    low = high = None
    assert marks(fault_with(picks), "writer")[0] == "HIGH"


def test_a_buffer_keeps_its_writers_when_it_moves():
    picks = sv.DeviceBuffer([0], name="picks")
    picks.append([0, 6])  # APPEND
    picks.resize(100, 0)
    picks[0] = 0
    fault = fault_with(picks)
    assert (notes(fault, "writer"), marks(fault, "writer")) == (
        ["An upload wrote picks[2], at"],
        ["APPEND"],
    )


def test_an_earlier_array_at_the_same_address_is_not_blamed():
    def fill(array):
        sv.for_each(2, lambda i: array.store(i, 0))

    for _ in range(20):
        picks = np.zeros(2, "i8")
        fill(sv.viewer(picks))
        address = picks.ctypes.data
        del picks
        if (picks := np.ones(2, "i8")).ctypes.data == address:
            break
    assert picks.ctypes.data == address
    out = np.zeros(1)
    fault = only_fault(sv.for_each, 2, lambda i: out[picks[i]])
    assert notes(fault, "read") and not notes(fault, "writer")


def test_a_later_launch_is_not_blamed(launch):
    @cuda.jit
    def gather(out, picks):
        out[picks[0]] = 1

    @cuda.jit
    def spoil(picks):
        picks[1] = 9

    out, picks = cuda.to_device(np.zeros(1)), cuda.to_device(np.array([3, 0]))
    sv.checked(gather)[1, 1](out, picks)
    fault = only_fault(launch, sv.checked(spoil), (1, 1), picks[:])
    assert notes(fault) == ["The index came from picks[0], which now holds 3"]


def test_an_old_writer_outlasts_many_launches_and_arrays(monkeypatch):
    monkeypatch.setattr(history, "MOST_WRITERS", 64)
    picks = sv.DeviceBuffer(2, "i8")
    sv.for_each(2, lambda i: picks.store(i, i))  # OLD
    picks.reserve(50)
    for _ in range(2 * history.RECENT_LAUNCHES + 1):
        scratch = sv.viewer(np.zeros(1))
        sv.for_each(1, lambda i: scratch.store(i, 1))  # noqa: B023
    assert marks(fault_with(picks), "writer")[0] == "OLD"
    assert len(history.newest_first()) <= history.RECENT_LAUNCHES + 64


def test_the_history_and_a_fault_keep_no_array_alive():
    picks = np.array([1])

    def fail(picks):
        return only_fault(sv.for_each, 1, lambda i: sv_store(picks, picks[i]))

    def sv_store(array, at):
        array[at] = 0

    fault, alive = fail(picks), weakref.ref(picks)
    del picks
    gc.collect()
    assert alive() is None
    with pytest.raises(sv.OutOfBoundsError):
        fault.replay()


def test_a_for_each_that_is_longer_than_a_buffer():
    items = sv.DeviceBuffer(8, name="items")
    count = len(items)
    items.resize(5)  # SHRINK
    fault = only_fault(sv.for_each, count, lambda i: items[i])
    assert notes(fault, "count", "resize") == [
        "The for_each has a count of 8, but 'items' has a length of 5",
        "'items' was last resized from 8 to 5 elements, at",
    ]
    assert marks(fault, "resize") == ["SHRINK"]


def test_a_launch_that_fills_only_a_part():
    items = sv.DeviceBuffer(0, name="items")
    items.resize(8)
    sv.for_each(6, lambda i: items.store(i, 1))  # PART
    out = sv.DeviceVector(8).viewer()
    fault = only_fault(sv.for_each, 8, lambda i: out.store(i, items[i]), checks="init")
    assert notes(fault, "writer") == [
        "'<lambda>' may have written a part of 'items' with 6 threads, launched at"
    ]
    assert marks(fault, "writer") == ["PART"]


def test_an_upload_of_numbas_in_a_whole_program(tmp_path):
    source = """
        @cuda.jit
        def gather(out, picks):
            out[0] = out[picks[0]]

        picks = cuda.to_device(np.array([4]))
        picks[0] = 4
        gather[1, 1](cuda.device_array(1), picks)
    """
    (fault,) = run_program(tmp_path, source).report["faults"]
    found = [
        (each["cause"], each["note"], each["line"] - fault["line"]) for each in fault["related"]
    ]
    assert found == [
        ("read", "The index came from picks[0], which holds 4", 0),
        ("writer", "'kernel' may have written 'picks', launched at", 3),
        ("writer", "Before that, an upload wrote picks[0], at", 2),
    ]
    # A report that was stored gives the same fault back.
    assert notes(json_report.fault_from(fault)) == [note for _, note, _ in found]

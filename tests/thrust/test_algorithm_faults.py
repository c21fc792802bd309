"""What the algorithms report, refuse and wait for."""

import operator
import threading

import numpy as np
import pytest
from support import faults, marked_line, only_fault, places, run_script

import safeview as sv
from safeview import thrust
from safeview.thrust import transforming


def test_a_callback_is_checked_and_labelled(backend):
    table = sv.viewer(backend.zeros(3)).name("table")
    source, out = backend.array([0, 5, 2, 6]), backend.array([9] * 4)

    def look_up(x):
        return table[x]  # FAULT

    with faults(sv.OutOfBoundsError) as found, sv.KernelLabel("shade"):
        thrust.transform(source, out, look_up)  # LAUNCH
    (fault,) = found
    assert (fault.array, fault.index, fault.iteration, fault.threads) == ("table", (5,), (1,), 2)
    assert (fault.label, fault.kernel, fault.function) == ("shade", "thrust.transform", "look_up")
    assert (fault.file, fault.line, places(fault)) == (__file__, marked_line(), [])
    assert (fault.launch_file, fault.launch_line) == (__file__, marked_line("LAUNCH"))
    assert backend.host(out).tolist() == [0, 9, 0, 9]


@pytest.mark.parametrize("policy", [sv.par, sv.par_nosync])
def test_no_value_comes_from_a_faulted_launch(backend, policy, monkeypatch):
    monkeypatch.setattr(transforming, "SCRATCH_ELEMENTS", 4)
    table, out = backend.array([1] * 9), backend.zeros(11)
    for algorithm, args in (
        (thrust.transform_reduce, ()),
        (thrust.count_if, ()),
        (thrust.copy_if, (out,)),
    ):
        fault = only_fault(algorithm, range(11), *args, lambda i: table[i], policy=policy)
        assert (fault.iteration, fault.threads) == ((9,), 2)
    assert not backend.host(out).any()


def test_par_raises_earlier_faults_and_par_nosync_leaves_them(backend):
    keys = backend.array([3, 1, 2])
    sv.for_each(1, lambda i: keys[3], sv.par_nosync)
    thrust.sort(keys, policy=sv.par_nosync)
    assert only_fault(thrust.fill, backend.zeros(1), 1).array == "keys"
    assert backend.host(keys).tolist() == [1, 2, 3]


def test_another_thread_cannot_take_the_fault(backend, monkeypatch):
    table, store = backend.zeros(2), transforming.store

    def store_then_synchronize_elsewhere(*args):
        store(*args)
        other = threading.Thread(target=sv.synchronize)
        other.start()
        other.join()

    monkeypatch.setattr(transforming, "store", store_then_synchronize_elsewhere)
    assert only_fault(thrust.count_if, range(3), lambda i: table[i]).iteration == (2,)


@pytest.mark.parametrize(("entry", "kind"), [(4, "out-of-bounds"), (-1, "negative-index")])
@pytest.mark.parametrize("shape", [(4,), (4, 3)])
def test_a_bad_map_entry(backend, entry, kind, shape):
    data, other = backend.array(np.ones(shape)), backend.zeros(shape, "float64")
    bad = backend.array([0, 1, entry, 3])
    with faults() as gathered:
        thrust.gather(bad, data, other)  # GATHER
    with pytest.raises(sv.OutOfBoundsError, match="entry at position 2 of the map") as scattered:
        thrust.scatter(data, bad, sv.viewer(other).name("cells"))  # SCATTER
    assert [
        (f.kind, f.array, f.access, f.index, f.iteration, f.threads, f.file, f.line)
        for f in gathered + scattered.value.faults
    ] == [
        (kind, "source", "read", (entry,), (2,), 1, __file__, marked_line("GATHER")),
        (kind, "cells", "write", (entry,), (2,), 1, __file__, marked_line("SCATTER")),
    ]
    assert backend.host(other).reshape(4, -1)[:, 0].tolist() == [1, 1, 0, 1]


def test_a_map_into_a_range(backend):
    fault = only_fault(thrust.gather, backend.array([1, 4]), range(4), backend.zeros(2))
    assert (fault.array, fault.index, fault.shape) == ("source", (4,), (4,))


def test_a_chunked_fault_has_its_position_in_the_whole_input():
    source, out = np.zeros(1000, "int64"), np.full(1000, 9)
    source[[750, 990]] = 7
    table = sv.DeviceVector([5, 6])
    fault = only_fault(thrust.chunked_transform, source, out, lambda x: table[x], chunk=100)
    assert (fault.iteration, fault.index, fault.threads) == ((750,), (7,), 2)
    assert out.tolist() == np.where(source, 0, 5).tolist()


def same(x):
    return x


REFUSED = {
    "'other' has length 3, but 'source' has 4": lambda a, o: thrust.transform(a, a[:3], o, min),
    "'out' is too short: its length is 3, for 4": lambda a, o: thrust.transform(a, o[:3], same),
    "scan: 'out' is too short": lambda a, o: thrust.exclusive_scan(a, o[:3]),
    "copy_if: 'out' is too short": lambda a, o: thrust.copy_if(a, o[:3], same),
    "gather: 'out' is too short": lambda a, o: thrust.gather(range(4), a, o[:3]),
    "'map' has length 5, but": lambda a, o: thrust.scatter(a, range(5), o),
    "'values' has length 4, but 'keys' has 3": lambda a, o: thrust.sort_by_key(o[:3], a),
    "'stencil' has length 2": lambda a, o: thrust.copy_if(a, o, same, stencil=range(2)),
    "'out' is const": lambda a, o: thrust.copy(a, sv.viewer(o).as_const()),
    "'values' is const": lambda a, o: thrust.sort_by_key(o, sv.viewer(a).as_const()),
    "'op' must be operator.add": lambda a, o: thrust.inclusive_scan(a, o, operator.sub),
    "'compare' must be operator.lt": lambda a, o: thrust.sort(o, lambda x, y: x < y),
    "'map' must hold integers": lambda a, o: thrust.gather(a / 2, a, o),
    "cannot store the float64 of 'source'": lambda a, o: thrust.copy(a / 2, o),
    "'out' has elements of shape": lambda a, o: thrust.copy(a.reshape(2, 2), o),
    "'keys' must have rank 1": lambda a, o: thrust.sort(o.reshape(2, 2)),
    "'value' cannot be stored as int64": lambda a, o: thrust.fill(o, 0.5),
    "'value' has shape": lambda a, o: thrust.fill(o, (1, 2)),
    "'step' must be a whole number": lambda a, o: thrust.sequence(o[:3], 0, 0.5),
    "the last value cannot be stored": lambda a, o: thrust.sequence(o, 2**63 - 2),
    "an end of 'source' cannot be": lambda a, o: thrust.copy(range(255, 257), o.view("uint8")),
    "a value that can be stored as int64, but returns none": lambda a, o: thrust.transform(
        a, o, lambda x: None
    ),
    "must return a tuple of 2 numbers": lambda a, o: thrust.transform(a[:2], o.reshape(2, 2), same),
    r"a tuple of 2 .* returns UniTuple.int64 x 3": lambda a, o: thrust.transform(
        a[:2], o.reshape(2, 2), lambda x: (x, x, x)
    ),
    "a tuple of 4 numbers": lambda a, o: thrust.transform(a[:1], o.reshape(1, 4), lambda x: (x, x)),
    "'init' cannot be stored": lambda a, o: thrust.exclusive_scan(a, o, "one"),
    "'init' must be a number": lambda a, o: thrust.reduce(a, max),
    "'source' must be an array": lambda a, o: thrust.copy([1], o),
    "'out' must be an array": lambda a, o: thrust.fill(range(3), 1),
    "'source' is too long": lambda a, o: thrust.reduce(range(2**70)),
    "'source' is a null pointer": lambda a, o: thrust.copy(sv.device_ptr(0, 4, "int64"), o),
    "'function' must be a function": lambda a, o: thrust.transform(a, o, 3),
    "'function' must return a number": lambda a, o: thrust.transform_reduce(a, lambda x: (x, x)),
    "policy is a keyword": lambda a, o: thrust.transform(a, o, same, sv.par),
    "'policy' must be": lambda a, o: thrust.fill(o, 1, policy=None),
    "'chunk' must be a positive": lambda a, o: thrust.chunked_transform(
        range(4), np.zeros(4), same, chunk=0
    ),
    "thrust.gather can only be called from the host": lambda a, o: sv.for_each(
        1, lambda i: thrust.gather(a, a, o)
    ),
    "bad call of thrust.sort.. in a kernel": lambda a, o: sv.for_each(
        1, lambda i: thrust.sort(o, policy=1)
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_refused_before_anything_is_written(backend, message):
    source, out = backend.array([1, 2, 3, 4]), backend.array([8, 7, 6, 5])
    with pytest.raises((TypeError, ValueError), match=message):
        REFUSED[message](source, out)
    assert (backend.host(source).tolist(), backend.host(out).tolist()) == (
        [1, 2, 3, 4],
        [8, 7, 6, 5],
    )


def test_an_unsupported_dtype_has_the_parameters_name():
    with pytest.raises(TypeError, match=r"cannot pass 'out' to 'thrust\.sequence'.* float16"):
        thrust.sequence(np.zeros(2, "float16"))


def test_host_and_device_do_not_mix():
    device, table = sv.DeviceVector(3), np.zeros(3)
    with pytest.raises(TypeError, match="'source' is on the device, but 'out' is a host array"):
        thrust.inclusive_scan(device, table)
    with pytest.raises(TypeError, match="'source' is on the device, but 'table' is a host array"):
        thrust.count_if(device, lambda x: x > table[0])
    with pytest.raises(TypeError, match="'source' is on the device already"):
        thrust.chunked_transform(device, table, same)
    with pytest.raises(TypeError, match="'table' is a host array, which the function cannot use"):
        thrust.chunked_transform(range(3), np.zeros(3), lambda i: table[i])


def test_a_compile_error_shows_only_the_users_line(backend):
    with pytest.raises(TypeError, match=r"cannot compile 'thrust\.transform'") as caught:
        thrust.transform(range(2), backend.zeros(2), lambda x: x.missing)  # FAULT
    assert str(caught.value).count('File "') == 1
    assert f"line {marked_line()}," in str(caught.value)


def test_an_input_is_read_before_it_is_overwritten(backend):
    n = 100_000
    for run, wanted in (
        (lambda a: thrust.copy(a[:-1], a[1:]), [0, *range(n - 1)]),
        (lambda a: thrust.transform(a[::-1], a, same), range(n)[::-1]),
        (lambda a: thrust.gather(range(n)[::-1], a, a), range(n)[::-1]),
        (lambda a: thrust.scatter(a[::-1], a, a), range(n)[::-1]),
        (lambda a: thrust.inclusive_scan(a, a), np.cumsum(range(n))),
        (lambda a: thrust.exclusive_scan(a, a), np.cumsum(range(n)) - range(n)),
        (lambda a: thrust.copy_if(a[::-1], a, lambda x: True), range(n)[::-1]),
    ):
        array = backend.array(range(n))
        run(array)
        assert np.array_equal(backend.host(array), wanted)


def test_records_are_moved_whole(backend):
    dtype = np.dtype([("id", "i4"), ("x", "f8", (2,))], align=True)
    records = np.array([(2, (1, 2)), (0, (3, 4)), (1, (5, 6))], dtype)
    source, out, found = backend.array(records), backend.zeros(3, dtype), np.zeros(3, dtype)
    thrust.gather(backend.array([2, 0, 1]), source, out)
    thrust.sort_by_key(backend.array([1, 0, 2]), out)
    assert thrust.copy_if(out, source, lambda r: r["id"] < 2) == 2
    thrust.fill(sv.viewer(source).subview(2, 1), (7, (8, 9)))
    thrust.copy(source, found)
    assert (found["id"].tolist(), found["x"][:, 1].tolist()) == ([1, 0, 7], [6, 4, 9])


def test_release_mode(tmp_path):
    source = """
        rows, out = sv.DeviceVector([[3, 1], [9, 4]]), sv.DeviceVector(2, "int64")
        sv.for_each(2, lambda i: sv.thrust.sort(rows[i]))
        sv.thrust.transform(rows, out, lambda row: row[1] - row[0])
        print(sv.thrust.transform_reduce(out, lambda x: x * x))
        """
    assert run_script(tmp_path, source, SAFEVIEW="off").stdout == "29\n"

"""A launch that looks like an earlier one must still notice all that has changed."""

import gc
import types
import weakref

import numpy as np
import pytest
from compiler import cuda
from support import only_fault

import safeview as sv
from safeview.launch import plans
from safeview.runtime import observer


def test_a_number_changes_its_value_and_type(backend):
    out = backend.zeros(1, "f8")
    for number in (1, 2, 2.5, 3.5, True, np.float32(0.25), np.int8(-3), 2**63, -4, np.uint8(200)):
        sv.for_each(1, lambda i: out.store(i, number))  # noqa: B023
        assert backend.host(out)[0] == number


def test_a_helper_is_replaced(backend):
    def scaled(factor):
        return lambda x: factor * x

    out, found = backend.zeros(1), []
    for helper in (scaled(2), scaled(3), lambda x: x - 1, abs, lambda x, y=4: x + y, scaled(5)):
        sv.for_each(1, lambda i: out.store(i, helper(-10)))  # noqa: B023
        found.append(backend.host(out)[0])
    assert found == [-20, -30, -11, 10, -6, -50]


def test_a_global_takes_the_name_of_a_builtin(backend):
    namespace = {"out": backend.zeros(1)}
    function = eval("lambda i: out.store(i, abs(-7))", namespace)
    sv.for_each(1, function)
    assert backend.host(namespace["out"])[0] == 7
    namespace["abs"] = lambda x: 2 * x
    sv.for_each(1, function)
    assert backend.host(namespace["out"])[0] == -14


def test_a_tuple_changes_its_length_and_an_attribute_its_kind(backend):
    out, settings = backend.zeros(1), types.SimpleNamespace()
    for settings.items in ((1, 2), (1, 2, 3), backend.array([4, 5]), (6,), (7,)):
        sv.for_each(1, lambda i: out.store(i, settings.items[-1]))
        assert backend.host(out)[0] == settings.items[-1]


def test_a_frozen_number_changes(backend):
    out = backend.zeros(1)
    for size in (2, 2, 3, 2):
        sv.for_each(1, lambda i: out.store(i, len(cuda.local.array(size, np.int32))))  # noqa: B023
        assert backend.host(out)[0] == size


def test_viewers_of_the_same_memory(backend):
    array = backend.zeros(8)

    def fill(view, index):
        sv.for_each(1, lambda i: view.store(index, 1))

    view = sv.viewer(array).name("first")
    fill(view.allow_negative(), -1)
    assert only_fault(fill, view, -1).array == "first"
    assert only_fault(fill, view.name("second"), -1).array == "second"
    fill(view, 4)
    assert only_fault(fill, view.subview(0, 4), 4).shape == (4,)
    with pytest.raises(TypeError, match="const"):
        fill(view.as_const(), 4)
    fill(array[:4], 1)
    fill(array[::2], 1)
    assert backend.host(array).tolist() == [0, 1, 1, 0, 1, 0, 0, 1]


def test_the_setting_negative_changes(backend, monkeypatch):
    out = backend.zeros(2)

    def write():
        sv.for_each(1, lambda i: out.store(i - 1, 1))

    assert only_fault(write).kind == "negative-index"
    monkeypatch.setattr(observer.current, "negative", "allow")
    write()
    assert backend.host(out).tolist() == [0, 1]


def test_no_array_is_remembered(backend):
    def launch_twice(array):
        view = sv.viewer(array)
        for _ in range(2):
            sv.for_each(1, lambda i: view.store(i, array[i] + 1))
        return weakref.ref(array)

    remains = launch_twice(backend.zeros(1))
    sv.synchronize()
    gc.collect()
    assert remains() is None


@pytest.mark.compiled
def test_an_ordinary_kernel_reuses_its_plan_and_the_plans_are_few(monkeypatch):
    @sv.checked
    @cuda.jit
    def write(out, index, value):
        out[index] = value

    monkeypatch.setattr(plans, "_plans", {})
    monkeypatch.setattr(plans, "MOST_PLANS", 4)
    out = cuda.to_device(np.zeros(8))
    for index in range(8):
        write[1, 1](out, index, index / 2)
    assert len(set(map(id, plans._plans.values()))) == 1
    assert out.copy_to_host().tolist() == [index / 2 for index in range(8)]
    for size in range(1, 8):
        write[1, 1](out[:size], size, 0.0)
        assert only_fault(sv.synchronize).shape == (size,)
    assert len(plans._plans) <= 4

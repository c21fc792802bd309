"""Functions that a checked function calls."""

import types

import numpy as np
import pytest
from compiler import IS_MLIR, cuda, float32, int32
from numba import njit
from numba.extending import overload, register_jitable
from support import marked_line, only_fault, places

import safeview as sv

DENSITY = np.array([1.0, 2.5, 7.8])

DECORATORS = {
    "device": cuda.jit(device=True),
    "inlined": cuda.jit(device=True, inline="always"),
    "njit": njit,
    "jitable": register_jitable,
    "plain": lambda function: function,
}


@pytest.mark.parametrize("decorator", DECORATORS.values(), ids=DECORATORS)
def test_a_fault_in_a_helper_names_the_calls_that_led_to_it(backend, decorator):
    @decorator
    def put(target, k, value=9):
        target[k] = value  # FAULT

    @decorator
    def put_next(row, k):
        put(row, k=k + 1)  # INNER

    data = backend.zeros((2, 3))
    table = sv.viewer(data).name("table")
    fault = only_fault(sv.for_each, 3, lambda i: put_next(table[1], i))  # OUTER
    assert (fault.array, fault.function, fault.kernel) == ("table", "put", "<lambda>")
    assert (fault.line, fault.index, fault.shape) == (marked_line(), (3,), (3,))
    assert [(place.function, place.line) for place in places(fault)] == [
        ("put_next", marked_line("INNER")),
        ("<lambda>", marked_line("OUTER")),
    ]
    assert backend.host(data).tolist() == [[0, 0, 0], [0, 9, 9]]


@pytest.mark.parametrize("decorator", DECORATORS.values(), ids=DECORATORS)
def test_a_helper_spells_its_own_parameter_and_literal(backend, decorator):
    @decorator
    def ends(my_values, k):
        return my_values[-1] + my_values[k]

    data = backend.zeros(2)
    fault = only_fault(sv.for_each, 1, lambda i: ends(data, -2))
    assert (fault.array, fault.kind, fault.index) == ("my_values", "negative-index", (-2,))


def test_other_callers_of_a_helper_are_untouched(backend):
    @njit
    def last(values, k):
        return values[k]

    assert last(np.arange(3), -1) == 2
    data = backend.zeros(3)
    assert only_fault(sv.for_each, 1, lambda i: last(data, i - 1)).kind == "negative-index"
    assert last(np.arange(3.0), -1) == 2
    assert len(last.signatures) == 2


def test_a_constant_table_of_a_jitted_helper_is_checked(backend):
    @njit
    def density(material):
        return DENSITY[material]

    out = backend.zeros(4, "float64")
    fault = only_fault(sv.for_each, 4, lambda i: out.store(i, density(i)))
    assert (fault.array, fault.index) == ("DENSITY", (3,))
    assert backend.host(out).tolist() == [1.0, 2.5, 7.8, 0]


def test_const_array_like_takes_a_host_array(backend):
    out = backend.zeros(4, "float64")

    def kernel(i):
        table = cuda.const.array_like(DENSITY)
        out[i] = table[i]

    assert only_fault(sv.for_each, 4, kernel).array == "table"
    assert backend.host(out).tolist() == [1.0, 2.5, 7.8, 0]


def test_a_jitted_helper_sees_the_present_viewer(backend):
    @cuda.jit(device=True)
    def mark(i):
        target[i] = 1

    for size in (2, 3):
        data = backend.zeros(size)
        target = sv.viewer(data).name(f"size {size}")
        assert only_fault(sv.for_each, 4, lambda i: mark(i)).array == f"size {size}"
        assert backend.host(data).all()


def test_helpers_in_modules_tuples_and_arguments(backend):
    @njit
    def first(values):
        return values[0]

    @njit
    def beyond(values):
        return values[len(values)]

    @njit
    def apply(function, values):
        return function(values)

    library = types.ModuleType("library")
    library.apply, functions = apply, (first, beyond)
    data = backend.array([4])
    sv.for_each(1, lambda i: data.store(0, library.apply(functions[0], data) + 1))
    assert backend.host(data).tolist() == [5]
    fault = only_fault(sv.for_each, 1, lambda i: library.apply(functions[1], data))
    assert fault.function == "beyond"
    fault = only_fault(sv.for_each, 1, lambda i: apply(lambda values: values[7], data))
    assert fault.index == (7,)


def test_recursion(backend):
    @cuda.jit(device=True)
    def depth(parents, node):
        if node == 0:
            return 0
        return 1 + depth(parents, parents[node])

    parents, out = backend.array([0, 0, 1, 9]), backend.zeros(4)
    fault = only_fault(sv.for_each, 4, lambda i: out.store(i, depth(parents, i)))
    assert (fault.index, [place.function for place in places(fault)]) == (
        (9,),
        ["depth", "<lambda>"],
    )
    assert backend.host(out).tolist() == [0, 1, 2, 0]


@pytest.mark.skipif(IS_MLIR, reason="numba-cuda-mlir ignores the return type")
def test_an_explicit_signature_still_converts(backend):
    @cuda.jit(int32(float32[:], int32), device=True)
    def truncated(values, k):
        return values[k]

    values, out = sv.viewer(backend.array([1.5, 2.5], "float32")).as_const(), backend.zeros(3, "f8")
    assert only_fault(sv.for_each, 3, lambda i: out.store(i, truncated(values, i))).index == (2,)
    assert backend.host(out).tolist() == [1, 2, 0]


def test_random_states_are_checked():
    states, out = np.zeros(2, cuda.random.xoroshiro128p_dtype), np.zeros(3)
    with np.errstate(over="ignore"):  # In numba-cuda-mlir, it is plain Python.
        cuda.random.init_xoroshiro128p_states_cpu(states, np.uint64(1), np.uint64(0))
    fault = only_fault(
        sv.for_each, 3, lambda i: out.store(i, cuda.random.xoroshiro128p_uniform_float64(states, i))
    )
    assert (fault.array, fault.index, places(fault)[-1].file) == ("states", (2,), __file__)
    assert 0 < out[0] < 1


def test_an_overload_keeps_its_implementation_and_is_listed():
    def head(values):
        raise NotImplementedError

    @overload(head)
    def _(values):
        return lambda values: values[0]

    data = np.array([3, 0])
    with pytest.warns(RuntimeWarning, match=r"cannot check what .*head\(\) does with 'data'"):
        sv.for_each(1, lambda i: data.store(1, head(data)))
    assert data.tolist() == [3, 3]


def test_a_global_that_is_defined_after_a_failed_compilation(backend, monkeypatch):
    out = backend.zeros(1)

    @njit
    def helper():
        return LATE  # noqa: F821

    def run():
        sv.for_each(1, lambda i: out.store(i, helper()))

    with pytest.raises(TypeError, match="LATE"):
        run()
    monkeypatch.setitem(globals(), "LATE", 7)
    run()
    assert backend.host(out).tolist() == [7]


@pytest.mark.parametrize("decorator", DECORATORS.values(), ids=DECORATORS)
def test_a_default_of_a_helper_is_captured(backend, decorator):
    @cuda.jit(device=True)
    def density(material):
        return DENSITY[material]

    for size in (4, 5):
        data = backend.zeros(size, "float64")
        view = sv.viewer(data)

        @decorator
        def put(i, out=view, read=density, gain=2):
            out[i] = gain * read(i)

        fault = only_fault(sv.for_each, 4, lambda i: put(i))
        assert (fault.array, fault.index, fault.function) == ("DENSITY", (3,), "density")
        assert backend.host(data).tolist()[:4] == [2.0, 5.0, 15.6, 0]


def test_keyword_only_parameters(backend):
    def line(x, *, slope=2, offset):
        return slope * x + offset

    out = backend.zeros(2)
    sv.for_each(2, lambda i: out.store(i, line(i, offset=1) + line(i, offset=10, slope=100)))
    assert backend.host(out).tolist() == [11, 113]


def test_an_argument_that_widens_in_a_loop(backend):
    values, out = backend.array(np.arange(4.0)), backend.zeros(2, float)

    def plus(x, y):
        return x + y

    def add(x, y):
        return plus(x, y)

    def total(i):
        running = 0  # So the helpers are first typed for an integer, and that code is never used.
        for k in range(4):
            running = add(running, values[k])
        out[i] = running

    sv.for_each(2, total)
    assert backend.host(out).tolist() == [6, 6]

"""Numba drops a branch whose condition is constant, so nothing in it may get a kernel refused."""

import math
import types

import numpy as np
import pytest
from compiler import cuda
from numba import njit
from support import marked_line

import safeview as sv
from safeview import thrust
from safeview.frontends.numba.codegen.program import Twin

SETTINGS = {"column": 1}


def unassigned(is_live):
    if False:
        column = 1

    def body(out):
        out[0] = 1
        if is_live:
            out[column] = 2

    return body


def untypeable(is_live):
    def body(out):
        out[0] = 1
        if is_live:
            out[SETTINGS["column"]] = 2

    return body


def absent_attribute(is_live):
    options = types.ModuleType("options")

    def body(out):
        out[0] = 1
        if is_live:
            out[options.column] = math.nothing

    return body


def host_algorithm(is_live):
    def body(out):
        out[0] = 1
        if is_live:
            thrust.chunked_transform(out)

    return body


def inlined_with_other_parameters(is_live):
    put = cuda.jit(device=True, inline="always")(lambda out: out[0])

    def body(out):
        out[0] = 1
        if is_live:
            put(out, 1, 2)

    return body


def bad_method_call(is_live):
    def body(out):
        out[0] = 1
        if is_live:
            out.store(1)

    return body


def escaping_function(is_live):
    apply = cuda.jit(device=True, inline="never")(lambda function: function(1))

    def body(out):
        out[0] = first = out[1] + 1
        if is_live:
            out[1] = apply(lambda x: x + first)

    return body


REASONS = {
    unassigned: "'column' has no value yet",
    untypeable: "it captures 'SETTINGS', of type dict",
    absent_attribute: "cannot read 'options.column'",
    host_algorithm: "can only be called from the host",
    inlined_with_other_parameters: "bad call of <lambda>()",
    bad_method_call: "bad call of .store()",
    escaping_function: "non-constant value",
}


@pytest.fixture
def compiled(monkeypatch):
    """The names of the user's functions that are compiled, once for each time."""
    names, compile_twin = [], Twin.infer_types

    def counting(twin, *args, **keywords):
        if twin.program.checked and twin.program.target.name == "CPU":
            names.append(twin.name)
        return compile_twin(twin, *args, **keywords)

    monkeypatch.setattr(Twin, "infer_types", counting)
    return names


@pytest.mark.parametrize("make", REASONS)
def test_in_a_helper(backend, make):
    helper, out = njit(make(is_live=False)), backend.zeros(2)
    sv.for_each(1, lambda i: helper(out))
    assert backend.host(out).tolist() == [1, 0]


@pytest.mark.parametrize("make", REASONS)
def test_in_a_kernel(launch, make):
    out = np.zeros(2)
    launch(sv.checked(cuda.jit(make(is_live=False))), (1, 1), out)
    assert out.tolist() == [1, 0]


@pytest.mark.parametrize("make", REASONS)
def test_a_live_branch_is_refused_with_its_reason(backend, make):
    helper, out = njit(make(is_live=True)), backend.zeros(2)
    with pytest.raises(TypeError) as caught:
        sv.for_each(1, lambda i: helper(out))
    assert REASONS[make] in str(caught.value)


def test_the_reason_is_not_taken_from_a_dead_branch(backend):
    out, never = backend.zeros(2), False

    @njit
    def helper(out):
        if never:
            out[0] = SETTINGS["column"]
        out[0.5] = 1  # FAULT

    with pytest.raises(TypeError, match=f"(?s)indexed with a float.*line {marked_line()}"):
        sv.for_each(1, lambda i: helper(out))


def test_an_unassigned_capture_does_not_recompile(compiled):
    body, out = unassigned(is_live=False), np.zeros(2)
    for _ in range(3):
        compiled.clear()
        sv.for_each(1, lambda i: body(out))
    assert (compiled, out.tolist()) == ([], [1, 0])


def test_a_failure_deep_in_the_calls_is_compiled_once(compiled):
    def calling(inner):
        return njit(lambda out: inner(out))

    helper, out = njit(untypeable(is_live=True)), np.zeros(2)
    for _ in range(4):
        helper = calling(helper)
    with pytest.raises(TypeError, match="it captures 'SETTINGS'"):
        sv.for_each(1, lambda i: helper(out))
    assert compiled == ["<lambda>"] * 5 + ["body"]

"""A build is plain data: a copy of it runs, with no help from the compiler that made it."""

import io
import pickle

import numpy as np
import pytest
from compiler import cuda
from support import compile_kernel, marked_line, only_fault, vector

import safeview as sv
from safeview.frontends.numba.front_end import NumbaFrontEnd
from safeview.interfaces.build import Compiled, Linker

pytestmark = pytest.mark.compiled


class OnlyOurData(pickle.Unpickler):
    def find_class(self, module, name):
        layers = ("abi", "core", "interfaces", "prover")
        assert module.startswith(tuple(f"safeview.{layer}." for layer in layers))
        return super().find_class(module, name)


def stored(build):
    return OnlyOurData(io.BytesIO(pickle.dumps(build))).load()


@pytest.fixture
def builds_are_stored(monkeypatch):
    compile_afresh = NumbaFrontEnd.compile

    def compile_and_store(*args):
        return Compiled(stored(compile_afresh(*args).build), Linker())

    monkeypatch.setattr(NumbaFrontEnd, "compile", compile_and_store)


def test_a_kernel_with_all_checks_holds_nothing_of_its_compiler():
    @cuda.jit
    def reverse(a, scale):
        tile = cuda.shared.array(4, np.float32)
        tile[cuda.threadIdx.x] = a[cuda.threadIdx.x]
        cuda.syncthreads()
        a[cuda.threadIdx.x] = scale * tile[3 - cuda.threadIdx.x]

    build = compile_kernel(sv.checked(reverse, checks="all"), np.zeros(4, "f4"), 2.0).build
    copy = stored(build)
    assert (copy.code, copy.parameters) == (build.code, build.parameters)
    assert copy.table.sites == build.table.sites != []


def test_a_stored_for_each_runs_and_reports(backend, builds_are_stored):
    out, step = backend.zeros(4), 3

    def fill(i):
        out[i] = step * i  # FAULT

    fault = only_fault(sv.for_each, 5, fill)
    assert (fault.array, fault.index, fault.line) == ("out", (4,), marked_line())
    assert backend.host(out).tolist() == [0, 3, 6, 9]


@pytest.mark.compiled
def test_a_stored_kernel_runs_and_reports(builds_are_stored):
    @cuda.jit
    def fill(out, value):
        out[cuda.grid(1)] = value  # FAULT

    out = vector([0.0] * 4)
    sv.checked(fill)[1, 5](out, 2.5)
    fault = only_fault(sv.synchronize)
    assert (fault.array, fault.index, fault.line) == ("out", (4,), marked_line())
    assert out.to_host().tolist() == [2.5] * 4

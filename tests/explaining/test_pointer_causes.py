"""Where an index came from in CUDA C++ and Triton."""

import textwrap

import pytest
from support import cupy_environment, safeview_run

pytestmark = pytest.mark.compiled
pytest.importorskip("cupy")


def related(folder, source):
    """For the one fault: each cause, with the comment at the end of its line."""
    (folder / "program.py").write_text(lines := textwrap.dedent(source))
    result = safeview_run(folder, "--checks", "init", "program.py", **cupy_environment(folder))
    (fault,) = result.report["faults"]
    found = [each for each in fault["related"] if "cause" in each]
    marks = (lines.split("\n")[each["line"] - 1].split()[-1] for each in found)
    return [(each["note"], mark) for each, mark in zip(found, marks, strict=True)]


CPP = '''
    import cupy as cp, numpy as np
    module = cp.RawModule(code=r"""
    __device__ __noinline__ int next(const int* links, int at) {
        return links[at] + 1;  // READ
    }
    extern "C" __global__ void link(int* links, const float* weights) {
        links[threadIdx.x] = 3 * threadIdx.x + weights[0];  // STORE
    }
    extern "C" __global__ void follow(float* out, const int* links, const float* weights) {
        if (weights[threadIdx.x] >= 0)
            out[next(links, threadIdx.x)] = weights[1];
    }""")
    link, follow = map(module.get_function, ("link", "follow"))
    out, weights = (cp.asarray(np.zeros(8, "f4")) for _ in range(2))
'''


def test_the_read_and_the_writers_in_cpp(tmp_path):
    source = """
    links = cp.asarray(np.zeros(8, "i4"))  # UPLOAD
    link((1,), (8,), (links, weights))  # LAUNCH
    follow((1,), (8,), (out, links, weights))
    """
    assert related(tmp_path, CPP + source) == [
        ("The index may have come from a read of 'links'", "READ"),
        ("'link' may have written 'links', launched at", "LAUNCH"),
        ("a store of 'link' at", "STORE"),
        ("Before that, an upload wrote 'links', at", "UPLOAD"),
    ]


def test_a_launch_that_fills_only_a_part_in_cpp(tmp_path):
    source = """
    links = cp.empty(8, "i4")
    link((1,), (2,), (links, weights))  # LAUNCH
    follow((1,), (3,), (out, links, weights))
    """
    assert related(tmp_path, CPP + source) == [
        ("'link' may have written a part of 'links' with 2 threads, launched at", "LAUNCH"),
        ("a store of 'link' at", "STORE"),
    ]


def test_the_read_and_the_writer_in_triton(tmp_path):
    pytest.importorskip("triton")
    source = """
    import cupy as cp, numpy as np, triton, triton.language as tl

    class Pointer:
        def __init__(self, array):
            self.__cuda_array_interface__, self.array = array.__cuda_array_interface__, array
            self.dtype, self.data_ptr = array.dtype, lambda: array.data.ptr

    @triton.jit
    def number(rows):
        tl.store(rows + tl.arange(0, 32), tl.arange(0, 32) + 1)  # STORE

    @triton.jit
    def gather(out, table, rows):
        chosen = tl.load(rows + tl.arange(0, 32))  # READ
        columns = tl.arange(0, 64)[None, :]
        values = tl.load(table + 64 * chosen[:, None] + columns)
        tl.store(out + 64 * tl.arange(0, 32)[:, None] + columns, values)

    out, table = (Pointer(cp.empty((32, 64), "f4")) for _ in range(2))
    table.array.set(np.zeros((32, 64), "f4"))
    rows = Pointer(cp.empty(32, "i4"))
    number[(1,)](rows)  # LAUNCH
    gather[(1,)](out, table, rows)
    """
    assert related(tmp_path, source) == [
        ("The index may have come from a read of 'rows'", "READ"),
        ("'number' may have written 'rows', launched at", "LAUNCH"),
        ("a store of 'number' at", "STORE"),
    ]

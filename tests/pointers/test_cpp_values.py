"""`init` and `nan` in CUDA C++. Whatever is listed as not checked fails a test, unless it asks."""

import linecache

import numpy as np
import pytest
from raw import device, faults_of, host, kernel_of, run, zeros
from support import places, unwritten

import safeview as sv
from safeview.frontends.ptx.guards.optional.visits import Visits
from safeview.ptx.syntax import PtxError

pytestmark = [pytest.mark.compiled, pytest.mark.filterwarnings("error::RuntimeWarning")]
HALVES = "#include <cuda_fp16.h>\n#include <cuda_bf16.h>"


def grown(written, size, dtype="f4"):
    buffer = sv.DeviceBuffer(np.ones(written, dtype))
    buffer.resize(size)
    return buffer


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *(("float", "f4"), ("double", "f8"), ("int", "i4"), ("long long", "i8")),
        *(("short", "i2"), ("unsigned char", "u1"), ("bool", "?"), ("__half", "f2")),
    ],
)
def test_an_unwritten_element_is_reported_and_read_as_zero(name, dtype):
    before = HALVES * (name == "__half")
    kernel = kernel_of(f"{name}* source, {name}* out", "out[i] = source[i];", before, checks="all")
    out = device(np.ones(16), dtype)
    (fault,) = faults_of(kernel, 16, grown(8, 16, dtype), out)
    assert fault.message == "read from 'source' at index 8, which nothing has written"
    assert (fault.shape, fault.thread, fault.threads) == ((16,), (8, 0, 0), None)
    assert [each.function for each in places(fault)] == ["grown"]
    assert host(out).tolist() == [1] * 8 + [0] * 8


@pytest.mark.parametrize(("vector", "dtype", "index"), [("float4", "f4", 6), ("int4", "f8", 3)])
def test_a_vector_is_judged_by_the_elements_of_its_array(vector, dtype, index):
    kernel = kernel_of(f"{vector}* source, {vector}* out", "out[i] = source[i];", checks="init")
    size = 32 // np.dtype(dtype).itemsize
    out = device(np.full(size, 5), dtype)
    (fault,) = faults_of(kernel, 2, grown(index, size, dtype), out)
    assert fault.index == (index,)
    assert host(out).tolist() == [1] * index + [0] * (size - index)


def test_a_pointer_that_chooses_names_the_array_that_it_chose():
    kernel = kernel_of("int* a, int* b, int* out", "out[i] = (i & 1 ? a : b)[i];", checks="init")
    (fault,) = faults_of(kernel, 4, zeros(4, "i4"), grown(1, 4, "i4"), zeros(4, "i4"))
    assert (fault.array, fault.index) == ("b", (2,))


def test_a_thread_reports_each_line_and_then_what_stops_it():
    body = "float x = a[i];\nout[0] = x + b[i];\nout[1] = 2;\nout[9] = 1;"
    kernel = kernel_of("float* a, float* b, float* out", body, checks="init")
    found = faults_of(kernel, 1, unwritten(1, "f4"), unwritten(1, "f4"), zeros(2))
    assert sorted((each.array, each.kind) for each in found) == [
        *(("a", "uninitialized-read"), ("b", "uninitialized-read"), ("out", "out-of-bounds"))
    ]


@pytest.mark.parametrize(
    "update",
    [
        "atomicAdd(bins + i, 1);",
        'asm volatile("red.global.add.s32 [%0], 1;" :: "l"(__cvta_generic_to_global(bins + i)));',
    ],
)
def test_an_atomic_reads(update):
    (fault,) = faults_of(kernel_of("int* bins", update, checks="init"), 4, grown(3, 4, "i4"))
    assert (fault.access, fault.index) == ("atomic", (3,))


def test_a_pointer_from_memory():
    data = grown(2, 4)
    table = device([data.viewer()._argument.memory.address], "u8")
    kernel = kernel_of(
        "float** table, float* out, float* kept", "out[i] = table[0][i] + kept[0];", checks="init"
    )
    (fault,) = faults_of(kernel, 4, table, zeros(4), data)
    assert fault.array is None
    assert fault.message.startswith(f"read at address {int(table[0]) + 8:#x}, which nothing")


@pytest.mark.parametrize(
    ("body", "array", "index"),
    [
        ("__shared__ float s[8];\nif (i < n) s[i] = 1; __syncthreads(); out[i] = s[i];", "s", 3),
        (
            "extern __shared__ int d[];\nif (i < n) d[i] = 1; __syncthreads(); out[i] = d[i];",
            "d",
            3,
        ),
        ("__shared__ int sum;\natomicAdd(&sum, i); __syncthreads(); out[i] = n;", "sum", 0),
        ("float own[8];\nfor (int k = 0; k < n; k++) own[k] = k; out[i] = own[i];", "own", 3),
        (
            "__shared__ float mean;\nif (n < 0) mean = out[i]; __syncthreads(); "
            "for (int k = i; k < n; k += 8) out[k] -= mean;",
            *("mean", 0),
        ),
    ],
)
def test_shared_and_local_arrays(body, array, index):
    kernel = kernel_of("float* out, int n", body, checks="init")
    (fault,) = faults_of(kernel, 8, zeros(8), 3, shared_mem=32)
    assert (fault.kind, fault.array, fault.index) == ("uninitialized-read", array, (index,))
    (declaration,) = places(fault)
    assert (declaration.note, declaration.file) == ("declared at", __file__)
    assert body.partition("\n")[0] in linecache.getline(__file__, declaration.line)


@pytest.mark.parametrize(
    "body",
    [
        # The compiler loads all of `s` at once, whatever `n` is.
        """__shared__ __align__(16) float s[4]; if (i < n) s[i] = 1; __syncthreads(); float sum = 0;
        for (int k = 0; k < 4; k++) if (k < n) sum += s[k];
        out[i] = sum;""",
        """__shared__ int s[4]; if (i < n) s[i] = 3; __syncthreads(); int most = i - 9;
        for (int k = 0; k < 4; k++) if (k < n && s[k] > most) most = s[k];
        out[i] = most;""",
        # It loads a `float4`, and drops a lane.
        """__shared__ float4 s[4]; s[i].x = s[i].y = s[i].w = 1; __syncthreads();
        float4 v = s[3 - i]; out[i] = v.x + v.y + v.w;""",
    ],
)
def test_a_value_that_is_dropped_is_not_read(body):
    run(kernel_of("float* out, int n", body, checks="all"), 4, out := zeros(4), 3)
    assert host(out).tolist() == [3] * 4


def test_a_value_that_is_only_sometimes_dropped_is_read_at_the_other_times():
    body = """__shared__ float s[4]; if (i < 2) s[i] = 1; __syncthreads(); float sum = 0;
        for (int k = 0; k < 4; k++) if (k < n) sum += s[k];
        out[i] = sum;"""
    (fault,) = faults_of(kernel_of("float* out, int n", body, checks="init"), 4, zeros(4), 3)
    assert (fault.array, fault.index) == ("s", (2,))


def test_a_structure_is_copied_with_its_gaps_and_judged_where_it_is_used():
    before = "struct Item { int key; double value; float spare, weight; };"
    body = """a[i].key = 1; a[i].value = 2; a[i].weight = 3; __syncthreads();
        b[i] = a[1 - i]; __syncthreads();
        out[i] = uses_spare ? b[1 - i].spare * 2 : b[1 - i].weight * 3;"""
    kernel = kernel_of("Item* a, Item* b, float* out, int uses_spare", body, before, checks="all")
    with pytest.warns(RuntimeWarning, match="what is only copied from 'a', for init"):
        run(kernel, 2, unwritten(48, "u1"), unwritten(48, "u1"), zeros(2), 0)
    (fault,) = faults_of(kernel, 2, unwritten(48, "u1"), unwritten(48, "u1"), zeros(2), 1)
    assert (fault.kind, fault.array) == ("uninitialized-read", "b")


def test_an_asynchronous_copy_reads_its_source():
    body = """__shared__ __align__(16) float s[8];
        __pipeline_memcpy_async(s + 4 * i, source + 4 * i, 16); __pipeline_commit();
        __pipeline_wait_prior(0); __syncthreads(); out[i] = s[7 - 2 * i];"""
    kernel = kernel_of(
        "float* source, float* out", body, "#include <cuda_pipeline.h>", checks="all"
    )
    run(kernel, 2, grown(8, 8), out := zeros(2))
    assert host(out).tolist() == [1, 1]
    (fault,) = faults_of(kernel, 2, grown(6, 8), out)
    assert (fault.array, fault.index) == ("source", (6,))
    assert host(out).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("name", "dtype", "store"),
    [
        ("float", "f4", "out[i] = x;"),
        ("double", "f8", "out[i] = x;"),
        ("__half", "f2", "out[i] = x;"),
        ("__nv_bfloat16", "u2", "out[i] = x;"),
        ("__half2", "f2", "if (i == 1) out[0] = __floats2half2_rn(1, x);"),
        ("float4", "f4", "if (i == 1) out[0] = make_float4(1, x, 2, 3);"),
        ("float", "f4", "atomicAdd(out + i, x);"),
        ("float", "f4", "if (x != x) out[i] = __int_as_float(0x7fffffff);"),
    ],
)
def test_the_store_of_a_nan(name, dtype, store):
    body = f"float x = a[i] / a[i]; {store}"
    kernel = kernel_of(f"float* a, {name}* out", body, HALVES * ("__" in name), checks="nan")
    run(kernel, 2, device([1, 2], "f4"), zeros(4, dtype))
    (fault,) = faults_of(kernel, 2, device([1, 0], "f4"), zeros(4, dtype))
    assert fault.message.endswith("'out' at index 1 stores NaN")


def test_a_nan_that_is_copied_is_passed_on():
    kernel = kernel_of("float* a, float* out", "out[i] = a[i];", checks="nan")
    (fault,) = faults_of(kernel, 2, device([1, np.nan], "f4"), zeros(2))
    assert "passes on NaN" in fault.message


def test_what_only_looks_like_a_nan():
    before = f"{HALVES}\nstruct Pair {{ float x; int id; }};"
    body = """ids[i] = __float_as_int(x / x); pairs[i].id = -1; wide[i] = 1e38f; least[i] = -1 / x;
        atomicSub((int*)least + 2, x == 0);"""
    parameters = "int* ids, Pair* pairs, __nv_bfloat16* wide, float* least, float x"
    args = zeros(2, "i4"), zeros(4), zeros(2, "u2"), device([0, 0, 1], "f4"), np.float32(0)
    run(kernel_of(parameters, body, before, checks="nan"), 2, *args)
    (fault,) = faults_of(kernel_of(parameters, body, before, checks="inf"), 2, *args)
    assert fault.message == "write to 'least' at index 0 stores -inf"


def test_the_dtype_is_part_of_a_build():
    kernel = kernel_of("void* out", "((int*)out)[i] = -1;", checks="nan")
    run(kernel, 1, zeros(1, "i4"))
    assert [each.kind for each in faults_of(kernel, 1, zeros(1, "f4"))] == ["non-finite"]


def test_a_kernel_that_cannot_have_the_checks_keeps_its_bounds(monkeypatch):
    def refuse(*args):
        raise PtxError("it is too odd")

    monkeypatch.setattr(Visits, "begin_thread", refuse)
    kernel = kernel_of("float* odd", "odd[i] = 1;", checks="nan")
    with pytest.warns(RuntimeWarning, match=r"the whole kernel for nan \(it is too odd\)"):
        (fault,) = faults_of(kernel, 2, zeros(1))
    assert fault.kind == "out-of-bounds"

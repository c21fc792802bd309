import numpy as np
import pytest
from raw import device, host, kernel_of, raw_kernel, run, zeros
from support import faults, marked_line, only_fault, places

import safeview as sv
from safeview.devices.selection import uses_gpu
from safeview.ptx import effects

pytestmark = pytest.mark.compiled


def test_a_fault_reads_as_for_numba():
    source = r"""
        __device__ float at(const float* p, int i) {
            return p[i];  // # FAULT
        }
        extern "C" __global__ void shift(const float* __restrict__ source, float* out, int by) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            out[i] = at(source, i + by);  // # CALL
        }"""
    kernel, parent, out = raw_kernel(source, "shift"), device(np.arange(99), "f4"), zeros(64)
    run(kernel, 32, parent[:70], out, 6, blocks=2)
    with faults(sv.OutOfBoundsError) as found, sv.KernelLabel("step"):
        kernel((2,), (32,), (parent[:70], out, 9))  # LAUNCH
        sv.synchronize()
    (fault,) = found
    assert fault.message == "read from 'source' at index 70, but its shape is (70,)"
    assert (fault.kernel, fault.label, fault.threads) == ("shift", "step", 3)
    assert (fault.block, fault.thread) == ((1, 0, 0), (29, 0, 0))
    assert (fault.file, fault.line, fault.function) == (__file__, marked_line(), "at")
    assert [(p.line, p.function) for p in places(fault)] == [(marked_line("CALL"), "shift")]
    assert (fault.launch_file, fault.launch_line) == (__file__, marked_line("LAUNCH"))
    assert host(out)[-5:].tolist() == [68, 69, 67, 68, 69]


@pytest.mark.parametrize(
    ("body", "array", "access", "index", "shape", "threads"),
    [
        ("a[i - n] = 1;", "a", "write", (-1,), (32,), 1),
        ("atomicAdd(b + i + n, 1);", "b", "atomic", (4, 0), (4, 8), 1),
        ("a[i] = ((volatile float*)b)[i + 9 * n];", "b", "read", (4, 0), (4, 8), 9),
        ("a[32] = 1;", "a", "write", (32,), (32,), 32),
        ("(i % 2 ? a : b)[i + n] = 1;", "a", "write", (32,), (32,), 1),
        ("(i % 2 ? b : a)[i + n] = 1;", "b", "write", (4, 0), (4, 8), 1),
        ("b[i] = get(a, i) + get(b, i + n);", "b", "read", (4, 0), (4, 8), 1),
        ("*pick(a, b, i, n) = 1;", "b", "write", (4, 0), (4, 8), 1),
        ("*step(a, i + n) = 1;", "a", "write", (32,), (32,), 1),
        ("b[i] = first({a + n, i});", "a", "read", (32,), (32,), 1),
        ("for (int k = 0; k <= n; k++) a[i] += b[i + k];", "b", "read", (4, 0), (4, 8), 1),
        ("a[i] = table[i + n];", "table", "read", (32,), (32,), 1),
        ("a[i] = weights[i / 4 + n][i % 4];", "weights", "read", (8, 0), (8, 4), 4),
        (
            "tile[i][n + 1] = 1; __syncthreads(); a[i] = tile[n][0];",
            "tile",
            "write",
            (32, 0),
            (32, 2),
            1,
        ),
        ("spare[i + n] = 1; __syncthreads(); a[i] = spare[n];", "spare", "write", (32,), (32,), 1),
        ("float own[32] = {}; own[i] = b[i];\na[i] = own[i + n];", "own", "read", (32,), (32,), 1),
        ("b[i] = get(tile[0], i + 33 * n);", "tile", "read", (32, 0), (32, 2), 1),
    ],
)
def test_each_access_is_checked_against_its_own_array(body, array, access, index, shape, threads):
    before = """
        #define ROWS 32
        __device__ float table[32]; __constant__ float weights[8][4];
        __shared__ float tile[ROWS][1 + 1]; extern __shared__ float spare[];
        struct Span { float* p; int at; };
        __device__ __noinline__ float get(const float* p, int i) { return p[i]; }
        __device__ __noinline__ float* step(float* p, int i) { return p + i; }
        __device__ __noinline__ float first(Span s) { return s.p[s.at]; }
        __device__ __noinline__ float* pick(float* p, float* q, int i, int n) {
            p[0] = 0; return (i % 2 ? q : p) + i + n;
        }"""
    kernel = kernel_of("float* a, float* b, int n", body, before)
    fault = only_fault(run, kernel, 32, zeros(32), zeros((4, 8)), 1, shared_mem=128)
    assert (fault.kind, fault.array, fault.access) == ("out-of-bounds", array, access)
    assert (fault.index, fault.shape, fault.threads) == (index, shape, threads)
    if "[32] = 1" not in body:
        run(kernel, 32, zeros(32), zeros((4, 8)), 0, shared_mem=128)


def test_pointers_that_swap_keep_their_arrays():
    body = """
        #pragma unroll 1
        for (int k = 0; k < turns; k++) { b[i + k] = a[i] + 1; float* c = a; a = b; b = c; }"""
    kernel, short, long = kernel_of("float* a, float* b, int turns", body), zeros(4), zeros(9)
    run(kernel, 1, short, long, 5)
    assert (host(short).tolist(), host(long)[:5].tolist()) == ([0, 2, 0, 2], [1, 0, 1, 0, 1])
    fault = only_fault(run, kernel, 1, short, long, 9)
    assert (fault.array, fault.index) == ("a", (5,))


def test_the_bad_access_never_happens_and_its_thread_stops():
    parent, after = zeros(12, "i4"), zeros(8, "i4")
    kernel = kernel_of("int* a, volatile int* after", "after[i] = 1; a[i] = 1; after[i] = 2;")
    assert only_fault(run, kernel, 8, parent[2:8], after).threads == 2
    assert host(parent).tolist() == [0, 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0]
    assert host(after).tolist() == [2] * 6 + [1] * 2


def test_a_wide_access_is_blamed_at_its_first_bad_element():
    kernel = kernel_of("float4* a", "a[i] = make_float4(1, 2, 3, 4);")
    assert only_fault(run, kernel, 3, zeros(10)).index == (10,)


@pytest.mark.parametrize("start", [0, 1, 2, 4])
def test_alignment(start):
    kernel, data = kernel_of("float4* a", "a[i] = make_float4(1, 2, 3, 4);"), zeros(32)[start:]
    if start % 4 == 0:
        run(kernel, 4, data)
        assert host(data)[:16].tolist() == [1, 2, 3, 4] * 4
    else:
        fault = only_fault(run, kernel, 4, data)
        assert (fault.kind, fault.array, fault.threads) == ("misaligned", "a", 4)


@pytest.mark.parametrize(
    "part", [np.s_[:, :, :5], np.s_[::2, 1:3, ::3], np.s_[::-1, :, 2], np.s_[1:, ::-2, ::-1]]
)
def test_a_strided_view_has_gaps(part):
    kernel = kernel_of("int* a, const long long* at", "a[at[i]] = 1;")
    numbers = np.arange(4 * 5 * 7).reshape(4, 5, 7)
    own, parent = numbers[part].ravel(), zeros(numbers.shape, "i4")
    run(kernel, own.size, parent[part], device(own - own[0]))
    with faults() as found:
        run(kernel, numbers.size, parent[part], device(numbers.ravel() - own[0]))
    span, counts = own.max() - own.min() + 1, {fault.kind: fault.threads for fault in found}
    assert counts == {"argument-mismatch": span - own.size, "out-of-bounds": numbers.size - span}
    assert np.flatnonzero(host(parent)).tolist() == sorted(own)


def test_an_atomic_on_the_word_that_holds_a_byte_is_no_overrun():
    body = "size_t p = (size_t)(a + i); atomicAdd((unsigned*)(p & ~3ull), 1u << 8 * (p & 3));"
    kernel, data = kernel_of("char* a", body), zeros(16, "u1")
    run(kernel, 5, data[1:6])
    assert host(data)[:7].tolist() == [0, 1, 1, 1, 1, 1, 0]
    assert only_fault(run, kernel, 9, data[1:6]).threads == 2


def test_a_viewer_lends_its_name_window_and_constness():
    kernel, data = kernel_of("float* a, int at", "if (at) a[at] = a[0];"), zeros(10)
    window = sv.viewer(data).name("window").subview(2, 3)
    assert only_fault(run, kernel, 1, window, 3).message.startswith("write to 'window' at index 3")
    run(kernel, 1, window.as_const(), 0)
    assert only_fault(run, kernel, 1, window.as_const(), 1).message.endswith("it is read-only")


def test_null_and_empty_arrays():
    kernel = kernel_of("float* a, int n", "if (i < n) a[i] = 1;")
    run(kernel, 4, None, 0)
    assert only_fault(run, kernel, 4, None, 1).kind == "null-pointer"
    assert only_fault(run, kernel, 4, zeros(0), 1).shape == (0,)


@pytest.mark.parametrize(
    ("index", "hint"),
    [("(unsigned)(i - n)", "-1 in an unsigned integer"), ("i - n", "1 before the start")],
)
def test_hints(index, hint):
    with pytest.raises(sv.OutOfBoundsError, match=hint):
        run(kernel_of("char* a, int n", f"a[{index}] = 1;"), 1, zeros(4, "u1"), 1)


def test_an_assertion_and_a_trap_spare_the_context():
    body = 'assert(n != 1 || i < 2); if (n == 2) asm("trap;"); a[i] = 1;'
    kernel, out = kernel_of("float* a, int n", body), zeros(4)
    fault = only_fault(run, kernel, 4, out, 1)
    assert (fault.kind, fault.message) == ("assertion", "assertion failed: n != 1 || i < 2")
    assert (fault.threads, host(out).tolist()) == (2, [1, 1, 0, 0])
    assert only_fault(run, kernel, 4, out, 2).kind == "exception"


def address_of(array):
    return array.data.ptr if hasattr(array, "get") else array.ctypes.data


def test_a_pointer_from_memory_is_checked_against_what_is_known():
    kernel = kernel_of("float** rows, float* known", "rows[i][1] = known[0] + 1;")
    row = zeros(4)
    run(kernel, 1, device([address_of(row)], "u8"), row)
    assert host(row).tolist() == [0, 1, 0, 0]
    fault = only_fault(run, kernel, 2, device([address_of(row), 0], "u8"), row)
    assert fault.message == "write at address 0x4, but no live allocation holds it"


@pytest.mark.parametrize(
    ("before", "body", "note"),
    [
        (
            """__device__ int sum(int* p, int n) {
                return n < 2 ? *p : sum(p, n / 2) * sum(p + 1, n / 3); }""",
            "a[i] = sum(a + 1, a[1]);",
            r"this call of sum\(\), which is recursive",
        ),
        (
            """__device__ int f(int* p) { return *p; } __device__ int g(int* p) { return p[-1]; }
            __device__ int (*table[2])(int*) = {f, g};""",
            "a[i] = table[a[2]](a + 1);",
            "the whole kernel .it uses pointers to functions",
        ),
    ],
)
def test_what_has_no_guard_runs_and_is_listed(before, body, note):
    data = device([0, 1, 0], "i4")
    with pytest.warns(RuntimeWarning, match=note):
        run(kernel_of("int* a", body, before), 1, data)
    assert host(data)[0] == 1


def test_kernels_of_one_source_share_its_variables():
    source = """
        __device__ int cells[2] = {5, 6}; __device__ int* chosen = cells;
        __device__ int assert_count;
        extern "C" __global__ void add() { cells[0] += 1; assert_count += 10; }
        extern "C" __global__ void read(int* out) { *out = *chosen + assert_count; }"""
    out = zeros(1, "i4")
    run(raw_kernel(source, "add"), 1)
    with pytest.warns(RuntimeWarning, match="unknown origin"):
        run(raw_kernel(source, "read"), 1, out)
    assert host(out)[0] == 16


def test_threads_pass_a_barrier_without_one_that_stopped():
    body = """__shared__ float tile[64]; tile[i] = a[i]; __syncthreads();
        out[i] = __shfl_xor_sync(~0u, tile[0], 2) > 1e9 ? 0 : tile[1];"""
    out = zeros(64)
    kernel = kernel_of("float* a, float* out", body)
    assert only_fault(run, kernel, 64, device(np.ones(45), "f4"), out).threads == 19
    assert host(out)[:32].tolist() == [1] * 32


def test_no_thread_waits_long_for_one_that_stopped():
    # The bound only keeps a failure of this test from hanging the GPU.
    body = """
        if (blockIdx.x == 0) { a[n] = 1; __threadfence(); atomicExch(flag, 1); return; }
        long long turns = 0;
        while (!atomicAdd(flag, 0) && (turns += 1 + flag[1]) < 20000000) {}
        a[0] = 2;"""
    kernel, data = kernel_of("float* a, int* flag, int n", body), zeros(2)
    with pytest.raises(sv.OutOfBoundsError, match=r"Abandoned.*: 1 thread"):
        run(kernel, 1, data, zeros(2, "i4"), 2, blocks=2)
    assert host(data).tolist() == [0, 0]
    run(kernel, 1, data, zeros(2, "i4"), 1, blocks=2)
    assert host(data).tolist() == [2, 1]


def test_a_grid_sync_works_and_is_left_after_a_fault():
    body = "a[i] = 1; cooperative_groups::this_grid().sync(); out[i] = a[(i + 32) % 256];"
    options = {"enable_cooperative_groups": True}
    kernel = kernel_of("float* a, float* out", body, "#include <cooperative_groups.h>", **options)
    out = zeros(256)
    run(kernel, 32, zeros(256), out, blocks=8)
    assert host(out).sum() == 256
    if not uses_gpu():  # Nothing bounds this wait but safeview.
        with pytest.raises(sv.OutOfBoundsError, match="Abandoned"):
            run(kernel, 32, zeros(224), out, blocks=8)


@pytest.mark.virtual
def test_a_pointer_from_memory_cannot_overrun_a_host_array():
    kernel = kernel_of("float* a, float* b", "float* volatile both[] = {a, b}; both[1][i] = 1;")
    parent = zeros(64)
    assert only_fault(run, kernel, 32, zeros(1), parent[:20]).threads == 12
    assert parent.sum() == 20


def test_a_line_that_a_template_has_filled_in_is_found():
    kind, operator = "float", "*"
    source = f"""extern "C" __global__ void kernel(const {kind}* x, {kind}* y) {{
        y[0] = 2 {operator} x[7];  // # FAULT
    }}"""
    fault = only_fault(run, raw_kernel(source), 1, zeros((1, 2, 3)), zeros(1))
    assert (fault.file, fault.line, fault.index) == (__file__, marked_line(), (1, 0, 1))


@pytest.mark.parametrize("checks", [None, "init,nan,race"])
def test_a_kernel_whose_barrier_counts_threads_masks_the_access_instead(monkeypatch, checks):
    barrier = 'asm volatile("bar.sync 1, 64;");'
    if not uses_gpu():  # The virtual GPU has no such barrier.
        barrier = "__syncthreads();"
        monkeypatch.setattr(effects, "needs_every_thread", effects.joins_threads)
    body = f"float x = a[i] + 1; {barrier} out[i] = x; a[i] = x;"
    kernel, out = kernel_of("float* a, float* out", body, checks=checks), zeros(64)
    fault = only_fault(run, kernel, 64, device(np.ones(20), "f4"), out)
    assert (fault.access, fault.index, fault.threads) == ("read", (20,), 44)
    assert host(out).tolist() == [2] * 20 + [1] * 44


def test_a_launch_that_fits_plainly_fits_with_checks():
    loads = "".join(f"float x{k} = a[at[i + {k}]];" for k in range(70))
    uses = " + ".join(f"x{k} * x{69 - k} * a[i]" for k in range(70))
    kernel = kernel_of(
        "float* a, int* at, float* out",
        f"{loads} __syncthreads(); out[i] = {uses};",
        options=("-maxrregcount=64",),
    )
    out = zeros(1024)
    run(kernel, 1024, device(np.ones(1024), "f4"), zeros(1100, "i4"), out)
    assert set(host(out)) == {70}


def test_a_switch_and_library_functions_give_the_plain_result():
    cases = "".join(f"case {k}: x = a[{k}] + {k}; break;" for k in range(12))
    body = f"double x = 0; switch (i) {{ {cases} }} out[i] = sin(x * 1e22) + pow(x, 1.5);"
    out = zeros(12, "f8")
    run(kernel_of("double* a, double* out", body), 12, device(np.ones(12)), out)
    x = np.arange(1.0, 13)
    np.testing.assert_allclose(host(out), np.sin(x * 1e22) + x**1.5)

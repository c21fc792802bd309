"""`race` in CUDA C++. Whatever is listed as not checked fails a test that does not ask for it."""

import warnings

import numpy as np
import pytest
from raw import device, faults_of, host, kernel_of, run, zeros
from support import faults, unwritten

import safeview as sv

pytestmark = [pytest.mark.compiled, pytest.mark.filterwarnings("error::RuntimeWarning")]
GROUPS = "#include <cooperative_groups.h>\nnamespace cg = cooperative_groups;"


def kinds(found):
    return {(each.kind, each.array, each.severity) for each in found}


@pytest.mark.parametrize(
    ("declaration", "barrier", "threads", "before"),
    [
        ("__shared__ float s[64]", "__syncthreads()", 64, ""),
        ("extern __shared__ float s[]", "__syncthreads_or(i)", 64, ""),
        ("__shared__ float s[32]", "__syncwarp()", 32, ""),
        (
            "__shared__ float s[64]",
            "wait()",
            64,
            "__device__ __noinline__ void wait() { __syncthreads(); }",
        ),
        (
            "__shared__ float s[8]",
            "cg::tiled_partition<8>(cg::this_thread_block()).sync()",
            8,
            GROUPS,
        ),
    ],
)
def test_a_barrier_orders_shared_memory(declaration, barrier, threads, before):
    body = f"{declaration}; s[i] = i; if (waits) {barrier}; out[i] = s[blockDim.x - 1 - i];"
    kernel, out = kernel_of("float* out, int waits", body, before, checks="race"), zeros(threads)
    run(kernel, threads, out, 1, shared_mem=256)
    assert host(out).tolist() == list(range(threads))[::-1]
    assert kinds(faults_of(kernel, threads, out, 0, shared_mem=256)) == {("race", "s", "error")}


def test_a_warps_barrier_orders_only_the_lanes_that_it_names():
    body = (
        "__shared__ int s[32]; s[i] = i; __syncwarp(i < 16 ? 0xffff : ~0xffff); out[i] = s[i ^ n];"
    )
    kernel = kernel_of("int* out, int n", body, checks="race")
    run(kernel, 32, zeros(32, "i4"), 15)
    assert kinds(faults_of(kernel, 32, zeros(32, "i4"), 16)) == {("race", "s", "error")}


def test_a_read_after_one_barrier_and_a_write_before_the_next():
    body = """__shared__ float s[64]; float sum = 0;
        for (int k = 0; k < 3; k++) {
            s[i] = k + i; __syncthreads();
            sum += s[63 - i];
            if (waits) __syncthreads();
        }
        out[i] = sum;"""
    kernel = kernel_of("float* out, int waits", body, checks="race")
    run(kernel, 64, zeros(64), 1)
    (fault,) = faults_of(kernel, 64, zeros(64), 0)
    (other,) = fault.related
    assert {fault.access, other.access} == {"read", "write"}
    assert abs(fault.line - other.line) == 1
    assert fault.thread[0] + other.thread[0] == 63


def test_a_lost_update_and_its_cure():
    body = "if (is_atomic) atomicAdd(bins + keys[i], 1); else bins[keys[i]] += 1;"
    kernel = kernel_of("int* bins, int* keys, int is_atomic", body, checks="race")
    args = zeros(4, "i4"), device([0, 2, 1, 2], "i4")
    run(kernel, 2, *args, 1, blocks=2)
    (fault,) = faults_of(kernel, 2, *args, 0, blocks=2)
    assert (fault.array, fault.index, fault.lost_update) == ("bins", (2,), True)


def test_writes_of_one_value_only_warn():
    with pytest.warns(RuntimeWarning, match="races with another thread's write of the same value"):
        run(kernel_of("int* found", "*found = 1;", checks="race"), 64, zeros(1, "i4"))


def test_aliased_arguments():
    kernel = kernel_of("float* a, float* out", "out[i] = a[i] + i;", checks="race")
    data = zeros(128)
    run(kernel, 64, data, data)
    run(kernel, 64, data[64:], data[:64])
    (fault,) = faults_of(kernel, 64, data[1:], data)
    assert {fault.array, fault.related[0].array} == {"a", "out"}


def test_accesses_of_other_widths_than_the_arrays_items():
    body = """if (i < 2) ((float4*)a)[i] = make_float4(i, 1, 2, 3);
        else ((char*)a)[first + i - 2] = i;"""
    kernel = kernel_of("float* a, int first", body, checks="race")
    run(kernel, 6, zeros(12), 32)
    assert kinds(faults_of(kernel, 6, zeros(12), 31)) == {("race", "a", "error")}


def test_a_lane_that_the_compiler_added_to_a_load_does_not_race():
    body = """__shared__ float4 s[2]; s[i].x = s[i].y = s[i].w = 1; __syncthreads();
        float4 v = s[1 - i]; s[i].z = v.x + v.y + v.w; __syncthreads(); out[i] = s[1 - i].z;"""
    run(kernel_of("float* out", body, checks="race"), 2, out := zeros(2))
    assert host(out).tolist() == [3, 3]


def test_a_read_that_the_compiler_has_every_thread_make_does_not_race():
    body = """__shared__ float total; if (i == 0) total = 1; __syncthreads(); float v = out[i];
        for (int k = 0; k < n; k++) { v += i == 0 ? total : v; if (i == 0) total = v; }
        out[i] = v;"""
    with pytest.warns(RuntimeWarning, match="moved out of a loop, from 'total', for race"):
        run(kernel_of("float* out, int n", body, checks="race"), 64, zeros(64), 5)


def test_a_shared_flag_that_one_thread_sets_needs_a_barrier():
    body = "__shared__ int flag; if (i == 0) flag = *a; if (flag) out[i] = 1;"
    kernel = kernel_of("const int* a, int* out", body, checks="race")
    found = faults_of(kernel, 64, device([1], "i4"), zeros(64, "i4"))
    assert kinds(found) == {("race", "flag", "error")}


def test_a_device_variable():
    kernel = kernel_of("int* out", "out[i] = count++;", "__device__ int count;", checks="race")
    run(kernel, 1, zeros(2, "i4"))
    assert kinds(faults_of(kernel, 2, zeros(2, "i4"))) == {("race", "count", "error")}


def test_the_largest_block_still_fits():
    body = "__shared__ int s[1024]; s[i] = i; out[i] = s[i ^ 32];"
    found = faults_of(kernel_of("int* out", body, checks="race"), 1024, zeros(1024, "i4"))
    assert kinds(found) == {("race", "s", "error")}


def test_a_grid_sync():
    body = """a[i] = i; if (waits) cg::this_grid().sync(); else __syncthreads();
        out[i] = a[63 - i];"""
    parameters, options = "int* a, int* out, int waits", {"enable_cooperative_groups": True}
    kernel = kernel_of(parameters, body, GROUPS, checks="race", **options)
    run(kernel, 32, zeros(64, "i4"), out := zeros(64, "i4"), 1, blocks=2)
    assert host(out).tolist() == list(range(64))[::-1]
    found = faults_of(kernel, 32, zeros(64, "i4"), out, 0, blocks=2)
    assert kinds(found) == {("race", "a", "error")}


def test_a_warp_that_relies_on_volatile_is_listed():
    body = """__shared__ int s[64]; s[i] = 1; __syncthreads(); volatile int* v = s;
        if (i < 32) for (int step = 32; step; step /= 2) v[i] += v[i + step];
        if (i == 0) *out = s[0];"""
    with pytest.warns(RuntimeWarning, match="cannot check a volatile write to 's'"):
        run(kernel_of("int* out", body, checks="all"), 64, zeros(1, "i4"))


def test_a_pointer_from_memory_is_listed():
    data = zeros(2)
    table = device(
        [data.__array_interface__["data"][0] if type(data) is np.ndarray else data.data.ptr], "u8"
    )
    kernel = kernel_of("float** table, float* kept", "table[0][i] = kept[1];", checks="race")
    with pytest.warns(RuntimeWarning, match="a pointer of unknown origin, for race"):
        run(kernel, 1, table, data)


LOCKED = """if (threadIdx.x == 0) {
        while (atomicCAS(locks + blockIdx.x * is_wrong, 0, 1));
        __threadfence(); out[0] += 1; __threadfence();
        atomicExch(locks + blockIdx.x * is_wrong, 0); }"""
LAST_BLOCK = """__shared__ bool is_last;
    if (threadIdx.x == 0) {
        out[blockIdx.x] = 1; if (!is_wrong) __threadfence(); is_last = atomicInc(&done, 1) == 1; }
    __syncthreads();
    if (is_last && threadIdx.x < 2) out[2 + threadIdx.x] = out[threadIdx.x];"""
RELEASED = """if (i == 0) {
        if (!is_wrong) out[0] = 1;
        asm volatile("st.release.gpu.b32 [%0], 1;" :: "l"(locks) : "memory");
        if (is_wrong) out[0] = 1;
    } else if (i == 32) {
        for (int seen = 0; !seen;)
            asm volatile("ld.acquire.gpu.b32 %0, [%1];" : "=r"(seen) : "l"(locks) : "memory");
        out[1] = out[0]; }"""


@pytest.mark.parametrize("body", [LOCKED, LAST_BLOCK, RELEASED], ids=["lock", "last", "release"])
def test_data_that_is_handed_over(body):
    parameters, before = "int* locks, int* out, int is_wrong", "__device__ unsigned done;"
    kernel = kernel_of(parameters, body, before, checks="race")
    run(kernel, 32, zeros(2, "i4"), zeros(4, "i4"), 0, blocks=2)
    found = faults_of(kernel, 32, zeros(2, "i4"), zeros(4, "i4"), 1, blocks=2)
    assert kinds(found) == {("race", "out", "error")}


def test_cub_is_right_until_its_storage_is_used_again_without_a_barrier():
    body = """using Reduce = cub::BlockReduce<float, 64, cub::BLOCK_REDUCE_RAKING>;
        __shared__ Reduce::TempStorage storage;
        float sum = Reduce(storage).Sum(1.f, 40);
        if (waits) __syncthreads();
        sum += Reduce(storage).Sum(2.f, 40);
        if (i == 0) *out = sum;"""
    before = "#include <cub/block/block_reduce.cuh>"
    kernel = kernel_of("float* out, int waits", body, before, checks="init,nan,race")
    run(kernel, 64, out := zeros(1), 1)
    assert host(out).tolist() == [120]
    assert kinds(faults_of(kernel, 64, out, 0)) == {("race", "storage", "error")}


@pytest.mark.gpu
def test_a_barrier_for_part_of_a_block_lists_the_array():
    body = """__shared__ int s[128]; s[i] = i;
        asm volatile("bar.sync %0, 64;" :: "r"(1 + i / 64) : "memory"); out[i] = s[i ^ 63];"""
    with pytest.warns(RuntimeWarning, match="races on 's', since a barrier for part of a block"):
        run(kernel_of("int* out", body, checks="race"), 128, zeros(128, "i4"))


@pytest.mark.gpu
def test_a_tile_of_several_warps_lists_the_array():
    body = """__shared__ cg::block_tile_memory<128> memory; __shared__ int s[128];
        auto tile = cg::tiled_partition<64>(cg::this_thread_block(memory));
        s[i] = i; if (waits) tile.sync(); out[i] = s[i ^ 63];"""
    kernel = kernel_of("int* out, int waits", body, GROUPS, checks="init,race")
    # Whether its atomics show the order depends on timing, but it must never be a fault.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*cannot check races on 's'")
        run(kernel, 128, out := zeros(128, "i4"), 1)
    assert host(out).tolist() == [each ^ 63 for each in range(128)]
    kernel = kernel_of("int* out, int waits", body, GROUPS, checks="race")
    with pytest.warns(RuntimeWarning, match="races on 's', since the barrier of a tile"):
        run(kernel, 128, out, 0)


def test_threads_that_report_and_leave_keep_no_barrier_waiting():
    body = """__shared__ float s[64]; float x = data[i] + 1; data[0] = i;
        if (i % 3 == 0) return;
        s[i] = x; __syncthreads(); out[i] = s[1];"""
    kernel, out = kernel_of("float* data, float* out", body, checks="init,race"), zeros(64)
    found = faults_of(kernel, 64, unwritten(64, "f4"), out)
    assert {each.kind for each in found} == {"race", "uninitialized-read"}
    assert host(out).tolist() == [float(each % 3 != 0) for each in range(64)]


@pytest.mark.gpu
def test_a_graph_replays_its_checks():
    import cupy

    kernel, out = kernel_of("int* out, int n", "out[i % n] = i;", checks="race"), zeros(64, "i4")
    run(kernel, 64, out, 64)
    with (stream := cupy.cuda.Stream(non_blocking=True)):
        stream.begin_capture()
        kernel((1,), (64,), (out, 32))
        graph = stream.end_capture()
    with faults() as found:
        graph.launch(stream)
        stream.synchronize()
        sv.synchronize()
    assert kinds(found) == {("race", "out", "error")}

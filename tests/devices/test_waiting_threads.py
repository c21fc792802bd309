"""Threads that wait for each other. Each spin is bounded, so that a real GPU can run these too."""

import numpy as np
import pytest
from compiler import cuda, int32

import safeview as sv

pytestmark = pytest.mark.compiled
TURNS = 10_000_000
FULL_MASK = 0xFFFFFFFF


@pytest.fixture(params=["plain", "checked"])
def run(request):
    def launch(kernel, config, *arrays):
        on_device = [cuda.to_device(array) for array in arrays]
        (sv.checked(kernel) if request.param == "checked" else kernel)[config](*on_device)
        sv.synchronize()
        return on_device[-1].copy_to_host()

    return launch


@pytest.mark.not_in_mlir("cuda.threadfence in a plain kernel")
def test_a_lock_that_all_threads_take(run):
    @cuda.jit
    def count(lock, total):
        for _ in range(TURNS):
            if cuda.atomic.cas(lock, 0, 0, 1) == 0:
                cuda.threadfence()
                total[0] += 1
                cuda.threadfence()
                cuda.atomic.exch(lock, 0, 0)
                return

    assert run(count, (8, 64), np.zeros(1, "i4"), np.zeros(1, "i4")).tolist() == [512]


@pytest.mark.parametrize("config", [(1, 96), (96, 1), (12, 8)], ids=str)
def test_threads_that_take_turns_in_reverse(run, config):
    @cuda.jit
    def queue(turn, order):
        own = cuda.gridsize(1) - 1 - cuda.grid(1)
        for _ in range(TURNS):
            if cuda.atomic.add(turn, 0, 0) == own:
                order[own] = cuda.grid(1)
                cuda.atomic.add(turn, 0, 1)
                return

    order = run(queue, config, np.zeros(1, "i4"), np.full(96, -1))
    assert order.tolist() == list(range(95, -1, -1))


def test_a_block_that_waits_at_its_barrier_for_a_later_block(run):
    @cuda.jit
    def relay(flags, out):
        seen = cuda.shared.array(1, int32)
        block = cuda.blockIdx.x
        for _ in range(TURNS):
            if cuda.threadIdx.x == 0:
                seen[0] = cuda.atomic.add(flags, block + 1, 0)
            cuda.syncthreads()
            value = seen[0]
            cuda.syncthreads()
            if value:
                out[cuda.grid(1)] = value
                cuda.atomic.exch(flags, block, value + 1)
                return

    out = run(relay, (20, 40), np.array([0] * 20 + [1], "i4"), np.zeros(800, "i4"))
    assert out.tolist() == np.repeat(range(20, 0, -1), 40).tolist()


@pytest.mark.not_in_mlir("barrier in a helper that is compiled apart")
def test_a_barrier_in_a_function_that_is_not_inlined(run):
    @cuda.jit(device=True, debug=True, opt=False)
    def swap(tile, value):
        tile[cuda.threadIdx.x] = value
        cuda.syncthreads()
        other = tile[63 - cuda.threadIdx.x]
        cuda.syncthreads()
        return other

    @cuda.jit(debug=True, opt=False)
    def kernel(out):
        tile, own = cuda.shared.array(64, int32), cuda.threadIdx.x
        out[own] = 100 * swap(tile, own) + swap(tile, 2 * own)

    assert run(kernel, (1, 64), np.zeros(64, "i4")).tolist() == [102 * n for n in range(63, -1, -1)]


def test_warp_operations_in_branches_and_in_a_warp_that_is_not_full(run):
    @cuda.jit
    def kernel(out):
        thread = cuda.threadIdx.x
        if thread >= 32:
            out[thread] = cuda.ballot_sync(0xFF, thread % 2 == 1)
        elif thread % 2:
            out[thread] = cuda.shfl_sync(0xAAAAAAAA, thread, 5)
        else:
            out[thread] = cuda.shfl_xor_sync(0x55555555, thread, 2)

    expected = [5 if n % 2 else n ^ 2 for n in range(32)] + [0xAA] * 8
    assert run(kernel, (1, 40), np.zeros(40, "i8")).tolist() == expected


def test_a_grid_sync_among_more_blocks_than_there_are_cores(run):
    @cuda.jit
    def rotate(rows):
        grid, column = cuda.cg.this_grid(), cuda.grid(1)
        for row in range(1, rows.shape[0]):
            rows[row, column] = rows[row - 1, (column + 100) % rows.shape[1]]
            grid.sync()

    rows = np.tile(np.arange(6400), (5, 1))
    assert (run(rotate, (100, 64), rows)[-1] == np.roll(rows[0], -400)).all()


def test_a_long_loop_of_atomics_is_no_wait(run):
    @cuda.jit
    def count(total):
        while cuda.atomic.add(total, 0, 1) < TURNS // 10:
            pass

    assert run(count, (1, 1), np.zeros(1, "i4")).tolist() == [TURNS // 10 + 1]


def test_a_kernel_that_waits_for_the_host():
    @cuda.jit
    def wait(flag):
        for _ in range(10 * TURNS):
            if cuda.atomic.add(flag, 0, 0):
                flag[1] = 1
                return

    flag, stream = cuda.mapped_array(2, "i4"), cuda.stream()
    flag[:] = 0
    wait[1, 1, stream](flag)
    (end := cuda.event()).record(stream)
    # A GPU's atomic is not atomic for the host, so it can write its old 0 over the host's 1.
    while not end.query():
        flag[0] = 1
    assert flag[1] == 1

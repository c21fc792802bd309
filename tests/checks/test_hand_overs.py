"""The check `race` in kernels with locks and fences. Each is run correct, and then broken."""

import numpy as np
import pytest
from compiler import cuda, float32, int32
from support import faults, marked_line, only_fault, unwritten, vector

import safeview as sv
from safeview.checks.race import rule

# Anything that is listed as not checked fails a test, unless the test expects it.
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
CORRECT = 0


def racing(kernel, checks="race"):
    return sv.checked(cuda.jit(kernel), checks=checks)


def zeros(shape, dtype="i4"):
    return vector(np.zeros(shape, dtype))


def raced(launch, *args):
    """The arrays on which a launch has races."""
    with faults() as found:
        launch(*args)
    assert {fault.kind for fault in found} == {"race"}
    return {fault.array for fault in found}


@cuda.jit(device=True)
def peek(flags, at):
    return cuda.atomic.add(flags, at, 0)


@cuda.jit(device=True)
def lock(locks, at):
    while cuda.atomic.cas(locks, at, 0, 1) != 0:
        pass
    cuda.threadfence()


@cuda.jit(device=True)
def unlock(locks, at):
    cuda.threadfence()
    cuda.atomic.exch(locks, at, 0)


def test_a_lock_for_each_bucket(launch):
    before, after, unlocked, other_lock = range(1, 5)

    def kernel(locks, counts, outside, mistake):
        i = cuda.grid(1)
        bucket = i % 3
        chosen = (bucket + 1) % 3 if mistake == other_lock and i == 7 else bucket
        if mistake == before:
            outside[0] = i
        if mistake == unlocked and i == 7:
            counts[bucket] += 1
            return
        lock(locks, chosen)
        counts[bucket] += 1
        unlock(locks, chosen)
        if mistake == after:
            outside[0] = i

    kernel, counts = racing(kernel), zeros(3)
    launch(kernel, (3, 6), zeros(3), counts, zeros(1), CORRECT)
    assert counts.to_host().tolist() == [6] * 3
    found = [raced(launch, kernel, (3, 6), zeros(3), counts, zeros(1), m) for m in range(1, 5)]
    assert found == [{"outside"}, {"outside"}, {"counts"}, {"counts"}]


@cuda.jit(device=True)
def with_exchange(locks, total):
    while cuda.atomic.exch(locks, 0, 1):
        pass
    total[0] += 1
    cuda.atomic.exch(locks, 0, 0)


@cuda.jit(device=True)
def inside_its_loop(locks, total):
    is_done = False
    while not is_done:
        if cuda.atomic.compare_and_swap(locks, 0, 1) == 0:
            total[0] += 1
            is_done = True
            assert cuda.atomic.compare_and_swap(locks, 1, 0) == 1


@cuda.jit(device=True)
def with_tickets(locks, total):
    ticket = cuda.atomic.add(locks, 0, 1)
    while cuda.atomic.add(locks, 1, 0) != ticket:
        pass
    total[0] += 1
    cuda.atomic.add(locks, 1, 1)


def test_a_lock_needs_no_fence(launch):
    def kernel(locks, totals):
        with_exchange(locks[0], totals[0])
        inside_its_loop(locks[1], totals[1])
        with_tickets(locks[2], totals[2])

    totals = zeros((3, 1))
    launch(racing(kernel), (3, 4), zeros((3, 2)), totals)
    assert (totals.to_host() == 12).all()


def test_a_lock_that_is_only_tried(launch):
    def kernel(locks, total):
        if cuda.atomic.cas(locks, 0, 0, 1) == 0:
            total[0] += 1
            cuda.atomic.exch(locks, 0, 0)

    total = zeros(1)
    launch(racing(kernel), (3, 4), zeros(1), total)
    assert total.to_host()[0] > 0


def test_a_lock_in_a_for_each(backend):
    locks, total = sv.viewer(backend.zeros(2, "i4")), backend.zeros(1)

    def add(count):
        def step(i):
            while locks.atomic_cas(i % count, 0, 1) != 0:
                pass
            total[0] += 1
            locks.atomic_cas(i % count, 1, 0)

        sv.for_each(20, step, checks="race")

    add(1)
    assert backend.host(total)[0] == 20
    assert only_fault(add, 2).array == "total"


def test_a_lock_that_one_thread_holds_for_its_block(launch):
    def kernel(locks, totals, mistake):
        t = cuda.threadIdx.x
        if t == 0:
            lock(locks, 0)
        if mistake != 1:
            cuda.syncthreads()
        totals[t] += 1
        if mistake != 2:
            cuda.syncthreads()
        if t == 0:
            unlock(locks, 0)

    kernel = racing(kernel)
    launch(kernel, (4, 8), zeros(1), zeros(8), CORRECT)
    assert [raced(launch, kernel, (4, 8), zeros(1), zeros(8), m) for m in (1, 2)] == [
        {"totals"}
    ] * 2


def test_a_lock_in_shared_memory_orders_only_its_block(launch):
    def kernel(totals):
        mutex, count = cuda.shared.array(1, int32), cuda.shared.array(1, int32)
        if cuda.threadIdx.x == 0:
            mutex[0] = count[0] = 0
        cuda.syncthreads()
        lock(mutex, 0)
        count[0] += 1
        totals[cuda.blockIdx.x % len(totals)] = count[0] + 10 * cuda.blockIdx.x
        unlock(mutex, 0)

    kernel, totals = racing(kernel, "all"), zeros(3)
    launch(kernel, (3, 5), totals)
    assert totals.to_host().tolist() == [5, 15, 25]
    assert raced(launch, kernel, (3, 5), zeros(1)) == {"totals"}


def test_a_producer_and_its_consumers(launch):
    no_fence, late_fence, block_fence, no_wait, wrong_flag = range(1, 6)

    def kernel(data, flags, out, mistake):
        block, t = cuda.blockIdx.x, cuda.threadIdx.x
        if block == 0:
            data[t] = t + 1  # WRITE
            if mistake == block_fence:
                cuda.threadfence_block()
            elif mistake != no_fence and mistake != late_fence:
                cuda.threadfence()
            cuda.atomic.exch(flags, t, 1)
            if mistake == late_fence:
                cuda.threadfence()
        else:
            while mistake != no_wait and peek(flags, 0 if mistake == wrong_flag else t) == 0:
                pass
            out[block, t] = data[t]  # READ

    kernel, out = racing(kernel), zeros((3, 4))
    launch(kernel, (3, 4), zeros(4), zeros(4), out, CORRECT)
    assert out.to_host()[2].tolist() == [1, 2, 3, 4]
    for mistake in range(1, 6):
        fault = only_fault(launch, kernel, (3, 4), zeros(4), zeros(4), out, mistake)
        assert {fault.line, fault.related[-1].line} == {marked_line("WRITE"), marked_line("READ")}
        assert fault.message.endswith("and no lock or fence orders them")


def test_a_hand_over_through_a_third_thread(launch):
    def kernel(data, flags, source):
        block = cuda.blockIdx.x
        while block and peek(flags, block - 1) == 0:
            pass
        data[block] = 1 + (data[source] if block == 3 else 0)
        if block == 0:
            cuda.threadfence()
        cuda.atomic.exch(flags, block, 1)

    kernel = racing(kernel)
    launch(kernel, (4, 1), zeros(4), zeros(4), 0)
    assert raced(launch, kernel, (4, 1), zeros(4), zeros(4), 1) == {"data"}


def test_the_last_block_adds_up(launch):
    fence_first, no_fence, no_barrier = 1, 2, 3

    def kernel(values, partial, done, total, variant):
        is_last, t = cuda.shared.array(1, int32), cuda.threadIdx.x
        partial[cuda.grid(1)] = values[cuda.grid(1)]
        if variant == fence_first:
            cuda.threadfence()
        if variant != no_barrier:
            cuda.syncthreads()
        if t == 0:
            if variant != fence_first and variant != no_fence:
                cuda.threadfence()
            is_last[0] = cuda.atomic.add(done, 0, 1) == cuda.gridDim.x - 1
        cuda.syncthreads()
        if is_last[0]:
            added = float32(0)
            for block in range(cuda.gridDim.x):
                added += partial[8 * block + t]
            cuda.atomic.add(total, 0, added)
            if t == 0:
                done[0] = 0

    def args(variant):
        partial = unwritten(48, "f4")
        return kernel, (6, 8), vector(np.ones(48, "f4")), partial, done, total, variant

    kernel, done, total = racing(kernel, "all"), zeros(1), zeros(1, "f4")
    launch(*args(CORRECT))
    launch(*args(fence_first))
    assert total.to_host()[0] == 96
    assert raced(launch, *args(no_barrier)) == {"partial"}
    with pytest.warns(RuntimeWarning, match="races on 'done'"):
        assert raced(launch, *args(no_fence)) == {"partial"}


def test_a_scan_that_looks_back(launch):
    def kernel(values, sums, prefixes, status, fences):
        block = cuda.blockIdx.x
        sums[block] = values[block]
        cuda.threadfence()
        cuda.atomic.exch(status, block, 1)
        before = 0
        for earlier in range(block - 1, -1, -1):
            seen = 0
            while seen == 0:
                seen = peek(status, earlier)
            before += prefixes[earlier] if seen == 2 else sums[earlier]
            if seen == 2:
                break
        prefixes[block] = before + values[block]
        if fences:
            cuda.threadfence()
        cuda.atomic.exch(status, block, 2)

    kernel, values, prefixes = racing(kernel), vector(range(40), "i4"), zeros(40)
    launch(kernel, (40, 1), values, zeros(40), prefixes, zeros(40), True)
    assert (prefixes.to_host() == np.cumsum(range(40))).all()
    assert raced(launch, kernel, (40, 1), values, zeros(40), prefixes, zeros(40), False) == {
        "prefixes"
    }


@cuda.jit(device=True)
def wait_for_grid(state):
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        generation = peek(state, 1)
        cuda.threadfence()
        if cuda.atomic.add(state, 0, 1) == cuda.gridDim.x - 1:
            state[0] = 0
            cuda.threadfence()
            cuda.atomic.add(state, 1, 1)
        while peek(state, 1) == generation:
            pass
    cuda.syncthreads()


@pytest.mark.compiled
def test_a_grid_barrier_made_by_hand(launch):
    def kernel(data, state, waits_twice):
        i, n = cuda.grid(1), len(data)
        for _ in range(5):
            around = data[(i + 33) % n] + data[(i + 34) % n]
            if waits_twice:
                wait_for_grid(state)
            data[i] = around
            wait_for_grid(state)

    kernel, data = racing(kernel), vector(np.ones(128, "i4"))
    launch(kernel, (4, 32), data, zeros(2), True)
    assert (data.to_host() == 32).all()
    assert raced(launch, kernel, (4, 32), data, zeros(2), False) == {"data"}


@pytest.mark.compiled
def test_a_queue_that_one_lane_serves_for_its_warp(launch):
    def kernel(items, ready, taken, out, joins):
        lane = cuda.laneid
        if cuda.blockIdx.x % 2 == 0:
            slot = cuda.blockIdx.x + cuda.threadIdx.x // 32
            items[slot, lane] = lane
            if joins:
                cuda.syncwarp()
            if lane == 0:
                unlock(ready, slot)
        else:
            slot = cuda.atomic.add(taken, 0, 1) if lane == 0 else int32(0)
            while lane == 0 and peek(ready, slot):
                pass
            slot = cuda.shfl_sync(0xFFFFFFFF, slot, 0)
            out[slot, lane] = items[slot, lane]

    def args(joins):
        return kernel, (4, 64), zeros((4, 32)), vector([1] * 4, "i4"), zeros(1), out, joins

    kernel, out = racing(kernel), zeros((4, 32))
    launch(*args(True))
    assert (out.to_host() == np.arange(32)).all()
    assert raced(launch, *args(False)) == {"items"}


def test_claiming_work_is_no_lock(launch):
    def kernel(taken, where, out):
        item = cuda.atomic.add(taken, 0, 1)
        while item < len(where):
            out[where[item]] += 1
            cuda.syncthreads()  # The threads take turns.
            item = cuda.atomic.add(taken, 0, 1)

    kernel = racing(kernel)
    launch(kernel, (1, 4), zeros(1), vector(range(8)), zeros(8))
    assert raced(launch, kernel, (1, 4), zeros(1), vector([0] * 8), zeros(8)) == {"out"}


def test_insertion_into_a_hash_table(launch):
    def kernel(given, keys, values):
        i = cuda.grid(1)
        slot = given[i] % len(keys)
        while True:
            found = cuda.atomic.cas(keys, slot, 0, given[i])
            if found == 0 or found == given[i]:
                break
            slot = (slot + 1) % len(keys)
        values[slot] = i

    kernel, keys = racing(kernel), [1, 17, 33, 2, 18, 3, 49, 4]
    launch(kernel, (2, 4), vector(keys, "i4"), zeros(16), zeros(16))
    assert raced(launch, kernel, (2, 4), vector([*keys[:7], 17], "i4"), zeros(16), zeros(16)) == {
        "values"
    }


def test_a_flag_that_is_written_plainly_is_listed_and_its_data_is_checked(launch):
    def kernel(data, flag, out, fences):
        if cuda.blockIdx.x == 0:
            data[0] = 7
            if fences:
                cuda.threadfence()
            flag[0] = 1
        else:
            while flag[0] == 0:
                cuda.threadfence()
            out[cuda.blockIdx.x] = data[0]

    kernel, out = racing(kernel), zeros(3)
    with pytest.warns(RuntimeWarning, match="races on 'flag', which threads write plainly"):
        launch(kernel, (3, 1), zeros(1), zeros(1, "f8"), out, True)
        assert out.to_host().tolist() == [0, 7, 7]
        assert raced(launch, kernel, (3, 1), zeros(1), zeros(1, "f8"), out, False) == {"data"}


@pytest.mark.compiled
def test_too_many_hand_overs_list_the_array(launch, monkeypatch):
    def kernel(locks, total):
        lock(locks, 0)
        total[0] += 1
        unlock(locks, 0)

    monkeypatch.setattr(rule, "MOST_TIME_BITS", 3)
    launch(racing(kernel), (2, 3), zeros(1), zeros(1))
    with pytest.warns(RuntimeWarning, match="races on 'total', since data is handed"):
        launch(racing(kernel), (2, 30), zeros(1), zeros(1))


@pytest.mark.compiled
@pytest.mark.parametrize("blocks", [3, pytest.param(60, marks=pytest.mark.gpu)])
def test_many_threads_at_once(launch, blocks):
    """Two locks at a time, and a tree that the second thread to reach each node climbs further."""

    def kernel(locks, accounts, visits, sums):
        i, leaves = cuda.grid(1), len(visits)
        first, second = i % 97, 97 + i % 101
        lock(locks, first)
        lock(locks, second)
        accounts[first] -= 1
        accounts[second] += 1
        unlock(locks, second)
        cuda.atomic.exch(locks, first, 0)
        node = leaves + i
        sums[node] = 1
        while node > 1:
            node //= 2
            cuda.threadfence()
            if cuda.atomic.add(visits, node, 1) == 0:
                break
            cuda.threadfence()
            sums[node] = sums[2 * node] + sums[2 * node + 1]

    kernel, count = racing(kernel), blocks * 1024
    for _ in range(5):
        accounts, sums = zeros(198), zeros(2 * count)
        launch(kernel, (blocks, 1024), zeros(198), accounts, zeros(count), sums)
        assert (accounts.to_host()[97:].sum(), sums.to_host()[1]) == (count, count)

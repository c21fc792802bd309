"""The check `init`."""

import numpy as np
import pytest
from compiler import cuda, float32, int32, types
from support import faults, marked_line, only_fault, places, run_program, unwritten, vector

import safeview as sv
from safeview.checks.init import rule as init

DTYPES = ["f4", "f8", "c8", "c16", "i1", "u1", "i2", "i4", "u4", "i8", "?"]


def copy(source, target):
    sv.for_each(len(source), lambda i: target.store(i, source[i]), checks="init")


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_buffer_grown_without_a_fill(dtype):
    buffer, out = sv.DeviceBuffer(np.ones(8, dtype)), vector(np.ones(16, dtype))
    buffer.resize(16)  # GROWN
    fault = only_fault(copy, buffer, out)
    assert (fault.kind, fault.access, fault.array) == ("uninitialized-read", "read", "source")
    assert (fault.index, fault.shape, fault.iteration, fault.threads) == ((8,), (16,), (8,), None)
    assert [(each.file, each.line) for each in places(fault)] == [(__file__, marked_line("GROWN"))]
    assert out.to_host().tolist() == [1] * 8 + [0] * 8
    copy(out, buffer)
    copy(buffer, out)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "i4", "i8", "?"])
def test_one_element_that_a_launch_left_out(dtype):
    buffer, out = unwritten(9, dtype), vector(np.zeros(9, dtype))
    sv.for_each(8, lambda i: buffer.store(i + (i >= 5), True))
    buffer.reserve(100)
    assert only_fault(copy, buffer, out).index == (5,)


@pytest.mark.parametrize("dtype", ["f4", "i4", "u1"])
def test_it_follows_views_and_copies(dtype):
    buffer, out = sv.DeviceBuffer(8, dtype), vector(np.zeros(8, dtype))
    buffer.resize(16)  # GROWN
    for source in (buffer, sv.DeviceVector(buffer), sv.DeviceVector(buffer.to_host())):
        fault = only_fault(copy, sv.viewer(source).subview(4, 8).name("part"), out)
        assert (fault.array, fault.index) == ("part", (4,))
        assert fault.related[0].line == marked_line("GROWN")


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4"])
def test_a_checked_write_of_the_poison_itself_is_a_write(dtype):
    buffer, out = unwritten(16, dtype), vector(np.zeros(16, dtype))
    pattern = buffer.to_host()
    copy_of_pattern = sv.DeviceVector(pattern.astype("i8"))
    copy(copy_of_pattern, buffer)
    copy(buffer, out)
    assert (out.to_host() == pattern).all()
    # It excuses nothing once another line has filled that memory, though an older array takes part.
    older = unwritten(16, dtype)
    copy(copy_of_pattern, buffer)
    buffer.clear()
    buffer.resize(16)  # AGAIN
    # Not always at index 0: for 1 address in 250, that has the hash of one of the noted writes.
    fault = only_fault(copy, buffer, older)
    assert (fault.kind, fault.related[0].line) == ("uninitialized-read", marked_line("AGAIN"))


def test_a_lone_integer_like_the_poison_of_another_array_is_no_fault():
    data = vector([init.poison(1), 0, 0, init.poison(init.SCRATCH)], "i4")
    out = vector(np.zeros(4, "i4"))
    copy(data, out)
    assert (out.to_host() == data.to_host()).all()


def test_an_atomic_reads_but_an_exchange_does_not():
    counts = unwritten(4, "i4")
    fault = only_fault(sv.for_each, 64, lambda i: counts.atomic_add(2, 1), checks="init")
    assert (fault.access, fault.index) == ("atomic", (2,))
    sv.for_each(4, lambda i: cuda.atomic.exch(counts, i, 0), checks="init")
    sv.for_each(64, lambda i: counts.atomic_add(2, 1), checks="init")
    assert counts.to_host().tolist() == [0, 0, 64, 0]


def test_in_a_loop_that_has_a_fast_copy():
    values, out = sv.DeviceBuffer(np.ones(5, "f4")), vector([0], "f4")
    values.resize(6)

    def total(i):
        found = float32(0)
        for k in range(values.shape[0]):
            found += values[k]  # FAULT
        out[i] = found

    fault = only_fault(sv.for_each, 1, total, checks="init")
    assert (fault.line, fault.index, out.to_host()[0]) == (marked_line(), (5,), 5)


def test_an_unwritten_index_is_one_fault():
    where, table = unwritten(4, "i8"), vector([1, 2])
    fault = only_fault(sv.for_each, 4, lambda i: table[where[i]], checks="all")
    assert (fault.kind, fault.array) == ("uninitialized-read", "where")


@pytest.mark.parametrize("dtype", ["float32", "int64", "int32", "uint8", "boolean"])
def test_a_local_array(backend, dtype):
    element, out = getattr(types, dtype), backend.zeros(2)

    def pick(i):
        scratch = cuda.local.array(16, element)  # DECLARED
        scratch[:8] = 1
        out[i] = scratch[i * 12]  # FAULT

    fault = only_fault(sv.for_each, 2, pick, checks="init")
    assert (fault.array, fault.index, fault.line) == ("scratch", (12,), marked_line())
    assert [(p.note, p.line) for p in places(fault)] == [("declared at", marked_line("DECLARED"))]
    assert backend.host(out).tolist() == [1, 0]


@pytest.mark.parametrize("dtype", ["float64", "int32", "uint8"])
def test_shared_memory_is_new_in_each_block(launch, dtype):
    element = getattr(types, dtype)

    @cuda.jit(device=True)
    def last(values):
        return values[len(values) - 1]  # FAULT

    @cuda.jit
    def kernel(out, filling_blocks):
        tile = cuda.shared.array(40, element)  # DECLARED
        if cuda.blockIdx.x < filling_blocks:
            for at in range(cuda.threadIdx.x, 40, cuda.blockDim.x):
                tile[at] = 1
        cuda.syncthreads()
        out[cuda.blockIdx.x, cuda.threadIdx.x] = last(tile)

    out, checked = vector(np.zeros((3, 3))), sv.checked(kernel, checks="init")
    fault = only_fault(launch, checked, (3, 3), out, 2)
    assert (fault.line, fault.index, fault.block) == (marked_line(), (39,), (2, 0, 0))
    assert [each.note for each in places(fault)] == ["called from", "declared at"]
    assert fault.related[1].line == marked_line("DECLARED")
    launch(checked, (3, 3), out, 3)
    assert (out.to_host() == 1).all()


@pytest.mark.parametrize("size", [4, 40_000])
def test_shared_memory_that_nothing_ever_writes(launch, size):
    @cuda.jit
    def kernel(out):
        fixed, dynamic = cuda.shared.array(3, int32), cuda.shared.array(0, float32)
        out[0] = fixed[2]
        out[1] = dynamic[size // 4 - 1]

    with faults() as found:
        launch(sv.checked(kernel, checks="init"), (1, 1, 0, size), vector([1.0, 1.0]))
    assert sorted((each.array, each.index) for each in found) == [
        ("dynamic", (size // 4 - 1,)),
        ("fixed", (2,)),
    ]


def test_loops_unpacking_and_methods_read_whole_arrays(launch):
    @cuda.jit
    def kernel(row, out):
        total = 0.0
        for item in row:  # LOOP
            total += item
        x, y, z = row  # UNPACK
        out[0] = total + x + y + z

    row = sv.DeviceBuffer(np.ones(2))
    row.resize(3)
    with faults() as found:
        launch(sv.checked(kernel, checks="init"), (1, 1), row, vector([0.0]))
    assert [(each.line, each.array, each.index) for each in found] == [
        (marked_line(mark), "row", (2,)) for mark in ("LOOP", "UNPACK")
    ]


@pytest.mark.not_in_mlir("`is` for arrays")
def test_neither_the_output_of_a_ufunc_nor_an_operand_of_is_is_read(launch):
    @cuda.jit
    def kernel(source, target):
        if target is not source:
            np.sin(source, target)

    checked, target = sv.checked(kernel, checks="init"), unwritten(3, "f8")
    launch(checked, (1, 1), vector(np.zeros(3)), target)
    assert only_fault(launch, checked, (1, 1), unwritten(3, "f8"), target).array == "source"


def test_a_loop_that_may_end_early_is_listed_and_not_guessed():
    values, out = sv.DeviceBuffer(np.ones(1)), vector([0.0])
    values.resize(4)

    def first(i):
        for item in values:
            out[i] = item
            break

    def until_one(i):
        for item in values:
            if item == 1:
                break
            out[i] = item

    for function in (first, until_one):
        with pytest.warns(RuntimeWarning, match="what an iterator reads from 'values', for init"):
            sv.for_each(1, function, checks="init")


def test_device_array_gives_its_line_and_unseen_writes_count(tmp_path):
    source = """
        @cuda.jit
        def double(values):
            values[cuda.grid(1)] *= 2

        written = cuda.device_array(3, "int32")
        written.copy_to_device(np.arange(3, dtype="int32"))
        double[1, 3](written)
        fresh = cuda.device_array_like(written)
        double[1, 3](fresh)
        """
    result = run_program(tmp_path, source, "--checks", "init")
    (fault,) = result.report["faults"]
    lines = (tmp_path / "program.py").read_text().splitlines()
    assert lines[fault["launch_line"] - 1] == "double[1, 3](fresh)"
    assert "allocated at program.py:" in result.stderr
    assert "    fresh = cuda.device_array_like(written)\n" in result.stderr


def test_an_array_from_before_the_first_request_is_listed(tmp_path):
    source = """
        import safeview as sv

        early, ours = cuda.device_array(3), sv.DeviceVector(3)
        so_far, checked = sv.enable(), sv.checked(fill, checks="init")
        for array in (ours, cuda.to_device(np.zeros(3))):
            checked[1, 3](array)
        print(so_far.findings().unchecked)
        checked[1, 3](early)
        """
    result = run_program(tmp_path, source)
    assert result.stdout == "{}\n"
    (item,) = result.report["unchecked"]
    assert "'out', or in any array that was allocated before" in item["note"]


@pytest.mark.gpu
def test_cupy_and_cublas_write_what_they_write():
    import cupy

    out = vector(np.zeros(16, "f4"))
    copy(out, out)
    with cupy.cuda.Stream(non_blocking=True):
        product = cupy.empty((2, 4, 4), "f4")  # ALLOCATED
        cupy.matmul(cupy.ones((4, 4), "f4"), cupy.ones((4, 4), "f4"), out=product[0])
        copy(product[0].ravel(), out)
        fault = only_fault(copy, product.copy()[1].ravel(), out)
    assert fault.related[0].line == marked_line("ALLOCATED")
    odd = cupy.empty(11, "u1")
    assert only_fault(copy, odd, out).index == (0,)
    odd[...] = 3
    copy(odd, out)


@pytest.mark.compiled
def test_memory_of_an_earlier_array_is_not_listed_once_that_is_gone(tmp_path):
    source = """
        import safeview as sv
        early = cuda.device_array(1000)
        checked = sv.checked(fill, checks="init")
        interface = early.__cuda_array_interface__
        # The memory stays, as in a pool that hands it to the next array.
        with cuda.defer_cleanup():
            del early
            checked[1, 1](cuda.from_cuda_array_interface(interface))
        """
    assert run_program(tmp_path, source).report["unchecked"] == []

"""A checked launch is ordered as the plain one is, and `for_each` joins its arrays' library."""

import numpy as np
import pytest
from compiler import IS_MLIR, PACKAGE, cuda
from support import run_program, run_script

import safeview as sv
from safeview import thrust

pytestmark = pytest.mark.compiled
# A spin of this many turns takes about two seconds. It must end even if nothing releases it.
TURNS = 10_000_000


@cuda.jit
def consumer(flag, seen, turns):
    for _ in range(turns):
        if cuda.atomic.add(flag, 0, 0):
            seen[0] = 1
            return


@cuda.jit
def producer(flag):
    cuda.atomic.add(flag, 0, 1)


@cuda.jit
def touch(array):
    array[0] += 1


def overlaps(wrap, seen_for=None, between=None):
    """Whether a kernel on one stream sees the flag that a later one sets on another."""
    first, second = cuda.stream(), cuda.stream()
    for turns in (1, TURNS):  # The first round compiles and loads.
        flag, seen = (cuda.to_device(np.zeros(1, "i4"), stream=first) for _ in range(2))
        seen = seen_for() if seen_for else seen
        cuda.synchronize()
        with cuda.defer_cleanup():  # Freeing an earlier test's memory would wait for the GPU.
            sv.checked(consumer)[1, 1, first](wrap(flag), wrap(seen), turns)
            if between:
                between(second)
            sv.checked(producer)[1, 1, second](wrap(flag))
        cuda.synchronize()
    return bool(seen[0])


@pytest.mark.parametrize("wrap", [lambda array: array, sv.viewer], ids=["arrays", "viewers"])
def test_the_stream_that_a_numba_array_remembers_is_not_waited_for(wrap):
    assert overlaps(wrap)


@pytest.mark.not_in_mlir("copies on the launch's stream")
def test_a_copy_back_waits_for_no_other_stream():
    host = np.zeros(1)
    assert overlaps(lambda array: array, between=lambda on: sv.checked(touch)[1, 1, on](host))
    assert host[0] == 2


def test_a_copy_back_to_pinned_memory_waits_only_if_the_compilers_does():
    def pinned():
        seen = cuda.pinned_array(1, "i4")
        seen[0] = 0
        return seen

    assert overlaps(lambda array: array, pinned) != IS_MLIR


def test_a_warning_waits_for_no_other_stream(tmp_path):
    source = f"""
        import time

        @cuda.jit
        def consumer(flag, turns):
            for _ in range(turns):
                if cuda.atomic.add(flag, 0, 0):
                    flag[1] = 1
                    return

        first, second = cuda.stream(), cuda.stream()
        for turns in (1, {TURNS}):
            flag, out = cuda.to_device(np.zeros(2, "i4")), cuda.to_device(np.zeros(2, "i4"))
            time.sleep(1.1)  # Warnings are read once a second.
            consumer[1, 1, first](flag, turns)
            shift[1, 1, second](out)
            second.synchronize()
            fill[1, 1, second](flag)
            cuda.synchronize()
        print(flag.copy_to_host())
        """
    result = run_program(tmp_path, source)
    assert (result.returncode, result.stdout) == (0, "[1 1]\n"), result.stderr
    assert [fault["severity"] for fault in result.report["faults"]] == ["warning"]


@pytest.mark.gpu
def test_an_array_that_remembers_a_destroyed_stream(tmp_path):
    source = f"""
        import cupy
        from {PACKAGE} import cuda

        @cuda.jit
        def add(array):
            array[cuda.grid(1)] += 1

        stream = cupy.cuda.runtime.streamCreate()
        array = cuda.to_device(np.zeros(2, "i4"), stream=cuda.external_stream(stream))
        cuda.synchronize()
        cupy.cuda.runtime.streamDestroy(stream)
        sv.checked(add)[1, 2](array)
        add[1, 2](sv.viewer(array))
        sv.for_each(2, lambda i: array.atomic_add(i, 1))
        print(sv.DeviceVector(array).to_host())
        """
    result = run_script(tmp_path, source)
    assert (result.returncode, result.stdout) == (0, "[3 3]\n"), result.stderr


def slowly_add(array, turns, policy=sv.par_nosync):
    def body(i):
        for _ in range(turns):
            array.atomic_add(0, 1)

    sv.for_each(1, body, policy)


class Interface:
    """An array of a library that has no DLPack."""

    def __init__(self, array, **more):
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | more


@pytest.mark.parametrize("library", ["cupy", "interface"])
@pytest.mark.gpu
def test_a_kernel_follows_the_stream_of_another_library(library):
    import cupy

    theirs, ours = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))

    @cuda.jit
    def copy(array):
        array[1] = array[0]

    for turns in (1, 500_000):
        with theirs:
            array = cupy.zeros(2, "i4")
            slowly_add(array, turns)
            passed = array if library == "cupy" else Interface(array)
            sv.checked(copy)[1, 1, cuda.external_stream(ours.ptr)](passed)
        sv.synchronize()
        assert array.get().tolist() == [turns, turns]


@pytest.mark.gpu
def test_an_interface_with_a_mask_is_refused():
    array = sv.DeviceVector(2)
    with pytest.raises(TypeError, match=r"cannot pass 'array' to 'touch'.* has a mask"):
        sv.checked(touch)[1, 1](Interface(array, mask=Interface(sv.DeviceVector(2, bool))))


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.gpu
def test_for_each_on_tensors_runs_on_torchs_stream(torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        for turns in (1, 500_000):
            tensor = torch.zeros(1, dtype=torch.int32, device="cuda")
            slowly_add(tensor, turns)
            assert tensor.clone().item() == turns


@pytest.mark.gpu
def test_an_algorithm_on_tensors_runs_on_torchs_stream(torch):
    def slow(turns):
        value = 0
        for _ in range(turns):
            value = (value * 5 + 1) % 1_000_003
        return 1 + value * (value < 0)

    with torch.cuda.stream(torch.cuda.Stream()):
        for turns in (2, 2_000_000):
            tensor = torch.full((1,), turns, device="cuda")
            thrust.transform(tensor, tensor, slow, policy=sv.par_nosync)
            assert tensor.clone().item() == 1


@pytest.mark.gpu
def test_cupy_still_follows_a_for_each_that_has_tensors_too(torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        for turns in (1, 500_000):
            counts, out = torch.full((1,), turns, device="cuda"), sv.DeviceVector(1, "i4")

            def count(i, counts=counts, out=out):
                for _ in range(counts[0]):
                    out.atomic_add(0, 1)

            sv.for_each(1, count, sv.par_nosync)
            assert out.get()[0] == turns


@pytest.mark.parametrize("policy", [sv.par, sv.par_nosync], ids=repr)
@pytest.mark.gpu
def test_torch_captures_a_for_each_in_its_graph(torch, policy):
    tensor, graph = torch.zeros(1, dtype=torch.int32, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        slowly_add(tensor, 1, policy)
    assert tensor.item() == 0
    for _ in range(3):
        graph.replay()
    assert tensor.item() == 3


@pytest.mark.gpu
def test_a_crash_cuts_the_run_short(tmp_path):
    source = """
        import cupy
        out = cupy.zeros(4)
        fill[1, 4](out)
        text = 'extern "C" __global__ void crash(float* p) { *p = 1; }'
        # CuPy's own call goes past the checks.
        crash = cupy.RawKernel(text, "crash").kernel
        cupy.cuda.Function.__call__(crash, (1,), (1,), (np.uint64(8),))
        try:
            cuda.synchronize()
        except Exception:
            pass
        """
    result = run_program(tmp_path, source)
    assert "crashed its CUDA context" in result.report["cut_short"], result.stderr
    assert "no faults" not in result.stderr
    assert any("aborted launch" in item["note"] for item in result.report["unchecked"])

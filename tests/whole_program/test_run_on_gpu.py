"""`safeview run` on programs that do what only a GPU can."""

import pytest
from compiler import IS_MLIR
from support import fields, run_program, run_python, write_program

pytestmark = pytest.mark.compiled
OVERLOAD = (
    "import numba_cuda_mlir.extending as e; "
    "overload = lambda f: e.overload(f, typing_registry=e.typing_registry)"
    if IS_MLIR
    else "from numba.cuda.extending import overload"
)


@pytest.mark.gpu
def test_graph_capture_and_replay(tmp_path):
    source = """
        import cupy
        from cupy.cuda import runtime

        @cuda.jit
        def bump(where, out):
            while cuda.atomic.cas(out, 0, 0, 0) != 0:
                break
            out[where[0]] += 1

        where, out = cupy.ones(1, int), cupy.zeros(4, int)
        stream = cupy.cuda.Stream(non_blocking=True)
        args = [cuda.as_cuda_array(array) for array in (where, out)]
        for array in args:
            array.stream = 0
        launch = bump[1, 1, cuda.external_stream(stream.ptr)]
        stream.begin_capture(runtime.streamCaptureModeGlobal)
        launch(*args)
        graph = stream.end_capture()
        for index in (1, 2, 9, 3, 9, 1):
            where[0] = index
            cuda.synchronize()
            graph.launch(stream)
            try:
                stream.synchronize()
            except IndexError as error:
                print(error.faults[0].index)
        print(out.get())
        """
    result = run_program(tmp_path, source)
    assert result.stdout == "(9,)\n(9,)\n[0 2 1 1]\n", result.stderr
    assert fields(result, "kernel", "threads") == [("bump", 2)]


@pytest.mark.not_in_mlir("get_asm_str")
@pytest.mark.gpu
def test_ptx_that_is_launched_through_cupy_is_checked(tmp_path):
    source = """
        import cupy
        out = cupy.zeros(4)
        (definition,) = fill.specialize(out).overloads.values()
        module = cupy.cuda.function.Module()
        module.load(definition._codelibrary.get_asm_str().encode())
        packed = (0, 0, out.size, out.itemsize, out, *out.shape, *out.strides)
        module.get_function(definition.entry_name)((1,), (3,), packed)
        print(out.get())
        """
    result = run_program(tmp_path, source)
    assert (result.returncode, result.stdout) == (0, "[1. 1. 1. 0.]\n"), result.stderr
    assert (result.report["unchecked"], result.report["checked"]["launches"]) == ([], 1)


@pytest.mark.gpu
def test_the_disk_cache_is_never_shared(tmp_path):
    source = """
        @cuda.jit(cache=True)
        def cached(out):
            out[cuda.grid(1)] = 1

        padded = cuda.to_device(np.zeros(4))
        cached[1, 3](padded[:2])
        print(padded.copy_to_host())
        """
    for _ in range(2):
        assert run_program(tmp_path, source, "--keep-going").stdout == "[1. 1. 0. 0.]\n"
        assert run_python(write_program(tmp_path, source), cwd=tmp_path).stdout == "[1. 1. 1. 0.]\n"
    assert list(tmp_path.glob("__pycache__/*.nbi"))


@pytest.mark.gpu
def test_what_cannot_be_checked_runs_and_is_listed(tmp_path):
    source = f"""
        import cupy, torch
        {OVERLOAD}

        def first(a): ...

        @overload(first)
        def _(a):
            return lambda a: a[0]

        @cuda.jit
        def partly(a):
            a[1] = first(a) + 1

        class Unwrap:
            def prepare_args(self, ty, val, **kwargs):
                return ty, val

        @cuda.jit(extensions=[Unwrap()])
        def extended(a):
            a[2] = 5

        out = torch.zeros(3, device="cuda")
        partly[1, 1](out)
        extended[1, 1](out)
        fill[1, 1](cupy.asarray(out))
        print(out.tolist(), len(fill.overloads))
        """
    result = run_program(tmp_path, source)
    assert (result.returncode, result.stdout) == (0, "[1.0, 1.0, 5.0] 1\n"), result.stderr
    assert [item["kernel"] for item in result.report["unchecked"]] == ["partly", "extended"]
    assert result.report["checked"]["launches"] == 2


@pytest.mark.not_in_mlir("vectorize, and no atomic with a float index")
def test_the_rest_of_what_plain_numba_does(tmp_path):
    source = """
        from numba import vectorize

        @vectorize(["f8(f8, f8)"], target="cuda")
        def add(a, b):
            return a + b

        print(add(1.0, cuda.to_device(np.arange(3.0))).copy_to_host())

        @cuda.jit
        def tally(grid):
            cuda.atomic.add(grid, (0, cuda.threadIdx.x + STEP), 1)

        grid, STEP = np.zeros((1, 2)), 0.5
        tally[1, 2](grid)
        STEP = 1.5
        tally.recompile()
        tally[1, 2](grid)
        print(grid)
        try:
            tally[1, 2048](grid)
        except Exception as error:
            print(type(error).__name__)
        """
    result = run_program(tmp_path, source, "--keep-going")
    assert result.stdout == "[1. 2. 3.]\n[[1. 2.]]\nCUDAError\n", result.stderr
    assert (fields(result, "index"), result.report["unchecked"]) == ([([0, 2],)], [])


def test_numbas_own_error_for_a_kernel_that_does_not_compile(tmp_path):
    result = run_program(tmp_path, "cuda.jit(lambda a: a.nothing)[1, 1](np.zeros(1))")
    assert "TypingError" in result.stderr
    assert (result.returncode, result.report["unchecked"]) == (1, [])


@pytest.mark.gpu
def test_the_program_still_chooses_its_devices(tmp_path):
    source = "os.environ['CUDA_VISIBLE_DEVICES'] = ''\nprint(cuda.is_available())"
    assert run_program(tmp_path, source).stdout == "False\n"


@pytest.mark.gpu
def test_pytorch_works_as_before_with_its_waits_hooked(tmp_path):
    pytest.importorskip("torch")
    source = """
        import torch

        class Seeing(torch.Tensor):
            @classmethod
            def __torch_function__(cls, function, types, args=(), kwargs=None):
                print(function is torch.Tensor.to, end=" ")
                return super().__torch_function__(function, types, args, kwargs)

        @torch.compile(backend="aot_eager", fullgraph=True)
        def step(x):
            return torch.Tensor.to(x.to(torch.float64).copy_(x + 1), torch.int32).cpu()

        ones = torch.ones(2, device="cuda")
        ones.as_subclass(Seeing).to("cpu")
        print(step(ones).tolist(), torch.nn.LazyLinear(3).to("cuda")(ones).shape[0])
        """
    result = run_program(tmp_path, source)
    assert (result.returncode, result.stdout) == (0, "True [2, 2] 3\n"), result.stderr
    assert result.report["unchecked"] == []


@pytest.mark.not_in_mlir("link at a kernel's first launch")
def test_a_kernel_is_linked_once(tmp_path):
    source = """
        from numba.cuda.codegen import CUDACodeLibrary as Library
        link = Library._link_all
        Library._link_all = lambda *args, **keywords: print("link") or link(*args, **keywords)
        for _ in range(2):
            fill[1, 1](np.zeros(1))
        """
    assert run_program(tmp_path, source).stdout == "link\n"

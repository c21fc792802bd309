"""Unedited programs under `safeview run`. Without a GPU, `stand_ins/` lets the libraries run."""

import json
import textwrap
from pathlib import Path

import numpy as np
import pytest
from compiler import IS_MLIR
from support import cupy_environment, fields, run_python, safeview_run

pytestmark = pytest.mark.compiled
pytest.importorskip("cupy")
HEAD = "import sys\nimport cupy as cp\nimport numpy as np\n"


def run(folder, source, settings=""):
    """Also gives the numbers of the lines that end in FAULT, as `marked`."""
    text = HEAD + textwrap.dedent(source)
    (folder / "program.py").write_text(text, encoding="utf-8")
    (folder / "pyproject.toml").write_text(f"[tool.safeview]\nkeep-going = true\n{settings}")
    result = safeview_run(folder, "program.py", **cupy_environment(folder))
    assert "Traceback" not in result.stderr, result.stderr
    result.marked = [n for n, line in enumerate(text.split("\n"), 1) if line.endswith("FAULT")]
    result.notes = [item["note"] for item in result.report["unchecked"]]
    return result


def test_each_kind_of_cupy_kernel(tmp_path):
    source = '''
        from cupyx import jit
        x = cp.asarray(np.arange(8, dtype="f4"))
        module = cp.RawModule(code=r"""
            template <class T, int N> __global__ void fill(T* out, T value) {
                out[threadIdx.x + N] = value;  // FAULT
            }""", name_expressions=["fill<float, 1>", "fill<int, 0>"])
        module.get_function("fill<float, 1>")((1,), (8,), (x, np.float32(1)))
        module.get_function("fill<float, 1>")((1,), (1,), (x, 1))  # FAULT

        WIDTH = 2
        cp.RawKernel(f"""extern "C" __global__ void formatted(float* cells) {{
            int at = threadIdx.x;
            cells[at * {WIDTH}] = 0;  // FAULT
            }}""", "formatted")((1,), (5,), (x,))

        shift = cp.ElementwiseKernel(
            "raw T table", "T y",
            "y = table[i + 1]",  # FAULT
            "shift")
        shift(x, x.copy())

        total = cp.ReductionKernel(
            "int64 at, raw T table", "T y",
            "table[at]",  # FAULT
            "a + b", "y = a", "0", "total")
        total(cp.asarray([0, 9]), x)

        @jit.rawkernel(device=True)
        def load(values, at):
            return values[at + 2]  # FAULT

        @jit.rawkernel()
        def jitted(data):
            bins = jit.shared_memory(cp.float32, 4)
            bins[jit.threadIdx.x % 5] = load(data, jit.threadIdx.x)  # FAULT
            jit.syncthreads()
            data[0] = bins[jit.threadIdx.x % 4]
        jitted[1, 7](x)
        cp.cuda.Device().synchronize()
        '''
    result = run(tmp_path, source)
    assert sorted(fields(result, "line", "kernel", "array")) == [
        (line, *names)
        for line, names in zip(
            result.marked,
            [
                *(("fill", "out"), ("fill", "value"), ("formatted", "cells"), ("shift", "table")),
                *(("total", "table"), ("jitted", "data"), ("jitted", "bins")),
            ],
            strict=True,
        )
    ]
    assert {fault["file"] for fault in result.report["faults"]} == {str(tmp_path / "program.py")}
    assert (result.returncode, result.notes) == (1, [])


OPERATIONS = """
    import cupy.fft._callback  # Cython code that is loaded late must find CuPy's classes unchanged.
    x = cp.arange(600).reshape(20, 30)
    print(int((x * x - x + x).sum()), int(cp.cumsum(x[:, ::2]).max()), int(x.take(x[0, :3]).min()))
    """


@pytest.mark.parametrize("is_named", [False, True])
def test_cupys_own_kernels_are_left_alone_unless_named(tmp_path, is_named):
    result = run(tmp_path, OPERATIONS, 'include-modules = ["*", "cupy"]' * is_named)
    x = np.arange(600).reshape(20, 30)
    assert result.stdout == f"{(x * x).sum()} {x[:, ::2].sum()} 0\n"
    assert (result.returncode, result.notes) == (0, [])
    assert min(result.report["checked"]["kernels"], 5) == 5 * is_named


def test_a_programs_kernel_with_a_name_like_cupys_is_checked(tmp_path):
    source = """
        x, rank = cp.asarray(np.arange(8, dtype="f4")), 1
        names = ["cupy_peek", f"cupy_{rank}d", "cupy_pad_" + "edge", "cupy" + "x_scipy_filter"]
        for name in names:
            cp.ElementwiseKernel("raw T table", "T y", "y = table[i + 1]", name)(x, x.copy())
        print(x[cp.asarray([2, 1])])
        """
    result = run(tmp_path, source)
    found = [kernel for (kernel,) in fields(result, "kernel")]
    assert found == ["cupy_peek", "cupy_1d", "cupy_pad_edge", "cupyx_scipy_filter"]
    assert (result.stdout, result.report["checked"]["kernels"]) == ("[2. 1.]\n", 4)


def test_a_modules_variables_attributes_and_cache_stay_the_programs(tmp_path):
    source = '''
        module = cp.RawModule(code=r"""
            __device__ int count = 5; __constant__ int steps[2];
            extern "C" __global__ void add() { atomicAdd(&count, steps[threadIdx.x]); }
            extern "C" __global__ void read(int* out) { *out = count; }""")
        steps = cp.ndarray(2, "i4", module.get_global("steps"))
        count = cp.ndarray(1, "i4", module.get_global("count"))
        steps.set(np.array([10, 20], "i4"))
        module.get_function("add")((1,), (2,), ())
        out = cp.zeros(1, "i4")
        module.get_function("read")((1,), (1,), (out,))
        print(out.get(), count.get(), module.get_function("read").attributes["local_size_bytes"])
        '''
    result = run(tmp_path, source)
    assert (result.stdout, result.report["checked"]["kernels"]) == ("[35] [35] 0\n", 2)
    cached = [path.read_bytes() for path in (tmp_path / "CUPY_cache").iterdir()]
    assert cached and not any(b"safeview_" in data for data in cached)


def test_a_kernel_is_compiled_once_however_it_is_fetched(tmp_path):
    source = """
        import safeview as sv
        from safeview.launch import builds
        text = 'extern "C" __global__ void count(int* out) { *out += 1; }'
        out = cp.zeros(9, "i4")
        for size in range(1, 9):
            cp.RawModule(code=text).get_function("count")((1,), (1,), (out[:size],))
            sv.checked(cp.RawKernel(text + " ", "count"))((1,), (1,), (out[:size],))
        cp.RawKernel(text, "count")((1,), (1,), (out))
        print(out.get()[0], len(builds._families))
        """
    assert run(tmp_path, source).stdout == "17 2\n"


def test_safeview_off_leaves_the_plain_kernel(tmp_path):
    source = """
        import safeview as sv
        out = sv.DeviceVector(2, "int32")
        text = 'extern "C" __global__ void past(int* out, int at) { out[at] = 1; }'
        sv.checked(cp.RawKernel(text, "past"))((1,), (1,), (out.viewer().subview(0, 1), 0))
        sv.checked(cp.RawKernel(text, "past"))((1,), (1,), (out.viewer().subview(0, 1), 1))
        print(out.to_host().tolist())
        """
    result = run_python("-c", HEAD + textwrap.dedent(source), SAFEVIEW="off")
    assert result.stdout == "[1, 1]\n", result.stderr


def test_text_in_a_file_or_in_none(tmp_path):
    folder = tmp_path / "noyaux très courts"
    folder.mkdir()
    text = '// é\r\nextern "C" __global__ void filed(float* a) {\r\n  a[9] = 1;\r\n}\r\n'
    (folder / "kernels.cu").write_bytes(text.encode())
    source = f"""
        x = cp.zeros(2, "f4")
        text = open({str(folder / "kernels.cu")!r}, encoding="utf-8").read()
        cp.RawKernel(text, "filed")((1,), (1,), (x,))
        pieces = ['extern "C"', "__global__ void made(float* a)", "{{ a[7]", "= 1; }}"]
        cp.RawKernel(" ".join(pieces), "made")((1,), (1,), (x,))
        x.get()
        """
    result = run(tmp_path, source)
    filed, made = fields(result, "file", "line")
    assert (filed, made[0][:15]) == ((str(folder / "kernels.cu"), 3), "<source of made")
    assert "void made(float* a) { a[7] = 1; }" in result.stderr


def test_a_pointer_from_memory_is_checked_against_cupys_allocations(tmp_path):
    source = '''
        kernel = cp.RawKernel(r"""extern "C" __global__ void poke(float** rows, int at) {
            rows[0][at] = 1;  // FAULT
        }""", "poke")
        row = cp.zeros(5, "f4")
        for at in (4, 5):
            kernel((1,), (1,), (cp.asarray([row.data.ptr]), at))
        print(row.get())
        foreign = cp.cuda.Memory(64)
        kernel((1,), (1,), (cp.asarray([foreign.ptr]), 0))
        row.get()
        '''
    result = run(tmp_path, source)
    assert fields(result, "kind", "line", "threads") == [("out-of-bounds", *result.marked, 1)]
    assert result.stdout == "[0. 0. 0. 0. 1.]\n"
    (note,) = result.notes
    assert note.endswith("outside the allocations that are known")


def test_settings_leave_out_a_kernel_or_a_mismatch(tmp_path):
    source = """
        text = 'extern "C" __global__ void %s(int* a, float x) { *a = 1 + (x > 9); }'
        out = cp.zeros(2, "i4")
        for at, name in enumerate(["skipped", "excused"]):
            cp.RawKernel(text % name, name)((1,), (1,), (out[at:], 2.5))
        print(out.get())
        """
    settings = 'exclude-kernels = ["skipped"]\nsuppress = [{kind = "argument-mismatch"}]'
    result = run(tmp_path, source, settings)
    assert (result.stdout, result.returncode, result.report["suppressed"]) == ("[1 1]\n", 0, 1)
    assert result.notes == ["the whole kernel (the settings exclude it)"]


@pytest.mark.skipif(IS_MLIR, reason="it takes the PTX as numba-cuda gives it")
def test_numbas_ptx_launched_through_cupy(tmp_path):
    source = """
        from numba import cuda

        @cuda.jit(lineinfo=True)
        def scale(factor, field):
            field[1, cuda.grid(1)] *= factor  # FAULT

        x = cp.asarray(np.ones((2, 3)))
        kernel = next(iter(scale.specialize(2.0, x).overloads.values()))
        module = cp.cuda.function.Module()
        module.load(kernel._codelibrary.get_asm_str().encode())
        fields = [2.0, 0, 0, x.size, x.itemsize, x, *x.shape, *x.strides]
        module.get_function(kernel.entry_name)((1,), (4,), fields)
        print(x.get()[1])
        """
    result = run(tmp_path, source)
    assert fields(result, "kernel", "array", "line") == [("scale", "field", *result.marked)]
    assert (result.stdout, result.notes) == ("[2. 2. 2.]\n", [])


@pytest.mark.gpu
def test_nvcc_files_streams_graphs_and_a_grid_sync(tmp_path):
    source = '''
        import subprocess
        TEXT = r"""extern "C" __global__ void poke(float* a, int at) {
            a[at] = 1;  // FAULT
        }"""
        x = cp.zeros(4, "f4")
        open("poke.cu", "w").write(TEXT.replace("a[at]", "*(a + at)"))
        for kind in ("ptx", "cubin"):
            subprocess.run(["nvcc", "-arch=native", "-lineinfo", f"-{kind}", "poke.cu"], check=True)
        cp.RawKernel(TEXT, "poke", backend="nvcc")((1,), (1,), (x, 4))
        cp.RawModule(path="poke.ptx").get_function("poke")((1,), (1,), (x, 5))
        cp.RawModule(path="poke.cubin").get_function("poke")((1,), (1,), (x, 0))
        kernel = cp.RawKernel(TEXT, "poke")
        with cp.cuda.Stream(non_blocking=True) as stream:
            kernel((1,), (1,), (x[:3], 1))
            stream.begin_capture()
            kernel((1,), (1,), (x[:3], 3))
            stream.end_capture().launch()
            stream.synchronize()
        cp.RawKernel(r"""#include <cooperative_groups.h>
            extern "C" __global__ void meet(float* a) {
                a[blockIdx.x] += 1;
                cooperative_groups::this_grid().sync();
                a[blockIdx.x] += 1;
            }""", "meet", enable_cooperative_groups=True)((4,), (1,), (x,))
        print(x.get())
        '''
    result = run(tmp_path, source)
    assert fields(result, "index") == [([4],), ([5],), ([3],)]
    assert [Path(file).name for (file,) in fields(result, "file")][:2] == ["program.py", "poke.cu"]
    assert result.stdout == "[3. 3. 2. 2.]\n"
    assert result.notes == ["the whole kernel (it was loaded as machine code, without PTX)"]


TRITON = """
    import triton
    import triton.language as tl

    class Tensor:
        def __init__(self, array):
            self.array, self.dtype = array, array.dtype
            self.__cuda_array_interface__ = array.__cuda_array_interface__
        def data_ptr(self):
            return self.array.data.ptr

    @triton.jit
    def fetch(pointer, at):
        return tl.load(pointer + at)  # FAULT

    @triton.autotune([triton.Config({"BLOCK": 128}), triton.Config({"BLOCK": 1024})], key=["n"])
    @triton.jit
    def add(x, y, out, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + at, fetch(x, at) + tl.load(y + at, mask=at < n), mask=at < n)  # FAULT

    x, y, out = (cp.asarray(np.arange(1000, dtype="f4")) for _ in range(3))
    grid = lambda meta: (triton.cdiv(1000, meta["BLOCK"]),)
    """


def test_triton_with_autotuning(tmp_path):
    pytest.importorskip("triton")
    source = """
    add[grid](Tensor(x[:990]), Tensor(y), Tensor(out), 1000)
    print(out.get()[[1, 987, 999]])

    @triton.jit(debug=True)
    def positive(x):
        tl.device_assert(tl.load(x + tl.arange(0, 128)) > 0, "not positive")
    positive[(1,)](Tensor(x))
    x.get()
    """
    result = run(tmp_path, TRITON + source)
    (fault, assertion), (line, call) = result.report["faults"], result.marked
    assert (fault["array"], fault["kernel"], fault["function"]) == ("x", "add", "fetch")
    assert (fault["index"], fault["line"], fault["related"][0]["line"]) == ([990], line, call)
    assert (assertion["message"], assertion["threads"]) == ("assertion failed: not positive", 1)
    assert (result.stdout, result.notes) == ("[   2. 1974.  999.]\n", [])
    cached = (tmp_path / "TRITON_cache").glob("*/add.*")
    assert not any(b"safeview_" in path.read_bytes() for path in cached)


def test_checked_triton_kernels_take_viewers_and_leave_others_plain(tmp_path):
    pytest.importorskip("triton")
    source = """
    import safeview as sv
    with sv.KernelLabel("sum"):
        sv.checked(add.fn)[(1,)](sv.viewer(x).name("left").subview(0, 100), y, out, 128, BLOCK=128)
    add.fn[(1,)](Tensor(x[:100]), Tensor(y), Tensor(out), 128, BLOCK=128)
    try:
        sv.synchronize()
    except sv.OutOfBoundsError as error:
        found = [(f.array, f.label, f.threads) for f in error.faults]
        print(json.dumps([*found, int(out.get()[127])]))
    """
    (tmp_path / "program.py").write_text(HEAD + "import json\n" + textwrap.dedent(TRITON + source))
    result = run_python("program.py", cwd=tmp_path, **cupy_environment(tmp_path))
    assert json.loads(result.stdout or "null") == [["left", "sum", 28], 254], result.stderr


@pytest.mark.gpu
@pytest.mark.parametrize("is_named", [False, True])
def test_the_kernels_of_torch_compile(tmp_path, is_named):
    pytest.importorskip("torch")
    source = """
        import os
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.abspath("inductor")
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
        import torch
        x = torch.ones(37, 50, device="cuda")
        print(torch.compile(lambda x: (x[:, ::2] + 1).sum(1))(x).unique().tolist())
        """
    result = run(tmp_path, source, 'include-modules = ["*", "torch"]' * is_named)
    assert (result.stdout, result.returncode, result.notes) == ("[50.0]\n", 0, [])
    assert result.report["checked"]["kernels"] == is_named


@pytest.mark.gpu
def test_tritons_pipelined_product_on_tensors(tmp_path):
    pytest.importorskip("torch")
    source = """
        import torch, triton, triton.language as tl

        @triton.jit
        def product(a, b, c, K, N: tl.constexpr):
            n, k = tl.arange(0, N), tl.arange(0, 64)
            total = tl.zeros((N, N), tl.float32)
            for start in range(0, K, 64):
                left = tl.load(a + n[:, None] * K + start + k[None, :])  # FAULT
                total = tl.dot(left, tl.load(b + (start + k[:, None]) * N + n[None, :]), total)
            tl.store(c + n[:, None] * N + n[None, :], total)

        a, b = (torch.ones(s, device="cuda").bfloat16() for s in [(128, 512), (512, 128)])
        c = torch.empty(128, 128, device="cuda")
        for rows in (128, 127):
            product[(1,)](a[:rows], b, c, 512, 128)
            print(c[:127].unique().tolist())
        product[(1,)](a.cpu(), b, c, 512, 128)  # FAULT
        """
    result = run(tmp_path, source)
    assert fields(result, "kind", "array", "index", "line") == [
        ("out-of-bounds", "a", [127, 0], result.marked[0]),
        ("argument-mismatch", "a", None, result.marked[1]),
    ]
    assert (result.stdout, result.notes) == ("[512.0]\n[512.0]\n", [])

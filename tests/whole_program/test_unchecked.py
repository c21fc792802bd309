"""Whatever a run does not check, it lists."""

import numba
import numpy as np
import pytest
from numba.extending import overload, overload_method
from support import marked_line, run_program, run_python, write_program

import safeview as sv

TABLE = np.arange(8.0)


def listed(result):
    return [(item["note"], item["kernel"]) for item in result.report["unchecked"]]


def overloaded(implementation):
    def stub(i): ...

    overload(stub)(lambda i: implementation)
    return stub


def made_at_typing():
    def stub(i): ...

    @overload(stub)
    def _(i):
        squares = np.arange(8.0) ** 2
        return lambda i: squares[i]

    return stub


@numba.njit
def inner(i):
    return TABLE[i]


HELPERS = {
    "vectorize": lambda: numba.vectorize(lambda i: TABLE[i]),
    "cfunc": lambda: numba.cfunc("f8(i8)")(lambda i: TABLE[i]),
    "overload": lambda: overloaded(lambda i: TABLE[i]),
    "through_njit": lambda: overloaded(lambda i: inner(i)),
    "through_overload": lambda: overloaded((lambda f: lambda i: f(i))(made_at_typing())),
    "made_at_typing": made_at_typing,
}


@pytest.mark.parametrize("make", HELPERS.values(), ids=HELPERS)
def test_a_helper_that_reaches_an_array_by_itself(make):
    helper, out = make(), np.zeros(2)
    with pytest.warns(RuntimeWarning, match=r"cannot check what .*\(\) does with '") as caught:
        sv.for_each(2, lambda i: out.store(i, helper(i)))  # FAULT
    assert ([each.lineno for each in caught], out.tolist()) == ([marked_line()], [0, 1])


def test_a_method_that_reaches_an_array_by_itself():
    overload_method(numba.types.Integer, "looked_up")(lambda i: lambda i: TABLE[i])
    out = np.zeros(2)
    with pytest.warns(RuntimeWarning, match=r"what looked_up\(\) does with 'TABLE'"):
        sv.for_each(2, lambda i: out.store(i, i.looked_up()))


@pytest.mark.parametrize("make", [numba.vectorize, overloaded])
def test_a_helper_of_numbers_alone_is_not_listed(make, recwarn):
    steps, out = (1, 3), np.zeros(2)
    helper = make(lambda i: i + steps[1])
    sv.for_each(2, lambda i: out.store(i, helper(i)))
    assert (recwarn.list, out.tolist()) == ([], [3, 4])


def test_such_a_helper_on_the_simulator(tmp_path):
    source = """
        import numba
        TABLE = np.arange(8.0)

        @numba.vectorize
        def look(i):
            return TABLE[i]

        @numba.njit
        def wrapped(i):
            return look(i)

        @cuda.jit
        def kernel(out):
            out[0] = wrapped(2)

        kernel[1, 1](np.zeros(1))
        """
    result = run_program(tmp_path, source, SAFEVIEW_BACKEND="simulator")
    assert listed(result) == [("what look() does with 'TABLE'", "kernel")]
    assert "1 item not checked" in result.stderr


def library(folder, name, source=""):
    (folder / name).mkdir()
    (folder / name / "__init__.py").write_text(source)


@pytest.mark.parametrize("package", ["warp", "pycuda", "triton"])
def test_a_package_whose_launches_cannot_be_seen(tmp_path, package):
    library(tmp_path, package)
    (tmp_path / "other.py").write_text(f"import {package}")
    result = run_python("-m", "safeview", "run", "--fail-on-unchecked", "other.py", cwd=tmp_path)
    assert result.returncode == 1
    assert f"not checked: any kernels of {package}" in result.stderr.lower()


@pytest.mark.parametrize("asks", ["option", "setting", "nothing"])
def test_fail_on_unchecked(tmp_path, asks):
    setting = "fail-on-unchecked = true" * (asks == "setting")
    (tmp_path / "pyproject.toml").write_text(f"[tool.safeview]\n{setting}")
    options = ["--fail-on-unchecked"] * (asks == "option")
    assert run_program(tmp_path, "fill[1, 1](np.zeros(1))", *options).returncode == 0
    library(tmp_path, "warp")
    assert run_program(tmp_path, "import warp", *options).returncode == (asks != "nothing")


def test_fail_on_unchecked_under_pytest_and_enable(tmp_path):
    library(tmp_path, "warp")
    name = write_program(tmp_path, "def test_it(): import warp", "test_it.py")
    command = ("-m", "pytest", "-p", "safeview.pytest_plugin", "--safeview-fail-on-unchecked", name)
    result = run_python(*command, cwd=tmp_path)
    assert (result.returncode, "1 passed" in result.stdout) == (1, True)
    source = "import safeview; safeview.enable(fail_on_unchecked=True); import warp"
    result = run_python("-c", source, cwd=tmp_path)
    assert (result.returncode, "any kernels of Warp" in result.stderr) == (1, True)


@pytest.mark.gpu
def test_only_the_programs_kernels_of_cupy_count(tmp_path):
    source = """
        import pickle, cupy, cupyx.jit, cupyx.scipy.ndimage

        CODE = 'extern "C" __global__ void one(float* out) { out[0] += 1; }'
        out = cupy.zeros(4, "f4")
        cupy.RawKernel(CODE.replace("one", "idle"), "idle")
        pickle.loads(pickle.dumps(cupy.RawKernel(CODE, "one")))((1,), (1,), (out,))
        function = cupy.RawModule(code=CODE).get_function("one")
        function((1,), (1,), (out,))
        cupy.ElementwiseKernel("T x", "T y", "y = 2 * x", "twice")(out, out)
        total = cupy.ReductionKernel("T x", "T y", "x", "a + b", "y = a", "0", "total")

        @cupyx.jit.rawkernel()
        def jitted(out):
            out[1] = 3

        jitted[1, 1](out)
        cupyx.scipy.ndimage.uniform_filter(cupy.sort(out + 1), 2)
        table = cupy.ones((2048, 2), int)
        (table > 0).ravel().nonzero(), table.cumsum(0), table.T @ table, table.ravel().partition(3)
        table[table > 0], table.var(0), cupy.convolve(out, out), cupy.random.default_rng().random(2)
        print(total(out), isinstance(function, cupy.RawKernel))
        """
    result = run_program(tmp_path, source)
    assert (result.returncode, result.stdout) == (0, "7.0 True\n"), result.stderr
    assert (listed(result), result.report["checked"]["launches"]) == ([], 5)


@pytest.mark.gpu
def test_kernels_of_cupy_that_are_older_than_the_run():
    source = """import cupy, safeview
old = cupy.RawKernel('extern "C" __global__ void old() {}', "old")
old.compile()
safeview.enable()"""
    assert "CuPy kernels that were compiled before" in run_python("-c", source).stderr


@pytest.mark.gpu
def test_the_kernels_of_triton_and_cuda_core(tmp_path):
    pytest.importorskip("triton")
    source = """
        import torch, triton, triton.language as tl
        from cuda import core

        @triton.jit
        def idle(out):
            pass

        @triton.autotune([triton.Config({}, num_warps=n) for n in (1, 2)], key=[])
        @triton.jit
        def ones(out):
            tl.store(out + tl.arange(0, 2), 1)

        out = torch.zeros(2, device="cuda")
        ones[(1,)](out)
        (device := core.Device()).set_current()
        options = core.ProgramOptions(arch=f"sm_{device.arch}")
        program = core.Program('extern "C" __global__ void empty() {}', "c++", options)
        config = core.LaunchConfig(grid=1, block=1)
        core.launch(device.default_stream, config, program.compile("cubin").get_kernel("empty"))
        print(out.tolist())
        """
    result = run_program(tmp_path, source)
    assert (result.returncode, result.stdout) == (0, "[1.0, 1.0]\n"), result.stderr
    assert listed(result) == [("a kernel of cuda.core", "launch")]
    assert result.report["checked"]["kernels"] == 1


def test_a_program_that_turns_the_checks_off(tmp_path):
    result = run_program(tmp_path, "os.environ['SAFEVIEW'] = 'off'; fill[1, 1](np.zeros(1))")
    assert listed(result) == [("the whole kernel (its process has SAFEVIEW=off)", "fill")]
    assert result.report["checked"] == {"launches": 0, "kernels": 0, "sites": 0, "proved": 0}


def test_a_module_that_only_shares_a_librarys_name(tmp_path):
    (tmp_path / "warp.py").write_text("SIZE = 32")
    assert listed(run_program(tmp_path, "import warp")) == []

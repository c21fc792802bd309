"""The benchmark's kernels are correct, so checking must not change what they do."""

import os
import sys

import pytest
import workloads
from compiler import cuda
from support import compile_kernel, ptx_of, run_python
from workload_types import ARGUMENTS

import safeview as sv


@pytest.mark.parametrize("name", workloads.WORKLOADS)
def test_they_compile_to_ptx_that_can_stop_a_thread(name):
    build = compile_kernel(cuda.jit(getattr(workloads, name)), *ARGUMENTS[name])
    assert "exit;" in ptx_of(build)
    # Its `while` loops branch on what they read next to a barrier, as a spin could.
    assert build.kernel.waits == (name == "bitonic")


@pytest.mark.parametrize("name", workloads.MAIN)
def test_they_compile_with_all_checks(name):
    kernel = sv.checked(cuda.jit(getattr(workloads, name)), checks="all")
    build = compile_kernel(kernel, *ARGUMENTS[name])
    assert build.kernel.cubin()
    assert build.table.unchecked == []
    assert build.table.sharing.written == (
        {len(ARGUMENTS[name]) - 1} if name != "histogram" else set()
    )


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:.*allocated before the check init")
@pytest.mark.parametrize("name", workloads.WORKLOADS)
def test_the_benchmark_finds_equal_outputs_and_no_fault(name):
    from kernel_times import compare

    workload = workloads.WORKLOADS[name](1 / 64)
    assert len(compare(workload, ("unchecked", "checked", "all"), samples=1)) == 3


def test_the_benchmarks_refuse_a_process_that_is_already_checked():
    source = "import safeview; safeview.enable(); import modes"
    result = run_python("-c", source, PYTHONPATH=os.pathsep.join(sys.path))
    assert "nothing in it can run unchecked" in result.stderr

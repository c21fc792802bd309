"""Comments and settings that suppress faults, and what a run says about them."""

import numpy as np
import pytest
from compiler import cuda
from support import cupy_environment, fields, only_fault, run_program, safeview_run, vector

import safeview as sv

PROGRAM = """
    @cuda.jit
    def kernel(out, picks):
        i = cuda.grid(1)
        out[i] = picks[i - 1]  # safeview: ignore[negative-index] the ring wraps
        out[i] += 0  # safeview: ignore[out-of-bounds, race]
        out[i] += 0  # safeview: ignore[out-of-bound]
        out[i + 3] += 0  # safeview: ignore[negative-index]

    out = np.zeros(4)
    kernel[1, 2](out, np.arange(4.0))
    print(out[0])
"""
SETTINGS = """
[[tool.safeview.suppress]]
kernel = "kernel"
kind = "out-of-bounds"
reason = "ticket 7"

[[tool.safeview.suppress]]
kernel = "gone_*"
reason = "legacy"
"""


@pytest.mark.parametrize("negative", ["warn", "error"])
def test_what_is_suppressed_is_listed_and_what_is_unused_is_named(tmp_path, negative):
    (tmp_path / "pyproject.toml").write_text(SETTINGS)
    result = run_program(tmp_path, PROGRAM, "--negative", negative)
    assert (result.returncode, result.stdout, result.report["suppressed"]) == (0, "3.0\n", 2)
    listed = {
        (each["kind"], each["reason"], each["is_comment"]): [f["index"] for f in each["faults"]]
        for each in result.report["suppressions"]
    }
    assert listed == {
        ("out-of-bounds", "ticket 7", False): [[4]],
        (None, "legacy", False): [],
        ("negative-index", "the ring wraps", True): [[-1]],
        ("out-of-bounds", None, True): [],
        ("out-of-bound", None, True): [],
        ("negative-index", None, True): [],
    }
    unused = [line.partition(": ")[2] for line in result.stderr.split("\n") if "unused" in line]
    assert unused == [
        "kernel = 'gone_*' (legacy)",
        "ignore[out-of-bounds] at program.py:18",
        "ignore[out-of-bound] at program.py:19, which names no kind of fault",
        "ignore[negative-index] at program.py:20",
    ]


def test_a_comment_for_another_kind_hides_nothing(tmp_path):
    result = run_program(tmp_path, PROGRAM)
    assert (result.returncode, fields(result, "kind", "line")) == (1, [("out-of-bounds", 20)])


def test_a_reason_alone_is_no_suppression(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[[tool.safeview.suppress]]\nreason = "all"')
    with pytest.raises(AssertionError, match="would hide every fault"):
        run_program(tmp_path, "")


def test_outside_a_run_an_ignored_negative_index_wraps(backend):
    a, out = backend.array([1, 2, 3]), backend.zeros(3)

    def previous(array, i):
        return array[i - 1]  # safeview: ignore[negative-index]

    def kernel(i):
        out[i] = previous(a, i)

    for source in (a, sv.viewer(a).name("ring"), a):
        a = source
        sv.for_each(3, kernel)
        assert backend.host(out).tolist() == [3, 1, 2]
    assert only_fault(sv.for_each, 1, lambda i: a[i - 1]).kind == "negative-index"


def test_outside_a_run_a_stopped_thread_is_still_mentioned(launch):
    @cuda.jit
    def kernel(a):
        a[cuda.grid(1)] = 1  # safeview: ignore[out-of-bounds]

    with pytest.warns(RuntimeWarning, match="results are incomplete: an ignored out-of-bounds"):
        launch(sv.checked(kernel), (1, 3), vector(np.zeros(2)))


def test_a_comment_on_either_side_of_a_race(launch):
    @cuda.jit
    def kernel(a, out):
        out[cuda.grid(1)] = a[0]  # safeview: ignore[race]
        if cuda.grid(1) == 1:
            a[0] = 5

    launch(sv.checked(kernel, checks="race"), (1, 3), a := vector([0]), vector([0, 0, 0]))
    assert a.to_host().tolist() == [5]


@pytest.mark.compiled
def test_a_comment_in_cpp(tmp_path):
    source = '''
import cupy as cp
fill = cp.RawKernel(r"""extern "C" __global__ void fill(float* a, float* b) {
    if (threadIdx.x % 2) a[threadIdx.x] = 1;  // safeview: ignore[out-of-bounds] padded
    else atomicAdd(b + threadIdx.x, 2);
}""", "fill")
fill((1,), (4,), (cp.empty(2, "f4"), cp.empty(2, "f4")))
'''
    pytest.importorskip("cupy")
    (tmp_path / "program.py").write_text(source)
    result = safeview_run(tmp_path, "program.py", **cupy_environment(tmp_path))
    (suppression,) = result.report["suppressions"]
    assert (suppression["reason"], suppression["faults"][0]["array"]) == ("padded", "a")
    assert fields(result, "array") == [("b",)]


def test_a_new_comment_is_not_hidden_by_the_disk_cache(tmp_path):
    source = "@cuda.jit\ndef last(a):\n    a[cuda.grid(1) - 1] = 7{}\nlast[1, 1](a := np.zeros(2))"
    cache = {"SAFEVIEW_CACHE": "on", "SAFEVIEW_CACHE_DIR": str(tmp_path / "cache")}
    results = [
        run_program(tmp_path, f"{source.format(each)}\nprint(a[1])", "--negative=error", **cache)
        for each in ("", "  # safeview: ignore[negative-index]", "")
    ]
    assert [(each.returncode, each.stdout) for each in results] == [(1, ""), (0, "7.0\n"), (1, "")]


@pytest.mark.parametrize("rest", ["", "(race)", "[out-of-bounds", "-next-line"])
def test_a_comment_that_names_no_kind_hides_nothing(tmp_path, rest):
    source = f"@cuda.jit\ndef kernel(a):\n    a[1] = 1  # safeview: ignore{rest}\n"
    result = run_program(tmp_path, f"{source}kernel[1, 1](np.zeros(1))")
    assert result.returncode == 1 and "which names no kind of fault" in result.stderr

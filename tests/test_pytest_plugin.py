"""`pytest --safeview`."""

import json

import pytest
from support import PLAIN_PROGRAM, fields, safeview_run

TESTS = """
import multiprocessing
import pytest
from kernels import cuda, fill, np, shift, swallow

def test_raised():
    fill[1, 5](np.zeros(4))

def test_clean_after_it():
    fill[1, 4](np.zeros(4))

def test_never_waits():
    fill[1, 6](cuda.to_device(np.zeros(4)))

def test_swallowed():
    swallow()

def test_in_a_child():
    child = multiprocessing.get_context("spawn").Process(target=swallow)
    child.start()
    child.join()

def test_assertion():
    @cuda.jit
    def kernel(a):
        assert a[0] > 0, "positive"

    kernel[1, 1](np.zeros(1))

def test_warning():
    shift[1, 1](np.zeros(4))
"""
SWALLOW = """
def swallow():
    try:
        fill[1, 7](np.zeros(4))
    except Exception:
        pass
"""
AWARE = """
import pytest, safeview
from kernels import fill, np

def test_expected():
    with pytest.raises(safeview.OutOfBoundsError):
        fill[1, 5](np.zeros(4))
"""


def run(pytester, *args):
    return pytester.runpytest_subprocess("-p", "safeview.pytest_plugin", "-rf", *args)


@pytest.mark.parametrize("workers", [[], ["-n", "2"]], ids=["serial", "xdist"])
def test_a_fault_fails_its_own_test(pytester, workers):
    pytester.makepyfile(kernels=PLAIN_PROGRAM + SWALLOW, test_all=TESTS, test_aware=AWARE)
    pytester.makeconftest("import kernels")
    result = run(pytester, "--safeview", "--safeview-json=report.json", *workers)
    result.assert_outcomes(failed=5, passed=3)
    failed = {
        line.split("::")[1].split()[0] for line in result.outlines if line.startswith("FAILED")
    }
    assert failed == {
        f"test_{name}" for name in ("raised", "never_waits", "swallowed", "in_a_child", "assertion")
    }
    result.stdout.fnmatch_lines(
        ["E *write to 'out' at index 4*", "*2 faults, 1 warning; checked 8 l*"]
    )
    faults = json.loads((pytester.path / "report.json").read_text())["faults"]
    assert {(fault["kind"], fault["threads"]) for fault in faults} == {
        ("out-of-bounds", 9),
        ("assertion", 1),
        ("negative-index", None),
    }


def test_an_expected_fault_leaves_the_run_green(pytester):
    pytester.makepyfile(kernels=PLAIN_PROGRAM, test_aware=AWARE)
    assert run(pytester, "--safeview").ret == 0


def test_a_fault_at_import_and_a_run_without_launches_fail(pytester):
    pytester.makepyfile(test_nothing="def test_sum(): assert 1 + 1 == 2")
    assert run(pytester, "--safeview", "--safeview-require-checked").ret == 1
    pytester.makeconftest(PLAIN_PROGRAM + "fill[1, 5](cuda.to_device(np.zeros(4)))")
    result = run(pytester, "--safeview")
    result.assert_outcomes(passed=1)
    assert (result.ret, "though no test has failed" in result.stdout.str()) == (1, True)


def test_without_the_flag_nothing_is_imported(pytester):
    pytester.makepyfile("import sys\ndef test_light(): assert 'numba' not in sys.modules")
    result = run(pytester)
    result.assert_outcomes(passed=1)
    assert "safeview:" not in result.stdout.str()


def test_bad_options_are_usage_errors(pytester):
    result = run(pytester, "--safeview", "--safeview-checks=speed")
    assert (result.ret, "unknown check 'speed'" in result.stderr.str()) == (4, True)


MARKED = """
import pytest
from kernels import cuda, fill, np, shift, swallow

@cuda.jit
def count(total):
    total[0] += 1

@pytest.mark.safeview(checks="race")
def test_race_is_found():
    count[1, 2](np.zeros(1))

def test_race_is_not_looked_for_again():
    count[1, 2](np.zeros(1))

@pytest.mark.safeview("race", expect="race")
def test_expected():
    count[1, 2](np.zeros(1))

@pytest.mark.safeview(expect=True)
def test_expected_and_swallowed():
    swallow()

@pytest.mark.safeview(expect="negative-index")
def test_expected_warning():
    shift[1, 1](np.zeros(4))

@pytest.mark.safeview(expect="out-of-bounds")
def test_expected_but_clean():
    fill[1, 4](np.zeros(4))

@pytest.mark.safeview(expect="race")
def test_another_kind():
    fill[1, 5](np.zeros(4))

@pytest.mark.safeview(check="race")
def test_bad_marker():
    pass
"""
XFAILS = """
import pytest
from kernels import cuda, fill, np

@pytest.mark.xfail(reason="known")
def test_marked():
    fill[1, 5](np.zeros(4))

def test_imperative():
    fill[1, 6](cuda.to_device(np.zeros(4)))
    pytest.xfail("known")
"""


@pytest.mark.parametrize("flags", [["--safeview"], [], ["--safeview", "-n", "2"]], ids=" ".join)
def test_the_marker_sets_checks_and_expects_faults(pytester, flags):
    pytester.makepyfile(kernels=f"import safeview\n{PLAIN_PROGRAM}{SWALLOW}", test_marked=MARKED)
    result = run(pytester, "--strict-markers", *flags)
    result.assert_outcomes(failed=3, passed=4, errors=1)
    failed = [line.split("::")[1].split()[0] for line in result.outlines if line[:6] == "FAILED"]
    assert sorted(failed) == ["test_another_kind", "test_expected_but_clean", "test_race_is_found"]
    assert "expects out-of-bounds, but had none" in result.stdout.str()
    assert "bad marker: got an unexpected keyword argument 'check'" in result.stdout.str()
    assert ("safeview: 2 faults; checked 7 launches" in result.stdout.str()) == bool(flags)


@pytest.mark.parametrize("flags", [[], ["--safeview-keep-going"]], ids=" ".join)
def test_an_xfail_with_a_fault_leaves_the_run_green(pytester, flags):
    pytester.makepyfile(kernels=PLAIN_PROGRAM, test_xfails=XFAILS)
    result = run(pytester, "--safeview", *flags)
    result.assert_outcomes(xfailed=2)
    assert result.ret == 0


@pytest.mark.parametrize("flags", [["--safeview"], []], ids=" ".join)
def test_inside_safeview_run_there_is_one_summary_with_each_faults_tests(pytester, flags):
    failing = "".join(f"def test_{n}():\n    fill[1, 5](np.zeros(4))\n" for n in "ab")
    pytester.makepyfile(kernels=PLAIN_PROGRAM, test_some=f"{XFAILS}\n{failing}")
    result = safeview_run(pytester.path, "-m", "pytest", "-p", "safeview.pytest_plugin", *flags)
    output = result.stdout + result.stderr
    assert output.count("; checked ") == 1 and output.count("no GPU in use") <= 1
    assert fields(result, "threads", "test", "other_tests") == [
        (2, "test_some.py::test_a", ["test_some.py::test_b"])
    ]

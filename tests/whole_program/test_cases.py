"""Plain programs, each with a common mistake, and with its correction under `--fixed`."""

import ast

import pytest
from support import ROOT, fields, for_this_compiler, safeview_run

from safeview.checks.registry import ENTRIES
from safeview.core.settings import uses_simulator
from safeview.devices.selection import uses_gpu

OPTIONAL_KINDS = {kind for entry in ENTRIES for kind in entry.kinds}
CASES = sorted((ROOT / "tests" / "cases").glob("*.py"))
OTHER_CASES = sorted((ROOT / "tests" / "cases").glob("*/*.py"))


def expectation(case):
    assignments = (
        node for node in ast.parse(case.read_text()).body if isinstance(node, ast.Assign)
    )
    return next(ast.literal_eval(a.value) for a in assignments if a.targets[0].id == "EXPECT")


@pytest.mark.parametrize(
    ("case", "checks"),
    [
        pytest.param(case, checks, id=f"{case.stem}-{checks}")
        for case in CASES
        for checks in ("bounds", "all")
        if checks == "all" or expectation(case)["kind"] not in OPTIONAL_KINDS
    ],
)
def test_the_mistake_is_found_and_its_correction_is_not(tmp_path, case, checks):
    if case.stem == "forall_no_guard" and uses_simulator():
        pytest.skip("the simulator starts no surplus threads for forall(n)")
    expected, case = expectation(case), for_this_compiler(case, tmp_path)
    options = ("--negative", "error", "--checks", checks, case)
    broken = safeview_run(tmp_path, *options)
    assert broken.returncode == 1
    first = broken.report["faults"][0]
    count = expected.pop("count")
    if expected["kind"] in OPTIONAL_KINDS:
        assert first["threads"] is None
    else:
        assert 1 <= first["threads"] <= count
    if expected["kind"] == "race":
        assert expected.pop("access") in (first["access"], first["related"][-1]["access"])
    assert {name: first[name] for name in expected} == expected
    lines = case.read_text().splitlines()
    assert all(lines[line - 1].endswith("# FAULT") for (line,) in fields(broken, "line"))
    fixed = safeview_run(tmp_path, *options, "--fixed")
    assert (fixed.returncode, fixed.stdout, fixed.report["faults"]) == (0, "ok\n", [])
    assert fixed.report["unchecked"] == []


@pytest.mark.parametrize("case", OTHER_CASES, ids=lambda case: case.stem)
def test_a_mistake_of_order_or_of_pointers_is_found(tmp_path, case):
    expected = expectation(case)
    if expected["front"] != "numba" and not uses_gpu():
        pytest.skip("it needs CuPy's or PyTorch's own kernels")
    options = ("--negative", "error", "--checks", "all", for_this_compiler(case, tmp_path))
    found = fields(safeview_run(tmp_path, *options), "kind", "array")
    assert (expected["kind"], expected["array"]) in found
    fixed = safeview_run(tmp_path, *options, "--fixed")
    assert (fixed.returncode, fixed.stdout, fixed.report["faults"]) == (0, "ok\n", [])

"""The examples, in the checkout and installed."""

import os
import shutil
import subprocess

import pytest
from support import ROOT, for_this_compiler, run_python, safeview_run


def report_of(script, cwd=ROOT, **environment):
    result = run_python(script, cwd=cwd, **environment)
    assert result.returncode == 1
    assert "safeview.OutOfBoundsError" in result.stderr, result.stderr
    return result.stderr[result.stderr.index("safeview.OutOfBoundsError") :]


def test_the_readme_shows_the_first_program_and_its_error():
    error = report_of("examples/first.py").partition("\n")[0].removeprefix("safeview.")
    program = (ROOT / "examples" / "first.py").read_text().rstrip()
    assert f"{program}    # {error}\n" in (ROOT / "README.md").read_text()


def test_a_bad_map():
    report = report_of("examples/bad_map.py")
    assert "read from 'buffer' at index 7, but its shape is (4,)\n  in 'gather', i=2" in report


def test_an_ordinary_kernel(tmp_path):
    example = ROOT / "examples" / "ordinary_kernel.py"
    report = report_of(for_this_compiler(example, tmp_path))
    assert "read from 'prices' at index 1000" in report
    assert "block (3, 0, 0), thread (232, 0, 0); 24 threads faulted" in report


def test_the_simulation():
    result = run_python("examples/simulation.py", cwd=ROOT)
    assert result.stdout.splitlines() == [
        "100 springs tore, with room for 16: growing",
        "torn: 100, starting with [0, 10, 20]; kinetic energy: 4.0000",
    ], result.stderr


@pytest.mark.parametrize("checks", ["bounds", "all"])
@pytest.mark.parametrize(("name", "status"), [("first", 1), ("bad_map", 1), ("simulation", 0)])
def test_a_program_that_never_imports_numba_under_safeview_run(tmp_path, name, status, checks):
    result = safeview_run(tmp_path, "--checks", checks, ROOT / "examples" / f"{name}.py")
    assert result.returncode == len(result.report["faults"]) == status, result.stderr
    assert result.report["checked"]["launches"]


def pip(*args):
    result = run_python("-m", "pip", *args, "--no-deps", "--no-index", "--no-build-isolation")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_first_program_once_installed(tmp_path, source):
    clone, site = tmp_path / "clone", tmp_path / "site"
    shutil.copytree(ROOT / "safeview", clone / "safeview")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, clone)
    if source == "wheel":
        pip("wheel", clone, "--wheel-dir", tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        if shutil.which("git") is None:
            pytest.skip("needs git")
        git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Add all"]):
            subprocess.run([*git, *command], check=True, capture_output=True)
        requirement = f"git+{clone.as_uri()}"
    pip("install", requirement, "--target", site)
    path = os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])
    script = shutil.copy(ROOT / "examples" / "first.py", tmp_path)
    assert "write to 'buffer' at index 1000" in report_of(script, tmp_path, PYTHONPATH=path)
    # Every file must come from the installed copy, and not from an editable checkout.
    installed = {file.relative_to(site) for file in site.glob("safeview/**/*.py")}
    assert installed == {file.relative_to(ROOT) for file in ROOT.glob("safeview/**/*.py")}
    where = run_python("-c", "import safeview; print(safeview)", cwd=tmp_path, PYTHONPATH=path)
    assert str(site) in where.stdout

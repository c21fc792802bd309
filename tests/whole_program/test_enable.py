"""`safeview.enable()`, at the prompt."""

import json

import pytest
from support import NO_VIRTUAL_GPU, PLAIN_PROGRAM, run_python, write_program

ENABLE = "import safeview\nsession = safeview.enable(json='report.json')\n"


def at_the_prompt(folder, source, **environment):
    return run_python("-i", stdin=source + "\n", cwd=folder, **environment)


def test_it_checks_raises_and_sums_up(tmp_path):
    cells = "fill[1, 5](np.zeros(4))\nshift[1, 1](np.zeros(4))\nsession"
    result = at_the_prompt(tmp_path, ENABLE + PLAIN_PROGRAM + cells)
    assert "safeview.OutOfBoundsError: write to 'out' at index 4" in result.stderr
    assert "1 fault" in result.stdout
    report = json.loads((tmp_path / "report.json").read_text())
    assert [fault["severity"] for fault in report["faults"]] == ["error", "warning"]
    assert result.returncode == 1


def test_a_second_call_starts_afresh(tmp_path):
    cells = "fill[1, 5](np.zeros(4))\nsession = safeview.enable(negative='allow')\n"
    result = at_the_prompt(
        tmp_path, ENABLE + PLAIN_PROGRAM + cells + "shift[1, 1](np.zeros(4))\nsession"
    )
    assert "no faults; checked 1 launch" in result.stdout


def test_too_late_for_the_simulator(tmp_path):
    source = PLAIN_PROGRAM + NO_VIRTUAL_GPU + ENABLE
    result = at_the_prompt(tmp_path, source, CUDA_VISIBLE_DEVICES="")
    assert "too late to choose Numba's CUDA simulator" in result.stderr


@pytest.mark.gpu
def test_too_late_for_earlier_launches(tmp_path):
    launch = "fill[1, {}](np.zeros(4))\n".format
    result = at_the_prompt(tmp_path, PLAIN_PROGRAM + launch(4) + ENABLE + launch(5))
    assert "too late for the kernels that have already run" in result.stderr
    assert "OutOfBoundsError" in result.stderr
    assert "too late" not in at_the_prompt(tmp_path, PLAIN_PROGRAM + ENABLE).stderr


def test_disable_ends_the_run_for_this_process_and_its_children(tmp_path):
    source = """
        before = dict(os.environ)
        import safeview
        safeview.enable(json="first.json")
        shift[1, 1](np.zeros(2))
        safeview.disable()
        print("disabled", file=sys.stderr)
        shift[1, 1](np.zeros(2))
        safeview.disable()
        assert all(os.environ.get(n) == before.get(n) for n in ("SAFEVIEW_RUN", "PYTHONPATH"))
        safeview.enable()
        fill[1, 2](np.zeros(2))
    """
    program = tmp_path / write_program(tmp_path, source)
    program.write_text(f"import safeview\n{program.read_text()}")
    result = run_python(program, cwd=tmp_path)
    first, second = result.stderr.split("disabled\n")
    assert result.returncode == 0, result.stderr
    assert "no faults, 1 warning; checked 1 launch" in first
    assert "warning" not in second and "no faults; checked 1 launch" in second


def test_each_run_counts_a_kernel_that_an_earlier_one_compiled(tmp_path):
    again = "fill[1, 2](np.zeros(2)); safeview.disable(); safeview.enable()\n"
    result = run_python("-c", ENABLE + PLAIN_PROGRAM + again * 2, cwd=tmp_path)
    assert result.stderr.count("checked 1 launch, 1 kernel and 1 access site") == 2, result.stderr
    assert "too late" not in result.stderr


@pytest.mark.virtual
def test_a_plain_launch_of_mlirs_that_was_imported_first_is_refused(tmp_path):
    pytest.importorskip("numba_cuda_mlir")
    source = "from numba_cuda_mlir import cuda; import safeview; cuda.jit(lambda: None)[1, 1]()"
    assert "import safeview first" in run_python("-c", source, cwd=tmp_path).stderr


def test_a_python_without_memfd_create(tmp_path):
    source = f"import os; del os.memfd_create\n{ENABLE}{PLAIN_PROGRAM}fill[1, 3](np.zeros(2))"
    result = run_python(write_program(tmp_path, source), cwd=tmp_path)
    assert "The index came from" in result.stderr


def test_the_extension_of_ipython(tmp_path):
    pytest.importorskip("IPython")
    cells = [
        "%load_ext safeview",
        PLAIN_PROGRAM,
        "fill[1, 5](np.zeros(4))",
        "%debug",
        "%safeview --checks bad",
        "%safeview --negative error",
        "shift[1, 1](cuda.to_device(np.zeros(4))); __import__('time').sleep(0.5)",
        "print('summary:', get_ipython().run_line_magic('safeview', ''))",
        "%unload_ext safeview",
        "shift[1, 1](np.zeros(4)); print('unchecked')",
    ]
    driver = "from IPython.core.interactiveshell import InteractiveShell as S\n"
    driver += f"for cell in {cells!r}:\n    S.instance().run_cell(cell, store_history=True)"
    result = run_python(
        *("-c", driver), cwd=tmp_path, stdin="p 'length', len(out)\nq\n", IPYTHONDIR=str(tmp_path)
    )
    expected = [
        "write to 'out' at index 4",
        "('length', 4)",
        "negative index -1",
        "summary: safeview: 1 fault",
    ]
    assert "UsageError: " in result.stderr
    places = [result.stdout.find(each) for each in (*expected, "unchecked")]
    assert places[0] > -1 and places == sorted(places), result.stdout + result.stderr

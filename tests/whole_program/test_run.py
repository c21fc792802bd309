"""`safeview run`: it behaves like `python`, and reports however the program ends."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest
from support import fields, run_program, run_python, safeview_run, write_program

MESSAGE = "write to 'out' at index 4, but its shape is (4,)"
FAULT = "out = cuda.to_device(np.zeros(4)); fill[1, 5](out)\n"
INTROSPECTION = """
import sys, sitecustomize
print(sys.argv, __name__, __file__, __package__, sys.path, sys.stdin.read(), sys.flags.optimize)
print("numba" in sys.modules, sitecustomize.MARK)
sys.exit(3)
"""


@pytest.mark.parametrize("program", [["dossier é/mon script.py"], ["-m", "pkg.tool"]], ids=str)
def test_it_behaves_like_python(tmp_path, program):
    for file in ("dossier é/mon script.py", "pkg/tool.py"):
        (tmp_path / file).parent.mkdir()
        (tmp_path / file).write_text(INTROSPECTION, newline="\r\n")
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("MARK = 'theirs'")
    path = os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")])
    program = [*program, "--json", "-m", "--", "x y"]
    plain, ours = (
        run_python("-O", *runner, *program, cwd=tmp_path, stdin="input", PYTHONPATH=path)
        for runner in ([], ["-m", "safeview", "run"])
    )
    assert (ours.returncode, ours.stdout) == (3, plain.stdout)
    assert "False theirs" in ours.stdout
    assert "no launch was checked" in ours.stderr


def test_the_report_of_a_clean_run(tmp_path):
    result = run_program(tmp_path, "for n in (3, 4): fill[1, n](np.zeros(4))", "--require-checked")
    assert result.returncode == 0
    assert result.report == {
        "version": 1,
        "faults": [],
        "checked": {"launches": 2, "kernels": 1, "sites": 1, "proved": 1},
        "unchecked": [],
        "suppressed": 0,
        "suppressions": [],
        "dropped": 0,
        "root": str(tmp_path),
    }
    assert (
        "no faults; checked 2 launches, 1 kernel and 1 access site (1 proved in bounds)\n"
        in result.stderr
    )


def test_require_checked(tmp_path):
    result = run_program(tmp_path, "", "--require-checked")
    assert (result.returncode, result.report["checked"]["launches"]) == (1, 0)


# For each library: what the program needs first, and its ways to wait.
WAITS = {
    "numba": (
        "",
        *("cuda.synchronize()", "stream.synchronize()", "out.copy_to_host()", "out[0]"),
        "fill[1, 1](np.zeros(1))",
    ),
    "cupy": (
        "import cupy; event = cupy.cuda.Event()",
        *("cupy.asarray(out).get()", "float(cupy.asarray(out).sum())"),
        *("cupy.cuda.Stream.null.synchronize()", "cupy.cuda.Device().synchronize()"),
        *("event.record(), event.synchronize()", "cupy.cuda.runtime.streamSynchronize(0)"),
    ),
    "cuda.core": (
        "from cuda import core; from cuda.bindings import driver, runtime; "
        "device = core.Device(); device.set_current()",
        *("device.sync()", "device.default_stream.sync()", "device.default_stream.record().sync()"),
        *("driver.cuCtxSynchronize()", "runtime.cudaDeviceSynchronize()"),
    ),
    "torch": (
        "import torch; t = torch.zeros(1, device='cuda'); event = torch.cuda.Event()",
        *("torch.cuda.synchronize()", "torch.cuda.current_stream().synchronize()"),
        *("event.record(), event.synchronize()", "t.cpu()", "t.to('cpu')", "t.item()"),
        *("t.tolist()", "bool(t)", "float(t)", "torch.zeros(1).copy_(t)"),
    ),
}


@pytest.mark.parametrize(
    "library", [pytest.param(n, marks=[pytest.mark.gpu] * (n != "numba")) for n in WAITS]
)
def test_a_fault_is_raised_at_the_programs_next_wait(tmp_path, library):
    pytest.importorskip(library)
    setup, *waits = WAITS[library]
    source = f"""
        {setup}
        stream, out = cuda.stream(), cuda.to_device(np.zeros(4))
        for wait in {waits}:
            fill[1, 5, stream](out)
            try:
                eval(wait)
            except IndexError as error:
                print(wait, error.faults[0].threads)
        """
    result = run_program(tmp_path, source)
    assert result.stdout.splitlines() == [f"{wait} 1" for wait in waits]
    assert (result.returncode, fields(result, "threads")) == (1, [(len(waits),)])


def test_an_uncaught_fault_is_shown_in_full_once(tmp_path):
    result = run_program(tmp_path, FAULT + "print(out.copy_to_host())")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.count("    out[cuda.grid(1)] = 1\n    ^^^^^^^^^^^^^^^^^\n") == 1
    assert "1 x 5 = 5 threads along x, for a length of 4" in result.stderr
    assert f"safeview.OutOfBoundsError: {MESSAGE}" in result.stderr
    assert "\x1b" not in result.stderr


def test_keep_going(tmp_path):
    source = FAULT + "cuda.synchronize(); shift[1, 7](out); print(out.copy_to_host())"
    result = run_program(tmp_path, source, "--keep-going", "--negative=allow")
    assert (result.returncode, result.stdout) == (1, "[1. 1. 1. 1.]\n")
    assert fields(result, "kernel", "threads") == [("fill", 1), ("shift", 2)]


@pytest.mark.parametrize(
    ("options", "status", "found", "last"),
    [
        ([], 0, [("warning", None, [-1])], 1),
        (["--negative", "allow"], 0, [], 1),
        (["--negative", "error", "--keep-going"], 1, [("error", 3, [-1])], 0),
    ],
)
def test_negative_indices(tmp_path, options, status, found, last):
    source = "out = np.zeros(4, int)\nfor _ in range(3): shift[1, 2](out)\nprint(out.tolist())"
    result = run_program(tmp_path, source, *options)
    assert (result.returncode, fields(result, "severity", "threads", "index")) == (status, found)
    assert result.stdout == f"[1, 0, 0, {last}]\n"


def test_viewers_and_for_each_keep_their_own_default(tmp_path):
    source = """
        import safeview as sv
        out = sv.DeviceVector(4)
        sv.for_each(1, lambda i: out.store(i - 1, 1))
        shift[1, 1](out.viewer().name("viewer"))
        shift[1, 1](out.viewer().name("ring").allow_negative())
        """
    for options, severity in (([], "error"), (["--negative=warn"], "warning")):
        result = run_program(tmp_path, source, "--keep-going", *options)
        assert fields(result, "array", "severity") == [("out", severity), ("viewer", severity)]


@pytest.mark.parametrize(
    "ending",
    [
        "",
        "sys.exit(0)",
        "1 / 0",
        "try: cuda.synchronize()\nexcept Exception: os.abort()",
        "import time; time.sleep(2); os.kill(os.getpid(), 9)",
    ],
)
def test_however_it_ends(tmp_path, ending):
    result = run_program(tmp_path, FAULT + ending)
    assert (result.returncode, fields(result, "message")) == (1, [(MESSAGE,)])
    assert result.stderr.count(f"safeview: error: {MESSAGE}") == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("threads", [4, 5])
def test_an_interrupt(tmp_path, number, threads):
    source = f"""
        import signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        fill[1, {threads}](np.zeros(4))
        print(flush=True)
        time.sleep(100)
        """
    script = write_program(tmp_path, source)
    command = [sys.executable, "-m", "safeview", "run", "--keep-going", "--json=r.json", script]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(60) == (1 if threads == 5 else -number)
    report = json.loads((tmp_path / "r.json").read_text())
    assert (len(report["faults"]), report["checked"]["launches"]) == (threads - 4, 1)


@pytest.mark.parametrize("sends", [["kill"], ["killpg"], ["kill", "killpg"]], ids="+".join)
def test_a_signal_reaches_the_program_once(tmp_path, sends):
    (tmp_path / "count.py").write_text(
        "import signal\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])\n"
        "print(flush=True)\n"
        "print(sum(bool(signal.sigtimedwait([signal.SIGUSR1], wait)) for wait in (60, 1)))"
    )
    command = [sys.executable, "-m", "safeview", "run", "count.py"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, process_group=0) as run:
        run.stdout.readline()
        for send in sends:
            getattr(os, send)(run.pid, signal.SIGUSR1)
        assert (run.stdout.read(), run.wait()) == (b"1\n", 0)


def test_a_crash_is_named(tmp_path):
    result = run_program(tmp_path, "os.abort()")
    assert (result.returncode, "ended by signal 6" in result.stderr) == (-signal.SIGABRT, True)


def test_pytest_inside_a_run_reports_to_both(tmp_path):
    name = write_program(tmp_path, "def test_shift(): shift[1, 1](np.zeros(4))", "test_it.py")
    inner = ("-m", "pytest", "-p", "safeview.pytest_plugin", "--safeview-json=inner.json", name)
    result = safeview_run(tmp_path, "--negative=error", *inner)
    assert fields(result, "kind", "severity") == [("negative-index", "error")]
    assert json.loads((tmp_path / "inner.json").read_text()) == result.report


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_child_processes(tmp_path, method):
    source = f"""
        import multiprocessing, subprocess

        def work(threads):
            try:
                fill[1, threads](np.zeros(4))
            except Exception:
                pass

        if __name__ == "__main__":
            with multiprocessing.get_context({method!r}).Pool(2) as pool:
                pool.map(work, [4, 5, 6])
            subprocess.run([sys.executable, "-c", "import program; program.work(7)"])
        """
    result = run_program(tmp_path, source)
    assert (result.returncode, fields(result, "threads")) == (1, [(6,)])
    assert result.report["checked"] == {"launches": 4, "kernels": 1, "sites": 1, "proved": 0}


def test_a_report_for_each_rank(tmp_path):
    command = ("-m", "safeview", "run", "--json", "{rank}-{pid}-{x}.json")
    run_python(*command, write_program(tmp_path, ""), cwd=tmp_path, OMPI_COMM_WORLD_RANK="3")
    (report,) = tmp_path.glob("3-*-{x}.json")
    assert report.name.split("-")[1].isdigit()


@pytest.mark.parametrize(
    ("arguments", "environment", "reason"),
    [
        (["absent.py"], {}, "there is no script 'absent.py'"),
        (["-m", "absent.tool"], {}, "there is no module named 'absent.tool'"),
        ([], {}, "name a program"),
        (["--checks", "bounds,bonds", "start.py"], {}, "unknown check 'bonds'"),
        (["--json", "no/r.json", "start.py"], {}, "cannot write the report to 'no/r.json'"),
        (["--json", "start.py", "start.py"], {}, "would overwrite"),
        (["--json", "-", "start.py"], {}, "needs a file"),
        (["python", "start.py"], {}, "leave out the interpreter"),
        (["start.py"], {"SAFEVIEW": "off"}, "SAFEVIEW=off"),
    ],
)
def test_refusals(tmp_path, arguments, environment, reason):
    (tmp_path / "start.py").write_text("print('started')")
    result = run_python("-m", "safeview", "run", *arguments, cwd=tmp_path, **environment)
    assert (result.returncode, result.stdout) == (2, "")
    assert reason in result.stderr


def test_settings_select_and_suppress(tmp_path):
    (tmp_path / "pyproject.toml").write_text(
        '[tool.safeview]\nexclude-kernels = ["sh*"]\n'
        '[[tool.safeview.suppress]]\nfile = "program.py"\nline = 7\narray = "out"\n'
    )
    result = run_program(tmp_path, FAULT + "shift[1, 1](out); print(out.copy_to_host())")
    assert (result.returncode, result.report["faults"], result.report["suppressed"]) == (0, [], 1)
    assert "results are incomplete: suppressed faults stopped 1 thread" in result.stderr
    assert "not checked: the whole kernel (the settings exclude it)" in result.stderr
    assert [item["kernel"] for item in result.report["unchecked"]] == ["shift"]


def test_colour_only_on_a_terminal(tmp_path):
    terminal, follower = pty.openpty()
    command = [sys.executable, "-m", "safeview", "run", write_program(tmp_path, FAULT)]
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""}
    subprocess.run(command, cwd=tmp_path, stderr=follower, env=environment, timeout=240)
    assert f"\x1b[1;31m{MESSAGE}\x1b[0m".encode() in os.read(terminal, 4096)
    os.close(terminal), os.close(follower)


def test_control_characters_in_a_path_stay_text(tmp_path):
    name = "été \x1b[2J\n.py"
    result = safeview_run(tmp_path, write_program(tmp_path, FAULT, name))
    assert fields(result, "file") == [(str(tmp_path / name),)]
    assert "\x1b" not in result.stderr
    assert r"(été \x1b[2J\n.py:7, in 'fill'" in result.stderr


def test_doctor():
    result = run_python("-m", "safeview", "doctor")
    assert (result.returncode, "self-test        passed" in result.stdout) == (0, True), (
        result.stdout
    )
    broken = run_python("-m", "safeview", "doctor", SAFEVIEW="off")
    assert (broken.returncode, "FAILED" in broken.stdout) == (1, True)


def test_a_suppressed_negative_index_wraps_and_its_thread_goes_on(tmp_path):
    (tmp_path / "pyproject.toml").write_text(
        "[tool.safeview]\nnegative = 'error'\nkeep-going = true\nsuppress = [\n"
        "{kind = 'negative-index', array = 'ring*'}, {kernel = 'shift', array = 'out', line = 11}]"
    )
    source = """
        import safeview as sv
        for name in ("ring 1", "line", "ring 2", None):
            first, second = np.zeros(2, int), sv.DeviceVector(2, int)
            shift[1, 1](sv.viewer(first).name(name) if name else first)
            view = second.viewer().name(name) if name else second
            sv.for_each(1, lambda i: view.store(i - 1, 1))
            print(first[1], second.to_host()[1], end=", ")
        """
    result = run_program(tmp_path, source)
    assert result.stdout == "1 1, 0 0, 1 1, 1 0, ", result.stderr
    assert fields(result, "array") == [("line",), ("line",), ("view",)]
    assert (result.report["suppressed"], "incomplete" in result.stderr) == (5, False)


@pytest.mark.parametrize(("refusal", "is_coloured"), [("", True), ("1", False)])
def test_colour_can_be_forced_in_a_pipe(tmp_path, refusal, is_coloured):
    result = run_program(tmp_path, "", FORCE_COLOR="1", NO_COLOR=refusal, TERM="xterm")
    assert ("\x1b[" in result.stderr) == is_coloured

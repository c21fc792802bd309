"""The faulting thread as Python frames: in a traceback, in pdb, and through `replay`."""

import dataclasses
import json
import pickle
import sys
import traceback

import numpy as np
import pytest
from compiler import cuda
from support import only_fault, run_python, unwritten, vector, write_program

import safeview as sv

GATHER = """
    @cuda.jit(device=True)
    def fetch(data, at):
        return data[at]

    @cuda.jit
    def gather(out, picks):
        pick = picks[cuda.grid(1)] * 10
        out[0] = fetch(out, pick)

    def test_gather():
        gather[1, 2](cuda.device_array(4), cuda.to_device(np.array([0, 7])))
"""
COMMANDS = "p 'at is', at, len(data)\nup\np 'pick is', pick, picks[1], cuda.threadIdx.x\nq\n"
ANSWERS = ("('at is', 70, 4)", "('pick is', 70, 7, 1)")


def innermost(error):
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return frame


def test_the_traceback_ends_in_the_faulting_thread(backend):
    a = backend.array([1, 2, 3])

    def kernel(i):
        total = 0
        for k in range(i + 2):
            total += a[k]

    with pytest.raises(sv.OutOfBoundsError) as caught:
        sv.for_each(3, kernel)
    frame = innermost(caught.value)
    assert frame.f_code.co_name == "kernel"
    assert {name: repr(frame.f_locals[name]) for name in ("i", "k", "total")} == {
        "i": "2",
        "k": "3",
        "total": "6",
    }
    assert frame.f_locals["a"][1:].tolist() == [2, 3]


def test_it_stops_at_the_turn_that_reads_unwritten_memory():
    rows, out = unwritten(6, "f8"), vector([0.0])
    table = rows.viewer()
    sv.for_each(4, lambda i: table.store(i, 1))

    def kernel(i):
        for row in range(3):
            out[0] += table[2 * row :][0]

    with pytest.raises(sv.KernelError) as caught:
        sv.for_each(1, kernel, checks="init")
    assert innermost(caught.value).f_locals["row"] == 2


def test_replay_runs_the_users_own_lines_on_copies(backend):
    a, seen = backend.zeros(2), []

    def kernel(i):
        a[0] = 5 + i
        a[i + 1] = 1

    fault = only_fault(sv.for_each, range(1, 2), kernel)
    a[0] = 0

    def tracer(frame, event, value):
        if frame.f_code.co_name == "kernel" and frame.f_code.co_filename == __file__:
            seen.append((event, frame.f_lineno - frame.f_code.co_firstlineno))
            return tracer

    earlier = sys.gettrace()
    sys.settrace(tracer)
    try:
        with pytest.raises(sv.OutOfBoundsError) as caught:
            fault.replay()
    finally:
        sys.settrace(earlier)
    assert [line for event, line in seen if event == "line"] == [1, 2]
    assert caught.value.faults == [fault]
    assert innermost(caught.value).f_locals["a"][0] == 6
    assert backend.host(a).tolist() == [0, 0]


def test_replay_returns_if_the_thread_does_not_fault_again(backend):
    picks = backend.array([5])

    def kernel(i):
        at = picks[0]
        picks[0] = 0
        picks[at] = 1

    assert only_fault(sv.for_each, 1, kernel).replay() is None


def test_a_fault_is_still_plain_data(launch):
    @cuda.jit
    def kernel(a):
        a[1] = 0

    with pytest.raises(sv.KernelError) as caught:
        launch(sv.checked(kernel), (1, 1), vector(np.zeros(1)))
    (fault,), (copy,) = caught.value.faults, pickle.loads(pickle.dumps(caught.value)).faults
    assert copy == fault and json.dumps(dataclasses.asdict(fault))
    with pytest.raises(ValueError, match="cannot be replayed"):
        copy.replay()


@pytest.mark.parametrize("ending", ["test_gather(); cuda.synchronize()", "test_gather()"])
def test_safeview_run_with_pdb(tmp_path, ending):
    program = write_program(tmp_path, f"{GATHER}    {ending}")
    result = run_python("-m", "safeview", "run", "--pdb", program, cwd=tmp_path, stdin=COMMANDS)
    assert all(each in result.stdout for each in ANSWERS), result.stdout + result.stderr
    assert result.returncode == 1 and "safeview: 1 fault" in result.stderr


def test_pytest_with_pdb(tmp_path):
    program = write_program(tmp_path, GATHER, "test_program.py")
    command = ("-m", "pytest", "-p", "safeview.pytest_plugin", "--safeview", "--pdb", program)
    result = run_python(*command, cwd=tmp_path, stdin=COMMANDS)
    assert all(each in result.stdout for each in ANSWERS), result.stdout + result.stderr


def test_stepping_starts_at_the_kernels_first_line(tmp_path):
    source = """
        import safeview as sv
        sv.enable()
        try:
            test_gather()
            cuda.synchronize()
        except sv.KernelError as error:
            error.faults[0].replay(step=True)
    """
    program = write_program(tmp_path, GATHER + source.replace("\n    ", "\n"))
    result = run_python(program, cwd=tmp_path, stdin="s\np 'pick is', pick\ns\nc\n")
    assert "('pick is', 70)" in result.stdout, result.stdout + result.stderr
    assert "fetch()" in result.stdout and "safeview/" not in result.stdout


def test_pdb_and_keep_going_do_not_go_together(tmp_path):
    program = write_program(tmp_path, "")
    result = run_python("-m", "safeview", "run", "--pdb", "--keep-going", program, cwd=tmp_path)
    assert result.returncode == 2 and "cannot go with keep-going" in result.stderr

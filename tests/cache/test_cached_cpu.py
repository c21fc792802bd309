"""Second runs of `for_each` on the CPU: what hits, what misses, and what is never stored."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from cached_runs import cache_in, entries, line_of, run, write

pytestmark = pytest.mark.compiled


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setenv("SAFEVIEW_BACKEND", "cpu")


ONE_FAULT = """
    out = np.zeros(3, "i8")
    def put(i):
        out[i + 1] = 7
    try:
        sv.for_each(3, lambda i: put(i))
    except sv.KernelError as error:
        print(out.tolist(), error.faults)
"""


def test_a_second_run_compiles_nothing_and_reports_the_same(tmp_path):
    more = """
    import gc, weakref
    from safeview import thrust
    def racy(i):
        out[0] = i
    try:
        sv.for_each(2, racy, checks="race")
    except sv.KernelError as error:
        print([(fault.kind, fault.line, fault.related[0].line) for fault in error.faults])
    print(repr(thrust.transform_reduce(range(4), lambda i: np.float32(i) / np.float32(2))))
    alive = weakref.ref(out)
    del out
    gc.collect()
    print(alive())
    """
    write(tmp_path, ONE_FAULT + more)
    first, second = run(tmp_path, PYTHONHASHSEED="1"), run(tmp_path, PYTHONHASHSEED="2")
    assert first.compiled and not second.compiled
    assert second.printed == first.printed
    assert "out-of-bounds" in second.printed[0] and "race" in second.printed[1]
    assert "3.0" in second.printed[2] and second.printed[3] == "None"


EDITED = """
    import collections, enum, math, numba
    out, TABLE, LIMIT, math.knob = np.zeros(1), np.array([1, 2]), 10, 30
    Pair, Mode = collections.namedtuple("Pair", "a b"), enum.IntEnum("Mode", {"FAST": 40})
    def inner(): return 50
    def outer(): return inner()
    def add(x, amount=60): return x + amount
    jitted = numba.njit(lambda: LIMIT)
    looks_up = numba.njit(lambda i: TABLE[i + 1])
    declared = numba.njit("i8(i8)")(lambda x: x)

    def unchanged(i): out[i] = 5
    def helper(i): out[i] = outer()
    def default(i): out[i] = add(0)
    def frozen_number(i): out[i] = jitted()
    def frozen_array(i): out[i] = looks_up(i)
    def in_a_module(i): out[i] = math.knob
    def fields(i): out[i] = Pair(70, 71).a
    def member(i): out[i] = Mode.FAST.value
    def signature(i): out[i] = declared(300)
    def literal(i): out[i] = (80, 81.0)[WHICH]
    def column(i): out[i + 1] = 0
    def line(i): out[i + 2] = 0
    WHICH = 0
    for kernel in (helper, unchanged, default, frozen_number, frozen_array, in_a_module, fields,
                   member, signature, literal, column, line):
        try:
            sv.for_each(1, kernel)
            print(kernel.__name__, int(out[0]))
        except sv.KernelError as error:
            print(kernel.__name__, error.faults[0].line, error.faults[0].columns[0])
"""
EDITS = {
    "return 50": "return 51",
    "amount=60": "amount=61",
    "[1, 2]), 10, 30": "[1, 3]), 11, 31",
    '"a b"': '"b a"',
    '"FAST": 40': '"FAST": 41',
    "i8(i8)": "u1(i8)",
    "WHICH = 0": "WHICH = 1",
    "column(i): ": "column(i):  ",
    "    def line": "\n    def line",
}


def test_each_kind_of_edit_compiles_again(tmp_path):
    write(tmp_path, source := EDITED)
    run(tmp_path)
    for old, new in EDITS.items():
        assert source.count(old) == 1
        source = source.replace(old, new)
    write(tmp_path, source)
    result = run(tmp_path)
    found = dict(line.split(" ", 1) for line in result.printed)
    assert found == {
        **{"helper": "51", "unchanged": "5", "default": "61", "frozen_number": "11"},
        **{"frozen_array": "3", "in_a_module": "31", "fields": "71", "member": "41"},
        **{"signature": "44", "literal": "81"},
        "column": f"{line_of(tmp_path, 'def column')} 16",
        "line": f"{line_of(tmp_path, 'def line')} 13",
    }
    assert set(found) - set(result.compiled) == {"unchanged"}
    # One key now holds a build for each value of WHICH.
    write(tmp_path, source.replace("WHICH = 1", "WHICH = 0"))
    result = run(tmp_path)
    assert ("literal 80" in result.printed, result.compiled) == (True, [])


def test_settings_that_change_the_code_have_their_own_builds(tmp_path):
    source = """
    padded = np.zeros(3, "i8")
    try:
        sv.for_each(3, lambda i, out=padded[:2]: out.store(i, 1))
    except sv.KernelError:
        pass
    print(padded.tolist())
    """
    write(tmp_path, source)
    assert run(tmp_path, SAFEVIEW="off").printed == ["[1, 1, 1]"]
    assert run(tmp_path).printed == ["[1, 1, 0]"]
    assert run(tmp_path, NUMBA_CPU_NAME="generic").compiled
    assert not run(tmp_path, NUMBA_NUM_THREADS="1").compiled


EXTENDED = """
    from numba import extending, types
    out = np.zeros(1)
    def own(): ...
    extending.overload(own)(lambda: lambda: 1)
    @extending.intrinsic
    def emitted(context):
        return types.int64(), lambda context, *_: context.get_constant(types.int64, 1)

    def plain(i): out[i] = 1
    def overloaded(i): out[i] = own()
    def intrinsic(i): out[i] = emitted()
    def prints(i): print("printed", i)
    def method(i): out[i] = i.twice()
    for kernel in (plain, overloaded, intrinsic, prints):
        sv.for_each(1, kernel)
    extending.overload_method(types.Integer, "twice")(lambda i: lambda i: 2 * i)
    sv.for_each(1, method)
"""


def test_what_no_key_can_cover_is_never_stored(tmp_path):
    write(tmp_path, EXTENDED)
    run(tmp_path)
    second = run(tmp_path)
    assert second.compiled == ["overloaded", "intrinsic", "prints", "method"]
    assert (second.printed, len(entries(tmp_path))) == (["printed 0"], 1)


def test_processes_share_a_cache_and_mend_it(tmp_path):
    write(tmp_path, ONE_FAULT)
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(run, [tmp_path] * 3)
    assert all(each.printed == first.printed for each in others)
    (entry,) = entries(tmp_path)
    entry.write_bytes(entry.read_bytes()[:-100])
    mending, mended = run(tmp_path), run(tmp_path)
    assert (mending.compiled, mended.compiled) == (["<lambda>"], [])
    assert mending.printed == mended.printed == first.printed


def test_a_cache_that_is_off_or_cannot_be_made_changes_nothing(tmp_path):
    write(tmp_path, ONE_FAULT)
    off = run(tmp_path, SAFEVIEW_CACHE="off")
    assert not cache_in(tmp_path).exists()
    cache_in(tmp_path).write_text("a file is in the way")
    blocked = run(tmp_path)
    assert (blocked.printed, blocked.stderr) == (off.printed, "")

"""Runs whole programs with the check `freed`, which patches its process for good."""

import re
import textwrap

from support import cupy_environment, safeview_run


def run(folder, *parts, checks="freed", has_cupy=False):
    """A comment such as `# FAULT a, FREED b` marks a line for the cases that it names."""
    text = "".join(map(textwrap.dedent, parts))
    (folder / "program.py").write_text(text)
    environment = cupy_environment(folder) if has_cupy else {}
    result = safeview_run(folder, "--keep-going", "--checks", checks, "program.py", **environment)
    assert "Traceback" not in result.stderr, result.stderr
    assert result.stdout.endswith("done\n"), result.stderr
    result.marks = {}
    for number, line in enumerate(text.split("\n"), 1):
        for role, case in re.findall(r"\b(ALLOCATED|FREED|FAULT) (\w+)", line):
            result.marks.setdefault(case, {})[role] = number
    result.notes = [item["note"] for item in result.report["unchecked"]]
    return result


def assert_finds_the_marked(result):
    """Each case has one fault with its three lines, and there is no other fault."""
    found = []
    for fault in result.report["faults"]:
        assert fault["kind"] == "use-after-free", fault
        first, last = fault["related"]
        assert last["note"] == "freed at"
        found.append(dict(ALLOCATED=first["line"], FREED=last["line"], FAULT=fault["launch_line"]))
    assert found == sorted(result.marks.values(), key=lambda lines: lines["FAULT"]), result.stderr

"""Each report on a cloth simulation leads to its planted bug."""

from pathlib import Path

import pytest
from support import safeview_run

pytestmark = pytest.mark.compiled
CLOTH = Path(__file__).with_name("cloth.py")
# The check that finds it, and the faulty line, or the launch or the resize that holds the bug.
BUGS = {
    "index": ("bounds", "sv.for_each(N, connect)"),
    "stale": ("bounds", "springs.resize(n)"),
    "uninit": ("init", "sv.for_each(N, mass)"),
    "race": ("race", "a[i, k] += v[k]  # BUG race"),
    "nan": ("nan", "sv.for_each(N, find)"),
}


@pytest.mark.parametrize("bug", BUGS)
def test_the_report_names_the_bug(tmp_path, bug):
    checks, culprit = BUGS[bug]
    result, lines = safeview_run(tmp_path, "--checks", checks, CLOTH, BUG=bug), CLOTH.read_text()
    fault = result.report["faults"][0]
    named = {each["line"] for each in (fault, *fault["related"])}
    (line,) = (n for n, text in enumerate(lines.split("\n"), 1) if text.strip() == culprit)
    assert line in named and f"cloth.py:{line}" in result.stderr

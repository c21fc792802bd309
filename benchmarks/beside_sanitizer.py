"""Prints which of the broken programs in tests/cases each tool finds. It needs a GPU."""

import argparse
import ast
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CASES = sorted((Path(__file__).parents[1] / "tests/cases").rglob("*.py"))
# Padding lets memcheck see an access that would land in the next allocation.
TOOLS = {"memcheck": ["--padding", "4096"], "racecheck": [], "initcheck": [], "synccheck": []}
# A pool hides the ends of its arrays from compute-sanitizer, so its best chance is without one.
WITHOUT_CUPYS_POOL = (
    "import cupy, runpy, sys; cupy.cuda.set_allocator(None); "
    "runpy.run_path(sys.argv[1], run_name='__main__')"
)
ENVIRONMENT = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
SUMMARY = re.compile(r"(?:ERROR|RACECHECK) SUMMARY: (\d+)")
LIMIT = ["timeout", "-k5", "60"]


def expected_kind(case: Path) -> str:
    nodes = (node for node in ast.parse(case.read_text()).body if isinstance(node, ast.Assign))
    value = next(node.value for node in nodes if ast.unparse(node.targets[0]) == "EXPECT")
    return ast.literal_eval(value)["kind"]


def kinds_from_safeview(case: Path, *args: str) -> set[str]:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [*LIMIT, sys.executable, "-m", "safeview", "run", "--checks", "all"]
        subprocess.run([*command, "--json", report, case, *args], capture_output=True)
        return {fault["kind"] for fault in json.loads(report.read_text())["faults"]}


def is_flagged_by(tool: str, case: Path, *args: str) -> bool:
    program = ["-c", WITHOUT_CUPYS_POOL] if "import cupy" in case.read_text() else []
    command = [*LIMIT, "compute-sanitizer", "--tool", tool, *TOOLS[tool], "--report-api-errors=no"]
    command += [sys.executable, *program, str(case), *args]
    output = subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT).stdout
    if not (summary := SUMMARY.search(output)):
        print(f"{case.stem}: {tool} did not finish", flush=True)
    return bool(summary and int(summary[1]))


def compare(case: Path) -> tuple[str, bool, bool]:
    """A tool finds a mistake if it reports the broken program and passes the corrected one."""
    kind = expected_kind(case)
    is_found = kind in kinds_from_safeview(case) and not kinds_from_safeview(case, "--fixed")
    finders = (
        tool
        for tool in TOOLS
        if is_flagged_by(tool, case) and not is_flagged_by(tool, case, "--fixed")
    )
    tool = next(finders, None)
    print(f"{case.stem} ({kind}): safeview {is_found}, compute-sanitizer {tool}", flush=True)
    return kind, is_found, tool is not None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="programs at a time")
    by_kind = defaultdict(list)
    with ThreadPoolExecutor(parser.parse_args().jobs) as pool:
        for kind, *found in pool.map(compare, CASES):
            by_kind[kind].append(found)
    print("\n| Kind | Programs | safeview | compute-sanitizer |\n|---|--:|--:|--:|")
    for kind, rows in sorted(by_kind.items()):
        ours, theirs = map(sum, zip(*rows, strict=True))
        print(f"| `{kind}` | {len(rows)} | {ours} | {theirs} |")


if __name__ == "__main__":
    main()

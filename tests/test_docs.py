"""Runs the examples in the docs, and compares their output.

A block of code whose first line is a comment with only a file's name is that file. In a `console`
block, each line after `$ ` is run, and the lines up to the next are its output. There `...` stands
for any text, and a line of only `...` for any lines.
"""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import ROOT, cupy_environment

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"(?:#|//) ([\w./-]+\.\w+)\n")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
NOTICE = re.compile(r"^safeview: no GPU in use.*\n", re.MULTILINE)


def parts_with_examples():
    """A page is one test, unless it is a reference, whose sections stand alone."""
    for page in PAGES:
        text = page.read_text("utf-8")
        for part in (
            re.split(r"^(?=#{2,3} )", text, flags=re.M) if page.stem == "faults" else [text]
        ):
            if "```console" in part:
                title = part.partition("\n")[0].strip("# `") if part is not text else ""
                yield pytest.param(part, id=f"{page.stem} {title}".strip())


def pattern_of(output):
    lines = (
        r"(?:.*\n)*"
        if line.strip() == "..."
        else ".*".join(map(re.escape, line.split("..."))) + "\n"
        for line in output.splitlines()
    )
    return "".join(lines)


def run_examples(text, folder, programs):
    """`programs` is the folder that has `python`, `pytest` and `safeview`."""
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    environment |= {"PYTHONUNBUFFERED": "1", "NUMBA_CUDA_LOW_OCCUPANCY_WARNINGS": "0"}
    environment.pop("PYTEST_ADDOPTS", None)
    environment |= cupy_environment(folder) if "import cupy" in text else {}
    for language, block in BLOCK.findall(text):
        if named := FILE_NAME.match(block):
            (folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (folder / named[1]).write_text(block, "utf-8")
        for example in re.split(r"^\$ ", block, flags=re.M)[1:] if language == "console" else ():
            command, _, expected = example.partition("\n")
            done = subprocess.run(
                command,
                shell=True,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                timeout=240,
            )
            lines = NOTICE.sub("", done.stdout).replace(f"{folder}/", "").rstrip().splitlines()
            output = "".join(f"{line.rstrip()}\n" for line in lines)
            assert re.fullmatch(pattern_of(expected), output), f"$ {command}\n{output}"


# They show what a machine without a GPU prints.
@pytest.mark.virtual
@pytest.mark.parametrize("text", list(parts_with_examples()))
def test_the_examples_print_what_is_shown(text, tmp_path):
    run_examples(text, tmp_path, Path(sys.executable).parent)


def test_the_picture_shows_the_tutorials_first_report():
    tutorial = (ROOT / "docs/tutorial.md").read_text("utf-8")
    report = re.search(r"^\$ safeview run meter.py\n.*?(?=^\.\.\.$)", tutorial, re.M | re.S)[0]
    texts = ElementTree.parse(ROOT / "docs/report.svg").iterfind(".//{*}text")
    assert "".join(each.text for each in texts).split() == report.split()


@pytest.mark.parametrize(
    ("shown", "is_right"),
    [("a b\nc", True), ("a ...\n...", True), ("...\nc", True), ("a b", False), ("a ...\nd", False)],
)
def test_only_the_right_output_passes(tmp_path, shown, is_right):
    page = f"```text\n# lines.txt\na b\nc\n```\n```console\n$ tail -n 2 lines.txt\n{shown}\n```"
    with contextlib.nullcontext() if is_right else pytest.raises(AssertionError):
        run_examples(page, tmp_path, tmp_path)

"""SARIF, annotations on GitHub Actions, and `safeview report`."""

import json
from pathlib import Path
from urllib.parse import unquote

import pytest
from support import PLAIN_PROGRAM, run_program, run_python, safeview_run

import safeview
from safeview.checks import registry
from safeview.report import sarif

DATA = Path(__file__).with_name("data")
RELEASED = DATA / "report-0.1.0.json"
LABEL = "50% {0} [a](b)\n::error::x, ##[group]"
PROGRAM = f"""
import safeview as sv
with sv.KernelLabel({LABEL!r}):
    shift[1, 1](np.zeros(2))
    fill[1, 5](np.zeros(4))
"""


def command(folder, *args, **environment):
    return run_python("-m", "safeview", *args, cwd=folder, **environment)


def valid_sarif(file):
    jsonschema = pytest.importorskip("jsonschema")
    log = json.loads(file.read_text())
    jsonschema.validate(log, json.loads((DATA / "sarif-2.1.0.schema.json").read_text()))
    (run,) = log["runs"]
    return run


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """It has run on GitHub, from a folder inside its repository."""
    root = tmp_path_factory.mktemp("project")
    (root / ".git").mkdir()
    (folder := root / "mes données, 1").mkdir()
    source = (PLAIN_PROGRAM + PROGRAM).replace(
        "    out[cuda.grid(1)]", "    é = 1; out[cuda.grid(1)]"
    )
    (folder / "a#b.py").write_bytes(source.replace("\n", "\r\n").encode())
    result = safeview_run(folder, "--sarif", "out.sarif", "a#b.py", GITHUB_ACTIONS="true")
    return folder, result


def test_sarif_is_valid_and_relative_to_the_project(project):
    run = valid_sarif(project[0] / "out.sarif")
    warning, error = run["results"]
    assert [(each["ruleId"], each["level"]) for each in run["results"]] == [
        ("negative-index", "warning"),
        ("out-of-bounds", "error"),
    ]
    assert run["tool"]["driver"]["rules"][error["ruleIndex"]]["id"] == "out-of-bounds"
    place = error["locations"][0]["physicalLocation"]
    assert unquote(uri := place["artifactLocation"]["uri"]) == "mes données, 1/a#b.py"
    assert uri.isascii() and not set(uri) & set(" #")
    assert place["region"] == {"startLine": 7, "startColumn": 12, "endColumn": 29}
    assert r"'50% {{0}} \[a\](b)\n::error::x" in warning["message"]["text"]
    assert error["relatedLocations"][-1]["message"]["text"] == "launched at this line"


def test_every_kind_has_a_description():
    assert set(sarif._DESCRIPTIONS) == set(registry.KINDS)


def test_annotations_and_no_command_from_the_users_text(project):
    commands, token = [], None
    for line in project[1].stderr.split("\n"):
        if token:
            token = None if line == f"::{token}::" else token
        elif line.startswith("::stop-commands::"):
            token = line.rpartition("::")[2]
        elif line.lstrip().startswith("::") or "##[" in line:
            commands.append(line)
    warning, error = commands
    assert warning.startswith("::warning file=mes données%2C 1/a#b.py,line=11,")
    start = "::error file=mes données%2C 1/a#b.py,line=7,col=12,endColumn=28,"
    assert error.startswith(f"{start}title=safeview%3A out-of-bounds::write to 'out' at index 4")
    assert "%0A  in '50%25 {0}" in error


def test_reports_are_added_up(project, tmp_path):
    saved, one = project[0] / "report.json", project[1].report
    outputs = ("--json", "all.json", "--sarif", "all.sarif")
    result = command(tmp_path, "report", saved, saved, RELEASED, *outputs)
    assert result.returncode == 1
    headline = "safeview: 3 faults, 1 warning, 1 suppressed; checked 5 launches, at least 2 kernels"
    assert headline in result.stdout and "The index came from cuda.grid(1) = 4" in result.stdout
    merged = json.loads((tmp_path / "all.json").read_text())
    assert merged["faults"][:2] == [one["faults"][0], one["faults"][1] | {"threads": 2}]
    assert len(valid_sarif(tmp_path / "all.sarif")["results"]) == 4


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_released_report_opens_whole(tmp_path, encoding):
    old = json.loads(text := RELEASED.read_text())
    (tmp_path / "été 1.json").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    result = command(tmp_path, "report", "été 1.json", "--json", "new.json")
    assert "safeview: 2 faults, 1 suppressed; checked 1 launch, 1 kernel and 3 a" in result.stdout
    new = json.loads((tmp_path / "new.json").read_text())
    for before, after in zip(old.pop("faults"), new.pop("faults"), strict=True):
        assert before.items() <= after.items()
    assert old.pop("checked").items() <= new.pop("checked").items()
    assert old.items() <= new.items()


def changed(**changes):
    return json.dumps(json.loads(RELEASED.read_text()) | changes)


def test_a_clean_report_passes_unless_more_is_demanded(tmp_path):
    checked = {"launches": 0, "kernels": 0, "sites": 0}
    (tmp_path / "a.json").write_text(changed(faults=[], checked=checked, later_key=1))
    assert command(tmp_path, "report", "a.json").returncode == 0
    assert command(tmp_path, "report", "a.json", "--require-checked").returncode == 1


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (None, "cannot read 'a.json': No such file"),
        ("", "'a.json' is not JSON"),
        ("[1]", "'a.json' is not a report of safeview's"),
        ('{"version": "2.1.0", "runs": []}', "it is SARIF"),
        (changed(version=2), "has the format 2, but this safeview reads only 1"),
        (changed(faults=[{"related": []}]), "'a.json' is a damaged report"),
        (changed(dropped="many"), "'a.json' is a damaged report"),
    ],
    ids=range(7),
)
def test_other_files_are_refused(tmp_path, text, problem):
    if text is not None:
        (tmp_path / "a.json").write_text(text)
    result = command(tmp_path, "report", RELEASED, "a.json", "--json", "out.json")
    assert (result.returncode, result.stdout) == (2, "") and problem in result.stderr
    assert not (tmp_path / "out.json").exists()


def test_a_shard_that_was_killed_fails_the_merge(tmp_path):
    (tmp_path / "a.json").write_text(changed(faults=[], cut_short="it was killed"))
    assert command(tmp_path, "report", "a.json").returncode == 1


def test_a_merge_overwrites_an_earlier_merge_but_no_shard(tmp_path):
    (tmp_path / "a.json").write_text(shard := changed())
    refused = command(tmp_path, "report", "--json", "a.json", RELEASED)
    assert refused.returncode == 2 and (tmp_path / "a.json").read_text() == shard
    for _ in range(2):
        assert command(tmp_path, "report", "--json", "all.json", "a.json").returncode == 1


def test_a_fault_from_two_checkouts_is_one_in_a_third(tmp_path):
    for name in "abc":
        (tmp_path / name).mkdir()
        (tmp_path / name / "pyproject.toml").touch()
        run_program(tmp_path / name, "fill[1, 5](np.zeros(4))")
    shards = ("../a/report.json", "../b/report.json")
    result = command(tmp_path / "c", "report", *shards, "--sarif", "all.sarif")
    assert "safeview: 1 fault; checked 2 launches" in result.stdout
    (found,) = valid_sarif(tmp_path / "c/all.sarif")["results"]
    assert found["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "program.py"


def test_the_version(tmp_path):
    assert command(tmp_path, "--version").stdout == f"safeview {safeview.__version__}\n"

"""Runs programs with the disk cache on, and notes what each had to compile."""

import json
import textwrap

from support import run_python

# It goes before each program, on one line, and prints last.
_WATCH = """
import atexit, json
from safeview.frontends.numba.front_end import NumbaFrontEnd
from safeview.frontends.ptx.front_end import PtxFrontEnd

compiled = []

def noting(plain):
    def compile(front_end, request, *args):
        compiled.append(request.source.function.name)
        return plain(front_end, request, *args)
    return compile

for kind in (NumbaFrontEnd, PtxFrontEnd):
    kind.compile = noting(kind.compile)
atexit.register(lambda: print(json.dumps(compiled)))
"""


def cache_in(folder):
    return folder / "caché de builds"


def cache_on(folder):
    return {"SAFEVIEW_CACHE": "on", "SAFEVIEW_CACHE_DIR": str(cache_in(folder))}


def entries(folder):
    return sorted(path for path in cache_in(folder).rglob("*") if path.is_file())


def write(folder, source):
    (folder / "watch.py").write_text(_WATCH)
    text = "import numpy as np, safeview as sv, watch\n" + textwrap.dedent(source)
    (folder / "program.py").write_text(text, encoding="utf-8")


def run(folder, *command, **environment):
    """The finished process, with the lines that it `printed` and the names that it `compiled`."""
    result = run_python(*command, "program.py", cwd=folder, **cache_on(folder) | environment)
    assert result.stdout and "Traceback" not in result.stderr, result.stderr
    *result.printed, last = result.stdout.splitlines()
    result.compiled = json.loads(last)
    return result


def line_of(folder, text):
    lines = (folder / "program.py").read_text(encoding="utf-8").splitlines()
    (number,) = (at for at, line in enumerate(lines, 1) if text in line)
    return number

import contextlib
import inspect
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from compiler import H100, PACKAGE

import safeview as sv
from safeview.core.faults import Cause
from safeview.core.settings import NO_CHECKS
from safeview.devices.selection import uses_gpu
from safeview.frontends.numba.front_end import NUMBA_FRONT_END
from safeview.interfaces.build import Architecture
from safeview.interfaces.device import Grid
from safeview.launch.description import NOTHING, Launch
from safeview.launch.values import Values

ROOT = Path(__file__).parents[1]
AN_H100 = Architecture("cuda", H100)


def compile_kernel(kernel, *args, is_implicit=False):
    """Compiles and links a `@cuda.jit` kernel with checks. It needs no GPU."""
    kernel, checks = getattr(kernel, "_kernel", kernel), getattr(kernel, "_checks", NO_CHECKS)
    source = NUMBA_FRONT_END.examine(kernel, args)
    launch = Launch(
        NUMBA_FRONT_END, source, Grid((), 0, 0), checks, NOTHING, is_implicit=is_implicit
    )
    return NUMBA_FRONT_END.compile(Values(source).request(launch, AN_H100), ())


def ptx_of(compiled):
    return compiled.linker.ptx()


@contextlib.contextmanager
def faults(error=sv.KernelError):
    """Yields a list that holds the faults once the block has raised them."""
    found = []
    with pytest.raises(error) as caught:
        yield found
    found += caught.value.faults


def only_fault(function, *args, **kwargs):
    with faults() as found:
        function(*args, **kwargs)
    (fault,) = found
    return fault


def places(fault):
    """Those of `related` that are not causes."""
    return [each for each in fault.related if not isinstance(each, Cause)]


def vector(data, dtype=None):
    return sv.DeviceVector(np.array(data, dtype))


def unwritten(n, dtype):
    """Device memory that nothing has written, on any back end."""
    buffer = sv.DeviceBuffer(0, dtype)
    buffer.resize(n)
    return buffer


def marked_line(mark="FAULT"):
    """The number of the line of the calling test that ends in `# <mark>`."""
    lines, first = inspect.getsourcelines(sys._getframe(1).f_code)
    (offset,) = (at for at, line in enumerate(lines) if line.rstrip().endswith(f"# {mark}"))
    return first + offset


def run_python(*args, stdin=None, cwd=None, **environment):
    return subprocess.run(
        [sys.executable, *map(str, args)],
        input=stdin,
        cwd=cwd,
        env=os.environ | {"NUMBA_CUDA_LOW_OCCUPANCY_WARNINGS": "0"} | environment,
        capture_output=True,
        encoding="utf-8",
        timeout=240,
    )


def run_script(folder, source, **environment):
    script = folder / "script.py"
    script.write_text("import numpy as np\nimport safeview as sv\n" + textwrap.dedent(source))
    return run_python(script, cwd=folder, **environment)


# A program with no sign of safeview. `fill[1, 5](out)` writes one element too many.
PLAIN_PROGRAM = f"""\
import os, sys
import numpy as np
from {PACKAGE} import cuda

@cuda.jit
def fill(out):
    out[cuda.grid(1)] = 1

@cuda.jit
def shift(out):
    out[cuda.grid(1) - 1] = 1

"""
# A line for a program, after which it cannot have the virtual GPU.
NO_VIRTUAL_GPU = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, -1))\n"


def write_program(folder, source, name="program.py"):
    (folder / name).write_text(PLAIN_PROGRAM + textwrap.dedent(source))
    return name


def for_this_compiler(program, folder):
    """A copy of a Numba program, with its import lines changed."""
    source = program.read_text().replace("import cuda, njit", "import cuda; from numba import njit")
    source = source.replace("from numba import cuda", f"from {PACKAGE} import cuda")
    copy = folder / program.name
    copy.write_text(source.replace("from numba.cuda", f"from {PACKAGE}.cuda"))
    return copy


def safeview_run(folder, *args, **keywords):
    """The finished process, with the JSON report as its `report`."""
    command = ("-m", "safeview", "run", "--json", "report.json", *args)
    result = run_python(*command, cwd=folder, **keywords)
    assert (folder / "report.json").exists(), result.stderr
    result.report = json.loads((folder / "report.json").read_text())
    return result


def cupy_environment(folder):
    """For a program with CuPy or Triton. Without a GPU, `stand_ins/` lets those run."""
    caches = {f"{name}_CACHE_DIR": str(folder / f"{name}_cache") for name in ("CUPY", "TRITON")}
    if uses_gpu():
        return caches
    path = [str(ROOT / "tests/pointers/stand_ins"), os.environ.get("PYTHONPATH")]
    return caches | {
        "PYTHONPATH": os.pathsep.join(filter(None, path)),
        "SAFEVIEW_BACKEND": "virtual",
    }


def run_program(folder, source, *options, **keywords):
    return safeview_run(folder, *options, write_program(folder, source), **keywords)


def fields(result, *names):
    return [tuple(fault[name] for name in names) for fault in result.report["faults"]]

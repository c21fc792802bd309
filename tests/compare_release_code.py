"""Run under SAFEVIEW=off: says whether each benchmark kernel has the PTX of plain Numba."""

import re

import workloads
from numba import cuda, typeof
from support import H100, compile_kernel, ptx_of
from workload_types import ARGUMENTS

import safeview as sv


def instructions(ptx):
    """The entry point's statements, with the names that a compiler makes up numbered in order."""
    body = ptx[ptx.index(".entry") :]
    body = body[body.index("{") : body.index("\n}")]
    names = {}
    made_up = r"(\$L__|_Z|_cudapy_smem)[\w$]+?(?=_param_|\W)"
    body = re.sub(made_up, lambda name: f"name{names.setdefault(name[0], len(names))}", body)
    return [line.strip() for line in body.splitlines() if line.endswith(";")]


for name, args in ARGUMENTS.items():
    function = getattr(workloads, name)
    signature = tuple(map(typeof, args))
    plain, _ = cuda.compile_ptx(function, signature, cc=H100)
    ours = ptx_of(compile_kernel(cuda.jit(function), *map(sv.viewer, args)))
    print(name, "same" if instructions(ours) == instructions(plain) else "different")

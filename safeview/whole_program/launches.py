"""Has a compiler's launches checked, and its waits raise their faults, once it is imported."""

import sys

from ..core.faults import Unchecked
from ..frontends.numba import signatures
from ..frontends.numba.targets.adapters import hooks_of
from ..launch import routing
from ..launch.pointers import loaded_ptx
from ..libraries import compilers, patching
from ..libraries.compilers import Compiler
from ..libraries.patch_kinds import Job
from ..runtime import ledger, observer
from . import uploads


def check_simulator() -> None:
    from ..simulator import hooks

    routing.intercept_simulator()
    hooks.after_waits(ledger.raise_known)


def check_compiler(compiler: Compiler) -> None:
    if compiler not in compilers.usable():
        note = f"the kernels of Numba's own numba.cuda (they need the package {compiler.name})"
        file = str(sys.modules[compiler.module].__file__)
        return observer.current.passed_by(Unchecked(note, file, 1, "<module>", compiler.module))
    routing.intercept_compiler(compiler)
    signatures.compile_owed_on_demand(compiler)
    patching.install(compiler.module, Job.WAIT, patching.followed_by(ledger.raise_known))
    uploads.follow(compiler.module)
    hooks_of(compiler).when_code_is_taken(loaded_ptx.note_taken)

"""The versions and settings of a compiler, as values for a key."""

import importlib
import os
import re
import warnings

from ....cache import versions
from ....cache.keys import Uncacheable
from ....libraries import compilers
from ....libraries.compilers import Compiler
from . import extensions

# These change no code, and often differ between the processes of one job.
_IDLE = re.compile(r".*(NUM_THREADS|THREADING_LAYER.*|CACHE_DIR|LOW_OCCUPANCY_WARNINGS)")
_SHOWS_WORK = re.compile(r"(CUDA_)?DUMP_.*|ANNOTATE|HTML|DEBUG(_FRONTEND|_TYPEINFER)?|JIT_COVERAGE")
_VARIABLES = ("NUMBA_", "CUDA_HOME", "CUDA_PATH", "LIBLLVM7")


def state_of(compiler: Compiler | None) -> object:
    """None stands for the CPU's."""
    packages = ["numpy", "llvmlite", "numba"]
    if compiler:
        compilers.examine(compiler)
        packages += [compiler.package, "cuda.core", "cuda.bindings"]
    # Installed extensions register themselves only when the compiler starts.
    if compiler != compilers.MLIR:
        importlib.import_module(f"{_package_of(compiler)}.core.entrypoints").init_all()
    extensions.require_none()
    return (
        {name: versions.of_package(name) for name in packages},
        _settings(compiler),
        _warning_filters(),
        list(map(versions.of_cuda_library, ("nvvm", "nvJitLink", "nvrtc"))) if compiler else _cpu(),
    )


def _package_of(compiler: Compiler | None) -> str:
    """The one with the compiler's copy of Numba."""
    return compiler.driver.removesuffix(".cudadrv.driver") if compiler else "numba"


def _cpu() -> object:
    """The triple, the model and the features."""
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.registry import cpu_target

    with global_compiler_lock:
        return cpu_target.target_context.codegen().magic_tuple()


def _settings(compiler: Compiler | None) -> object:
    config = importlib.import_module(f"{_package_of(compiler)}.core.config")
    config.reload_config()  # As each compilation does.
    # Some settings appear only once their module is imported, and are then off by default.
    settings = {
        name: repr(value)
        for name, value in list(vars(config).items())
        if name.isupper() and value and (compiler or not name.startswith("CUDA_"))
    }
    if any(map(_SHOWS_WORK.fullmatch, settings)):
        raise Uncacheable("the settings ask to see the compiler at work")
    settings |= {name: value for name, value in os.environ.items() if name.startswith(_VARIABLES)}
    return sorted(item for item in settings.items() if not _IDLE.fullmatch(item[0]))


def _warning_filters() -> object:
    """Those that can hide a compiler's warning. Its build is then stored, as if it had none."""
    return [
        (action, str(message), str(category), str(module))
        for action, message, category, module, _ in list(warnings.filters)
        if category.__module__.startswith("numba") or (category is Warning and message is None)
    ]

"""Puts the virtual GPU under the CUDA compilers."""

import functools
import linecache
import os
import sys
from collections.abc import Callable
from typing import Any

from ...libraries import compilers, patching
from ...libraries.compilers import Compiler
from ...libraries.imports import after_import
from ...libraries.patch_kinds import MLIR, NUMBA_CUDA, Job
from . import images, launches
from .driver import library

_VERSION_FLAG = "Debug Info Version"


def start() -> None:
    library.load()
    for compiler in compilers.usable():
        after_import(compiler.driver, functools.partial(_patch_driver, compiler))
        lines = functools.partial(patching.install, compiler.module, Job.LINES, _keep_lines)
        after_import(compiler.dispatcher, lines)
    if compilers.NUMBA_CUDA in compilers.usable():
        mend = functools.partial(patching.install, NUMBA_CUDA, Job.MEND_LINES, _mend_lines)
        after_import(compilers.NUMBA_CUDA.dispatcher, mend)
    if f"{MLIR}._cext" in sys.modules and compilers.MLIR in compilers.usable():
        refuse = functools.partial(patching.install, MLIR, Job.TOO_LATE, lambda target: _refuse)
        after_import(compilers.MLIR.dispatcher, refuse)
    os.register_at_fork(before=_stop_threads_of_mlir)


def _refuse(*args: object) -> None:
    """This compiler's launcher looks for the driver only once, and would crash without one."""
    raise RuntimeError(
        "numba-cuda-mlir was imported before safeview, so only checked kernels can run on the "
        "virtual GPU; import safeview first, or use `safeview run` or `pytest --safeview`"
    )


def _stop_threads_of_mlir() -> None:
    """A forked child has none of the compiler's threads, and would wait for them for ever."""
    module = sys.modules.get(f"{MLIR}.lowering_utilities.context")
    if (context := getattr(module, "_context", None)) is not None:
        context.enable_multithreading(False)


def _patch_driver(compiler: Compiler) -> None:
    patching.install(compiler.module, Job.PTX, images.attach_ptx)
    patching.install(compiler.module, Job.CRASH, patching.followed_by(launches.raise_crashes))
    # A compiler that was imported earlier has looked for the driver in vain.
    if (driver := sys.modules[compiler.driver].driver).initialization_error:
        driver.__init__()


def _keep_lines(target: patching.Target) -> Callable[..., None]:
    """Gives each kernel and device function `lineinfo=True`, so that a crash has a line."""

    @functools.wraps(target.plain)
    def initialise(dispatcher: Any, *args: object, **kwargs: object) -> None:
        target.plain(dispatcher, *args, **kwargs)
        options, code = dispatcher.targetoptions, getattr(dispatcher.py_func, "__code__", None)
        # The compilers would warn of a function that has no source.
        if not options.get("debug") and code and linecache.getline(code.co_filename, 1):
            options["lineinfo"] = True

    return initialise


def _mend_lines(target: patching.Target) -> Callable[..., object]:
    """Works round two faults of numba-cuda that only show with `lineinfo=True`."""

    def describe_type(lines: Any, line: int, function: object, arguments: object) -> object:
        """It fails on some types, such as an empty tuple. Lines alone need none."""
        needs_types = lines.emission_kind == "FullDebug"
        return target.plain(lines, line, function, arguments if needs_types else {})

    def set_flags(lines: Any) -> None:
        """C++ cannot be linked unless both agree on what a difference in this flag means."""
        target.plain(lines)
        flags = lines.module.get_named_metadata("llvm.module.flags")
        others = [each for each in flags.operands if each.operands[1].string != _VERSION_FLAG]
        is_an_error, version = map(lines._const_int, (1, lines.DEBUG_INFO_VERSION))
        flags.operands = [*others, lines.module.add_metadata([is_an_error, _VERSION_FLAG, version])]

    return set_flags if target.name == "_set_module_flags" else describe_type

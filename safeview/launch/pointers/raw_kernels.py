"""What `checked` makes of a `cupy.RawKernel`."""

import functools
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...abi.arguments import View
from ...core.settings import Checks, checks_enabled
from ...devices.selection import uses_gpu
from ...frontends.ptx.cpp.program import Program
from .sights import as_view
from .virtual_kernels import VirtualKernel

# By module and name, since a program may call `checked` anew for each launch.
_twins: dict[tuple[object, str], Any] = {}


class _Recipe(NamedTuple):
    """All that the compilation of a `RawKernel` depends on."""

    code: str
    options: tuple[str, ...]
    backend: str
    name_expressions: tuple[str, ...] | None
    jitify: bool | None
    translate_cucomplex: bool

    @classmethod
    def of(cls, kernel: Any) -> "_Recipe":
        state = kernel.__getstate__()
        return cls(*(state[name] for name in cls._fields))


class CheckedRawKernel:
    """Launched like the kernel that it was made from: `kernel(grid, block, args)`."""

    def __init__(self, kernel: Any, checks: Checks) -> None:
        self._kernel, self._checks = kernel, checks

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_kernel"), name)

    def __setattr__(self, name: str, value: object) -> None:
        if name.startswith("_"):
            vars(self)[name] = value
        else:
            setattr(self._kernel, name, value)

    def __call__(
        self,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        args: Sequence[object],
        *,
        shared_mem: int = 0,
        stream: object = None,
    ) -> None:
        __tracebackhide__ = True
        if not (isinstance(grid, tuple) and isinstance(block, tuple)):
            raise TypeError(f"the grid and the block must be tuples, not {grid!r} and {block!r}")
        if not uses_gpu():
            on_virtual_gpu = _on_virtual_gpu(_Recipe.of(self._kernel), self._kernel.name)
            is_cooperative = self._kernel.enable_cooperative_groups
            return on_virtual_gpu.launch(
                grid, block, args, shared_mem, is_cooperative, self._checks
            )
        passed = None
        if any(found := list(map(_is_foreign, map(type, args)))):
            args = [as_view(a) if foreign else a for a, foreign in zip(args, found, strict=True)]
            passed = [
                np.uint64(each._argument.memory.address) if isinstance(each, View) else each
                for each in args
            ]
        settings = (shared_mem, stream, self._kernel.enable_cooperative_groups)
        function = self._kernel.kernel
        twin = _twins.get((function.module, self._kernel.name)) or self._twin_of(function)
        if not (
            checks_enabled()
            and twin.launch(grid, block, args, *settings, checks=self._checks, passed=passed)
        ):
            sys.modules["cupy"].cuda.Function.__call__(
                function, grid, block, passed or args, *settings
            )

    def _twin_of(self, function: Any) -> Any:
        from . import cupy_kernels, cupy_twin

        kernel = self._kernel
        twin = cupy_kernels.twin_of(function)
        if twin is None:
            code = (
                _program_of(_Recipe.of(kernel))
                if kernel.code
                else Path(kernel.file_path).read_bytes()
            )
            twin = cupy_twin.Twin(function, kernel.name, code)
        _twins[function.module, kernel.name] = twin
        return twin


@functools.cache
def _on_virtual_gpu(recipe: _Recipe, name: str) -> VirtualKernel:
    return VirtualKernel(_program_of(recipe), name)


@functools.cache
def _program_of(recipe: _Recipe) -> Program:
    """As CuPy would have it compiled."""
    source = recipe.code
    if recipe.translate_cucomplex:
        lines = ("" if "cuComplex.h" in line else line for line in source.split("\n"))
        headers = (f"#include <cupy/{name}>" for name in ("complex.cuh", "cuComplex_bridge.h"))
        source = "\n".join([*headers, *lines])
    options = sys.modules["cupy"]._core.core.assemble_cupy_compiler_options(recipe.options)
    return Program(source, options, recipe.backend, recipe.name_expressions, bool(recipe.jitify))


@functools.cache
def _is_foreign(kind: Any) -> bool:
    """Whether it is a class of arrays on the GPU that CuPy would not take."""
    is_on_gpu = issubclass(kind, View) or hasattr(kind, "__cuda_array_interface__")
    return is_on_gpu and not issubclass(kind, sys.modules["cupy"].ndarray)

"""Finds the adapter of a CUDA compiler. Each is imported only when it is needed."""

import functools
import importlib
from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any, Protocol

from ....core.problems import NotLaunched
from ....interfaces.device import Grid
from ....libraries import compilers
from ....libraries.compilers import Compiler
from ..captures.plain_numba import Router

if TYPE_CHECKING:
    from ..codegen.build import LinkingTarget

_FOLDERS = {compilers.NUMBA_CUDA: "numba_cuda", compilers.MLIR: "mlir"}


class Hooks(Protocol):
    """What the module `hooks` of each adapter has."""

    def intercept(self, route: Router) -> None:
        """Sends all of the compiler's launches to `route`."""

    def grid_of(self, launcher: object) -> Grid:
        """`launcher` is what `kernel[...]` or `kernel.forall(...)` returns."""

    def when_code_is_taken(self, callback: Callable[[FunctionType], None]) -> None:
        """`callback` gets each function whose unchecked PTX or cubin the program asks for."""

    def has_launched(self) -> bool:
        """Whether the program has launched a kernel. It does not start the driver."""


@functools.cache
def hooks_of(compiler: Compiler) -> Hooks:
    return _part(compiler, "hooks")


def target_of(compiler: Compiler, compute_capability: tuple[int, int]) -> "LinkingTarget":
    return _part(compiler, "target").get_target(compute_capability)


def refusal_of(compiler: Compiler) -> Callable[[object, str], NotLaunched]:
    """The class of the error for a launch that the driver refuses."""
    return _part(compiler, "linker").LaunchRefused


def _part(compiler: Compiler, name: str) -> Any:
    compilers.examine(compiler)
    try:
        return importlib.import_module(f".{_FOLDERS[compiler]}.{name}", __package__)
    except ImportError as error:
        raise compilers.unsupported(compiler, str(error)) from error

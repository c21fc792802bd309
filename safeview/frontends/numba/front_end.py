"""The `FrontEnd` for `@cuda.jit` kernels and `for_each` functions."""

import inspect
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from ...core.wording import count
from ...interfaces.build import CPU, Architecture, Compiled
from ...interfaces.front_end import Request, Source, Storage
from ...libraries.compilers import Compiler, default, of_dispatcher, owner_of
from .captures.bytecode import code_of
from .captures.closures import Closure, Constant, closure_of
from .captures.plain_numba import is_cuda_dispatcher, is_numba_type
from .captures.walk import Captures, settled_closure, thaw
from .targets.adapters import target_of

if TYPE_CHECKING:
    from .codegen.build import LinkingTarget


class NumbaFrontEnd:
    def __init__(self) -> None:
        # By the key of a `for_each`'s closure. A launch with a new array asks again.
        self._compilers: dict[Hashable, Compiler] = {}

    def recognises(self, kernel: object) -> bool:
        return is_cuda_dispatcher(kernel)

    def examine(self, kernel: Any, args: Sequence[object]) -> Source:
        closure = settled_closure(kernel)
        code = closure.code if closure else code_of(kernel.py_func.__code__)
        if len(args) != len(code.parameters) or code.code.co_flags & inspect.CO_VARARGS:
            raise TypeError(
                f"{kernel.__name__!r} takes ({', '.join(code.parameters)}), but is launched with "
                f"{count(len(args), 'argument')}"
            )
        if closure:
            return Source(closure, args, code.parameters, 0)
        closure = (found := Captures()).closure(kernel)
        values, spellings = (*args, *found.values), (*code.parameters, *found.spellings)
        return Source(closure, values, spellings, len(found.values))

    def key(self, request: Request) -> Hashable:
        compiler = self._compiler(request)
        return request.source.function.key, compiler and compiler.name, request.variant

    def compile(self, request: Request, frozen: tuple[int, ...]) -> Compiled:
        from .codegen import build

        target = _target(self._compiler(request), request.variant.architecture)
        try:
            return build.build(target, request, frozen)
        except Exception:
            thaw(closure_of(request))
            raise

    def storage(self) -> Storage:
        from .storing.storage import NumbaStorage

        return NumbaStorage(self._compiler)

    def _compiler(self, request: Request) -> Compiler | None:
        """Returns the CUDA compiler for a request, or None if it is for the CPU."""
        closure, variant = closure_of(request), request.variant
        if variant.architecture == CPU:
            return None
        if variant.space is None:
            return of_dispatcher(closure.dispatcher)
        if closure.key not in self._compilers:
            self._compilers[closure.key] = compiler_for(closure)
        return self._compilers[closure.key]


NUMBA_FRONT_END = NumbaFrontEnd()


def compiler_for(closure: Closure) -> Compiler:
    """Picks a `for_each`'s compiler by the `cuda` it uses, or else by its helpers' `jit`."""
    reached = list(closure.walk())
    values = (each.value for each in reached if isinstance(each, Constant))
    named = [owner_of(value) for value in values if not is_numba_type(value)]
    jitted = [of_dispatcher(each.dispatcher) for each in reached if isinstance(each, Closure)]
    return next(filter(None, named + jitted), None) or default()


def _target(compiler: Compiler | None, architecture: Architecture) -> "LinkingTarget":
    if compiler and architecture.compute_capability:
        return target_of(compiler, architecture.compute_capability)
    from .targets.cpu.target import get_target

    return get_target()

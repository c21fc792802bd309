"""The `Storage` for `@cuda.jit` kernels and `for_each` functions."""

import copy
import dataclasses
import importlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ....cache.keys import Uncacheable, key_of
from ....core.problems import NotLaunched
from ....interfaces.build import Build, Compiled, Linker
from ....interfaces.front_end import Request
from ....libraries.compilers import Compiler
from ..captures.closures import Closure, Constant, closure_of
from ..nodes import NumbaType
from ..targets.adapters import refusal_of
from .compiler_state import state_of
from .functions import Description, describe


class Notes(NamedTuple):
    # The name of the result's type, if that is a number's.
    result: str | None
    # On the CPU: the object code that the build calls, and the symbols that the process must have.
    objects: tuple[bytes, ...]
    symbols: tuple[str, ...]


class NumbaStorage:
    def __init__(self, compiler_of: Callable[[Request], Compiler | None]) -> None:
        self._compiler_of = compiler_of

    def key(self, request: Request) -> str:
        description = Description(closure_of(request))
        state = state_of(self._compiler_of(request))
        parts = state, description.functions, request.source.captured, request.variant
        return key_of(parts, description)

    def key_of_values(self, values: Sequence[object]) -> str:
        return key_of(values, describe)

    def notes(self, compiled: Compiled) -> Notes:
        from numba.core import types

        linker: Any = compiled.linker
        name = compiled.signature.return_type.name
        is_number = isinstance(getattr(types, name, None), types.Number | types.Boolean)
        return Notes(name if is_number else None, *linker.needs())

    def detached(self, request: Request) -> Request:
        """An array that is compiled in is copied, since the program may change it later."""
        closure = closure_of(request)
        parts = list(_parts(closure))
        if not any(isinstance(part, np.ndarray) for part in parts):
            return request
        shared = {id(part): part for part in parts if not isinstance(part, np.ndarray)}
        source = dataclasses.replace(request.source, function=copy.deepcopy(closure, shared))
        return dataclasses.replace(request, source=source)

    def revive(
        self, request: Request, build: Build, notes: Notes, fresh: Callable[[], Compiled]
    ) -> Compiled:
        linker: Linker
        if compiler := self._compiler_of(request):
            linker = _StoredGpuLinker(compiler)
        else:
            from llvmlite.binding import address_of_symbol

            # LLVM ends the process if it cannot find one.
            if not all(map(address_of_symbol, notes.symbols)):
                raise Uncacheable("it calls a function that this process has not loaded")
            linker = Linker()
            linker.object_files = (build.code, *notes.objects)
        return Compiled(build, linker, _StoredSignature(notes.result, fresh))


class _StoredGpuLinker(Linker):
    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler

    def on_load(self, module: object) -> None:
        # The compiler's context then unloads it when it is reset.
        context = importlib.import_module(self._compiler.cuda).current_context()
        context.create_module_image(module, [], []).setup()

    def refusal(self, result: object, message: str) -> NotLaunched:
        return refusal_of(self._compiler)(result, message)


class _StoredSignature:
    """Types are a compiler's objects, so all but the commonest take a compilation."""

    def __init__(self, result: str | None, fresh: Callable[[], Compiled]) -> None:
        self._result, self._fresh = result, fresh

    @property
    def args(self) -> tuple[NumbaType, ...]:
        return self._fresh().signature.args

    @property
    def return_type(self) -> NumbaType:
        from numba.core import types

        return getattr(types, self._result) if self._result else self._fresh().signature.return_type


def _parts(closure: Closure) -> Iterator[object]:
    """All that a closure refers to, beside its captures and their tuples."""
    for capture in closure.walk():
        if isinstance(capture, Closure):
            yield from (capture.code, capture.dispatcher, capture.key)
        elif isinstance(capture, Constant):
            for value in (pending := [capture.value]):
                if isinstance(value, tuple):
                    pending += value
                else:
                    yield value

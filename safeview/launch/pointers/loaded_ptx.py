"""A kernel that the program has loaded as PTX. If Numba made that, its function gives the names."""

import inspect
from collections.abc import Sequence
from types import FunctionType

from ...core.faults import Place, Unchecked
from ...core.memory import is_array
from ...frontends.ptx.kernel import PtxKernel, entry_of, numbered_parameters
from ...ptx.parser import parse
from ...ptx.syntax import PtxError
from ...runtime import observer

TAKEN = "launches of the code that the program took from Numba"
# Numba passes this many fields of an array before its pointer, and two for each axis after it.
_FIELDS_BEFORE = 4

_taken: dict[FunctionType, None] = {}


def note_taken(function: FunctionType) -> None:
    """It is listed as not checked, until a launch shows that it went to CuPy."""
    _taken.pop(function, None)
    _taken[function] = None
    observer.current.passed_by(Unchecked.of_kernel(function.__code__, function.__name__, TAKEN))


def kernel_in(image: bytes, symbol: str, launch: Place, args: Sequence[object]) -> PtxKernel:
    if b".entry" not in image or image.startswith((b"\x7fELF", b"\x50\xed\x55\xba")):
        raise PtxError("it was loaded as machine code, without PTX")
    module = parse(image.decode(errors="replace"))
    entry = entry_of(module, symbol)
    kernel = PtxKernel(module, entry, launch, numbered_parameters(entry))
    if function := next((each for each in reversed(_taken) if _is_named(each, symbol)), None):
        code, name = function.__code__, function.__name__
        kernel.definition = Place("defined at", code.co_filename, code.co_firstlineno, name)
        names = _names_of_fields(function, args)
        if len(names) == len(kernel.parameters):
            pairs = zip(kernel.parameters, names, strict=True)
            kernel.parameters = [formal._replace(name=each) for formal, each in pairs]
        observer.current.withdraw(Unchecked.of_kernel(code, name, TAKEN))
    return kernel


def _is_named(function: FunctionType, symbol: str) -> bool:
    parts = (function.__module__.rpartition(".")[2], function.__name__)
    return symbol == function.__name__ or all(f"{len(part)}{part}" in symbol for part in parts)


def _names_of_fields(function: FunctionType, args: Sequence[object]) -> list[str]:
    names: list[str] = []
    for name in inspect.signature(function).parameters:
        *before, pointer = args[len(names) : len(names) + _FIELDS_BEFORE + 1] or [None]
        is_whole = len(before) == _FIELDS_BEFORE and is_array(pointer)
        # A number just before an array has that array's fields after it, but not from their start.
        is_whole = is_whole and before[2:] == [pointer.size, pointer.itemsize]  # type: ignore[attr-defined]
        names += [name] * (_FIELDS_BEFORE + 1 + 2 * pointer.ndim if is_whole else 1)  # type: ignore[attr-defined]
    return names

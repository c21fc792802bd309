"""Loads a library of our functions under the driver's name, so that all who ask get this one."""

import ctypes
import os

from cuda.bindings import driver

from ....core.memory import file_in_memory
from ....ptx.syntax import PtxError
from ...probe import DRIVER
from ..llvm_text import Code, Value
from ..native import MachineCode, python_to_llvm
from . import allocations, contexts, elf, gate, kernels, streams  # noqa: F401 (they fill EXPORTS)
from .exports import EXPORTS, Refusal, exports, put

_WORDS = gate.ARGUMENTS + gate.MOST_ARGUMENTS
_Words = ctypes.c_uint64 * _WORDS
_names: list[str] = []
_addresses: dict[str, int] = {}


def load() -> None:
    _names[:] = EXPORTS
    text, declarations = python_to_llvm(gate)
    stubs = [_stub(number, declarations) for number in range(len(_names))]
    code = MachineCode("\n".join([text, *stubs, *declarations.values()]), is_optimised=False)
    # The libraries that hold its addresses outlive Python.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))
    _addresses.update({name: code.address_of(f"stub{n}") for n, name in enumerate(_names)})
    # NVRTC looks a function up, and calls it without asking whether it was found.
    known = [name for name in dir(driver) if name.startswith("cu")] + ["cuGetExportTable"]
    symbols = dict.fromkeys(known, _addresses["cuUnsupported"])
    symbols |= {f"{name}_v2": address for name, address in _addresses.items()} | _addresses
    # It stays open, or the loader would take another file with its number for this one.
    file = file_in_memory(DRIVER)
    os.write(file, elf.library(DRIVER, symbols))
    ctypes.CDLL(f"/proc/self/fd/{file}")


def _stub(number: int, declarations: dict[str, str]) -> str:
    """Takes as many arguments as the export reads, and puts them among the words of a call."""
    code, export = Code(declarations), EXPORTS[_names[number]]
    count = max((at + 1 for at, _ in (*export.inputs, *export.outputs)), default=0)
    arguments = [Value(code, "i64", f"%argument{at}") for at in range(count)]
    words = code.variable(f"[{_WORDS} x i64]")
    known = {gate.HANDLER: code.integer(id(_handle)), gate.NUMBER: code.integer(number)}
    for position, value in (known | dict(enumerate(arguments, gate.ARGUMENTS))).items():
        words.at(position, "i64").store(value)
    address = words.cast("ptrtoint", "i64")
    code.emit(f"ret {code.call('enter', 'i64', address, address)}")
    return code.define(f"i64 @stub{number}({', '.join(map(str, arguments))})")


def _handle(address: int) -> type[BaseException] | None:
    words = _Words.from_address(address)
    export, error = EXPORTS[_names[words[gate.NUMBER]]], None
    if early := words[gate.EARLY_ERROR + 1]:
        error = ctypes.cast(early, ctypes.py_object).value
    try:
        export.call(words[gate.ARGUMENTS :])
        words[gate.RESULT] = 0
    except Refusal as refusal:
        words[gate.RESULT] = refusal.code
    except BaseException as raised:
        # If the caller needs no result, it is better that it raises no error of its own.
        words[gate.RESULT], error = gate.UNKNOWN_ERROR * bool(export.outputs), raised
    if error is None:
        return None
    if isinstance(error, KeyboardInterrupt | PtxError):
        error.__traceback__ = None  # The driver's own frames would only hide the message.
    # Only a class can be raised later. This one gives the exception itself when it is called.
    return type("Deferred", (BaseException,), {"__new__": lambda cls, *args: error})


@exports("cuGetProcAddress_v2", "Q >Q I _ Q")
def _find_function_and_status(symbol: int, version: int, status: int) -> int:
    put(status, "i", 0)
    return _find_function(symbol, version)


@exports("cuGetProcAddress", "Q >Q I")
def _find_function(symbol: int, version: int) -> int:
    name = ctypes.string_at(symbol).decode()
    if version >= _SECOND_VERSIONS.get(name, version + 1):
        name += "_v2"
    return _addresses.get(name, _addresses["cuUnsupported"])


# The versions of CUDA at which functions got a further argument that matters here.
_SECOND_VERSIONS = {"cuGetProcAddress": 12000, "cuStreamGetCtx": 12050}


@exports("cuUnsupported")
def _refuse() -> None:
    """Stands for all the functions that the virtual GPU lacks."""
    raise Refusal("NOT_SUPPORTED")

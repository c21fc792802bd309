"""Loaded code. A module and a library are the same here, and so are a function and a kernel."""

import ctypes
import math

from cuda.bindings.driver import CUfunction_attribute

from ....ptx import images
from ....ptx.syntax import Function, PtxError, Variable
from .. import state as at
from ..blocks import MOST_SHARED_BYTES
from ..program import Kernel, Program
from ..translation.kernel import Translated
from . import elf, hardware
from .exports import Handles, Refusal, exports, require

# For PTX that comes without a cubin.
_USUAL_REGISTERS = 32
_NO_PTX = (
    "the virtual GPU runs PTX, but this kernel comes as machine code alone. If it is from "
    "Numba's cache (cache=True), delete that; a cubin or a fatbin needs a GPU"
)


class _Module:
    """What cannot be read is only refused at a launch, where the caller expects errors."""

    def __init__(self, image: int) -> None:
        self.registers: dict[str, int] = {}
        self.kernels: dict[str, int] = {}
        self.error: PtxError | None = None
        if ctypes.string_at(image, len(elf.MAGIC)) == elf.MAGIC:
            size, self.registers = elf.read_cubin(image)
            texts = images.ptx_after(image + size)
        else:
            text = ctypes.string_at(image).decode(errors="surrogateescape")
            texts = [text] if ".version" in text else []
        try:
            self.program = Program(texts)
            if not texts:
                raise PtxError(_NO_PTX)
        except PtxError as error:
            self.error, self.program = error, Program([".entry unreadable() {}"])


class LoadedKernel:
    def __init__(self, module: _Module, function: Function) -> None:
        self._module = module
        self._translations: dict[bool, Translated] = {}
        # Whether safeview's guards keep the next launch inside arrays that are known to exist.
        self.is_guarded = False
        self.kernel = kernel = Kernel(module.program, function)
        self.registers = module.registers.get(function.name, _USUAL_REGISTERS)
        by_registers = min(at.WARP * hardware.most_warps(self.registers), at.MOST_THREADS)
        # By the end of their names. All others are 0.
        self.attributes = {
            "MAX_THREADS_PER_BLOCK": min(by_registers, self.declared_threads),
            "SHARED_SIZE_BYTES": kernel.shared_bytes,
            "CONST_SIZE_BYTES": kernel.bytes_in("const"),
            "LOCAL_SIZE_BYTES": kernel.bytes_in("local"),
            "NUM_REGS": self.registers,
            "PTX_VERSION": 90,
            "BINARY_VERSION": 90,
            "MAX_DYNAMIC_SHARED_SIZE_BYTES": max(
                hardware.USUAL_SHARED_BYTES - kernel.shared_bytes, 0
            ),
            "PREFERRED_SHARED_MEMORY_CARVEOUT": -1,
        }

    @property
    def declared_threads(self) -> int:
        size = self.kernel.size_in(".reqntid") or self.kernel.size_in(".maxntid")
        return math.prod(size) if size else at.MOST_THREADS

    def translated(self) -> Translated:
        if self._module.error is not None:
            raise self._module.error
        if (is_guarded := self.is_guarded) not in self._translations:
            self._translations[is_guarded] = Translated(self.kernel, is_guarded)
        return self._translations[is_guarded]

    def blocks_of_processor(self, threads: int, dynamic_bytes: int) -> int:
        if not 0 < threads <= self.attributes["MAX_THREADS_PER_BLOCK"]:
            return 0
        return hardware.most_blocks(
            threads, self.registers, self.kernel.shared_bytes + dynamic_bytes
        )


_modules = Handles[_Module]()
kernels = Handles[LoadedKernel]()


@exports("cuModuleLoadData cuModuleLoadDataEx cuLibraryLoadData", ">Q Q")
def _load(image: int) -> int:
    return _modules.add(_Module(image))


@exports("cuModuleUnload cuLibraryUnload", "Q")
def _unload(handle: int) -> None:
    # Numba unloads a library that cuda.core unloads again.
    for kernel in _modules.pop(handle).kernels.values() if handle in _modules else ():
        del kernels[kernel]


@exports("cuLibraryGetModule cuKernelGetFunction", ">Q Q")
def _same(handle: int) -> int:
    require(handle in _modules or handle in kernels, "INVALID_HANDLE")
    return handle


@exports("cuModuleGetFunction cuLibraryGetKernel", ">Q Q Q")
def _find_kernel(handle: int, name_address: int) -> int:
    module, name = _modules[handle], ctypes.string_at(name_address).decode()
    if name not in module.kernels:
        function = module.program.find("unreadable" if module.error else name)
        if not (isinstance(function, Function) and function.is_kernel):
            raise Refusal("NOT_FOUND")
        module.kernels[name] = kernels.add(LoadedKernel(module, function))
    return module.kernels[name]


@exports("cuModuleGetGlobal cuLibraryGetGlobal cuLibraryGetManaged", ">Q >Q Q Q")
def _find_variable(handle: int, name_address: int) -> tuple[int, int]:
    program = _modules[handle].program
    variable = program.find(ctypes.string_at(name_address).decode())
    if not (isinstance(variable, Variable) and variable.space in ("global", "const")):
        raise Refusal("NOT_FOUND")
    return program.address_of(variable), variable.size


@exports("cuFuncGetAttribute cuKernelGetAttribute", ">i I Q")
def _attribute(number: int, handle: int) -> int:
    return kernels[handle].attributes.get(_name_of(number), 0)


@exports("cuFuncSetAttribute", "Q I I")
def _set_attribute(handle: int, number: int, value: int) -> None:
    loaded, name = kernels[handle], _name_of(number)
    if name == "MAX_DYNAMIC_SHARED_SIZE_BYTES":
        require(loaded.kernel.shared_bytes + value <= MOST_SHARED_BYTES)
    loaded.attributes[name] = ctypes.c_int(value).value


@exports("cuKernelSetAttribute", "I I Q")
def _set_attribute_of_kernel(number: int, value: int, handle: int) -> None:
    _set_attribute(handle, number, value)


def _name_of(attribute: int) -> str:
    return str(CUfunction_attribute(attribute).name).removeprefix("CU_FUNC_ATTRIBUTE_")


@exports("cuFuncSetCacheConfig cuKernelSetCacheConfig")
def _accept() -> None:
    """The CPU's caches take no advice."""


@exports("cuFuncGetParamInfo cuKernelGetParamInfo", "Q Q >Q >Q")
def _offset_and_size(handle: int, position: int) -> tuple[int, int]:
    offsets = list(kernels[handle].kernel.parameter_offsets.items())
    require(position < len(offsets))
    return offsets[position][1], offsets[position][0].size

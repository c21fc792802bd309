"""Runs CUDA C++ on the virtual GPU. CuPy cannot launch there, so this does as CuPy would."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...abi.arguments import Argument, View, as_argument
from ...core.memory import HostedDeviceArray, as_numpy, is_array, is_gpu_memory
from ...core.problems import NotLaunched
from ...core.settings import Checks, checks_enabled
from ...core.wording import count
from ...devices import cuda
from ...devices.placement import current_gpu
from ...devices.selection import how_to_get_virtual_gpu, uses_virtual_gpu
from ...frontends.ptx.cpp.program import Program
from ...interfaces.front_end import Source
from ...ptx.printer import module_text
from .launching import Checker
from .sights import as_view

_CUPY_SENDS: dict[type, Any] = {bool: np.bool_, int: np.int64, float: np.float64}
_CUPY_SENDS |= {complex: np.complex128, type(None): lambda nothing: np.uint64(0)}
# The plain module of each program. Its kernels share its variables.
_modules: dict[tuple[Program, int], object] = {}


class VirtualKernel:
    def __init__(self, program: Program, symbol: str) -> None:
        if not uses_virtual_gpu():
            raise RuntimeError(
                f"the kernel {symbol!r} needs a GPU; for a virtual one, {how_to_get_virtual_gpu()}"
            )
        gpu: Any = current_gpu()
        self._kernel = kernel = program.kernel(symbol, gpu.architecture.compute_capability)
        api, check, key = cuda.driver.api, cuda.driver.check, (program, gpu.context_id)
        if key not in _modules:
            text = module_text(kernel.module).encode(errors="surrogateescape")
            _modules[key] = check(api.cuModuleLoadData(text + b"\0"))
        self._plain = int(check(api.cuModuleGetFunction(_modules[key], symbol.encode())))
        kernel.address_of = functools.partial(_address_in, _modules[key])
        self._checker = Checker(lambda capability: kernel, kernel.definition, is_trusted=False)

    def launch(
        self,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        args: Sequence[object],
        shared_mem: int,
        is_cooperative: bool,
        checks: Checks,
    ) -> None:
        __tracebackhide__ = True
        formals, name = self._kernel.parameters, self._kernel.definition.function
        args = [self._accepted(at, value) for at, value in enumerate(args)]
        dims = tuple(max(size, 1) for sizes in (grid, block) for size in (*sizes, 1, 1)[:3])

        def start(handle: int, words: bytes, shared_bytes: int = shared_mem) -> None:
            if len(args) < len(formals):
                raise TypeError(f"{name!r} is launched with only {count(len(args), 'argument')}")
            pairs = zip(args, formals, strict=False)
            data = [_bytes_of(value).ljust(each.variable.size, b"\0") for value, each in pairs]
            pointers = (ctypes.c_char_p * (len(data) + 1))(*data, words)
            shape, address = (*dims, shared_bytes, 0), ctypes.addressof(pointers)
            if result := cuda.driver.launch(handle, shape, address, is_cooperative):
                launch = f"{grid} blocks of {block} threads, with {shared_mem} shared bytes"
                raise NotLaunched(f"the CUDA driver refuses {name!r} on {launch}: {result.name}")

        config = (dims[:3], dims[3:], shared_mem, 0)
        if checks_enabled() and self._checker.launch(args, config, start, checks, is_cooperative):
            return
        arrays = [each for each in args if isinstance(each, View)]
        gpu, source = current_gpu(), Source(None, arrays, (), 0)  # type: ignore[arg-type]
        gpu.join_streams(source, [each._argument.memory.owner for each in arrays], 0, None)
        cuda.driver.allow_shared_bytes(self._plain, shared_mem)
        start(self._plain, b"")
        gpu.wait_for(0)

    def _accepted(self, at: int, value: object) -> object:
        formal = next(iter(self._kernel.parameters[at:]), None)
        # An array of one element is how CuPy is given a structure.
        is_structure = formal is not None and bool(formal.variable.dimensions)
        if isinstance(value, View) or (is_array(value) and not is_structure):
            return _borrowed(value)
        if formal and not (is_array(value) or isinstance(value, (np.generic, *_CUPY_SENDS))):
            name = self._kernel.definition.function
            raise TypeError(f"cannot pass a {type(value).__name__} to {name!r} as {formal.name!r}")
        return value


def _address_in(module: object, symbol: str) -> int | None:
    failed, address, _ = cuda.driver.api.cuModuleGetGlobal(module, symbol.encode())
    return None if failed else int(address)


def _borrowed(value: object) -> View:
    """The same memory, in a form that the virtual GPU can reach for the launch."""
    argument = as_argument(value)
    if is_gpu_memory(argument.memory):
        return as_view(argument)
    owner = as_numpy(argument.memory).view(HostedDeviceArray)
    memory = argument.memory._replace(owner=owner, on_device=True)
    return as_view(Argument(memory, argument.name, null=argument.kind.null))


def _bytes_of(value: Any) -> bytes:
    if isinstance(value, View):
        value = np.uint64(value._argument.memory.address)
    elif not isinstance(value, np.generic | np.ndarray):
        value = next(send(value) for kind, send in _CUPY_SENDS.items() if isinstance(value, kind))
    return value.tobytes()

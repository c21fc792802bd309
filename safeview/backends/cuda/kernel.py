"""Links a compiled function into a CUDA kernel, and loads it."""

import ctypes
import itertools
import re
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import cuda
from numba.cuda.compiler import kernel_fixup
from numba.cuda.cudadrv import nvvm
from numba.cuda.cudadrv.driver import _have_nvjitlink
from numba.cuda.dispatcher import reshape_funcs
from numba.cuda.memory_management.nrt import NRT_LIBRARY

from ..llvm.callees import WORD
from ..llvm.entry import Entry
from ..llvm.program import Unit
from . import driver
from .ptx import register

_numbers = itertools.count()
_CARVEOUTS = {"default": -1, "maxl1": 0, "maxshared": 100}


class CudaKernel:
    def __init__(self, root: Unit, is_strided: bool) -> None:
        program, closure = root.twin.program, root.twin.closure
        context = program.target.target_context
        self._options = options = dict(getattr(closure.dispatcher, "targetoptions", {}))
        self.waits = program.waits
        entry = Entry(root)
        is_plain = not program.checked and not entry.rank
        self.name = f"safeview{next(_numbers)}_" + re.sub(r"[^A-Za-z0-9_]", "", closure.name)
        if is_plain:
            self.name = root.result.fndesc.llvm_func_name
        self.library = context.codegen().create_library(
            self.name,
            entry_name=self.name,
            nvvm_options=nvvm_options(options),
            max_registers=options.get("max_registers"),
            lto=options.get("lto", _have_nvjitlink()),
        )
        module = self.library.create_ir_module(self.name)
        if is_plain:
            # As Numba does it. Inlining into an entry point would give slightly different code.
            function = root.result.library.get_function(self.name)
            kernel_fixup(function, debug=False)
        else:
            function_type = ir.FunctionType(ir.VoidType(), entry.parameter_types)
            function = ir.Function(module, function_type, self.name)
            _emit_body(function, entry, is_strided)
            nvvm.set_cuda_kernel(function)
        nvvm.set_launch_bounds(function, options.get("launch_bounds"))
        self.library.add_ir_module(module)
        self.library.add_linking_library(root.result.library)
        self.library.finalize()
        self._link_files()
        self.is_cooperative = self.library.needs_cudadevrt = self.library.use_cooperative
        # The driver takes a pointer to each parameter. The device's lock guards the buffer.
        count = len(entry.parameter_types)
        self.parameters = ctypes.create_string_buffer(8 * count)
        base = ctypes.addressof(self.parameters)
        self._pointers = (ctypes.c_void_p * count)(*range(base, base + 8 * count, 8))
        self.pointers = ctypes.addressof(self._pointers)
        self._functions: dict[int, Any] = {}

    def function(self, context_id: int) -> Any:
        """The driver's handle, in the current context."""
        if context_id not in self._functions:
            with driver.beside_captures():
                self._functions[context_id] = self._load()
        return self._functions[context_id][0]

    def _load(self) -> tuple[Any, Any]:
        library = self.library
        module = cuda.current_context().create_module_image(
            library.get_cubin(), library._setup_functions, library._teardown_functions
        )
        module.setup()
        loaded = module.get_function(self.name)
        if (carveout := self._options.get("shared_memory_carveout")) is not None:
            loaded.set_shared_memory_carveout(_CARVEOUTS.get(str(carveout).lower(), carveout))
        return driver.function_of(int(loaded.handle)), loaded

    def limit_registers(self, limit: int) -> bool:
        """Links again with fewer registers, unless it has no more than `limit` already."""
        if (self.library._max_registers or limit + 1) <= limit:
            return False
        self.library._max_registers = limit
        self.library._cubin_cache.clear()
        self._functions.clear()
        return True

    def _link_files(self) -> None:
        files = list(self._options.get("link") or ())
        called = {f.name for m in self.library.modules for f in m.functions if f.is_declaration}
        if called.intersection(reshape_funcs):
            files.append(str(Path(nvvm.__file__).parents[1] / "reshape_funcs.cu"))
        if any(name.startswith("NRT_") for name in called):
            files.append(NRT_LIBRARY)
        for file in files:
            self.library.add_linking_file(file)


def nvvm_options(options: dict[str, Any]) -> dict[str, Any]:
    chosen = {
        "fastmath": bool(options.get("fastmath")),
        "opt": 3 if options.get("opt", True) else 0,
    }
    return chosen | ({"g": None} if options.get("debug") else {})


def _emit_body(function: Any, entry: Entry, is_strided: bool) -> None:
    builder = ir.IRBuilder(function.append_basic_block())
    entry.begin(builder, list(function.args))
    # The recorder reads the position from the hardware, so it need not stay in a register.
    if entry.rank:
        earlier = builder.mul(register(builder, "ctaid.x"), register(builder, "ntid.x"))
        position = builder.add(earlier, register(builder, "tid.x"))
        with builder.if_then(builder.icmp_unsigned("<", position, entry.count), likely=True):
            entry.call_root(entry.indices(entry.unravel(position), is_strided), WORD(0))
    else:
        entry.call_root([], WORD(0))
    builder.ret_void()

"""A linked CUDA kernel, whichever compiler made it, and the body of its entry point."""

import ctypes
import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from ..codegen.builder import GpuBuilder
from ..codegen.entry import Entry
from ..codegen.program import Unit
from . import driver

_numbers = itertools.count()
_CARVEOUTS = {"default": -1, "maxl1": 0, "maxshared": 100}


class CudaKernel(ABC):
    is_cooperative: bool
    # The error for a launch that the driver refuses: the compiler's own, and a `NotLaunched`.
    refusal: type[Exception]

    def __init__(self, root: Unit) -> None:
        program, closure = root.twin.program, root.twin.closure
        self.options = dict(getattr(closure.dispatcher, "targetoptions", {}))
        self.waits = program.waits
        # If so, the root is itself the entry point, as it is for the plain compiler.
        self.is_plain = not program.checked and not program.space_words
        self.name = f"safeview{next(_numbers)}_" + re.sub(r"[^A-Za-z0-9_]", "", closure.name)
        self._max_registers = self.options.get("max_registers")
        self._functions: dict[int, Any] = {}

    def function(self, context_id: int) -> Any:
        """The driver's handle, in the current context."""
        if context_id not in self._functions:
            with driver.beside_captures():
                self._functions[context_id] = self._load()
        return self._functions[context_id][0]

    def limit_registers(self, limit: int) -> bool:
        """Links again with fewer registers, unless it has no more than `limit` already."""
        if (self._max_registers or limit + 1) <= limit:
            return False
        self._max_registers = limit
        self._relink(limit)
        self._functions.clear()
        return True

    def _lay_out(self, words: Sequence[int]) -> None:
        """`words` has the size of each parameter. The device's lock guards their buffer."""
        self.parameters = ctypes.create_string_buffer(8 * sum(words))
        sizes, base = (8 * each for each in words), ctypes.addressof(self.parameters)
        *starts, _ = itertools.accumulate(sizes, initial=base)
        self._pointers = (ctypes.c_void_p * len(words))(*starts)
        self.pointers = ctypes.addressof(self._pointers)

    def _load(self) -> tuple[Any, Any]:
        module = self._load_module()
        module.setup()
        loaded = module.get_function(self.name)
        function = driver.function_of(int(loaded.handle))
        if (carveout := self.options.get("shared_memory_carveout")) is not None:
            driver.set_carveout(function, _CARVEOUTS.get(str(carveout).lower(), carveout))
        return function, loaded

    @abstractmethod
    def ptx(self) -> str: ...

    @abstractmethod
    def cubin(self) -> Any:
        """As an `ObjectCode` of cuda.core."""

    @abstractmethod
    def _load_module(self) -> Any:
        """Into the compiler's current context, which unloads it when it is reset."""

    @abstractmethod
    def _relink(self, max_registers: int) -> None: ...


def emit_thread(builder: GpuBuilder, entry: Entry, is_strided: bool) -> None:
    # The recorder reads the position from the hardware, so it need not stay in a register.
    if entry.rank:
        earlier = builder.mul(builder.register("ctaid.x"), builder.register("ntid.x"))
        position = builder.add(earlier, builder.register("tid.x"))
        with builder.if_likely(builder.icmp_unsigned("<", position, entry.count)):
            entry.call_root(entry.indices(entry.unravel(position), is_strided), builder.word(0))
    else:
        entry.call_root([], builder.word(0))

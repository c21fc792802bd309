"""Runs a kernel on a pool of threads, and reads its faults as soon as it ends."""

import ctypes
import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent import futures

import numpy as np

from ..abi import layout
from ..abi.origin import Origin
from ..interfaces.build import CPU, Build, Compiled
from ..interfaces.device import Loaded, Shape, Starter
from ..runtime import observer
from ..runtime.log import Log
from .host import HostDevice

# Enough chunks to even out the load, and small enough ones that Ctrl-C is heard.
CHUNKS_PER_THREAD = 4
LARGEST_CHUNK = 1 << 24

# ctypes releases the GIL for the call.
_CHUNK = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64)

_thread = threading.local()
# By the id of the process, since a fork copies no threads.
_pools: dict[int, futures.Executor] = {}


class _HostLog(Log):
    """A log in host memory. Each host thread has its own, so none waits for another."""

    def __init__(self) -> None:
        self.words = np.zeros(layout.LOG_WORDS, np.int64)
        self.flag = np.zeros(2, np.int64)
        self.signal = np.zeros(layout.SIGNAL_WORDS, np.int64)
        self.words[layout.FLAG] = self.flag.ctypes.data
        self.signal_address = self.signal.ctypes.data
        super().__init__(self.words.ctypes.data, None)

    def drain(self) -> None:
        if self.flag.any():
            self.read(self.words)
            self.words[layout.ARRIVALS : layout.TABLE] = self.flag[:] = self.signal[:] = 0
            entries = self.words[layout.TABLE :].reshape(layout.ENTRIES, layout.ENTRY_WORDS)
            entries[entries[:, layout.KEY] != 0] = 0
        self.tickets.clear()


class _Kernel(Loaded):
    """`run_chunk(parameters, begin, end)` runs the positions from `begin` up to `end`."""

    def __init__(self, compiled: Compiled) -> None:
        from numba.core.compiler_lock import global_compiler_lock

        build, self._linker = compiled.build, compiled.linker
        self.waits = build.waits
        with global_compiler_lock:
            address = self._link_apart(build) if self._linker.object_files else self._link(build)
        self.run_chunk = _CHUNK(address)

    def _link(self, build: Build) -> int:
        # Numba's cache loads object code in this way. The stub only tells it the entry's name.
        from llvmlite.binding import parse_assembly
        from numba.core.registry import cpu_target

        stub = parse_assembly(f"define void @{build.entry}() {{ ret void }}").as_bitcode()
        stored = (build.entry, "object", (build.code, stub))
        self._library = cpu_target.target_context.codegen().unserialize_library(stored)
        return self._library.get_pointer_to_function(build.entry)

    def _link_apart(self, build: Build) -> int:
        """Symbols are numbered in each process, so in Numba's engine they could name other code."""
        from llvmlite import binding as llvm

        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        for code in self._linker.object_files:
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        return self._engine.get_function_address(build.entry)


class Cpu(HostDevice):
    architecture = CPU

    def load(self, compiled: Compiled) -> _Kernel:
        return _Kernel(compiled)

    def launch(
        self,
        kernel: _Kernel,
        shape: Shape,
        parameters: bytes,
        values: Sequence[object],
        origin: Origin | None,
        kept_alive: list[object],
        start: Starter | None,
    ) -> None:
        count = shape[0]  # Each index is a block of one thread.
        if origin is None:
            return _run_in_chunks(functools.partial(kernel.run_chunk, parameters), count)
        if not hasattr(_thread, "log"):
            _thread.log = _HostLog()
        log = _thread.log
        _, words = log.admit(origin, log.signal_address if kernel.waits else 0)
        try:
            _run_in_chunks(functools.partial(kernel.run_chunk, parameters + words), count)
        except BaseException as error:  # Ctrl-C, or the handler of another signal.
            observer.current.aborted(origin.aborted(type(error).__name__))
            raise
        finally:
            log.drain()


THE_CPU = Cpu()


def _run_in_chunks(run: Callable[[int, int], None], count: int) -> None:
    most_threads = sys.modules["numba.core.config"].NUMBA_NUM_THREADS
    threads = min(most_threads, count)
    size = min(-(-count // (threads * CHUNKS_PER_THREAD)), LARGEST_CHUNK)
    starts = deque(range(0, count, size))

    def work() -> None:
        while True:
            try:
                begin = starts.popleft()
            except IndexError:
                return
            run(begin, min(begin + size, count))

    helpers = []
    try:
        # Once the main thread has ended, Python's pools cannot be imported or used.
        if threading.main_thread().is_alive():
            helpers = [_pool(most_threads - 1).submit(work) for _ in range(threads - 1)]
        work()
    finally:
        starts.clear()
        futures.wait([helper for helper in helpers if not helper.cancel()])


def _pool(threads: int) -> futures.Executor:
    if os.getpid() not in _pools:
        _pools.setdefault(os.getpid(), futures.ThreadPoolExecutor(threads, "safeview"))
    return _pools[os.getpid()]

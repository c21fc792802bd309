"""What `cuda` means inside a simulated kernel."""

import functools
import math
import sys
import threading
from types import CodeType, FrameType, SimpleNamespace
from typing import Any

import numpy as np
from numba import cuda
from numba.cuda.simulator.kernelapi import FakeCUDALocal, FakeCUDAModule

from ..abi import intrinsics
from ..abi.sites import Declaration
from ..core.wording import SHARED_MISFIT
from ..libraries.compilers import MLIR
from . import atomics, refusals
from .arrays import CheckedArray, checked_array
from .monitor import Dims, Monitor, steps_from
from .subscripts import is_run_time_extent

_STUBS = "numba.cuda.safeview_stubs"
_NAMESPACES = {
    "atomic": atomics.NAMES,
    "local": ["array"],
    "shared": ["array"],
    "const": ["array_like"],
}


class _OfEachThread:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, axis: str) -> Any:
        return getattr(getattr(threading.current_thread(), self._name), axis)


class DeviceApi(FakeCUDAModule):
    def __init__(self, monitor: Monitor, grid: Dims, block: Dims, shared_bytes: int) -> None:
        super().__init__(grid, block, shared_bytes)
        self._monitor = monitor
        self._dynamic_memory = np.zeros(shared_bytes, np.uint8)
        self._thread = threading.local()
        self._shared_arrays: dict[tuple[CodeType, int], np.ndarray] = {}
        self._atomic = atomics.NAMESPACE
        self._local = SimpleNamespace(array=self._local_array)
        self._shared = SimpleNamespace(array=self._shared_array)
        self.local_array, self.shared_array = self._local_array, self._shared_array
        self._cg = SimpleNamespace(this_grid=lambda: SimpleNamespace(sync=self._sync_grid))
        for name in intrinsics.names_in(intrinsics.LOAD):
            setattr(self, name, lambda array, index: array.read(sys._getframe(1), index))
        for name in intrinsics.names_in(intrinsics.STORE):
            setattr(self, name, lambda array, *rest: array.write(sys._getframe(1), *rest))

    def __getattr__(self, name: str) -> Any:
        if not hasattr(cuda, name):
            raise NotImplementedError(needs_gpu(f"cuda.{name}") + ", or it is misspelt")
        return getattr(cuda, name)

    def resolve(self, value: object) -> object:
        """What a captured value, such as an imported `grid`, stands for in this launch."""
        if isinstance(value, type) and value.__module__ == _STUBS:
            if value.__qualname__ in ("threadIdx", "blockIdx"):
                return _OfEachThread(value.__qualname__)
            return functools.reduce(getattr, value.__qualname__.split("."), self)
        return self if value is cuda else value

    def syncthreads(self) -> None:
        super().syncthreads()
        self._monitor.passed_barrier()

    def syncthreads_count(self, predicate: object) -> object:
        return self._after_barrier(super().syncthreads_count(predicate))

    def syncthreads_and(self, predicate: object) -> object:
        return self._after_barrier(super().syncthreads_and(predicate))

    def syncthreads_or(self, predicate: object) -> object:
        return self._after_barrier(super().syncthreads_or(predicate))

    def threadfence(self, scope: str = intrinsics.GRID) -> None:
        if self._monitor.elements is not None:
            self._monitor.elements.passed_fence(scope)
        self._monitor.poll()

    def threadfence_block(self) -> None:
        self.threadfence(intrinsics.BLOCK)

    threadfence_system = threadfence

    def nanosleep(self, nanoseconds: int) -> None:
        self._monitor.poll()

    def block_begins(self) -> None:
        for array in (self._dynamic_memory, *self._shared_arrays.values()):
            self._as_new(array)

    def _as_new(self, array: np.ndarray) -> np.ndarray:
        return array if self._monitor.elements is None else self._monitor.elements.fill(array)

    def _after_barrier(self, result: object) -> object:
        self._monitor.passed_barrier()
        return result

    def _sync_grid(self) -> None:
        if math.prod(self.gridDim) > 1:
            raise NotImplementedError(
                "a grid sync needs a GPU; Numba's simulator runs one block at a time"
            )
        self.syncthreads()
        self._monitor.abandon_after_fault()

    def _local_array(
        self, shape: int | tuple[int, ...], dtype: object, alignment: int | None = None
    ) -> CheckedArray:
        array = self._as_new(FakeCUDALocal().array(shape, dtype))
        return checked_array(array, self._monitor, 0, _declaration(sys._getframe(1), is_local=True))

    def _shared_array(
        self, shape: int | tuple[int, ...], dtype: object, alignment: int | None = None
    ) -> CheckedArray:
        array, caller = FakeCUDALocal().array(shape, dtype), sys._getframe(1)
        key = (caller.f_code, caller.f_lasti)
        is_reserved = self._has_run_time_shape(caller, shape)
        if is_reserved or shape == 0:
            # A helper that the compiler does not inline starts again from the first byte.
            used = getattr(self._thread, "used", 0)
            used = used if used and self._is_kernel(caller) else 0
            unit = max(alignment or 1, array.dtype.alignment)
            start = -(-used // unit) * unit
            rest = self._dynamic_memory[start:]
            if not is_reserved:
                array = rest[: rest.size // array.itemsize * array.itemsize].view(array.dtype)
            elif start + array.nbytes > self._dynamic_memory.size:
                raise ValueError(SHARED_MISFIT)
            else:
                self._thread.used = start + array.nbytes
                array = rest[: array.nbytes].view(array.dtype).reshape(array.shape)
        elif key in self._shared_arrays:
            array = self._shared_arrays[key]
        else:
            declared = self._shared_arrays | {key: array}
            refusals.check_static_shared(sum(each.nbytes for each in declared.values()))
            array = self._shared_arrays.setdefault(key, self._as_new(array))
        return checked_array(array, self._monitor, 0, _declaration(caller, is_local=False))

    def _has_run_time_shape(self, frame: FrameType, shape: int | tuple[int, ...]) -> bool:
        """numba-cuda-mlir takes such an array from the launch's shared memory. In doubt, no."""
        if MLIR.module not in sys.modules:
            return False
        tuples = frozenset(name for name, v in frame.f_locals.items() if isinstance(v, tuple))
        axes = range(len(shape)) if isinstance(shape, tuple) else [None]
        varies = any(is_run_time_extent(frame.f_code, frame.f_lasti, axis, tuples) for axis in axes)
        # The argument of a helper may be a constant.
        return varies and self._is_kernel(frame)

    def _is_kernel(self, frame: FrameType) -> bool:
        return sum(code in self._monitor.codes for code, _, _ in steps_from(frame)) == 1


def needs_gpu(feature: str) -> str:
    return f"{feature} needs a GPU, since Numba's simulator lacks it"


def _declaration(frame: FrameType, is_local: bool) -> Declaration:
    return Declaration.at(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name, is_local)


def stub(path: str) -> type:
    """Stands for a device name such as `cuda.atomic`, so that it can be imported on the host."""
    members = {member: stub(f"{path}.{member}") for member in _NAMESPACES.get(path, ())}
    return type(path, (), {"__module__": _STUBS, "__qualname__": path, **members})

"""One call of an algorithm: it refuses bad arguments, finds where to run, and waits or not."""

import reprlib
from collections.abc import Callable
from typing import Any, NoReturn, Self, TypeVar

import numpy as np
from numba.extending import overload

from ..abi.arguments import Argument, as_argument
from ..containers import conversion, transfer
from ..core.memory import Memory, is_array
from ..core.policies import Policy
from ..core.settings import uses_simulator
from ..devices import cuda
from ..devices.placement import gpu_for
from ..frontends.numba.captures.algorithms import IN_KERNEL
from ..frontends.numba.captures.walk import Captures, unwrap
from ..launch.for_each import MAX_COUNT, for_each
from ..launch.routing import prepare_simulator
from ..libraries.compilers import MLIR
from ..libraries.imports import after_import
from ..runtime import history, ledger, observer
from ..viewers import Viewer
from . import sequential
from .operands import Array, Counter, Operand

Source = TypeVar("Source", bound=Operand)
Function = TypeVar("Function", bound=Callable[..., Any])

# What an algorithm does to its outputs, unless it writes all of them.
_EFFECTS = {
    **dict.fromkeys(("thrust.copy_if", "thrust.scatter"), history.MAY_HAVE),
    **dict.fromkeys(("thrust.sort", "thrust.sort_by_key"), history.REARRANGED),
}


def algorithm(function: Function) -> Function:
    """Tells the compilers what stands for a public function inside a kernel, if anything."""
    in_kernel = getattr(sequential, function.__name__, None)
    setattr(function, IN_KERNEL, in_kernel)
    if in_kernel is not None:
        # For the kernels that Numba compiles without safeview.
        overload(function, strict=False)(lambda *args, **keywords: in_kernel)
        if not uses_simulator():
            after_import(MLIR.module, lambda: _overload_in_mlir(function, in_kernel))
    return function


def _overload_in_mlir(function: Callable[..., object], in_kernel: Callable[..., object]) -> None:
    from ..frontends.numba.targets.mlir import overloads

    overloads.overload(function, in_kernel)


class Execution:
    """Declare the arguments, then do the work inside `with`, which selects the policy's stream."""

    def __init__(self, algorithm: str, policy: Policy, gives_value: bool = False) -> None:
        self.title = f"thrust.{algorithm}"
        if not isinstance(policy, Policy):
            self.refuse("policy", f"must be safeview.par or par_nosync, not {policy!r}", TypeError)
        self._policy, self._waits = policy, policy.waits or gives_value
        self._has_waited = False
        # The arrays that decide where it runs.
        self.placed: list[tuple[str, Memory]] = []
        self.owners: list[object] = []
        self._outputs: list[Memory] = []

    def refuse(self, name: str, reason: str, error: type[Exception] = ValueError) -> NoReturn:
        raise error(f"{self.title}: {name!r} {reason}") from None

    def input(self, name: str, value: object, like: Operand | None = None) -> Operand:
        """Declares an array or a range that is read. It must be as long as `like`."""
        operand: Operand
        if isinstance(value, range):
            ends = (value.start, value.step, *value[-1:])
            if value[MAX_COUNT:]:
                self.refuse(name, f"is too long: a range may have {MAX_COUNT:,} numbers at most")
            if not all(-(2**63) <= end < 2**63 for end in ends):
                self.refuse(name, f"does not fit in 64 bits: it is {value}")
            operand = Counter(name, value)
        else:
            operand = self.array(name, value)
        if like is not None:
            self.require_same_length(operand, like)
        return operand

    def array(self, name: str, value: object) -> Array:
        if not (isinstance(value, Viewer) or is_array(value)):
            self.refuse(name, f"must be an array or a viewer, not {reprlib.repr(value)}", TypeError)
        argument = self._add(name, value)
        array = Array(name, argument)
        if not array.shape:
            self.refuse(name, "has rank 0, and so no length")
        if argument.kind.null and array.memory.size:
            self.refuse(name, "is a null pointer")
        if transfer.on_gpu(array.memory) and (
            stray := cuda.arrays.outside_allocation(array.memory)
        ):
            self.refuse(name, f"is not in device memory: {stray}")
        return array

    def output(self, name: str, value: object, length: int | None = None) -> Array:
        """Declares an array that is written, and returns its first `length` elements."""
        array = self.array(name, value)
        if array.memory.readonly:
            self.refuse(name, "is const (read-only)")
        if not array.memory.is_c_contiguous and any(
            extent > 1 and stride == 0
            for extent, stride in zip(array.shape, array.memory.strides, strict=True)
        ):
            self.refuse(name, "is broadcast, so its elements share memory")
        array = array if length is None else self.room_in(array, length)
        self._outputs.append(array.memory)
        return array

    def room_in(self, out: Array, length: int) -> Array:
        if len(out) < length:
            self.refuse(
                out.name, f"is too short: its length is {len(out):,}, for {length:,} results"
            )
        return out.head(length)

    def number(self, name: str, value: object) -> Any:
        """Declares a number, and returns it as a NumPy scalar."""
        found = conversion.on_host(value)
        if found.shape or found.dtype.kind not in transfer.NUMERIC:
            self.refuse(name, f"must be a number, not {reprlib.repr(value)}", TypeError)
        return found[()]

    def callback(self, name: str, function: object) -> None:
        """The arrays that it captures count as the algorithm's own."""
        if not callable(function):
            self.refuse(name, f"must be a function, not {reprlib.repr(function)}", TypeError)
        prepare_simulator()
        if unwrapped := unwrap(function):
            captures = Captures()
            captures.closure(*unwrapped)
            for spelling, value in zip(captures.spellings, captures.values, strict=True):
                if isinstance(value, Viewer) or is_array(value):
                    self._add(spelling, value)

    def require_same_length(self, operand: Operand, like: Operand) -> None:
        if len(operand) != len(like):
            self.refuse(
                operand.name, f"has length {len(operand):,}, but {like.name!r} has {len(like):,}"
            )

    def require_numbers(self, *operands: Operand, rank: int | None = None) -> None:
        for operand in operands:
            if operand.dtype.kind not in transfer.NUMERIC:
                self.refuse(operand.name, f"must hold numbers, not {operand.dtype}", TypeError)
            if rank not in (None, len(operand.shape)):
                self.refuse(operand.name, f"must have rank {rank}, but has shape {operand.shape}")

    def require_storable(self, source: Operand, out: Array) -> None:
        if source.shape[1:] != out.shape[1:]:
            shapes = f"{out.shape[1:]}, but those of {source.name!r} have {source.shape[1:]}"
            self.refuse(out.name, f"has elements of shape {shapes}")
        if not conversion.can_store(source.dtype, out.dtype):
            reason = f"holds {out.dtype}, which cannot store the {source.dtype} of {source.name!r}"
            self.refuse(out.name, reason, TypeError)
        if isinstance(source, Counter):
            ends = [*source.numbers[:1], *source.numbers[-1:]]
            conversion.exactly(ends, out.dtype, f"{self.title}: an end of {source.name!r}")

    def __enter__(self) -> Self:
        self.gpu = gpu_for(self.placed, self.title)
        self.on_device = not self.placed or self.placed[0][1].on_device
        self.xp: Any = np
        if self.gpu is not None:
            self.xp = cuda.arrays.cupy
            self.stream, self._follower = cuda.streams.choose_stream(
                self.owners, self._policy.stream_handle
            )
            self._selected = cuda.streams.select_stream(self.stream)
        self._owner = ledger.current_owner()
        self._was_waiting = self._owner.waiting
        self._owner.waiting |= self._waits
        return self

    def __exit__(self, failure: type | None, *details: object) -> None:
        __tracebackhide__ = True
        try:
            if self._waits and not (failure or self._has_waited):
                self._wait()
        finally:
            self._owner.waiting = self._was_waiting
            effect = history.MAY_HAVE if failure else _EFFECTS.get(self.title, history.WROTE)
            for memory in self._outputs:
                history.note(effect, self.title, memory)
            if self.gpu is not None:
                if self._selected is not None:
                    self._selected.__exit__(None, None, None)
                if not self._has_waited:
                    self.gpu.keep_alive(self.stream, self.owners)
                    if self._follower is not None:
                        cuda.driver.order(self.stream, self._follower)

    def for_each(
        self, indices: int | range | tuple[int, ...], function: Callable[..., object]
    ) -> None:
        """Launches on CuPy's current stream, where the rest of the algorithm's work goes."""
        stream = None if self.gpu is None else cuda.streams.cupy_stream()
        for_each(indices, self.named(function), Policy(waits=False, stream_handle=stream))

    def require_written(self, operand: Operand) -> None:
        """Reads the array in a kernel, since `init` cannot see what CuPy or NumPy will read."""
        is_readable = operand.dtype != np.float16 or self.gpu is not None
        if "init" in observer.current.checks and isinstance(operand, Array) and is_readable:
            self.for_each(operand.shape, operand.reader())

    def named(self, function: Function) -> Function:
        function.__name__ = self.title
        return function

    def raise_faults(self) -> None:
        """Waits for this host thread's launches."""
        __tracebackhide__ = True
        if error := ledger.collect(self._owner):
            raise error

    def result(self, array: Any) -> Any:
        """A NumPy number or array. Nothing may be queued after it."""
        __tracebackhide__ = True
        self.raise_faults()
        value = np.asarray(array if self.gpu is None else array.get())[()]
        self._has_waited = True
        return value

    def apart(self, source: Source, out: Array, may_coincide: bool = False) -> Source | Array:
        """`source`, or a copy of it if writing to `out` would change what is yet to be read."""
        if isinstance(source, Counter) or not source.memory.may_overlap(out.memory):
            return source
        if may_coincide and source.memory[1:5] == out.memory[1:5]:
            return source
        return source.over(transfer.duplicate(source.memory, source.memory.on_device))

    def _wait(self) -> None:
        __tracebackhide__ = True
        # In this order, the host looks for faults while the stream is still busy.
        try:
            self.raise_faults()
        finally:
            if self.gpu is not None:
                cuda.streams.wait_for_stream()
            self._has_waited = True

    def _add(self, name: str, value: object) -> Argument:
        try:
            argument = as_argument(value)
        except (TypeError, ValueError) as error:
            self.refuse(name, f"cannot be used: {error}", type(error))
        self.placed.append((name, argument.memory))
        self.owners.append(argument.memory.owner)
        return argument

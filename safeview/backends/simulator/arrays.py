"""The arrays that a simulated kernel sees."""

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

import numpy as np
from numba.cuda.simulator.kernelapi import FakeCUDAAtomic

from ...runtime import layout
from .monitor import Monitor
from .subscripts import algorithm_in

_ATOMICS = FakeCUDAAtomic()


def checked_array(array: np.ndarray, monitor: Monitor, tag: int = 0) -> "CheckedArray":
    checked = array.view(CheckedArray)
    checked._monitor, checked._tag = monitor, tag
    return checked


def for_kernel(value: Any, monitor: Monitor, tag: int = 0) -> Any:
    """A value that was read from an array, or that the kernel captures."""
    if isinstance(value, np.ndarray):
        return checked_array(value, monitor, tag)
    if isinstance(value, np.void):
        return Record(value, monitor)
    # Numba computes with 64 bits, where NumPy would overflow the element's own type.
    return np.int64(value) if isinstance(value, np.integer) and value.itemsize < 8 else value


def _converted(value: Any, dtype: np.dtype[Any]) -> Any:
    """Numba wraps a number that does not fit, where NumPy raises."""
    if isinstance(value, Record):
        return value._record
    if dtype.kind not in "iu" or not isinstance(value, int | float | np.number):
        return value
    return np.asarray(value % (1 << 64) if isinstance(value, int) else value).astype(dtype)[()]


class CheckedArray(np.ndarray):
    _monitor: Monitor
    _tag: int

    def __array_finalize__(self, source: Any) -> None:
        vars(self).update(getattr(source, "__dict__", ()))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        is_scalar = return_scalar and array.ndim == 0
        return array[()] if is_scalar else checked_array(array, self._monitor)

    def __getitem__(self, index: Any) -> Any:
        return self.read(sys._getframe(1), index)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.write(sys._getframe(1), index, value)

    def __iter__(self) -> Iterator[Any]:
        if self._tag & layout.NULL:
            self._monitor.check(sys._getframe(1), "read", self._tag, self.shape, ())
        return (for_kernel(item, self._monitor, self._tag) for item in self.view(np.ndarray))

    def __getattr__(self, name: str) -> Any:
        if name not in (self.dtype.names or ()):
            raise AttributeError(f"an array has no attribute {name!r}")
        return self[name]

    @property
    def flat(self) -> Any:
        return Flat(self)

    def store(self, index: Any, value: Any) -> None:
        self.write(sys._getframe(1), index, value, is_method=True)

    def atomic_add(self, index: Any, value: Any) -> Any:
        return self.update(sys._getframe(1), "add", index, [value], is_method=True)

    def atomic_min(self, index: Any, value: Any) -> Any:
        return self.update(sys._getframe(1), "min", index, [value], is_method=True)

    def atomic_max(self, index: Any, value: Any) -> Any:
        return self.update(sys._getframe(1), "max", index, [value], is_method=True)

    def atomic_cas(self, index: Any, expected: Any, value: Any) -> Any:
        return self.update(sys._getframe(1), "cas", index, [expected, value], is_method=True)

    def read(self, frame: FrameType, index: Any) -> Any:
        if not isinstance(index, str):
            records = self.dtype.names is not None
            index = self._monitor.check(frame, "read", self._tag, self.shape, index, False, records)
        value = self.view(np.ndarray)[index]
        if isinstance(value, np.bool_) and algorithm_in(frame):
            return bool(value)  # Numba adds these as Python does, and NumPy with `or`.
        return for_kernel(value, self._monitor, self._tag)

    def write(self, frame: FrameType, index: Any, value: Any, is_method: bool = False) -> None:
        if not isinstance(index, str):
            index = self.check_write(frame, "write", self.shape, index, is_method)
        self.view(np.ndarray)[index] = _converted(value, self.dtype)

    def update(
        self, frame: FrameType, atomic: str, index: Any, values: list[Any], is_method: bool = False
    ) -> Any:
        self._monitor.poll()
        index = self.check_write(frame, "atomic", self.shape, index, is_method)
        operands = [_converted(value, self.dtype) for value in values]
        old = getattr(_ATOMICS, atomic)(self.view(np.ndarray), index, *operands)
        return for_kernel(old, self._monitor)

    def check_write(
        self, frame: FrameType, access: str, shape: tuple[int, ...], index: Any, is_method: bool
    ) -> Any:
        if not self.flags.writeable:
            self._monitor.refuse_write(frame, is_method)
        return self._monitor.check(frame, access, self._tag, shape, index, is_method)


class Flat:
    def __init__(self, array: CheckedArray) -> None:
        self._array, self._flat = array, array.view(np.ndarray).flat

    def __len__(self) -> int:
        return self._array.size

    def __iter__(self) -> Iterator[Any]:
        return (for_kernel(item, self._array._monitor) for item in self._flat.base.flat)

    def __getitem__(self, index: Any) -> Any:
        array = self._array
        index = array._monitor.check(sys._getframe(1), "read", array._tag, (array.size,), index)
        return for_kernel(self._flat[index], array._monitor)

    def __setitem__(self, index: Any, value: Any) -> None:
        array = self._array
        index = array.check_write(sys._getframe(1), "write", (array.size,), index, False)
        self._flat[index] = _converted(value, array.dtype)


class Record:
    """As in Numba, a field is both an item and an attribute."""

    _record: np.void
    _monitor: Monitor

    def __init__(self, record: np.void, monitor: Monitor) -> None:
        vars(self).update(_record=record, _monitor=monitor)

    def __getitem__(self, field: Any) -> Any:
        return for_kernel(self._record[field], self._monitor)

    def __setitem__(self, field: Any, value: Any) -> None:
        self._record[field] = _converted(value, self._record.dtype[field])

    def __getattr__(self, field: str) -> Any:
        return (
            self[field]
            if field in (self._record.dtype.names or ())
            else getattr(self._record, field)
        )

    __setattr__ = __setitem__

"""The arrays that a simulated kernel sees."""

import operator
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from types import FrameType
from typing import Any

import numpy as np

from ..abi import layout
from ..abi.sites import Declaration
from . import atomics
from .monitor import Field, Monitor
from .scalars import as_compiled
from .subscripts import subscript_in

_ALONE = Field(None)


def checked_array(
    array: np.ndarray, monitor: Monitor, tag: int = 0, declaration: Declaration | None = None
) -> "CheckedArray":
    plain_class = CheckedArray if monitor.elements is None else WatchedArray
    checked: Any = array.view(monitor.array_class or plain_class)
    checked._monitor, checked._tag, checked._declaration = monitor, tag, declaration
    return checked


def for_kernel(value: object, monitor: Monitor) -> object:
    """A value that the kernel is given or captures."""
    if isinstance(value, np.ndarray):
        return checked_array(value, monitor)
    if isinstance(value, np.void):
        return Record(checked_array(np.array(value), monitor))
    return as_compiled(value)


def _converted(value: object, dtype: np.dtype) -> Any:
    """Numba wraps a number that does not fit, where NumPy raises."""
    if isinstance(value, Record):
        return value._whole.view(np.ndarray)[()]
    if dtype.kind not in "iu" or not isinstance(value, int | float | np.number):
        return value
    return np.asarray(value % (1 << 64) if isinstance(value, int) else value).astype(dtype)[()]


def _reading(value: object) -> AbstractContextManager[bool]:
    """Around the copying of an array or a record."""
    if isinstance(value, Record):
        return value._touching("read", value._whole, None)
    return value.touching("read", ...) if isinstance(value, CheckedArray) else nullcontext(False)


class CheckedArray(np.ndarray):
    _monitor: Monitor
    _tag: int
    _declaration: Declaration | None
    # Whether it is a field of one record, or a view of such a field.
    _is_in_record = False

    def __array_finalize__(self, source: object) -> None:
        vars(self).update(getattr(source, "__dict__", ()))

    def __array_wrap__(
        self, array: np.ndarray, context: object = None, return_scalar: bool = True
    ) -> Any:
        # NumPy 1 passes no `return_scalar`.
        is_scalar = return_scalar and array.ndim == 0
        return array[()] if is_scalar else checked_array(array, self._monitor)

    def __getitem__(self, index: Any) -> Any:
        return self.read(sys._getframe(1), index)

    def __setitem__(self, index: Any, value: object) -> None:
        self.write(sys._getframe(1), index, value)

    def __iter__(self) -> Iterator[Any]:
        if self._tag & layout.NULL:
            self._monitor.check(sys._getframe(1), "read", self._tag, self.shape, ())
        return (self.load((at,)) for at in range(len(self)))

    def __getattr__(self, name: str) -> Any:
        if name not in (self.dtype.names or ()):
            raise AttributeError(f"an array has no attribute {name!r}")
        return self[name]

    @property
    def flat(self) -> "Flat":  # type: ignore[override]
        return Flat(self)

    def store(self, index: object, value: object) -> None:
        self.write(sys._getframe(1), index, value, is_method=True)

    def atomic_add(self, index: object, value: object) -> object:
        return self.update(sys._getframe(1), "add", index, [value], is_method=True)

    def atomic_min(self, index: object, value: object) -> object:
        return self.update(sys._getframe(1), "min", index, [value], is_method=True)

    def atomic_max(self, index: object, value: object) -> object:
        return self.update(sys._getframe(1), "max", index, [value], is_method=True)

    def atomic_cas(self, index: object, expected: object, value: object) -> object:
        return self.update(sys._getframe(1), "cas", index, [expected, value], is_method=True)

    def read(self, frame: FrameType, index: Any) -> Any:
        if not isinstance(index, str):
            records = self.dtype.names is not None
            index = self._monitor.check(frame, "read", self._tag, self.shape, index, False, records)
        if self.dtype.names is not None and self._monitor.elements is not None:
            return self.load(index, subscript_in(frame, self.ndim, False).array)
        return self.load(index)

    def load(self, index: Any, name: str | None = None) -> Any:
        """Reads at an index that has passed its check."""
        plain = self.view(np.ndarray)
        if isinstance(value := plain[index], np.ndarray):
            return np.ndarray.__getitem__(self, index)
        if isinstance(value, np.void):
            items = (int(item) for item in np.index_exp[index] if item is not ...)
            at = tuple(map(operator.mod, items, self.shape))
            whole: Any = np.ndarray.__getitem__(self, (*at, ...))
            return Record(whole, Field(None, at, self.shape, name))
        with self.touching("read", index) as is_unwritten:
            value = np.zeros((), self.dtype)[()] if is_unwritten else plain[index]
            return self.loaded(index, value)

    def loaded(self, index: Any, value: object, access: str = "read") -> Any:
        """Returns what the kernel gets for an element's value."""
        return as_compiled(value)

    def storing(self, index: Any, value: object, access: str = "write") -> None:
        """Is told of a value just before it is written, or used in an atomic."""

    def touching(self, access: str, index: object, *details: Any) -> AbstractContextManager[bool]:
        """See `Elements.touching`."""
        return nullcontext(False)

    def write(self, frame: FrameType, index: Any, value: object, is_method: bool = False) -> None:
        if not isinstance(index, str):
            index = self.check_write(frame, "write", self.shape, index, is_method)
        target, where = (self.read(frame, index), ...) if isinstance(index, str) else (self, index)
        target.storing(where, value)
        with _reading(value):
            value = _converted(value, self.dtype)
        with target.touching("write", where, is_method):
            self.view(np.ndarray)[index] = value

    def update(
        self,
        frame: FrameType,
        atomic: str,
        index: Any,
        values: list[object],
        is_method: bool = False,
    ) -> object:
        self._monitor.poll()
        index = self.check_write(frame, "atomic", self.shape, index, is_method)
        self.storing(index, values[-1], "atomic")
        operands = [_converted(value, self.dtype) for value in values]
        with self.touching("atomic", index, is_method, (atomic, operands[-1])) as is_unwritten:
            old = atomics.update(atomic, self.view(np.ndarray), index, *operands)
        return self.loaded(index, self.dtype.type(0) if is_unwritten else old, "atomic")

    def check_write(
        self, frame: FrameType, access: str, shape: tuple[int, ...], index: Any, is_method: bool
    ) -> Any:
        if not self.flags.writeable:
            self._monitor.refuse_write(frame, is_method)
        return self._monitor.check(frame, access, self._tag, shape, index, is_method)


def _reading_all(name: str) -> Any:
    def method(array: CheckedArray, *args: object, **options: object) -> object:
        with array.touching("read", ..., True):
            return getattr(np.ndarray, name)(array, *args, **options)

    return method


class WatchedArray(CheckedArray):
    """An array in a launch that has an optional check."""

    def touching(self, access: str, index: object, *details: Any) -> AbstractContextManager[bool]:
        assert self._monitor.elements is not None
        return self._monitor.elements.touching(access, self, index, *details)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, **options: Any
    ) -> object:
        outputs, is_method = options.get("out", ()), method != "__call__"
        with ExitStack() as stack:
            for access, arrays in (("read", inputs), ("write", outputs)):
                for array in (each for each in arrays if isinstance(each, WatchedArray)):
                    stack.enter_context(array.touching(access, ..., is_method))
            options |= {"out": tuple(map(_unwatched, outputs))} if outputs else {}
            result = getattr(ufunc, method)(*map(_unwatched, inputs), **options)
        return outputs[0] if len(outputs) == 1 else result

    def fill(self, value: object) -> None:
        with self.touching("write", ..., True):
            super().fill(value)

    argmax, argmin, item = map(_reading_all, ("argmax", "argmin", "item"))


def _unwatched(value: object) -> object:
    return value.view(CheckedArray) if isinstance(value, WatchedArray) else value


class Flat:
    def __init__(self, array: CheckedArray) -> None:
        self._array = array

    def __len__(self) -> int:
        return self._array.size

    def __iter__(self) -> Iterator[object]:
        return map(self._array.load, np.ndindex(self._array.shape))

    def __getitem__(self, index: Any) -> Any:
        array = self._array
        index = array._monitor.check(sys._getframe(1), "read", array._tag, (array.size,), index)
        return array.load(self._unravelled(index))

    def __setitem__(self, index: Any, value: object) -> None:
        array = self._array
        index = array.check_write(sys._getframe(1), "write", (array.size,), index, False)
        array.storing(index := self._unravelled(index), value)
        with array.touching("write", index):
            array.view(np.ndarray)[index] = _converted(value, array.dtype)

    def _unravelled(self, index: Any) -> tuple[Any, ...]:
        (item,) = index if isinstance(index, tuple) else (index,)
        return np.unravel_index(range(len(self))[item], self._array.shape)


class Record:
    """As in Numba, a field is both an item and an attribute."""

    # The record, as an array of rank 0, and the subscript that gave it.
    _whole: CheckedArray
    _origin: Field

    def __init__(self, whole: CheckedArray, origin: Field = _ALONE) -> None:
        vars(self).update(_whole=whole, _origin=origin)

    def __getitem__(self, field: Any) -> Any:
        name, part = self._part(field)
        if part.ndim:
            return part
        if part.dtype.names is not None:
            return Record(part, self._origin)
        with self._touching("read", part, name) as is_unwritten:
            value = np.zeros((), part.dtype) if is_unwritten else part.view(np.ndarray)
            return part.loaded((), value[()])

    def __setitem__(self, field: Any, value: object) -> None:
        name, part = self._part(field)
        part.storing((), value)
        with _reading(value):
            value = _converted(value, self._whole.dtype[name])
        with self._touching("write", part, name):
            part.view(np.ndarray)[...] = value

    def __getattr__(self, field: str) -> Any:
        if field in (self._whole.dtype.names or ()):
            return self[field]
        return getattr(self._whole.view(np.ndarray)[()], field)

    __setattr__ = __setitem__

    def __repr__(self) -> str:
        fields = (f"{name}={self[name]!r}" for name in self._whole.dtype.names or ())
        return f"Record({', '.join(fields)})"

    def _part(self, field: Any) -> tuple[str, CheckedArray]:
        name = field if isinstance(field, str) else (self._whole.dtype.names or ())[field]
        part: Any = np.ndarray.__getitem__(self._whole, name)
        part._is_in_record = True
        return name, part

    def _touching(
        self, access: str, part: CheckedArray, name: str | None
    ) -> AbstractContextManager[bool]:
        return part.touching(access, ..., False, None, self._origin._replace(name=name))

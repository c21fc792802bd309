"""`DeviceBuffer`, the container that grows."""

import operator
from collections.abc import Iterator
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from ..abi.arguments import Argument, Lease, as_argument, integers
from ..checks.init import allocations, allocators
from ..core.labels import users_frame
from ..core.memory import Memory, describe, is_array
from ..core.wording import path
from ..devices.placement import device_of
from ..runtime import history
from ..runtime.ledger import synchronize
from ..viewers import Viewer, viewer
from . import conversion, transfer


class DeviceBuffer(Viewer):
    """A growable array on the device, whose elements may be small vectors or matrices.

    It is made from a length, and then filled with zeros, or as a copy of data. Kernels and
    algorithms can take the buffer itself, and see what it holds at the time. A viewer of it is
    refused after a reallocation, a shrink or `free()`; each of these waits for running kernels.
    """

    __module__ = "safeview"
    __slots__ = ("_lease", "_storage", "_title")

    def __init__(
        self,
        n_or_data: object = 0,
        dtype: DTypeLike | None = None,
        *,
        element_shape: int | tuple[int, ...] | None = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(name, str | None):
            raise TypeError(f"a buffer's name must be a str, not {type(name).__name__}")
        self._title = (
            f"the DeviceBuffer {f'made at {_users_line()}' if name is None else repr(name)}"
        )
        if dtype is not None and np.dtype(dtype).shape and element_shape is None:
            dtype, element_shape = np.dtype(dtype).base, np.dtype(dtype).shape
        extents = () if element_shape is None else self._extents(element_shape)
        if (n := conversion.length(n_or_data, dtype, "DeviceBuffer")) is not None:
            self._storage = transfer.empty((n, *extents), np.dtype(dtype), on_device=True)
            transfer.fill(self._storage, np.zeros((), self._storage.dtype))
            history.note(history.WROTE, history.ZEROS, self._storage)
        else:
            data, dtype = conversion.contents(n_or_data, dtype, "DeviceBuffer")
            if element_shape is not None and data.shape == (0,):
                data = describe(np.empty((0, *extents), dtype))
            if element_shape is not None and data.shape[1:] != extents:
                raise ValueError(
                    f"{self._title}: element_shape is {extents}, but the data's is {data.shape[1:]}"
                )
            self._storage = transfer.empty(data.shape, dtype, on_device=True)
            transfer.receive(self._storage, data)
        self._lease = Lease()
        super().__init__(Argument(self._storage, name, lease=self._lease))

    @property
    def capacity(self) -> int:
        """How many elements it can hold without a reallocation."""
        return self._storage.shape[0]

    def viewer(self) -> Viewer:
        """A viewer of the present elements."""
        return viewer(self)

    def cviewer(self) -> Viewer:
        """A viewer that kernels can only read."""
        return viewer(self).as_const()

    def to_host(self) -> np.ndarray:
        """Waits, raises for any fault not yet reported, and returns a NumPy copy."""
        __tracebackhide__ = True
        return self[:]

    def resize(self, n: int, fill: object = None) -> None:
        """Keeps the first `n` elements. New ones are `fill`, or else uninitialised."""
        n, before = self._count(n, "resize"), len(self)
        if fill is not None:
            value = conversion.element(fill, self._storage, f"{self._title}: fill")
        if n < before:
            return self._shrink(n, f"shrunk from {before:,} to {n:,} elements by resize()")
        self._make_room(n, "resize()")
        if fill is None:
            # Always, since the check `init` may only be asked for later.
            grown = self._storage.part(before, n)
            allocators.poison(grown, device_of(grown), "grown without a fill at")
        else:
            transfer.fill(self._storage.part(before, n), value)
        kind = history.ADDED if fill is None else history.WROTE
        history.note(kind, "a resize", self._storage.part(before, n))
        self._set_length(n)

    def reserve(self, n: int) -> None:
        """Makes the capacity at least `n`."""
        if (n := self._count(n, "reserve")) > self.capacity:
            self._reallocate(n, "reallocated by reserve()")

    def append(self, values: object) -> None:
        """Adds one element, or an array or a list of them."""
        added, before = self._elements(values, "the value to append"), len(self)
        self._make_room(before + added.shape[0], "append()")
        transfer.receive(self._storage.part(before, before + added.shape[0]), added)
        self._set_length(before + added.shape[0])

    def clear(self) -> None:
        """Removes the elements, and keeps the capacity."""
        if len(self):
            self._shrink(0, "emptied by clear()")

    def shrink_to_fit(self) -> None:
        if self.capacity > len(self):
            self._reallocate(len(self), "reallocated by shrink_to_fit()")

    def free(self) -> None:
        """Removes the elements and releases the memory. The buffer can grow again."""
        self._reallocate(0, "released by free()")

    def __getitem__(self, index: Any) -> Any:
        """Waits and raises as `to_host` does, and returns a copy."""
        __tracebackhide__ = True
        memory, within = self._select(index)
        self._wait()
        synchronize()
        return transfer.to_numpy(memory)[within]

    def __setitem__(self, index: Any, value: object) -> None:
        """Waits for running kernels first."""
        memory, within = self._select(index)
        value = conversion.exactly(value, self.dtype, f"{self._title}: the value")
        self._wait()
        elements = transfer.to_numpy(memory)
        elements[within] = value
        transfer.assign(memory, describe(elements))
        is_whole = elements[within].size == elements.size
        history.note(history.WROTE if is_whole else history.MAY_HAVE, "an assignment", memory)

    def __iter__(self) -> Iterator[object]:
        return iter(self.to_host())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        raise TypeError(f"{self._title} is on the device; copy it with .to_host()")

    def __reduce__(self) -> tuple[object, ...]:
        return _restore, (self.to_host(), self._argument.name)

    def __copy__(self) -> Self:
        return type(self)(self, name=self._argument.name)

    def _with(self, **changes: object) -> Viewer:  # type: ignore[override]
        return self.viewer()._with(**changes)

    def _make_room(self, n: int, method: str) -> None:
        if n > self.capacity:
            self._reallocate(max(n, 2 * self.capacity), f"reallocated by {method}")

    def _reallocate(self, capacity: int, what: str) -> None:
        kept = min(len(self), capacity)
        storage = transfer.empty((capacity, *self.shape[1:]), self.dtype, on_device=True)
        self._wait()
        transfer.copy(storage.part(0, kept), self._storage.part(0, kept))
        # Another stream could be given the old memory while the copy still reads it.
        self._wait()
        if kept and (unfilled := allocations.find(self._storage.part(0, kept).span)):
            allocations.remember(storage.part(0, kept).span, unfilled.line, unfilled.time)
        history.note_move(self._storage.part(0, kept), storage.part(0, kept))
        self._storage = storage
        self._invalidate(kept, what)

    def _shrink(self, n: int, what: str) -> None:
        # A kernel could still write to elements that the next `append` takes.
        self._wait()
        self._invalidate(n, what)

    def _invalidate(self, n: int, what: str) -> None:
        ended, self._lease = self._lease, Lease()
        self._set_length(n)
        ended.end(f"{self._title} was {what} at {_users_line()}; take a new viewer")

    def _set_length(self, n: int) -> None:
        if n != len(self):
            sizes = f"from {len(self):,} to {n:,} elements"
            history.note(history.RESIZED, sizes, self._storage.part(0, n))
        self._argument = Argument(self._storage.part(0, n), self._argument.name, lease=self._lease)

    def _wait(self) -> None:
        """Waits for the whole device, since an unchecked kernel can hold a raw pointer."""
        if transfer.on_gpu(self._storage):
            self._storage.owner.device.synchronize()

    def _select(self, index: Any) -> tuple[Memory, tuple[Any, ...]]:
        """The elements that an index touches, and the index into those."""
        first, *rest = index if isinstance(index, tuple) and index else (index,)
        try:
            chosen = range(len(self))[first]
        except IndexError:
            raise IndexError(
                f"index {first} is out of bounds for {self._title}, whose length is {len(self)}"
            ) from None
        except TypeError:
            raise TypeError(f"{self._title} takes an integer or a slice, not {first!r}") from None
        if isinstance(chosen, int):
            return self._storage.part(chosen, chosen + 1), (0, *rest)
        low, high = sorted((chosen[0], chosen[-1])) if chosen else (0, -1)
        return self._storage.part(low, high + 1), (slice(None, None, chosen.step), *rest)

    def _elements(self, values: object, what: str) -> Memory:
        title, wanted = f"{self._title}: {what}", self.shape[1:]
        if isinstance(values, Viewer) or (is_array(values) and describe(values).on_device):
            if as_argument(values).kind.null:
                raise ValueError(f"{title} is a null pointer")
            memory = as_argument(values).memory
            if not np.can_cast(
                memory.dtype, self.dtype, "no" if self.dtype.kind in "VMm" else "safe"
            ):
                memory = describe(conversion.exactly(transfer.to_numpy(memory), self.dtype, title))
        else:
            memory = describe(conversion.exactly(values, self.dtype, title))
        if memory.shape == wanted:
            return memory._replace(shape=(1, *wanted), strides=(0, *memory.strides))
        if memory.shape == (0,):
            return self._storage.part(0, 0)
        if not memory.shape or memory.shape[1:] != wanted:
            raise ValueError(f"{title} has shape {memory.shape}, but an element has {wanted}")
        return memory

    def _count(self, n: SupportsIndex, method: str) -> int:
        try:
            n = operator.index(n)
        except TypeError:
            raise TypeError(f"{self._title}: {method}() takes an integer, not {n!r}") from None
        if n < 0:
            raise ValueError(f"{self._title}: {method}() takes no negative length, such as {n}")
        return n

    def _extents(self, element_shape: object) -> tuple[int, ...]:
        try:
            if all(extent > 0 for extent in integers(element_shape)):
                return integers(element_shape)
        except TypeError:
            pass
        raise ValueError(
            f"{self._title}: element_shape must hold positive integers, not {element_shape!r}"
        )


def _restore(data: np.ndarray, name: str | None) -> DeviceBuffer:
    return DeviceBuffer(data, name=name)


def _users_line() -> str:
    frame = users_frame()
    return f"{path(frame.f_code.co_filename)}:{frame.f_lineno}"

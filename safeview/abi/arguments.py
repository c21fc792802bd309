"""An array as a launch passes it to a kernel."""

import copy
import functools
import math
import operator
import weakref
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..core.memory import Memory, describe, layout_of
from .layout import ALLOWS_NEGATIVE, MAX_RANK, NULL


class ArrayKind(NamedTuple):
    """All that compiled code depends on. Names, sizes and addresses are not part of it."""

    dtype: np.dtype
    ndim: int
    layout: str
    readonly: bool
    allows_negative: bool
    null: bool
    # Equal dtypes can differ in this, and Numba loads the fields of an aligned one in one piece.
    is_aligned_struct: bool
    # Whether each element is aligned, and the strides are whole elements.
    is_aligned: bool


@functools.lru_cache(1024)
def _kind(dtype: np.dtype, rank: int, layout: str, *flags: bool) -> ArrayKind:
    if dtype.hasobject or not dtype.isnative:
        raise TypeError(f"a kernel cannot use an array of dtype {dtype}")
    if rank > MAX_RANK:
        raise ValueError(f"an array may have {MAX_RANK} dimensions at most, not {rank}")
    kind = ArrayKind(dtype, rank, layout, *flags)
    is_packed = dtype.fields is not None and not kind.is_aligned_struct
    return kind._replace(is_aligned=False) if is_packed else kind


class Lease:
    """Memory that a container lends to viewers, and can take back."""

    def __init__(self) -> None:
        self.borrowers: weakref.WeakSet[Argument] = weakref.WeakSet()
        self.why_ended: str | None = None

    def end(self, why: str) -> None:
        self.why_ended = why
        for argument in list(self.borrowers):
            # It must neither keep the memory alive, nor match a remembered launch.
            argument.memory, argument.identity = argument.memory._replace(owner=None), None


class Argument:
    """An array, with its name and flags if it came from a viewer."""

    __slots__ = ("__weakref__", "flags", "identity", "kind", "lease", "memory", "name")
    identity: Hashable | None

    def __init__(
        self,
        memory: Memory,
        name: str | None = None,
        allows_negative: bool = False,
        null: bool = False,
        lease: Lease | None = None,
    ) -> None:
        _, address, shape, strides, dtype, readonly, _, _ = self.memory = memory
        self.name, self.lease, self.identity = name, lease, None
        if lease is not None:
            lease.borrowers.add(self)
        size, is_struct = dtype.itemsize, dtype.isalignedstruct
        is_aligned = size > 0 and not (address % dtype.alignment or math.gcd(*strides) % size)
        layout = layout_of(shape, strides, size)
        self.kind = _kind(
            dtype, len(shape), layout, readonly, allows_negative, null, is_struct, is_aligned
        )
        self.flags = ALLOWS_NEGATIVE * allows_negative | NULL * null

    def identify(self) -> Hashable | None:
        """Sets `identity`, which is equal for arguments that a GPU launch cannot tell apart."""
        if self.memory.on_device and not (self.lease and self.lease.why_ended):
            # A frozenset, unlike a tuple, remembers its hash.
            self.identity = frozenset([(self.memory[1:], self.name, self.flags)])
        return self.identity

    def tag(self, position: int) -> int:
        """The word that identifies the array in a report. See `layout.ARGUMENT_BITS`."""
        return self.flags if self.name is None else self.flags | position + 1

    def marked(self, marks: int) -> "Argument":
        """A copy whose tag has these bits too."""
        marked = copy.copy(self)
        marked.flags |= marks
        return marked

    def replace(self, **changes: Any) -> "Argument":
        self.require_valid()
        state: dict[str, Any] = dict(memory=self.memory, name=self.name, lease=self.lease)
        state |= dict(allows_negative=self.kind.allows_negative, null=self.kind.null)
        return Argument(**(state | changes))

    def require_valid(self) -> None:
        if self.lease is not None and self.lease.why_ended is not None:
            viewer = "the viewer" if self.name is None else f"the viewer {self.name!r}"
            raise ValueError(f"{viewer} is out of date: {self.lease.why_ended}")


class RecordArgument(Argument):
    """A single record, which a kernel takes by address."""

    __slots__ = ()


class View:
    """The part of a viewer that launches and kernels use. `safeview.viewers` adds the rest."""

    __slots__ = ("_argument",)
    _argument: Argument

    def __getitem__(self, index: object) -> Any:
        self._kernels_only()

    def __setitem__(self, index: object, value: object) -> None:
        self._kernels_only()

    def store(self, index: object, value: object) -> None:
        """In a kernel, `self[index] = value`, as an expression that a lambda can hold."""
        self._kernels_only()

    def atomic_add(self, index: object, value: object) -> Any:
        """In a kernel, adds `value` to an element and returns the old one."""
        self._kernels_only()

    def atomic_min(self, index: object, value: object) -> Any:
        """In a kernel, keeps the lesser of an element and `value`, and returns the old one."""
        self._kernels_only()

    def atomic_max(self, index: object, value: object) -> Any:
        """In a kernel, keeps the greater of an element and `value`, and returns the old one."""
        self._kernels_only()

    def atomic_cas(self, index: object, expected: object, value: object) -> Any:
        """In a kernel, stores `value` if an element equals `expected`, and returns the old one."""
        self._kernels_only()

    def _kernels_only(self) -> NoReturn:
        raise TypeError(
            f"{self!r} can only be indexed inside for_each or a kernel on a GPU; "
            "on the host, index the array that it views"
        )


def as_argument(array: object) -> Argument:
    if isinstance(array, View):
        array = array._argument
    if not isinstance(array, Argument):
        return Argument(describe(array))
    if array.lease is not None:
        array.require_valid()
    return array


def integers(value: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, value if isinstance(value, tuple | list) else (value,)))


def leaves_of(value: object) -> Iterator[object]:
    """The value itself, or the items of a tuple at any depth."""
    if isinstance(value, tuple):
        for item in value:
            yield from leaves_of(item)
    else:
        yield value


def holds_viewer(value: object) -> bool:
    if not isinstance(value, tuple):
        return isinstance(value, View)
    # Every launch asks this of its arguments. Testing their classes first spares a call for each.
    return any(map(_may_hold_viewer, map(type, value))) and any(map(holds_viewer, value))


@functools.lru_cache(256)
def _may_hold_viewer(kind: type) -> bool:
    return issubclass(kind, tuple | View)


@functools.lru_cache(256)
def may_be_on_host(kind: type) -> bool:
    """Whether a value of this class may have to be copied to the device for a launch."""
    is_numbas = is_hint(kind) or _derives_from(kind, "DeviceRecord")
    return is_numbas or issubclass(kind, tuple | np.void | np.ndarray | View)


def is_hint(kind: type) -> bool:
    """Whether this is `cuda.In`, `cuda.Out` or `cuda.InOut`."""
    return _derives_from(kind, "ArgHint")


def _derives_from(kind: type, name: str) -> bool:
    """Goes by name, since each compiler has its own copy of Numba's classes."""
    return any(base.__name__ == name for base in kind.__mro__)

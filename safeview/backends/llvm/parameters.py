"""From Python values to Numba types, and to the bytes of an entry point's parameters."""

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numba.core import types

from ...viewers import Argument, RecordArgument

Encoder = Callable[[Any, int], tuple[Any, ...]]
_FLOAT_FORMATS = {16: "e6x", 32: "f4x", 64: "d"}


def numba_type(value: Any, target: Any) -> Any:
    """Raises a ValueError for a value that cannot be passed."""
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([numba_type(v, target) for v in value], type(value))
    if isinstance(value, Argument):
        kind = value.kind
        found = target.element_type(kind.dtype)
        if isinstance(value, RecordArgument):
            return found
        return types.Array(found, kind.ndim, kind.layout, readonly=kind.readonly)
    if isinstance(value, np.generic):
        return target.element_type(value.dtype)
    if isinstance(value, int) and not -(1 << 63) <= value < 1 << 64:
        raise ValueError(f"{value} does not fit in 64 bits")
    found = target.typing_context.resolve_value_type(value)
    if not isinstance(found, types.Number | types.Boolean | types.EnumMember):
        raise ValueError(f"it is of type {type(value).__name__}")
    if isinstance(found, types.EnumMember) and isinstance(found.dtype, types.BaseTuple):
        raise ValueError("it is a member of an enum whose values are tuples")
    return found


class Packer:
    """Packs the leaves of the arguments, in order, for parameters of the given types."""

    def __init__(self, passed: Sequence[Any], space_words: int) -> None:
        codecs = [codec for found in passed for codec in _codecs(found)]
        leaves = [(at, struct.Struct("=" + text).pack, to) for at, (text, to) in enumerate(codecs)]
        self._arrays = [leaf for leaf in leaves if leaf[2] is _array]
        self._others = [leaf for leaf in leaves if leaf[2] is not _array]
        self._pack_space = struct.Struct(f"={space_words}q").pack

    def pack_arrays(self, leaves: Sequence[Any]) -> list[bytes]:
        """The part that can be kept from launch to launch."""
        pieces = [b""] * len(leaves)
        for position, pack, encode in self._arrays:
            pieces[position] = pack(*encode(leaves[position], position))
        return pieces

    def pack(self, arrays: list[bytes], leaves: Sequence[Any], space: Sequence[int]) -> bytes:
        pieces = [*arrays, self._pack_space(*space)]
        for position, pack, encode in self._others:
            pieces[position] = pack(*encode(leaves[position], position))
        return b"".join(pieces)


def _codecs(found: Any) -> Iterator[tuple[str, Encoder]]:
    """Every parameter starts a word, and takes the low bytes of it."""
    if isinstance(found, types.BaseTuple):
        for item in found:
            yield from _codecs(item)
    elif isinstance(found, types.Array):
        yield "q" * (5 + 2 * found.ndim), _array
    elif isinstance(found, types.Record):
        yield "q", lambda record, _: (record.memory.address,)
    elif isinstance(found, types.EnumMember):
        ((text, encoder),) = _codecs(found.dtype)
        yield text, lambda member, position: encoder(member.value, position)
    elif isinstance(found, types.Complex):
        part = _float(found.underlying_float)
        yield _FLOAT_FORMATS[found.bitwidth // 2] * 2, lambda z, _: (part(z.real), part(z.imag))
    elif isinstance(found, types.Float):
        number = _float(found)
        yield _FLOAT_FORMATS[found.bitwidth], lambda x, _: (number(x),)
    elif isinstance(found, types.Boolean):
        yield "q", lambda flag, _: (bool(flag),)
    else:
        yield "Q", _integer


def _float(found: Any) -> Any:
    # Narrowing through NumPy overflows to infinity, where `struct` would raise.
    return float if found.bitwidth == 64 else np.dtype(f"f{found.bitwidth // 8}").type


def _integer(value: Any, position: int) -> tuple[int]:
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.view(np.int64)
    return (int(value) % (1 << 64),)


def _array(array: Argument, position: int) -> tuple[int, ...]:
    return (0, array.tag(position), *array.geometry)

"""Turns values into a key that is the same in every process, or refuses to."""

import dataclasses
import hashlib
import struct
from collections.abc import Callable
from typing import NoReturn

# Returns plainer values that say all that matters about a value, or raises `Uncacheable`.
Describe = Callable[[object], object]


class Uncacheable(Exception):
    """The code depends on something that no key can cover, so it is compiled in every process."""


def refuse(value: object) -> NoReturn:
    raise Uncacheable(f"it depends on an object of type {type(value).__name__}")


def key_of(value: object, describe: Describe = refuse) -> str:
    """`describe` gets all that is not one of Python's own containers, numbers or strings."""
    return hashlib.sha256(_text(value, describe).encode()).hexdigest()[:40]


def is_own_record(kind: type) -> bool:
    """Whether this is a named tuple or a data class of safeview's."""
    is_record = dataclasses.is_dataclass(kind) or issubclass(kind, tuple)
    return is_record and kind.__module__.startswith("safeview.")


def fields_of(record: object) -> list[object]:
    if isinstance(record, tuple):
        return list(record)
    assert dataclasses.is_dataclass(record)
    return [getattr(record, field.name) for field in dataclasses.fields(record)]


def _text(value: object, describe: Describe) -> str:
    # Only exact classes count, since a subclass can mean anything.
    kind = type(value)
    match value:
        case None | bool() | str() if kind in (type(None), bool, str):
            return ascii(value)
        case int() if kind is int:
            return hex(value)
        case float() | complex() if kind in (float, complex):
            # The bits tell 0.0 from -0.0, and one NaN from another.
            items = [struct.pack("<dd", value.real, value.imag).hex()]
        case bytes() if kind is bytes:
            items = [hashlib.sha256(value).hexdigest()]
        case tuple() | list() if kind in (tuple, list):
            items = [_text(item, describe) for item in value]
        case set() | frozenset() if kind in (set, frozenset):
            items = sorted(_text(item, describe) for item in value)
        case dict() if kind is dict:
            items = [_text(item, describe) for item in value.items()]
        case _ if is_own_record(kind):
            items = [_text(item, describe) for item in fields_of(value)]
        case _:
            return f"<{_text(describe(value), describe)}>"
    return f"{kind.__qualname__}({','.join(items)})"

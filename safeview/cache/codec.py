"""Plain data as JSON and raw bytes. Decoding makes only containers and safeview's own records."""

import dataclasses
import json
import pkgutil
import re
from typing import Any

from .keys import fields_of, is_own_record, refuse

_CONTAINERS = {kind.__name__: kind for kind in (tuple, list, set, frozenset)}
_RECORD = re.compile(r"safeview(\.[a-z]\w*)+:[\w.]+")


def encode(value: object) -> bytes:
    """One line of JSON, and then the `bytes` that it refers to."""
    tail = bytearray()

    def tree(value: Any) -> object:
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if kind is bytes:
            tail.extend(value)
            return ["bytes", len(tail) - len(value), len(tail)]
        if kind is dict:
            return ["dict", *map(tree, value.items())]
        if kind in _CONTAINERS.values():
            return [kind.__name__, *map(tree, value)]
        if is_own_record(kind):
            return [f"{kind.__module__}:{kind.__qualname__}", *map(tree, fields_of(value))]
        refuse(value)

    return json.dumps(tree(value), separators=(",", ":")).encode() + b"\n" + tail


def decode(data: bytes) -> Any:
    """Raises ValueError if the data names any other class."""
    head, _, tail = data.partition(b"\n")

    def value(tree: Any) -> Any:
        if not isinstance(tree, list):
            return tree
        name, *items = tree[0], *map(value, tree[1:])
        if name == "bytes":
            return tail[slice(*items)]
        if name == "dict":
            return dict(items)
        return _CONTAINERS[name](items) if name in _CONTAINERS else _record(name, items)

    return value(json.loads(head))


def _record(name: str, items: list[object]) -> object:
    kind: Any = pkgutil.resolve_name(name) if _RECORD.fullmatch(name) else None
    if not (isinstance(kind, type) and is_own_record(kind)):
        raise ValueError(f"{name} is not one of safeview's records")
    if issubclass(kind, tuple):
        return tuple.__new__(kind, items)
    record: Any = object.__new__(kind)
    for field, item in zip(dataclasses.fields(record), items, strict=True):
        object.__setattr__(record, field.name, item)  # The class may be frozen.
    return record

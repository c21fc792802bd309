"""The names that C++ compilers mangle."""

import ctypes
import functools
import re
from collections.abc import Iterator

_OPENING, _CLOSING = "(<[{", ")>]}"


@functools.cache
def demangle(symbol: str) -> str:
    if not symbol.startswith("_Z"):
        return symbol
    runtime = ctypes.CDLL("libstdc++.so.6")
    runtime.__cxa_demangle.restype = ctypes.c_void_p
    if not (text := runtime.__cxa_demangle(symbol.encode(), None, None, None)):
        return symbol
    try:
        return ctypes.string_at(text).decode()
    finally:
        runtime.free(ctypes.c_void_p(text))


@functools.cache
def short_name(symbol: str) -> str:
    """The name as it was declared, without its scope, template arguments or parameters."""
    outside = "".join(character for character, depth in _depths(demangle(symbol)) if depth == 0)
    names = re.findall(r"[\w$]+", re.sub(r"\bconst\b", "", outside))
    return names[-1] if names else symbol


def last_list(text: str) -> list[str]:
    """The items in the round brackets that end the text."""
    depth = 0
    for at in reversed(range(len(text))):
        depth += (text[at] == ")") - (text[at] == "(")
        if depth == 0:
            return split_list(text[at + 1 : -1])
    return []


def split_list(text: str) -> list[str]:
    marked = "".join("\0" if (c, depth) == (",", 0) else c for c, depth in _depths(text))
    return [item.strip() for item in marked.split("\0") if item.strip() not in ("", "void")]


def _depths(text: str) -> Iterator[tuple[str, int]]:
    """Each character, and in how many brackets it stands. A bracket is inside itself."""
    depth = 0
    for character in text:
        depth += character in _OPENING
        yield character, depth
        depth -= character in _CLOSING

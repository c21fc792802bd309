"""Keeps the result of a slow step that depends only on plain values, such as a text to compile."""

import contextlib
from collections.abc import Callable
from typing import TypeVar

from ..core.settings import cache_folder
from . import versions
from .folder import Folder
from .keys import Uncacheable, key_of

Result = TypeVar("Result")


def remembered(inputs: Callable[[], object], compute: Callable[[], Result]) -> Result:
    """`inputs` gives all that the result depends on beside safeview, or raises `Uncacheable`."""
    key = None
    if path := cache_folder():
        with contextlib.suppress(Exception):  # Whatever prevents a key is only a miss.
            key = key_of((versions.of_safeview(), inputs()))
    if not (path and key):
        return compute()
    if (result := Folder(path).read(key)) is None:
        result = compute()
        with contextlib.suppress(Uncacheable):
            if result is not None:
                versions.require_safeview_unchanged()
                Folder(path).write(key, result)
    return result

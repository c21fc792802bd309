"""Adds a step to a function of another library."""

import functools
from collections.abc import Callable
from typing import Any


def call_after(owner: Any, name: str, callback: Callable[[], None]) -> None:
    plain = getattr(owner, name)

    @functools.wraps(plain)
    def followed(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        result = plain(*args, **kwargs)
        callback()
        return result

    setattr(owner, name, followed)


def call_before(owner: Any, name: str, callback: Callable[[Any], None]) -> None:
    """`callback` gets the first argument."""
    plain = getattr(owner, name)

    @functools.wraps(plain)
    def preceded(first: Any, *args: Any, **kwargs: Any) -> Any:
        callback(first)
        return plain(first, *args, **kwargs)

    setattr(owner, name, preceded)

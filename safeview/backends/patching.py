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

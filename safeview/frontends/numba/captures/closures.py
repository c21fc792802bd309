"""A function and all that it reaches, with the values that change between launches taken out.

None of these classes holds an array that a launch passes, so compiled code keeps none alive.
"""

import functools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ....abi.sites import SiteTable
from ....core.suppressions import Suppression
from ....interfaces.front_end import Request
from .bytecode import Code

Path = tuple[str, ...]


@dataclass(frozen=True)
class Slot:
    """An array or number that the launch passes."""

    position: int


@dataclass(frozen=True)
class Constant:
    """Anything that is compiled in, or that the compiler will refuse."""

    value: Any


@dataclass(frozen=True)
class Group:
    """A tuple or named tuple."""

    tuple_class: type
    items: tuple["Capture", ...]


@dataclass(eq=False)
class Closure:
    """A function that is compiled with checks. A path is a name and then attributes."""

    code: Code
    name: str
    module: str | None
    # The Numba dispatcher that gives it options and signatures, if it is jitted.
    dispatcher: Any = None
    # Parameters that no caller passes, such as `self`. They are captured like free variables.
    bound: tuple[str, ...] = ()
    defaults: dict[Path, "Capture"] = field(default_factory=dict)
    local_captures: dict[Path, "Capture"] = field(default_factory=dict)
    global_captures: dict[Path, "Capture"] = field(default_factory=dict)
    # Equal for closures that compile to the same code; None while it is being gathered.
    key: Hashable = None
    # Whether it, or a function that it reaches, has a slot.
    has_slots: bool = False

    @functools.cached_property
    def comments(self) -> tuple[Suppression, ...]:
        codes = (each.code for each in self.walk() if isinstance(each, Closure))
        return tuple(dict.fromkeys(each for code in codes for each in code.comments))

    def new_table(self) -> SiteTable:
        return SiteTable(self.name, self.code.code.co_filename, self.code.code.co_firstlineno)

    @property
    def reached(self) -> list["Capture"]:
        captures = (self.defaults, self.local_captures, self.global_captures)
        return [capture for by_path in captures for capture in by_path.values()]

    def walk(self) -> Iterator["Capture"]:
        """Itself and all that it reaches, nearest first."""
        pending: list[Capture] = [self]
        seen = set()
        for capture in pending:
            yield capture
            if isinstance(capture, Group):
                pending += capture.items
            elif isinstance(capture, Closure) and capture not in seen:
                seen.add(capture)
                pending += capture.reached


Capture = Slot | Constant | Group | Closure


def closure_of(request: Request) -> Closure:
    assert isinstance(request.source.function, Closure)
    return request.source.function

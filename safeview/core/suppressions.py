"""The faults that a run's settings, or a comment in the code, ask to pass over."""

import linecache
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from .faults import Fault, OtherAccess

_COMMENT = re.compile(r"(?:#|//|/\*)\s*safeview:\s*ignore\b\s*(?:\[([^\]]*)\])?(.*?)(?:\*/.*)?$")


class Suppression(NamedTuple):
    """One `[[tool.safeview.suppress]]` table. A key that it lacks matches anything."""

    kind: str | None = None
    kernel: str | None = None
    array: str | None = None
    file: str | None = None
    line: int | None = None
    reason: str | None = None
    # True for a comment in the code. Its `file` is then an exact path, not a pattern.
    is_comment: bool = False

    def covers(self, fault: Fault) -> bool:
        """Whether this rule matches a fault. For a race, it may match either access."""
        others = [each for each in fault.related if isinstance(each, OtherAccess)]
        sides = [fault, *(replace(fault, file=o.file, line=o.line, array=o.array) for o in others)]
        return self.covers_kernel(fault.kind, fault.kernel) and any(
            self.covers_place(side.file, side.line) and self.covers_array(side.array)
            for side in sides
        )

    def covers_kernel(self, kind: str, kernel: str) -> bool:
        is_named = self.kernel is None or matches([kernel], [self.kernel])
        return self.kind in (None, kind) and is_named

    def covers_place(self, file: str, line: int) -> bool:
        if self.is_comment:
            return (self.file, self.line) == (file, line)
        parts = file.split("/")
        tails = ["/".join(parts[at:]) for at in range(len(parts))]
        is_named = self.file is None or matches(tails, [self.file.removeprefix("./")])
        return self.line in (None, line) and is_named

    def covers_array(self, array: str | None) -> bool:
        return self.array is None or (array is not None and matches([array], [self.array]))


def comments_on(file: str, lines: Iterable[int]) -> Iterator[Suppression]:
    """One for each kind that a comment `safeview: ignore[kind, kind] reason` names."""
    for line in lines:
        if found := _COMMENT.search(linecache.getline(file, line).rstrip()):
            # A comment with missing or broken brackets gets the kind "", which matches no fault.
            kinds = map(str.strip, (found[1] or "").split(","))
            reason = found[2].strip(" \t-:#/") or None
            yield from (Suppression(each, None, None, file, line, reason, True) for each in kinds)


def covering(fault: Fault, settings: Sequence[Suppression]) -> list[Suppression]:
    sides: list[Fault | OtherAccess] = [fault]
    sides += (each for each in fault.related if isinstance(each, OtherAccess))
    comments = (each for side in sides for each in comments_on(side.file, [side.line]))
    return [each for each in dict.fromkeys([*settings, *comments]) if each.covers(fault)]


class Wrapping(NamedTuple):
    """Where a launch's negative indices are suppressed, so that they wrap and the thread goes on.

    Compiled code depends on it, so it holds no viewer's name, only the rules that match one.
    """

    rules: tuple[Suppression, ...] = ()
    # The number that a named viewer has in its tag, with the rules that cover its name.
    named: tuple[tuple[int, tuple[Suppression, ...]], ...] = ()

    @classmethod
    def of_launch(
        cls, suppressions: Sequence[Suppression], kernel: str, names: Sequence[str | None]
    ) -> "Wrapping":
        rules = tuple(each for each in suppressions if each.covers_kernel("negative-index", kernel))
        named = tuple(
            (position + 1, tuple(rule for rule in rules if rule.covers_array(name)))
            for position, name in enumerate(names)
            if rules and name is not None
        )
        return cls(rules, named)

    def arguments_at(self, file: str, line: int, spelling: str) -> list[int]:
        """The numbers of the viewers that wrap at an access. 0 stands for any unnamed array."""
        unnamed = (0, tuple(rule for rule in self.rules if rule.covers_array(spelling)))
        return [
            number
            for number, rules in (unnamed, *self.named)
            if any(rule.covers_place(file, line) for rule in rules)
        ]


def matches(names: Sequence[str], patterns: Sequence[str]) -> bool:
    # A name such as `x[0]` must match itself, though as a pattern it would not.
    return any(name == p or fnmatchcase(name, p) for name in names for p in patterns)

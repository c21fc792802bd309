"""What is known at one place in a kernel, from the branches that lead there."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from .polynomials import Poly


class Path:
    """A *fact* is a polynomial that is not negative. A path starts with those of its parent."""

    def __init__(self, parent: "Path | None" = None) -> None:
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        # By their newest atoms, and with the latest first.
        self.facts: dict[int, tuple[Poly, ...]] = parent.facts.copy() if parent else {}
        # Whatever has been worked out on the way here, and so need not be again.
        self.memo: dict[Hashable, Any] = parent.memo.copy() if parent else {}
        # Whether its facts contradict each other, so that no thread gets here.
        self.is_dead: bool = parent.is_dead if parent else False
        # What it adds to its parent: facts, and polynomials that are not 0.
        self.own: list[Poly] = []
        self.nonzero: list[Poly] = []

    def add(self, fact: Poly) -> None:
        known = self.facts.get(fact.newest, ())
        if fact not in known:
            self.facts[fact.newest] = (fact, *known)
            self.own.append(fact)

    def back_to(self, ancestor: "Path") -> Iterator["Path"]:
        """Itself and its parents, up to but without the ancestor."""
        path: Path | None = self
        while path is not None and path is not ancestor:
            yield path
            path = path.parent

    def facts_since(self, ancestor: "Path") -> tuple[Poly, ...]:
        return tuple(fact for path in reversed(list(self.back_to(ancestor))) for fact in path.own)


def common_ancestor(paths: Sequence[Path]) -> Path:
    left = set(paths)
    while len(left) > 1:
        deepest = max(left, key=lambda path: path.depth)
        assert deepest.parent is not None
        left = left - {deepest} | {deepest.parent}
    return left.pop()

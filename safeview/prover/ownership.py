"""Finds the arrays in which each thread only touches elements of its own. Those cannot race.

A touch is a thread's own if the thread's coordinates can be worked out from the index, as they can
from `out[block * size + thread]`. If that takes the same *recipe* for two touches, then two
threads that meet at one element have the same coordinates, and so are one thread.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from .integers import Integers
from .paths import Path
from .polynomials import ONE, ZERO, Poly
from .sketch import OVERLAP, Input

# An array is the position of one of the launch's values, or one of these. An UNTRACKED one is
# nobody's own. If it is a view of another, that other has been touched at an unknown index.
UNTRACKED, LOCAL, FIRST_SHARED = -1, -2, -3  # Further shared arrays count down from there.


class Touch(NamedTuple):
    site: int
    array: Poly
    is_write: bool
    indices: Sequence[Poly]
    path: Path


class Ownership(NamedTuple):
    # The sites that cannot race, and the arrays that have only such sites.
    private_sites: frozenset[int] = frozenset()
    private_arrays: frozenset[int] = frozenset()
    # Sites in shared memory that cannot race with each other, though they may with the rest.
    own_sites: frozenset[int] = frozenset()


class Owners:
    """`coordinates` says of the atom of each whether it is one of the block's."""

    def __init__(self, integers: Integers, coordinates: dict[int, bool]) -> None:
        self._integers, self._atoms, self._coordinates = integers, integers.atoms, coordinates

    def judge(self, touches: Sequence[Touch]) -> Ownership:
        by_array: defaultdict[int, list[Touch]] = defaultdict(list)
        for touch in touches:
            for array in self._arrays(touch.array):
                if array is None:
                    return Ownership()
                by_array[array].append(touch)
        written = {array for array, each in by_array.items() if any(t.is_write for t in each)}
        private, not_own = set(), set()
        for array, own in by_array.items():
            others = self._not_own(array, own) if array in written or array < 0 else []
            not_own |= {touch.site for touch in others}
            rivals = by_array.keys() if array in written else written
            if not (others or any(self._may_overlap(array, rival) for rival in rivals)):
                private.add(array)
        sites = {touch.site for touch in touches}
        exposed = {t.site for array in by_array.keys() - private for t in by_array[array]}
        return Ownership(frozenset(sites - exposed), frozenset(private), frozenset(sites - not_own))

    def _arrays(self, array: Poly) -> Iterator[int | None]:
        if array.is_launch_wide:
            yield array.constant
        elif not (cases := self._atoms.all[array.newest].cases):
            yield None
        else:
            for value in {array.replaced(case.values) for case in cases}:
                yield from self._arrays(value)

    def _may_overlap(self, one: int, other: int) -> bool:
        if min(one, other) < 0:
            return False
        overlap = self._atoms.input(Input(OVERLAP, min(one, other), max(one, other)))
        return not self._integers.holds(Path(), -overlap)

    def _not_own(self, array: int, touches: list[Touch]) -> list[Touch]:
        """The touches whose recipe is not that of the first write that has one."""
        if array in (UNTRACKED, LOCAL):
            return touches if array == UNTRACKED else []
        # Each block has its own shared memory.
        atoms = [at for at, is_block in self._coordinates.items() if array >= 0 or not is_block]
        touches = sorted(touches, key=lambda touch: not touch.is_write)
        recipes = [self._recipe(touch, atoms) for touch in touches]
        chosen = next((each for each in recipes if each is not None), None)
        return [t for t, r in zip(touches, recipes, strict=True) if r is None or r != chosen]

    def _recipe(self, touch: Touch, coordinates: Iterable[int]) -> Hashable:
        """How to get each coordinate from the indices; None if that cannot be done."""
        holds, path = self._integers.holds, touch.path
        found: dict[int, Hashable] = {}
        for axis, index in enumerate(touch.indices):
            # A negative index would be the same element as another.
            if holds(path, index, 2**63 - 1 - index):
                found |= dict(self._take_apart(index, path, (axis,)))
        recipe = tuple(found.get(atom) or self._only_value(atom, path) for atom in coordinates)
        return None if None in recipe else recipe

    def _only_value(self, atom: int, path: Path) -> Poly | None:
        """What a coordinate must be here, as after `if thread == 0` or on an axis of size 1."""
        coordinate = Poly.atom(atom)
        bounds = (coordinate - fact for fact in path.facts.get(atom, ()))
        for least in (*(each for each in bounds if each.is_launch_wide), ZERO):
            if self._integers.holds(path, least - coordinate):
                return least
        return None

    def _take_apart(
        self, number: Poly, path: Path, steps: tuple[object, ...]
    ) -> Iterator[tuple[int, Hashable]]:
        """Yields each coordinate that is a digit of the number, with the divisions that give it."""
        varying = Poly({m: c for m, c in number.terms.items() if m and m[0] >= 0})
        if not any(m[0] in self._coordinates for m in varying.terms):
            return
        if varying in (Poly.atom(number.newest), -Poly.atom(number.newest)):
            yield number.newest, (*steps, number)
            return
        for base in self._bases(varying):
            low = Poly({m: c for m, c in number.terms.items() if not _divides(base, m, c)})
            high = (number - low).divided(base)
            if high is None or high.is_launch_wide:
                continue
            fixed = Poly({m: c for m, c in low.terms.items() if m not in varying.terms})
            for shift in (ZERO, fixed):
                if self._integers.holds(path, low - shift, base - 1 - low + shift):
                    yield from self._take_apart(high, path, (*steps, shift, base, "quotient"))
                    yield from self._take_apart(low - shift, path, (*steps, shift, base, "rest"))
                    return

    def _bases(self, varying: Poly) -> list[Poly]:
        """The launch-wide factors of its terms, largest first."""
        factors = {Poly({tuple(a for a in m if a < 0): abs(c)}) for m, c in varying.terms.items()}
        value = self._atoms.value
        return sorted(factors - {ONE}, key=lambda each: (-value(each), -len(max(each.terms))))


def _divides(base: Poly, monomial: tuple[int, ...], coefficient: int) -> bool:
    return Poly({monomial: coefficient}).divided(base) is not None

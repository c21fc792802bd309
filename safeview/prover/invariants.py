"""Guesses what holds at the start of each turn of a loop. `walk` keeps only what it can prove."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .atoms import Atoms
from .polynomials import ZERO, Poly

_MOST_GUESSES, _MOST_VALUES = 40, 8
# A counter that stays within these cannot overflow before the loop's own test has seen it.
_LIMITS = (2**31 - 1, 2**61)


class Turn(NamedTuple):
    """One way round a loop: what the variables then hold, and what the branches have found."""

    values: dict[str, Poly]
    facts: Sequence[Poly]
    nonzero: Sequence[Poly]


class Guesses:
    """`before` has the variables at the loop's entry, and `start` an atom for each.

    `count` is the atom for the number of turns so far. It is older than those of `start`.
    """

    def __init__(
        self,
        atoms: Atoms,
        count: Poly,
        before: dict[str, Poly],
        start: dict[str, Poly],
        turns: Sequence[Turn],
    ) -> None:
        self._atoms, self._count, self._before, self._start = atoms, count, before, start
        self._turns = turns
        # For each variable that every turn changes by the same amount, that amount.
        self.steps: dict[str, Poly] = {}
        for name, atom in start.items():
            steps = {turn.values[name] - atom for turn in turns}
            if len(steps) == 1 and self._is_fixed(step := steps.pop()):
                self.steps[name] = step
        self._others = [name for name in start if name not in self.steps]

    def invariants(self) -> list[Poly]:
        """They are in terms of `count`, and of the atoms of the variables that have no step."""
        counted = {
            self._start[name].newest: self._before[name] + step * self._count
            for name, step in self.steps.items()
        }
        newest = max(each.newest for each in (self._count, *self._start.values()))
        guesses = (each.replaced(counted).tightened() for each in self._all(counted))
        kept = dict.fromkeys(g for g in guesses if self._count.newest <= g.newest <= newest)
        return list(kept)[-_MOST_GUESSES:]

    def _all(self, counted: dict[int, Poly]) -> Iterator[Poly]:
        """The likeliest come last, since the search tries the latest fact first."""
        for name, atom in self._start.items():
            if name in self._others or self._is_tested(atom):
                yield from (limit - atom * sign for limit in _LIMITS for sign in (1, -1))
        for name in self._others:
            yield self._start[name]
            for other in self._others if len(self._others) <= 3 else [name]:
                rise = self._start[name] - self._before[other]
                yield from (rise, -rise)
        earlier = {self._count.newest: self._count - 1}
        for turn in self._turns:
            for fact in turn.facts:
                yield fact.replaced(counted).replaced(earlier) if self.steps else ZERO
                yield from self._bounds_of_next(fact, turn)
            for gap in turn.nonzero:
                yield from (gap, -gap)

    def _bounds_of_next(self, fact: Poly, turn: Turn) -> Iterator[Poly]:
        """A bound on a value may also hold for the variable that takes it into the next turn."""
        taken = ((turn.values[name], self._start[name]) for name in self._others)
        atoms = {
            v.newest: x for v, x in taken if not self._is_fixed(v) and v == Poly.atom(v.newest)
        }
        if (renamed := fact.replaced(atoms)) != fact:
            yield renamed
        for name in self._others:
            for value in itertools.islice(self._values(turn.values[name]), _MOST_VALUES):
                for sign in () if self._is_fixed(value) else (1, -1):
                    if self._is_fixed(rest := fact * value.stride - value * sign):
                        yield rest + self._start[name] * sign

    def _values(self, value: Poly) -> Iterator[Poly]:
        """It and, if it is a choice, all that it can be."""
        yield value
        if not self._is_fixed(value):
            for case in self._atoms.all[value.newest].cases:
                yield from self._values(value.replaced(case.values))

    def _is_tested(self, atom: Poly) -> bool:
        facts = (fact for turn in self._turns for fact in turn.facts)
        return any(atom.newest in monomial for fact in facts for monomial in fact.terms)

    def _is_fixed(self, value: Poly) -> bool:
        return value.newest < self._count.newest

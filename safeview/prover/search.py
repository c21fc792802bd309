"""Shows that a polynomial is not negative, by replacing its atoms with their bounds.

The newest atom goes first, so its bound can cancel against older ones. What is left in the end
is launch-wide. If that holds in this launch, it becomes a condition of the proof.
"""

from collections.abc import Iterator

from .atoms import Atoms, Case
from .paths import Path
from .polynomials import NO_ATOM, ONE, Poly

# The conditions that a proof needs, or None if there is no proof.
Needs = frozenset[Poly] | None
_NOTHING: frozenset[Poly] = frozenset()

# The search gives up on a goal after this many steps. Once a kernel has used up its own allowance,
# each further goal gets only a few, which is still enough for most that can be proved at all.
STEPS_FOR_A_GOAL, STEPS_FOR_A_GUESS, _FEW_STEPS = 150, 40, 10
# A constant as large as this comes from the limit of a type, and says nothing about an index.
_HUGE = 2**30
_DEEPEST = 60
_MOST_TERMS = 40
# A new fact is combined with this many of the latest about the same atom.
_MOST_PAIRS = 6


class Search:
    def __init__(self, atoms: Atoms, allowance: int) -> None:
        self.atoms = atoms
        # Guesses have an allowance of their own, so that they cannot starve the accesses.
        self._allowances = dict.fromkeys((STEPS_FOR_A_GOAL, STEPS_FOR_A_GUESS), allowance)
        self._steps_left = 0
        self._seen: dict[tuple[Poly, Path], Needs] = {}
        self._is_about_limits = False

    def holds(self, path: Path, *goals: Poly, steps: int = STEPS_FOR_A_GOAL) -> bool:
        """Whether no goal can be negative here. If so, the proof's conditions are noted."""
        needs = _NOTHING
        for goal in goals:
            if self.atoms.interval(goal)[0] >= 0 or goal in path.memo:
                continue
            self._seen, self._is_about_limits = {}, abs(goal.offset) >= _HUGE
            self._steps_left = given = min(steps, max(self._allowances[steps], _FEW_STEPS))
            more = self._prove(goal, path, 0)
            self._allowances[steps] -= given - self._steps_left
            if more is None:
                return False
            needs |= more
        self.atoms.used |= needs
        path.memo |= dict.fromkeys(goals)
        return True

    def learn(self, path: Path, fact: Poly, depth: int = 2) -> None:
        """Adds a fact, and what follows from it for older atoms, which would never meet it."""
        fact = fact.tightened()
        low, high = self.atoms.interval(fact)
        path.is_dead |= high < 0
        if low >= 0:
            return
        if depth and not fact.is_launch_wide:
            factor, atom = fact.split()[0], self.atoms.all[fact.newest]
            sign, known = self._certain_sign(factor), path.facts.get(fact.newest, ())[:_MOST_PAIRS]
            for bound in (atom.limits[0], *atom.facts, *known):
                other = bound.split()[0]
                if sign and bound.offset < _HUGE and sign == -self._certain_sign(other):
                    implied = (bound * factor - fact * other) * sign
                    if NO_ATOM < implied.newest < fact.newest and _is_simple(implied):
                        self.learn(path, implied, depth - 1)
        path.add(fact)

    def _certain_sign(self, poly: Poly) -> int:
        low, high = self.atoms.interval(poly)
        return (low > 0) - (high < 0)

    def _prove(self, goal: Poly, path: Path, depth: int) -> Needs:
        low, high = self.atoms.interval(goal)
        if low >= 0:
            return _NOTHING
        if goal.is_launch_wide:
            if goal.tightened() in path.facts.get(NO_ATOM, ()):
                return _NOTHING
            return frozenset([goal]) if self.atoms.value(goal) >= 0 else None
        is_too_much = depth > _DEEPEST or len(goal.terms) > _MOST_TERMS
        if high < 0 or is_too_much or self._steps_left <= 0:
            return None
        if (key := (goal := goal.tightened(), path)) not in self._seen:
            self._steps_left -= 1
            self._seen[key] = None
            found = (each for each in self._attempts(goal, path, depth + 1) if each is not None)
            self._seen[key] = next(found, None)
        return self._seen[key]

    def _all(self, path: Path, depth: int, *goals: Poly) -> Needs:
        needs = _NOTHING
        for goal in goals:
            if (more := self._prove(goal, path, depth)) is None:
                return None
            needs |= more
        return needs

    def _attempts(self, goal: Poly, path: Path, depth: int) -> Iterator[Needs]:
        atom, (factor, rest) = self.atoms.all[goal.newest], goal.split()
        for fact in (*path.facts.get(goal.newest, ()), *atom.facts):
            yield from self._with_fact(goal, factor, fact, path, depth)
        if atom.bits_of and rest.is_launch_wide and (factor.constant or 0) < 0:
            # Numbers below a power of two cannot make one above it out of their bits.
            room = self.atoms.quotient(rest, -factor) + 1
            within = (0, max(self.atoms.interval(room)[1], 0))
            limit = self.atoms.derived("power of two within", room, within=within)
            yield self._all(path, depth, *(limit - 1 - each for each in atom.bits_of))
        for bound in atom.limits:
            yield from self._with_fact(goal, factor, bound, path, depth)
        if atom.cases:
            needs = _NOTHING
            for case in atom.cases:
                if (more := self._in_case(goal, case, path, depth)) is None:
                    return
                needs |= more
            yield needs

    def _with_fact(
        self, goal: Poly, factor: Poly, fact: Poly, path: Path, depth: int
    ) -> Iterator[Needs]:
        """Takes away as much of the fact as cancels the newest atom, which `factor` multiplies."""
        other, rest = fact.split()
        if fact.offset >= _HUGE * abs(other.constant or 1) and not self._is_about_limits:
            return
        if (
            other.newest == fact.newest
            or self._certain_sign(other) * self._certain_sign(factor) < 0
        ):
            return
        if (times := factor.divided(other)) is not None:
            yield self._all(path, depth, times, goal - times * fact)
            if other.constant in (1, -1):
                return
        newest = Poly.atom(goal.newest)
        for sign in (ONE, -ONE):
            weight, scale = factor * sign, other * sign
            if (signs := self._all(path, depth, scale - 1, weight)) is None:
                continue
            # The host can divide, and round as the atom's being an integer allows.
            if scale.is_launch_wide and rest.is_launch_wide:
                bound = newest * sign + self.atoms.quotient(rest, scale)
                needs = self._prove(goal - weight * bound, path, depth)
            elif weight != ONE and weight.is_launch_wide and goal.split()[1].is_launch_wide:
                rounded = newest * sign + self.atoms.quotient(goal.split()[1], weight)
                needs = self._all(path, depth, weight - 1, (rounded + 1) * scale - fact - 1)
            elif times is None:
                # An integer that is above -1 is not negative.
                needs = self._prove((goal + 1) * scale - weight * fact - 1, path, depth)
            else:
                return
            yield None if needs is None else needs | signs

    def _in_case(self, goal: Poly, case: Case, path: Path, depth: int) -> Needs:
        """Proves the goal in this case, or that the case cannot arise."""
        known = (fact for atom in case.values for fact in path.facts.get(atom, ()))
        facts = [*case.facts, *(fact.replaced(case.values) for fact in known)]
        inside = Path(path)
        self._steps_left -= len(facts)
        for fact in facts:
            if fact.is_launch_wide and (needs := self._prove(-fact - 1, path, depth)) is not None:
                return needs
            self.learn(inside, fact, 1)
        if inside.is_dead:
            return _NOTHING
        if (needs := self._prove(goal.replaced(case.values), inside, depth)) is not None:
            return needs
        refutations = (self._prove(-fact - 1, inside, depth) for fact in reversed(facts))
        return next((each for each in refutations if each is not None), None)


def _is_simple(fact: Poly) -> bool:
    return len(fact.terms) < 8 and fact.offset < _HUGE

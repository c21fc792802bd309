"""Polynomials with integer coefficients, over *atoms*: integers that are known only by number.

An atom with a negative number has one value for the whole launch, which the host can work out.
The others may differ from thread to thread, and are numbered in the order in which they arise.
"""

import math
from collections.abc import Mapping

# The atoms that are multiplied, highest first. It is empty for the constant term.
Monomial = tuple[int, ...]
NO_ATOM = -1


class Poly:
    __slots__ = ("_hash", "_parts", "newest", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        """No coefficient may be 0."""
        self.terms, self._hash = terms, 0
        self._parts: tuple[Poly, Poly] | None = None
        highest = max(terms) if terms else ()
        # The newest atom that the host does not know, if there is one.
        self.newest = highest[0] if highest and highest[0] > NO_ATOM else NO_ATOM

    @classmethod
    def of(cls, number: int) -> "Poly":
        return cls({(): number} if number else {})

    @classmethod
    def atom(cls, number: int) -> "Poly":
        return cls({(number,): 1})

    def __hash__(self) -> int:
        if not self._hash:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly) and self.terms == other.terms

    def __repr__(self) -> str:
        terms = ("*".join([str(c), *(f"x{a}" for a in m)]) for m, c in self.terms.items())
        return " + ".join(terms) or "0"

    def __add__(self, other: "Poly | int") -> "Poly":
        return self._plus(other, 1)

    def __sub__(self, other: "Poly | int") -> "Poly":
        return self._plus(other, -1)

    def __rsub__(self, other: int) -> "Poly":
        return -self + other

    def __neg__(self) -> "Poly":
        return self * -1

    def __mul__(self, other: "Poly | int") -> "Poly":
        if isinstance(other, int):
            terms = self.terms.items()
            return self if other == 1 else Poly({m: c * other for m, c in terms} if other else {})
        if (number := other.constant) is not None:
            return self * number
        return other * self.offset if self.constant is not None else self._times(other)

    def _times(self, other: "Poly") -> "Poly":
        terms: dict[Monomial, int] = {}
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                both = tuple(sorted(left + right, reverse=True)) if left and right else left + right
                terms[both] = terms.get(both, 0) + a * b
        return Poly({m: c for m, c in terms.items() if c})

    def _plus(self, other: "Poly | int", sign: int) -> "Poly":
        terms = self.terms.copy()
        for monomial, c in [((), other)] if isinstance(other, int) else other.terms.items():
            if total := terms.get(monomial, 0) + sign * c:
                terms[monomial] = total
            else:
                terms.pop(monomial, None)
        return Poly(terms)

    @property
    def offset(self) -> int:
        return self.terms.get((), 0)

    @property
    def constant(self) -> int | None:
        return self.offset if len(self.terms) == (() in self.terms) else None

    @property
    def is_launch_wide(self) -> bool:
        return self.newest == NO_ATOM

    @property
    def stride(self) -> int:
        """The greatest number that divides all but the constant term; 0 for a constant."""
        return math.gcd(*(c for m, c in self.terms.items() if m))

    def split(self) -> "tuple[Poly, Poly]":
        """Returns a and b, such that this is a * newest + b, and b does not have that atom."""
        if self._parts:
            return self._parts
        factor, rest = {}, {}
        for monomial, c in self.terms.items():
            if monomial and monomial[0] == self.newest:
                factor[monomial[1:]] = c
            else:
                rest[monomial] = c
        self._parts = Poly(factor), Poly(rest)
        return self._parts

    def tightened(self) -> "Poly":
        """The simplest polynomial that is negative exactly when this one is."""
        if (stride := self.stride) <= 1:
            return self
        return Poly({m: c // stride for m, c in self.terms.items() if c // stride})

    def replaced(self, values: "Mapping[int, Poly]") -> "Poly":
        changed = {m: c for m, c in self.terms.items() if not values.keys().isdisjoint(m)}
        if not changed:
            return self
        total = Poly({m: c for m, c in self.terms.items() if m not in changed})
        for monomial, c in changed.items():
            term = Poly({tuple(atom for atom in monomial if atom not in values): c})
            for atom in monomial:
                term = term * values[atom] if atom in values else term
            total += term
        return total

    def divided(self, divisor: "Poly") -> "Poly | None":
        """The exact quotient, if there is one."""
        if (number := divisor.constant) in (1, -1):
            return self * number
        quotient, rest = ZERO, self
        leading = max(divisor.terms, key=_by_degree)
        while rest.terms:
            monomial = max(rest.terms, key=_by_degree)
            atoms = list(monomial)
            for atom in leading:
                if atom not in atoms:
                    return None
                atoms.remove(atom)
            c, left_over = divmod(rest.terms[monomial], divisor.terms[leading])
            if left_over:
                return None
            term = Poly({tuple(atoms): c})
            quotient, rest = quotient + term, rest - term * divisor
        return quotient


def _by_degree(monomial: Monomial) -> tuple[int, Monomial]:
    return len(monomial), monomial


ZERO, ONE = Poly.of(0), Poly.of(1)

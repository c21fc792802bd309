"""Truth values, and the facts that follow once a branch has tested one."""

from collections.abc import Sequence
from dataclasses import dataclass

from .integers import Integers, range_of
from .paths import Path
from .polynomials import Poly
from .sketch import Step


@dataclass(eq=False, slots=True)
class Flag:
    """One that nothing is known of, unless it is of a subclass."""


@dataclass(eq=False, slots=True)
class Test(Flag):
    """The result of `lt`, `eq` or `in_range`."""

    step: Step
    operands: Sequence[Poly]


@dataclass(eq=False, slots=True)
class Both(Flag):
    left: "Truth"
    right: "Truth"


@dataclass(eq=False, slots=True)
class Not(Flag):
    inner: Flag


@dataclass(eq=False, slots=True)
class Merged(Flag):
    """It has come by one of several ways, each with its facts."""

    options: Sequence[tuple[tuple[Poly, ...], "Truth"]]


Truth = Flag | bool
_DEEPEST = 40


def negated(flag: Truth) -> Truth:
    if isinstance(flag, bool):
        return not flag
    return flag.inner if isinstance(flag, Not) else Not(flag)


class Flags:
    def __init__(self, integers: Integers) -> None:
        self._integers, self._learn = integers, integers.search.learn

    def known(self, path: Path, flag: Truth) -> bool | None:
        if isinstance(flag, Not):
            return None if (inner := path.memo.get(flag.inner)) is None else not inner
        return flag if isinstance(flag, bool) else path.memo.get(flag)

    def assuming(self, path: Path, flag: Truth, is_set: bool) -> Path:
        self._assume(inside := Path(path), flag, is_set, 0)
        return inside

    def _assume(self, path: Path, flag: Truth, is_set: bool, depth: int) -> None:
        if (known := self.known(path, flag)) is not None or depth > _DEEPEST:
            path.is_dead |= known not in (is_set, None)
            return
        path.memo[flag] = is_set
        following: list[tuple[Truth, bool]] = []
        if isinstance(flag, Not):
            following = [(flag.inner, not is_set)]
        elif isinstance(flag, Both):
            sides = [each for each in (flag.left, flag.right) if self.known(path, each) is not True]
            following = [(each, is_set) for each in sides if is_set or len(sides) == 1]
        elif isinstance(flag, Merged):
            options = [o for o in flag.options if self.known(path, o[1]) in (is_set, None)]
            if len(options) == 1:
                ((facts, inner),) = options
                following = [(inner, is_set)]
                for fact in facts:
                    self._learn(path, fact, 0)
        elif isinstance(flag, Test):
            self._assume_test(path, flag.step, flag.operands, is_set)
        for each, value in following:
            self._assume(path, each, value, depth + 1)

    def _assume_test(self, path: Path, step: Step, operands: Sequence[Poly], is_set: bool) -> None:
        if step.op == "lt":
            self._assume_order(path, step, operands[0], operands[1], is_set)
        elif step.op == "eq":
            self._assume_equality(path, step, operands[0], operands[1], is_set)
        elif is_set:
            self._assume_in_range(path, step, operands)

    def _assume_order(self, path: Path, step: Step, x: Poly, y: Poly, is_less: bool) -> None:
        integers, bits, signed = self._integers, step.bits, step.signed
        lower, upper = (x, y) if is_less else (y, x)
        upper = integers.read(path, upper, bits, signed)
        if not signed and integers.holds(path, range_of(bits, True)[1] - upper):
            # One unsigned comparison often stands for two signed ones.
            self._learn(path, lower := integers.read(path, lower, bits, True))
        else:
            lower = integers.read(path, lower, bits, signed)
        self._learn(path, upper - lower - is_less)

    def _assume_equality(self, path: Path, step: Step, x: Poly, y: Poly, is_equal: bool) -> None:
        integers = self._integers
        gap = integers.read(path, x, step.bits, True) - integers.read(path, y, step.bits, True)
        if is_equal:
            self._learn(path, gap)
            self._learn(path, -gap)
            return
        path.nonzero.append(gap)
        if not integers.is_guessing:
            distance = next((each for each in (gap, -gap) if integers.soon_holds(path, each)), None)
            if distance is not None:
                self._learn(path, distance - 1)

    def _assume_in_range(self, path: Path, step: Step, operands: Sequence[Poly]) -> None:
        """Numba counts the turns from `stop - start`, which therefore must not wrap."""
        integers, (item, *bounds) = self._integers, operands
        start, stop, stride = (integers.read(path, each, step.bits, True) for each in bounds)
        if [start, stride] != bounds[::2]:
            return
        if not (step.signed or integers.holds(path, start, stop, stride)):
            return
        is_falling = integers.atoms.interval(stride)[1] < 0
        for sign in (-1,) if is_falling else (1, -1):
            least = range_of(step.bits, True)[1]
            if integers.holds(path, stride * sign - 1, (stop - start) * sign + least):
                return self._learn(path, (stop - item) * sign - 1)

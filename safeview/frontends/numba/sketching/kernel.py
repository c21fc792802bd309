"""What all the functions of one sketch share: the launch's values, and the numbers of sites."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from types import ModuleType
from typing import Protocol

from ....prover import sketch
from ....prover.sketch import Operand, Sketcher
from ..analysis.accesses import AccessFinder
from ..analysis.source import SourceMap
from ..nodes import Expr, NumbaType, Signature, Statement
from .arithmetic import Arithmetic
from .arrays import Arrays
from .values import Value, Values


class Function(Protocol):
    """A function for one signature, with its types inferred. `codegen.program.Unit` is one."""

    args: tuple[NumbaType, ...]
    source: SourceMap

    @property
    def finder(self) -> AccessFinder: ...
    @property
    def calltypes(self) -> dict[Expr, Signature]: ...
    @property
    def return_type(self) -> NumbaType: ...

    def helper_of(self, value: object) -> "Function | None": ...
    def with_helpers(self) -> "Sequence[Function]": ...


class Kernel:
    """`after_guard` says what a guard has ruled out, as `sketch.KNOWS_BOTH_BOUNDS` does."""

    def __init__(
        self,
        types: ModuleType,
        declared_space: Callable[[NumbaType], str | None],
        after_guard: int,
        tracks_roots: bool,
    ) -> None:
        self.types, self.declared_space, self.after_guard = types, declared_space, after_guard
        self.sketcher = sketcher = Sketcher()
        self.values = Values(sketcher, types, tracks_roots)
        self.arithmetic = Arithmetic(sketcher, types, self.values)
        self.arrays = Arrays(sketcher, types, self.values)
        # The number of each site, by its function, the identity of its statement, and a detail.
        self.sites: dict[tuple[Function, int, Hashable], int] = {}
        # Functions with a call that the sketch does not follow, so that nothing is proved of them.
        self.left_out: set[Function] = set()
        self.slots: list[Value] = []
        self.registers: dict[str, str] = {}
        # A block's dynamic shared memory, in bytes.
        self.shared_bytes = "shared bytes"
        self.is_shared_size_known = True
        self.calls = itertools.count()
        self._positions = itertools.count()

    def site(self, function: Function, statement: Statement, detail: Hashable) -> int:
        return self.sites.setdefault((function, id(statement), detail), len(self.sites))

    def passed(self, found: NumbaType) -> Value:
        """The next of the launch's values."""
        types, sketcher = self.types, self.sketcher
        if isinstance(found, types.BaseTuple):
            return Value(found, list(map(self.passed, found)))
        position = next(self._positions)
        if isinstance(found, types.Array):
            extents = [sketcher.input(sketch.EXTENT, position, at) for at in range(found.ndim)]
            return Value(found, self.arrays.whole(extents, position))
        if isinstance(found, types.Integer):
            return Value(found, sketcher.input(sketch.NUMBER, position))
        if isinstance(found, types.Boolean):
            return Value(found, sketcher.new("lt", 0, sketcher.input(sketch.FLAG, position)))
        return self.values.unknown(found)

    def indices(self, rank: int) -> Iterator[Operand]:
        """Those of a `for_each`, whose space is a count, a start, a step and the extents."""
        sketcher = self.sketcher
        start, step, *extents = (sketcher.input(sketch.SPACE, at) for at in range(1, 3 + rank))
        *leading, last = (sketcher.new("coordinate", each, 1) for each in extents)
        yield from leading
        yield sketcher.new("add", start, sketcher.new("mul", last, step))

    def dim3(self, name: str) -> Sequence[Operand]:
        return tuple(self.registers[f"{name}.{axis}"] for axis in "xyz")

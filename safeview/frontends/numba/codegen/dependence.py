"""Finds a kernel's `Flows`: where it stores, and which reads its indices depend on.

It ignores the order of statements, and joins all calls of a helper. So it may find too much.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable

from ....abi.sites import Flows, IndexRead
from ....core.faults import Place
from ....ptx.flow import reached
from ..analysis.flows import may_refer
from ..nodes import Statement, Var
from .program import Unit

# A variable of a function. An integer stands for a parameter, and None for the result.
Node = tuple[Unit, str | int | None]


def find_flows(root: Unit, indices: int) -> Flows:
    """The root's first `indices` parameters are those of a `for_each`, which no launch passes."""
    graph, flows = _Graph(root, indices), Flows()
    for unit in root.with_helpers():
        for statement in unit.statements:
            subscripts = [each for each in unit.finder.accesses(statement) if each.index]
            for access in subscripts if unit.has_guard(statement) else ():
                reads = graph.reads_behind(unit, access.given_index)
                flows.add("read", *graph.describe(unit, statement, access.array), reads)
            for touch in unit.touches.touches(statement):
                flows.add(touch.access, *graph.describe(unit, statement, touch.array), ())
    return flows


class _Graph:
    def __init__(self, root: Unit, indices: int) -> None:
        self._root, self._indices = root, indices
        # What each variable is computed from, and whose memory it may refer to.
        self._inputs: defaultdict[Node, set[Node]] = defaultdict(set)
        self._views: defaultdict[Node, set[Node]] = defaultdict(set)
        self._loads: defaultdict[Node, list[tuple[str, Statement, Var]]] = defaultdict(list)
        for unit in root.with_helpers():
            for statement in unit.statements:
                self._connect(unit, statement)

    def describe(self, unit: Unit, statement: Statement, array: Var) -> tuple[str, Place, set[int]]:
        """The array's name, the statement's place, and the arguments that the array may be."""
        start: Node = unit, array.name
        loc, nodes = statement.loc, reached([start], self._views.__getitem__)
        given = (name for owner, name in nodes if owner is self._root and isinstance(name, int))
        place = Place("", loc.filename, loc.line, unit.source.function(loc))
        return unit.finder.spelling(array), place, {at - self._indices for at in given}

    def reads_behind(self, unit: Unit, index: Var) -> list[IndexRead]:
        reads = set()
        start: Node = unit, index.name
        for node in reached([start], self._inputs.__getitem__):
            for access, statement, array in self._loads[node]:
                name, place, arguments = self.describe(node[0], statement, array)
                reads.add(IndexRead(access, name, tuple(sorted(arguments)), place))
        return sorted(reads, key=lambda each: (each.place.line, each.array))

    def _connect(self, unit: Unit, statement: Statement) -> None:
        finder, ir = unit.finder, unit.finder.ir
        if isinstance(statement, ir.Return):
            return self._join((unit, None), unit, [statement.value], self._refers(unit))
        if not isinstance(statement, ir.Assign):
            return
        target, value = (unit, statement.target.name), statement.value
        refers = self._refers(unit)(statement.target)
        if isinstance(value, ir.Arg):
            # After its own parameters, every function has the same slots as the root.
            slot, root = value.index - len(unit.args), self._root
            self._copy(target, (unit, value.index) if slot < 0 else (root, len(root.args) + slot))
        elif helper := unit.called_by(statement):
            self._copy(target, (helper, None))
            is_plain = len(value.args) <= len(helper.args) and not (value.kws or value.vararg)
            for at in range(len(helper.args)):
                given = value.args[at : at + 1] if is_plain else value.list_vars()
                self._join((helper, at), unit, given, self._refers(unit))
        else:
            is_view = finder.holds_memory(statement.target)
            for touch in () if is_view else unit.touches.touches(statement):
                if touch.access != "write":
                    self._loads[target].append((touch.access, statement, touch.array))
            if not self._loads[target]:
                given = [each for each in statement.list_vars() if each is not statement.target]
                self._join(target, unit, given, self._refers(unit) if refers else lambda _: False)

    def _copy(self, target: Node, source: Node) -> None:
        self._inputs[target].add(source)
        self._views[target].add(source)

    def _join(
        self, target: Node, unit: Unit, given: Iterable[Var], refers: Callable[[Var], bool]
    ) -> None:
        """An array's shape does not depend on the index that selected the array."""
        for each in given:
            if not unit.finder.is_array(each):
                self._inputs[target].add((unit, each.name))
            if refers(each):
                self._views[target].add((unit, each.name))

    @staticmethod
    def _refers(unit: Unit) -> Callable[[Var], bool]:
        return lambda variable: may_refer(unit.finder.types, unit.finder.type_of(variable))

"""Recovers from IR how the user wrote something. It needs no source text."""

from collections.abc import Callable, Iterator
from types import CodeType, ModuleType
from typing import Any

from ....core.faults import Place
from ..nodes import Expr, FunctionIr, Loc, Var, op_of


class SourceMap:
    def __init__(self, ir: ModuleType) -> None:
        self._ir = ir
        # The function's code and that of all inlined into it, outermost first.
        self.codes: list[CodeType] = []
        # The dotted name behind each variable that holds a capture.
        self.captured: dict[str, str] = {}
        self._by_line: dict[tuple[str, int], list[CodeType]] = {}

    def function(self, loc: Loc) -> str:
        return self._codes_at(loc)[-1].co_name

    def calls(self, locs: tuple[Loc, ...]) -> tuple[Place, ...]:
        return tuple(Place("called from", at.filename, at.line, self.function(at)) for at in locs)

    def inlined_calls(self, loc: Loc) -> tuple[Place, ...]:
        return self.calls(getattr(loc, "calls", ()))

    def spelling(
        self, func_ir: FunctionIr, variable: Var, is_of_array: Callable[[Expr], bool]
    ) -> str:
        """The name at the start of a subscripted expression: `a` for `a[i].T[j]`.

        `is_of_array` says whether a `getattr` takes an attribute of an array.
        """
        attributes: list[str] = []
        for step, definition in self.lineage(func_ir, variable):
            if name := self.name(step.name):
                return ".".join([name, *attributes])
            # `state.x` names an array in a named tuple or a record; `a.T` is still `a`.
            if op_of(definition) == "getattr" and not is_of_array(definition):
                attributes.insert(0, definition.attr)
            elif not isinstance(definition, self._ir.Var):
                attributes.clear()
        # A conditional expression, or the result of a call.
        choices = [d for d in func_ir._definitions[step.name] if isinstance(d, self._ir.Var)]
        names = dict.fromkeys(self.spelling(func_ir, choice, is_of_array) for choice in choices)
        return " or ".join(names) or "<array>"

    def lineage(self, func_ir: FunctionIr, variable: Var) -> Iterator[tuple[Var, Any]]:
        """The variable, the one it is a part or a view of, and so on, with their definitions."""
        seen = set()
        while variable.name not in seen:
            seen.add(variable.name)
            definitions = func_ir._definitions[variable.name]
            definition: Any = definitions[0] if len(definitions) == 1 else None
            yield variable, definition
            if isinstance(definition, self._ir.Var):
                variable = definition
            elif op_of(definition) in ("getitem", "static_getitem", "getattr", "cast"):
                variable = definition.value
            elif op_of(definition) == "call":
                variable = definition.func

    def copies(self, func_ir: FunctionIr, variable: Var) -> list[tuple[Var, Any]]:
        """The start of its lineage: the variable, and those that it is a plain copy of."""
        found = []
        for each, definition in self.lineage(func_ir, variable):
            found.append((each, definition))
            if not isinstance(definition, self._ir.Var):
                break
        return found

    def declared_shape(self, func_ir: FunctionIr, call: Expr) -> list[int] | None:
        """That of a shared or local array, if it is written as constants."""
        ir = self._ir

        def extents(variable: Var) -> list[Any]:
            *_, (_, value) = self.copies(func_ir, variable)
            if op_of(value) == "build_tuple":
                return [each for item in value.items for each in extents(item)]
            given = value.value if isinstance(value, ir.Const | ir.Global | ir.FreeVar) else None
            return list(given) if isinstance(given, tuple) else [given]

        shape = call.args[0] if call.args else dict(call.kws).get("shape")
        found: list[Any] = extents(shape) if shape else [None]
        return found if all(type(each) is int for each in found) else None

    def literal_items(self, func_ir: FunctionIr, index: Var, count: int) -> list[bool]:
        """For each item of a subscript, whether it is a number written right there."""
        definitions = self._temporary_definitions(func_ir, index)
        if len(definitions) == 1 and op_of(definitions[0]) == "build_tuple":
            return [self._is_literal(func_ir, item) for item in definitions[0].items]
        return [self._is_literal(func_ir, index)] * count

    def _is_literal(self, func_ir: FunctionIr, variable: Var) -> bool:
        definitions = self._temporary_definitions(func_ir, variable)
        return all(isinstance(definition, self._ir.Const) for definition in definitions)

    def _temporary_definitions(self, func_ir: FunctionIr, variable: Var) -> list[Any]:
        """The values that a temporary can be a copy of. The search ends at named variables."""
        found, pending, seen = [], [variable], set()
        while pending:
            value = pending.pop()
            if not isinstance(value, self._ir.Var) or self.name(value.name):
                found.append(value)
            elif value.name not in seen:
                seen.add(value.name)
                pending += func_ir._definitions[value.name]
        return found

    def only_written_through(self, func_ir: FunctionIr) -> set[str]:
        """The temporaries such as `a[i]` in `a[i][j] = x`, whose faults count as writes."""
        ir = self._ir
        written = set()
        read: set[str] = set()
        for statement in reversed([s for block in func_ir.blocks.values() for s in block.body]):
            value: Any = statement.value if isinstance(statement, ir.Assign) else None
            if isinstance(statement, ir.SetItem | ir.StaticSetItem | ir.SetAttr):
                written.add(statement.target.name)
            elif op_of(value) in ("getitem", "static_getitem", "getattr"):
                passes_on = statement.target.name in written - read
                (written if passes_on else read).add(value.value.name)
            elif isinstance(value, ir.Var):
                read.add(value.name)
        return {name for name in written - read if self.name(name) is None}

    def name(self, variable: str) -> str | None:
        """What the user calls a variable of the IR; None for a temporary."""
        if variable in self.captured:
            return self.captured[variable]
        if variable.startswith("$"):
            return None
        # SSA appends `.1`. Inlining prefixes the function's name, and turns `.` into `_`.
        name = variable.partition(".")[0]
        known = {n for c in self.codes for n in c.co_varnames + c.co_cellvars + c.co_freevars}
        if name in known:
            return name
        if "__v" in name:  # Inlining's spelling of `.$`, which marks a temporary.
            return None
        for stem in (name, name.rstrip("0123456789").removesuffix("_")):
            if matches := [local for local in known if stem.endswith(f"_{local}")]:
                return max(matches, key=len)
        return None

    def _codes_at(self, loc: Loc) -> list[CodeType]:
        key = (loc.filename, loc.line)
        if key not in self._by_line:
            self._by_line[key] = [
                code
                for code in self.codes
                if code.co_filename == loc.filename
                and any(line == loc.line for *_, line in code.co_lines())
            ]
        return self._by_line[key] or self.codes[:1]

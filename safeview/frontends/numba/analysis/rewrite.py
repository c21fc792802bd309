"""Builds the untyped IR of a closure: captures become arguments, and viewer methods subscripts."""

import builtins
import contextlib
import copy
import functools
import inspect
import itertools
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from types import CellType, FunctionType, ModuleType
from typing import Any

from ....abi.arguments import View
from ....libraries import patching
from ....libraries.patch_kinds import Job
from ..captures import algorithms
from ..captures.bytecode import code_of, with_nested
from ..captures.closures import Capture, Closure, Constant, Group, Path, Slot
from ..nodes import Compiler, Expr, FunctionIr, IrBlock, Loc, Statement, Var, op_of
from . import f_strings
from .columns import keeping_columns
from .problems import Problem, Refusal
from .source import SourceMap

ATOMIC_METHODS = {f"atomic_{name}": name for name in ("add", "min", "max", "cas")}
# Adds a statement, or assigns a value to a new variable and returns that.
_Emit = Callable[[object], Var]


@dataclass(frozen=True)
class _Marker:
    """Stands for a captured name, so that Numba's front end cannot freeze its value."""

    captures: dict[Path, Capture] = field(repr=False)
    path: Path

    __hash__ = object.__hash__

    def attribute(self, name: str) -> "_Marker | None":
        whole = self.captures.get(self.path)
        if isinstance(whole, Group) and name in getattr(whole.tuple_class, "_fields", ()):
            return None  # The tuple is at hand, and may go by another name here.
        path = (*self.path, name)
        reached = any(captured[: len(path)] == path for captured in self.captures)
        return _Marker(self.captures, path) if reached else None


def stand_in(closure: Closure) -> FunctionType:
    """The closure's code, with a marker for each name that it captures."""
    namespace: dict[str, object] = {"__name__": closure.module, "__builtins__": builtins}
    for name, *_ in closure.global_captures:
        namespace[name] = _Marker(closure.global_captures, (name,))
    code = closure.code.code
    cells = tuple(CellType(_Marker(closure.local_captures, (name,))) for name in code.co_freevars)
    given = {
        path[0]: capture.value if isinstance(capture, Constant) else _Marker(closure.defaults, path)
        for path, capture in closure.defaults.items()
    }
    positional = [name for name in closure.code.parameters if name in given]
    # Bound parameters among the last ones need a default too, to keep the others in place.
    first = closure.code.parameters.index(positional[0]) if positional else code.co_argcount
    defaults = tuple(given.get(name) for name in closure.code.parameters[first:])
    function = FunctionType(code, namespace, closure.name, defaults, cells)
    function.__kwdefaults__ = {k: v for k, v in given.items() if k not in positional}
    return function


def call_signature(closure: Closure) -> inspect.Signature:
    parameters = inspect.signature(stand_in(closure)).parameters.values()
    unbound = [p for p in parameters if p.name not in closure.bound]
    if not closure.code.has_stars:
        # Numba misplaces keyword-only arguments.
        unbound = [p.replace(kind=min(p.kind, p.POSITIONAL_OR_KEYWORD)) for p in unbound]
    return inspect.Signature(unbound, __validate_parameters__=False)


def _note_caller(callee_ir: FunctionIr, call: Loc) -> None:
    for block in callee_ir.blocks.values():
        for statement in block.body:
            statement.loc = copy.copy(statement.loc)
            statement.loc.calls = (*getattr(statement.loc, "calls", ()), call)


class Rewrite:
    """`func_ir` takes the unbound parameters, then one argument for each name in `hidden`.

    The first of `hidden` are the slots. `helper` gives the value that stands for a callee.
    `omitted` names the parameters that keep their defaults.
    """

    def __init__(
        self,
        compiler: Compiler,
        closure: Closure,
        hidden: list[str],
        frozen: dict[int, object],
        helper: Callable[[Closure], object],
        omitted: Collection[str],
    ) -> None:
        self._compiler = compiler
        self._ir = compiler.ir
        self._frozen = frozen
        self._helper = helper
        self._expanded_lookups: set[int] = set()
        self._plain_irs: dict[Closure, FunctionIr] = {}
        self.source = SourceMap(compiler.ir)
        with keeping_columns(compiler.library):
            self.func_ir = self._translate(closure, (), omitted)
        self._index(self.func_ir)
        f_strings.spread(self._ir, self.func_ir, self._definition)
        self._slots = self._append_arguments(hidden)
        self._replace_statements(self.func_ir, self._resolve_capture)
        self._substitute_library_values()
        self._replace_statements(self.func_ir, self._expand_method)
        for lookup in self._assignments(self.func_ir, "getattr"):
            if id(lookup.value) in self._expanded_lookups:
                lookup.value = self._ir.Const(None, lookup.loc)
        self._index(self.func_ir)

    def _plain_ir(self, closure: Closure) -> FunctionIr:
        function = stand_in(closure)
        function.__code__ = f_strings.as_containers(function.__code__)
        return self._compiler.translate(function)

    def _translate(
        self, closure: Closure, inlining: tuple[Closure, ...], omitted: Collection[str] = ()
    ) -> FunctionIr:
        if not (inlining and algorithms.is_inlined(closure)):
            self.source.codes += with_nested(closure.code.code)
        func_ir = self._plain_ir(closure)
        self._bind_parameters(func_ir, closure, omitted)
        while True:
            self._inline_inner_functions(func_ir)
            while self._fold_attributes(func_ir):
                pass
            if not self._inline_one_call(func_ir, (*inlining, closure)):
                break
        for statement in self._assignments(func_ir, "make_function"):
            with self._refusing(statement):
                statement.value = self._escaping_function(func_ir, statement.value)
        return func_ir

    @contextlib.contextmanager
    def _refusing(self, assignment: Statement) -> Iterator[None]:
        """An error inside replaces the assigned value, since the line may be in a dead branch."""
        try:
            yield
        except Exception as error:
            assignment.value = self._ir.Global("refused", Refusal(error), assignment.loc)

    def _inline_inner_functions(self, func_ir: FunctionIr) -> None:
        # Numba would go on to delete writes to captured arrays, which it takes for constants,
        # and reads that nothing uses, which can still be faults. The compiler lock is held.
        library, remove = self._compiler.library, self._remove_unused_functions
        self._index(func_ir)
        with patching.temporarily(library, Job.DEAD_CODE, lambda target: remove):
            self._compiler.inline_inner_functions(func_ir)
        for block in func_ir.blocks.values():
            block.body = [self._thaw(s) for s in block.body if not isinstance(s, self._ir.Del)]

    def _remove_unused_functions(self, func_ir: FunctionIr) -> None:
        while True:
            used = {
                variable.name
                for block in func_ir.blocks.values()
                for statement in block.body
                for variable in statement.list_vars()
                if not (isinstance(statement, self._ir.Assign) and variable is statement.target)
            }
            unused = {
                id(statement)
                for statement in self._assignments(func_ir)
                if statement.target.name not in used
                and (
                    isinstance(statement.value, self._ir.Var)
                    or op_of(statement.value) in ("make_function", "build_tuple")
                )
            }
            if not unused:
                return self._index(func_ir)
            for block in func_ir.blocks.values():
                block.body = [statement for statement in block.body if id(statement) not in unused]

    def _bind_parameters(
        self, func_ir: FunctionIr, closure: Closure, omitted: Collection[str]
    ) -> None:
        names = tuple(name for name in func_ir.arg_names if name not in closure.bound)
        for statement in self._assignments(func_ir):
            argument = statement.value
            if isinstance(argument, self._ir.Arg):
                path = (argument.name,)
                if argument.name in omitted and not isinstance(closure.defaults[path], Constant):
                    marker = _Marker(closure.defaults, path)
                elif argument.name in closure.bound:
                    marker = _Marker(closure.local_captures, path)
                else:
                    argument.index = names.index(argument.name)
                    continue
                statement.value = self._ir.Global(argument.name, marker, argument.loc)
        func_ir.arg_names, func_ir.arg_count = names, len(names)

    def _thaw(self, statement: Statement) -> Statement:
        """Undoes the constant folding that inner functions have had, which saw only markers."""
        ir = self._ir
        if isinstance(statement, ir.StaticSetItem):
            return ir.SetItem(statement.target, statement.index_var, statement.value, statement.loc)
        if isinstance(statement, ir.Assign) and isinstance(value := statement.value, ir.Expr):
            if value.op == "static_getitem" and value.index_var is not None:
                statement.value = ir.Expr.getitem(value.value, value.index_var, value.loc)
            elif value.op in ("binop", "inplace_binop"):
                value.static_rhs = ir.UNDEFINED
        return statement

    def _fold_attributes(self, func_ir: FunctionIr) -> bool:
        self._index(func_ir)
        changed = False
        for statement in self._assignments(func_ir, "getattr"):
            base = self._global_value(func_ir, statement.value.value)
            if isinstance(base, _Marker) and (marker := base.attribute(statement.value.attr)):
                statement.value = self._ir.Global(statement.value.attr, marker, statement.loc)
                changed = True
        return changed

    def _inline_one_call(self, func_ir: FunctionIr, inlining: tuple[Closure, ...]) -> bool:
        """Inlines an algorithm, or honours the option `inline`, which decides how long a callee's
        local arrays live."""
        self._index(func_ir)
        for block in func_ir.blocks.values():
            for at, call in enumerate(block.body):
                if not (isinstance(call, self._ir.Assign) and op_of(call.value) == "call"):
                    continue
                marker = self._global_value(func_ir, call.value.func)
                callee = marker.captures.get(marker.path) if isinstance(marker, _Marker) else None
                if not isinstance(callee, Closure) or callee.bound or callee in inlining:
                    continue
                if not self._is_to_be_inlined(callee, func_ir, call.value):
                    continue
                callee_ir = None
                with self._refusing(call):
                    callee_ir = self._translate_for_inlining(callee, call, inlining)
                if callee_ir is not None:
                    inliner = self._compiler.inline_closurecall.InlineWorker()
                    inliner.inline_ir(func_ir, block, at, callee_ir, ())
                    self._mark_defaults(func_ir)
                return True
        return False

    def _translate_for_inlining(
        self, callee: Closure, call: Statement, inlining: tuple[Closure, ...]
    ) -> FunctionIr:
        is_algorithm = algorithms.is_inlined(callee)
        try:
            if not call.value.vararg:
                call_signature(callee).bind(*call.value.args, **dict(call.value.kws))
        except TypeError as error:
            called = f"thrust.{callee.name}() in a kernel" if is_algorithm else f"{callee.name}()"
            raise Problem(f"bad call of {called}: {error}", call.loc) from None
        callee_ir = self._translate(callee, inlining)
        if is_algorithm:
            algorithms.pass_off_as_call(callee, callee_ir, call)
        else:
            _note_caller(callee_ir, call.loc)
        return callee_ir

    def _is_to_be_inlined(self, callee: Closure, func_ir: FunctionIr, call: Expr) -> bool:
        if algorithms.is_inlined(callee):
            return True
        option = getattr(callee.dispatcher, "targetoptions", {}).get("inline")
        if option and callee in itertools.islice(callee.walk(), 1, None):
            return False
        if not callable(option):
            return bool(option == "always")
        if callee not in self._plain_irs:
            self._plain_irs[callee] = self._plain_ir(callee)
        return bool(option(call, func_ir, self._plain_irs[callee]))

    def _mark_defaults(self, func_ir: FunctionIr) -> None:
        """Inlining writes a default as a constant, even if it is a marker."""
        for statement in self._assignments(func_ir):
            value = statement.value
            if isinstance(value, self._ir.Const) and isinstance(value.value, _Marker):
                statement.value = self._ir.Global(value.value.path[0], value.value, value.loc)

    def _append_arguments(self, names: list[str]) -> list[Var]:
        func_ir, ir = self.func_ir, self._ir
        entry = func_ir.blocks[min(func_ir.blocks)]
        variables = [entry.scope.redefine(f"${name}", func_ir.loc) for name in names]
        entry.body[:0] = [
            ir.Assign(ir.Arg(name, func_ir.arg_count + at, func_ir.loc), variable, func_ir.loc)
            for at, (name, variable) in enumerate(zip(names, variables, strict=True))
        ]
        func_ir.arg_names = (*func_ir.arg_names, *names)
        func_ir.arg_count += len(names)
        return variables

    def _resolve_capture(self, statement: Statement, emit: _Emit) -> None:
        value = statement.value
        if isinstance(value, self._ir.Global | self._ir.FreeVar) and type(value.value) is _Marker:
            marker = value.value
            # A marker without a capture was only needed for its attributes.
            capture = marker.captures.get(marker.path, Constant(None))
            spelling = ".".join(marker.path)
            statement.value = emit(self._expression(capture, spelling, emit, statement.loc))
            self.source.captured[statement.value.name] = spelling

    def _expression(self, capture: Capture, spelling: str, emit: _Emit, loc: Loc) -> object:
        ir = self._ir
        if isinstance(capture, Slot):
            if capture.position in self._frozen:
                return ir.Global(spelling, self._frozen[capture.position], loc)
            return self._slots[capture.position]
        if isinstance(capture, Closure):
            return ir.Global(spelling, self._helper(capture), loc)
        if isinstance(capture, Group):
            items = [emit(self._expression(item, spelling, emit, loc)) for item in capture.items]
            if not hasattr(capture.tuple_class, "_fields"):
                return ir.Expr.build_tuple(items, loc)
            return ir.Expr.call(emit(ir.Global(spelling, capture.tuple_class, loc)), items, (), loc)
        value = capture.value
        if isinstance(value, AttributeError | NameError):
            raise Problem(f"cannot read {spelling!r}: {value}", loc)
        if algorithms.is_algorithm(value):
            raise Problem(algorithms.host_only(value), loc)
        if self._library_substitute(value, loc) is None and (
            isinstance(value, list | dict | set) or not self._compiler.can_type(value)
        ):
            raise Problem(
                f"it captures {spelling!r}, of type {type(value).__name__}, which cannot be "
                "passed to a kernel; capture viewers, arrays, numbers, functions or tuples of them",
                loc,
            )
        return ir.Global(spelling, value, loc)

    def _escaping_function(self, func_ir: FunctionIr, definition: Expr) -> object:
        """An inner function that is passed on, and so was not inlined."""
        function = self._compiler.ir_utils.convert_code_obj_to_function(definition, func_ir)
        closure = Closure(code_of(function.__code__), function.__name__, function.__module__)
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.default is not parameter.empty:
                closure.defaults[(name,)] = Constant(parameter.default)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            closure.local_captures[(name,)] = Constant(cell.cell_contents)
        for marker in function.__globals__.values():
            if isinstance(marker, _Marker):
                closure.global_captures |= marker.captures
        return self._ir.Global(closure.name, self._helper(closure), definition.loc)

    def _substitute_library_values(self) -> None:
        values = [(s, self._library_value(s.value)) for s in self._assignments(self.func_ir)]
        for statement, value in values:
            with self._refusing(statement):
                if (substitute := self._library_substitute(value, statement.loc)) is not None:
                    statement.value = self._ir.Global("substitute", substitute, statement.loc)

    def _library_substitute(self, value: object, loc: Loc) -> object:
        try:
            return None if value is None else self._compiler.substitute(value)
        except NotImplementedError as error:
            raise Problem(str(error), loc) from None

    def _library_value(self, definition: Any) -> object:
        if isinstance(definition, self._ir.Var):
            definition = self._definition(self.func_ir, definition)
        if isinstance(definition, self._ir.Global):
            return definition.value
        if op_of(definition) == "getattr":
            base = self._library_value(definition.value)
            if isinstance(base, ModuleType | type):
                return getattr(base, definition.attr, None)
        return None

    def _expand_method(self, statement: Statement, emit: _Emit) -> None:
        ir, call, loc = self._ir, statement.value, statement.loc
        method: Any = self._definition(self.func_ir, call.func) if op_of(call) == "call" else None
        if op_of(method) != "getattr" or method.attr not in ("store", *ATOMIC_METHODS):
            return
        if self._library_value(method) is not None or call.vararg:
            return
        try:
            signature = inspect.signature(getattr(View, method.attr))
            args = list(signature.bind(method.value, *call.args, **dict(call.kws)).args)
        except TypeError as error:
            raise Problem(f"bad call of .{method.attr}(): {error}", loc) from None
        self._expanded_lookups.add(id(method))
        if method.attr == "store":
            emit(ir.SetItem(args[0], args[1], args[2], loc))
            statement.value = ir.Const(None, loc)
        else:
            root, attributes = self._compiler.atomic(ATOMIC_METHODS[method.attr])
            function = emit(ir.Global("atomic", root, loc))
            for attribute in attributes:
                function = emit(ir.Expr.getattr(function, attribute, loc))
            statement.value = ir.Expr.call(function, args, (), loc)

    def _replace_statements(
        self, func_ir: FunctionIr, replace: Callable[[Statement, _Emit], None]
    ) -> None:
        """`replace` may change each assignment, and gets a function that emits code before it."""
        self._index(func_ir)
        for block in func_ir.blocks.values():
            statements, block.body = block.body, []
            for statement in statements:
                if isinstance(statement, self._ir.Assign):
                    with self._refusing(statement):
                        replace(statement, functools.partial(self._emit, block, statement.loc))
                block.body.append(statement)
        self._index(func_ir)

    def _emit(self, block: IrBlock, loc: Loc, value: object) -> Any:
        if isinstance(value, self._ir.Stmt):
            return block.body.append(value)
        variable = block.scope.redefine("$safeview", loc)
        block.body.append(self._ir.Assign(value, variable, loc))
        return variable

    def _assignments(self, func_ir: FunctionIr, op: str | None = None) -> Iterator[Statement]:
        for block in func_ir.blocks.values():
            for statement in block.find_insts(self._ir.Assign):
                if op is None or op_of(statement.value) == op:
                    yield statement

    def _index(self, func_ir: FunctionIr) -> None:
        func_ir._definitions = self._compiler.ir_utils.build_definitions(func_ir.blocks)

    def _definition(self, func_ir: FunctionIr, variable: Var) -> Any:
        utils = self._compiler.ir_utils
        return utils.guard(utils.get_definition, func_ir, variable)

    def _global_value(self, func_ir: FunctionIr, variable: Var) -> object:
        definition = self._definition(func_ir, variable)
        is_global = isinstance(definition, self._ir.Global | self._ir.FreeVar)
        return definition.value if is_global else None

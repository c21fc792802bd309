"""Lowers typed IR as Numba does, but with guards, and with exceptions turned into faults."""

import operator
from typing import TYPE_CHECKING, Any

from llvmlite import ir as llvm
from numba.core import cgutils, imputils, types
from numba.core.analysis import compute_cfg_from_blocks

from ...faults import Unchecked
from ...instrument.accesses import Access
from ...instrument.loops import (
    COPYABLE,
    PURE,
    UNIQUE,
    arguments,
    find_counted_loops,
    find_row_accesses,
    purity,
)
from ...instrument.problems import Problem
from ...instrument.waits import Effects, find_wait_loops
from ...report.text import exception_message
from ...runtime import layout
from .callees import WORD, CalleeType, Primitive
from .guards import Index, guard, guard_shapes
from .loops import Loops, next_of_range
from .polls import Polls
from .program import Twin, Unit, callee_name
from .stops import Stops

if TYPE_CHECKING:
    from numba.core.lowering import Lower as Base
else:
    Base = object


class CheckedLowering(Base):
    """To be mixed into a compiler's `Lower` class."""

    def pre_lower(self) -> None:
        super().pre_lower()
        self.unit: Unit = self.metadata["safeview"]
        self.program = self.unit.twin.program
        self.ir = self.program.target.ir
        self.finder = self.unit.finder(self.func_ir, self.fndesc.typemap)
        self.stops = Stops(self, self.program)
        self._index: Index | None = None
        self._labels = {id(block): label for label, block in self.blocks.items()}
        statements = [statement for block in self.blocks.values() for statement in block.body]
        self.unit.effects = Effects.of_all(map(self._effects, statements))
        waits, counted = [], []
        if self.program.checked:
            cfg = compute_cfg_from_blocks(self.blocks)
            if self.unit.effects.observes or self.unit.effects.orders:
                waits = find_wait_loops(self.ir, self.func_ir, cfg, self._effects)
                self.program.table.threads_cooperate |= bool(waits) or self.unit.effects.orders
            # A copy would confuse a debugger, and reference counts could not be wound back.
            is_plain = not (self._disable_sroa_like_opt or self.context.enable_nrt)
            if is_plain and not self.program.tags_null:
                typed = (self.ir, self.func_ir, self.fndesc.calltypes, cfg, self.finder)
                counted = list(find_counted_loops(*typed, self._purity))
                if self.unit.row_counter is not None and not cfg.loops():
                    self._prepare_rows(typed, statements)
            self._has_loops = bool(cfg.loops())
        self.polls = Polls(self, waits)
        polled = {loop.header for loop in waits}
        self.loops = Loops(self, [loop for loop in counted if loop.header not in polled])

    def _prepare_rows(self, typed: tuple[Any, ...], statements: list[Any]) -> None:
        unit, given = self.unit, arguments(self.ir, self.func_ir)
        is_exact = all(
            self.typeof(s.target.name) == self.fndesc.argtypes[s.value.index] for s in given
        )
        if is_exact and max(map(self._purity, statements)) != UNIQUE:
            unit.row_accesses = find_row_accesses(*typed, unit.row_counter)  # type: ignore
            unit.argument_positions = {s.target.name: s.value.index for s in given}

    def post_lower(self) -> None:
        super().post_lower()
        if self.program.checked:
            statements = [statement for block in self.blocks.values() for statement in block.body]
            # On made-up values, a loop might not end, and a guard would report a false fault.
            least = COPYABLE if self._has_loops or self.stops.exits else PURE
            self.unit.purity = max(least, *map(self._purity, statements))

    def lower_block(self, block: Any) -> None:
        with self.loops.lowering_block(self._labels[id(block)]):
            self.lower_block_once(block)

    def lower_block_once(self, block: Any) -> None:
        super().lower_block(block)

    def lower_expr(self, resty: Any, expr: Any) -> Any:
        is_next = self.program.checked and expr.op == "iternext"
        if is_next and isinstance(self.typeof(expr.value.name), types.RangeIteratorType):
            return next_of_range(self, expr.value, resty)
        return super().lower_expr(resty, expr)

    def pre_block(self, block: Any) -> None:
        super().pre_block(block)
        self.loc = block.loc
        self.polls.enter_block(self._labels[id(block)])

    def lower_inst(self, inst: Any) -> None:
        self.finder.refuse_misuse(inst, allows_floats=self.program.is_implicit)
        if isinstance(inst, self.ir.Print):
            self._refuse_printing_arrays(inst)
        if isinstance(inst, self.ir.StaticRaise | self.ir.DynamicRaise):
            return self._lower_raise(inst)
        if not self.program.checked or isinstance(inst, self.ir.Return | self.ir.Del):
            return super().lower_inst(inst)
        first_block, known_blocks = self.builder.block, len(self.function.blocks)
        self._index = None
        if what := self.finder.unchecked(inst):
            function = self.unit.source.function(inst.loc)
            table = self.program.table
            place = (inst.loc.filename, inst.loc.line, function)
            table.unchecked.append(Unchecked(what, *place, table.kernel))
        else:
            for access in self.finder.accesses(inst):
                if self._has_positions(access):
                    self._index = guard(self, inst, access)
            if (operation := self.finder.elementwise(inst)) is not None:
                guard_shapes(self, operation)
        super().lower_inst(inst)
        self._catch_exceptions(inst, [first_block, *self.function.blocks[known_blocks:]])

    def lower_getitem(self, resty: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        if self._index is None:
            return super().lower_getitem(resty, expr, value, index, signature)
        result = self._subscript(operator.getitem, signature, value)
        return self.context.cast(self.builder, result, signature.return_type, resty)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        if self._index is None:
            return super().lower_setitem(target, index, value, signature)
        return self._subscript(operator.setitem, signature, target, value)

    def lower_call(self, resty: Any, expr: Any) -> Any:
        callee_type = self.typeof(expr.func.name)
        if self.program.checked and _is_grid_sync(callee_type):
            self.polls.sync_grid()
            return self.context.get_constant(resty, 0)
        if not isinstance(callee_type, CalleeType):
            return super().lower_call(resty, expr)
        signature, callee = self.fndesc.calltypes[expr], callee_type.callee
        args = list(self.fold_call_args(callee_type, signature, expr.args, expr.vararg, expr.kws))
        if isinstance(callee, Primitive):
            result = callee.emit(self.context, self.builder, signature, args)
        else:
            assert isinstance(callee, Twin)
            result = self._call_twin(callee.units[signature.args], signature, args)
        return self.context.cast(self.builder, result, signature.return_type, resty)

    def _has_positions(self, access: Access) -> bool:
        """Not so for the field of a record array, `a["x"]`."""
        return access.index is None or not isinstance(
            self.finder.type_of(access.index), types.StringLiteral
        )

    def _subscript(self, function: Any, signature: Any, array: Any, *value: Any) -> Any:
        assert self._index is not None
        array_type, _, *value_type = signature.args
        typing = self.context.typing_context
        function_type = typing.resolve_value_type(function)
        args = (array_type, self._index.type, *value_type)
        implementation = self.context.get_function(
            function_type, function_type.get_call_type(typing, args, {})
        )
        operands = [
            self._cast_var(variable, wanted)
            for variable, wanted in zip((array, *value), (array_type, *value_type), strict=True)
        ]
        return implementation(self.builder, [operands[0], self._index.value, *operands[1:]])

    def _call_twin(self, callee: Unit, signature: Any, args: list[Any]) -> Any:
        builder, program = self.builder, self.program
        if callee.result is not None:
            descriptor = callee.result.fndesc
            self.library.add_linking_library(callee.result.library)
        elif callee is self.unit:
            descriptor = self.fndesc
        else:
            raise Problem("functions that call each other in a cycle are not supported", self.loc)
        hidden = list(self.fnargs[len(self.unit.args) :])
        if program.checked:
            places = self.unit.source.calls((self.loc, *getattr(self.loc, "calls", ())))
            calls = builder.shl(self.stops.launch_word(layout.CALLS), WORD(layout.CALL_BITS))
            calls = builder.or_(calls, WORD(program.table.add_call(places)))
            hidden[-2] = builder.insert_value(hidden[-2], calls, layout.CALLS)
        status, result = program.target.call(builder, descriptor, args + hidden)
        if callee.purity != PURE:
            with cgutils.if_unlikely(builder, status.is_error):
                self.stops.exits.add(builder.block)
                builder.ret(status.code)
        return imputils.fix_returning_optional(self.context, builder, signature, status, result)

    def _lower_raise(self, inst: Any) -> None:
        # Values that are only known at run time cannot reach the host.
        args = tuple("..." if isinstance(a, self.ir.Var) else a for a in inst.exc_args or ())
        if not self.program.checked:
            self.return_exception(inst.exc_class, args, loc=inst.loc)
        else:
            kind = "assertion" if inst.exc_class is AssertionError else "exception"
            message = exception_message(inst.exc_class or RuntimeError, args)
            self.stops.stop(self.stops.site(kind, message=message))

    def _catch_exceptions(self, inst: Any, blocks: list[Any]) -> None:
        """Only `return` may leave a function, so any other `ret` is one of Numba's exceptions."""
        for block in blocks:
            if not isinstance(block.terminator, llvm.Ret) or block in self.stops.exits:
                continue
            raised = self.program.target.raised_in(self, block)
            message = "an operation on this line raised an exception"
            if raised == (ValueError, ()) and getattr(inst.value, "op", "") == "exhaust_iter":
                message = f"ValueError: expected exactly {inst.value.count} values to unpack"
            elif raised:
                message = exception_message(*raised)
            block.instructions.pop()
            block.terminator = None
            with self.builder.goto_block(block):
                self.stops.stop(self.stops.site("exception", message=message))

    def _refuse_printing_arrays(self, inst: Any) -> None:
        # The CPU would hand the array to Python, which would take its tag for a pointer.
        for variable in filter(None, [*inst.args, inst.vararg]):
            if self.finder.holds_memory(variable):
                raise Problem("a kernel can print numbers and strings, but not an array", inst.loc)

    def _purity(self, statement: Any) -> int:
        return purity(self.ir, self.finder, statement, self._purity_of_helper)

    def _purity_of_helper(self, call: Any) -> int | None:
        callee = getattr(self.typeof(call.func.name), "callee", None)
        if not isinstance(callee, Twin):
            return None
        return callee.units[self.fndesc.calltypes[call].args].purity

    def _effects(self, statement: Any) -> Effects:
        call = getattr(statement, "value", None)
        if not (isinstance(call, self.ir.Expr) and call.op == "call"):
            return Effects(reads=bool(self.finder.accesses(statement)))
        callee_type = self.typeof(call.func.name)
        if isinstance(callee := getattr(callee_type, "callee", None), Twin):
            return callee.units[self.fndesc.calltypes[call].args].effects
        name = "grid.sync" if _is_grid_sync(callee_type) else callee_name(callee_type)
        return Effects.of_library_call(name or "")


def _is_grid_sync(callee_type: Any) -> bool:
    return isinstance(callee_type, types.BoundFunction) and callee_type.this.name == "GridGroup"

"""Lowers typed IR to MLIR as the compiler does, with guards, and with errors turned into faults."""

from collections.abc import Callable
from types import CodeType

import numpy as np
from numba_cuda_mlir._mlir import ir as mlir
from numba_cuda_mlir._mlir.dialects import arith, memref
from numba_cuda_mlir.lowering_utilities import (
    IterResult,
    RangeObject,
    array_element_value_load,
    index_of,
)
from numba_cuda_mlir.numba_cuda import types
from numba_cuda_mlir.numba_cuda.core import ir

from .....core.wording import unpack_message
from ...analysis.loops import CountedLoop
from ...analysis.problems import Problem
from ...codegen.emitter import Item
from ...nodes import IrBlock, NumbaType, Statement, Var
from .. import ptx
from . import additions, memrefs
from .builder import MlirBuilder
from .elements import ElementLowering
from .errors import catch_errors
from .statements import guard_and_correct

# The calls that give a view of their first operand.
_VIEWS = ("asarray", "ravel", "reshape", "transpose", "view")


class MlirLowering(ElementLowering):
    def lower_function_body(self) -> None:
        self.plan_checks(may_copy_loops=not self._debug_full)
        self.begin_checks(MlirBuilder(self.mlir_funcOp.entry_block))
        # Under SAFEVIEW=off, a kernel has the plain compiler's code.
        self._corrects = self.program.checked or self.program.space_words > 0
        self._is_cold = False
        self._error_pointers: list[mlir.Value] = []
        super().lower_function_body()
        if not self._is_kernel:
            self.words.order_blocks()
        self.finish_checks()

    def let_integers_wrap(self) -> None:
        no_flags = mlir.Attribute.parse("#arith.overflow<none>")

        def clear_flags(operation: mlir.Operation) -> mlir.WalkResult:
            if operation.name in ("arith.addi", "arith.subi", "arith.muli"):
                operation.attributes["overflowFlags"] = no_flags
            return mlir.WalkResult.ADVANCE

        self.mlir_funcOp.operation.walk(clear_flags)

    def collect_var_assign_count(self, blocks: IrBlock, counts: dict[str, int]) -> None:
        """A variable that both copies of a loop may set needs a slot, which two assignments get."""
        super().collect_var_assign_count(blocks, counts)
        for loop in self.copied_loops:
            outside = (block for label, block in self.blocks.items() if label not in loop.body)
            used = {each.name for block in outside for s in block.body for each in s.list_vars()}
            counts.update(dict.fromkeys(used & loop.assigned, 2))
        counts.update({name: 1 for name in counts if self.get_numba_type(name) == types.none})

    def store_var(self, var: Var, value: object) -> None:
        """The compiler fails if None is assigned twice, as by an inlined function's returns."""
        if self.get_numba_type(var) == types.none:
            self.varmap.pop(var.name, None)
        super().store_var(var, value)

    def lower_block(self, offset: int, block: IrBlock) -> None:
        self.words.position_at_end(self.blkmap[offset])
        with self.loops.lowering_block(offset) as header:
            self._is_cold = header is not None or self.program.is_runtime
            self._lower_statements(offset)

    def lower_copy(self, blocks: dict[int, mlir.Block]) -> None:
        earlier, self._is_cold = set(self.varmap), False
        for label, block in blocks.items():
            self.words.position_at_end(block)
            self._lower_statements(label)
        for name in set(self.varmap) - earlier:
            del self.varmap[name]

    def _lower_statements(self, label: int) -> None:
        self.loc = self.get_loc(self.blocks[label].loc)
        self.polls.enter_block(label)
        for statement in self.blocks[label].body:
            self.loc = loc = self.get_loc(statement.loc)
            has_debug_info = self._di_subprogram is not None
            place = (loc.filename, loc.line, loc.col)
            with mlir.Location.file(*place) if has_debug_info else self.mlir_loc:
                self.lower_inst(statement)

    def lower_inst(self, inst: Statement) -> None:
        self.examine(inst)
        if self.program.checked and isinstance(inst, ir.StaticRaise | ir.DynamicRaise):
            return self.stop_at_raise(inst)
        if isinstance(inst, ir.DynamicRaise):
            inst = ir.StaticRaise(inst.exc_class, (), inst.loc)
        remaining = guard_and_correct(self, inst) if self._corrects else inst
        if remaining is not None:
            with self.words.point:
                super().lower_inst(remaining)
        if self.program.checked:
            self._pass_tag_on(inst)
            catch_errors(self, inst, self._error_pointers)
            self._error_pointers.clear()
            self.emit_optional_checks(inst)

    def _pass_tag_on(self, inst: Statement) -> None:
        """Rows and slices keep their tag, but the other views are made anew."""
        expression = getattr(inst, "value", None)
        if not (isinstance(expression, ir.Expr) and self._is_memref(inst.target)):
            return
        name, operands = self.finder.library_call(inst)
        source = operands[0] if name in _VIEWS else None
        if expression.op in ("getattr", "static_getitem") and self._is_memref(expression.value):
            source = expression.value
        elif source is None and name != "array":
            return
        # The address of a local array must not be read as a tag, or it could not be in registers.
        tag = self.words.word(0) if source is None else self.tag_and_shape(source)[0]
        with self.words.point:
            self.replace_var(
                inst.target, memrefs.with_tag(self.words, self.load_var(inst.target), tag)
            )

    def lower_cast(
        self, source_type: NumbaType, target_type: NumbaType, value: mlir.Value
    ) -> mlir.Value:
        cast = super().lower_cast(source_type, target_type, value)
        are_arrays = isinstance(source_type, types.Array) and isinstance(target_type, types.Array)
        if self.program.checked and are_arrays and source_type.aligned != target_type.aligned:
            return memrefs.with_tag(self.words, cast, memrefs.tag_of(self.words, value))
        return cast

    def _get_or_create_error_global(self) -> mlir.Value:
        self._error_pointers.append(super()._get_or_create_error_global())
        return self._error_pointers[-1]

    def lower_const_assign(self, target: Var, const: ir.Const) -> None:
        """Inlining leaves defaults and code as constants, which the compiler takes as globals."""
        is_object = callable(const.value) or isinstance(const.value, CodeType | np.ndarray)
        (self.lower_global_assign if is_object else super().lower_const_assign)(target, const)

    def lower_getiter_expr_assign(self, target: Var, value: Var) -> None:
        if isinstance(state := self.varmap.get(value.name), additions.NdIndex):
            return self.store_var(target, state)
        return super().lower_getiter_expr_assign(target, value)

    def lower_exhaust_iter_expr_assign(self, target: Var, value: Var, count: int) -> None:
        """The compiler only unpacks tuples."""
        found, builder = self.finder.type_of(value), self.words
        if not self._is_memref(value) or found.ndim != 1:
            return super().lower_exhaust_iter_expr_assign(target, value, count)
        if self.program.checked:
            misfit = builder.icmp_signed("!=", self.tag_and_shape(value)[1][0], builder.word(count))
            self.stops.stop_if(misfit, self.stops.site("exception", message=unpack_message(count)))
        with builder.point:
            row = self.load_var(value)
            items = (array_element_value_load(found, row, [index_of(at)]) for at in range(count))
            self.store_var(target, tuple(items))

    def lower_iternext_expr_assign(self, target: Var, value: Var) -> None:
        """The compiler advances only if there is an item, which hides the counter from LLVM."""
        builder, state = self.words, self.load_var(value)
        if not ((self.program.checked or self._is_cold) and isinstance(state, RangeObject)):
            return super().lower_iternext_expr_assign(target, value)
        count, item = state.count, state.iter
        if self._is_cold:
            # Unrolling would take time and registers. LLVM cannot if the count is hidden.
            builder.assembly('.pragma "nounroll";', "")
            count = builder.opaque(count)
        memref.store(builder.sub(count, builder.word(1)), state._count_memref, [index_of(0)])
        memref.store(arith.addi(item, state.step), state._iter_memref, [index_of(0)])
        self.store_var(target, IterResult(item, builder.icmp_signed(">", count, builder.word(0))))

    def tag_and_shape(self, array: Var) -> tuple[mlir.Value, list[mlir.Value]]:
        builder, found = self.words, self.finder.type_of(array)
        if isinstance(found, types.NestedArray):
            return builder.word(0), list(map(builder.word, found.shape))
        if not self._is_memref(array):
            raise Problem(f"numba-cuda-mlir cannot index a {found}", self.loc)
        with builder.point:
            value = self.load_var(array)
        return memrefs.tag_of(builder, value), memrefs.shape_of(builder, value)

    def word_of(self, integer: Var) -> mlir.Value:
        return self.index_items(integer)[0].value

    def index_items(self, index: Var) -> list[Item]:
        found = self.get_numba_type(index)
        with self.words.point:
            value = self.load_var(index)
            if isinstance(found, types.BaseTuple):
                return list(map(self.widen, map(types.unliteral, found), value))
            return [self.widen(types.unliteral(found), value)]

    def converted(self, value: mlir.Value, source: NumbaType, target: NumbaType) -> mlir.Value:
        return self.lower_cast(source, target, value)

    def number_in(self, value: object, found: NumbaType) -> mlir.Value:
        if isinstance(found, types.Array):
            return array_element_value_load(found, value, [])
        return self.lower_literal_if_needed(getattr(value, "value", value))

    def checkpoint(self, loop: CountedLoop) -> Callable[[], None]:
        names = [n for n in sorted(loop.assigned) if self.var_assign_count[n] > 1]
        variables = [ir.Var(None, name, self.loc) for name in names if name in self.varmap]
        with self.words.point:
            state = self.load_var(loop.iterator)
            count, item, values = state.count, state.iter, self.load_vars(variables)

        def restore() -> None:
            with self.words.point:
                memref.store(count, state._count_memref, [index_of(0)])
                memref.store(item, state._iter_memref, [index_of(0)])
                for variable, value in zip(variables, values, strict=True):
                    self.store_var(variable, value)

        return restore

    def stop_thread(self) -> None:
        # The translation to NVVM IR has no `unreachable`. A loop that is never left serves.
        builder, end = self.words, self.words.append_basic_block("exit")
        builder.branch(end)
        builder.position_at_end(end)
        ptx.exit_thread(builder)
        builder.branch(end)

    def _is_memref(self, variable: Var) -> bool:
        found = self.finder.exact_type(variable)
        return isinstance(found, types.Array) and not isinstance(found, types.NestedArray)

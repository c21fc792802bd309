"""Lowers typed IR to LLVM as Numba does, with guards, and with exceptions turned into faults."""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from llvmlite import ir as llvm
from numba.core import cgutils, imputils, types
from numba.cpython import slicing

from .....abi import layout
from .....core.wording import exception_message, unpack_message
from ...analysis.loops import CountedLoop
from ...codegen.callees import WordOperation, callee_of
from ...codegen.emitter import Item, Turns
from ...codegen.entry import unravel
from ...codegen.lowering import CheckedLowering
from ...codegen.program import Unit
from ...nodes import CompileResult, Expr, IrBlock, Signature, Statement, Var, op_of
from .builder import WORD
from .primitives import Primitive
from .target import LlvmTarget

if TYPE_CHECKING:
    from numba.core.lowering import Lower as Base
else:
    Base = object


class LlvmLowering(CheckedLowering, Base):
    """To be mixed into a compiler's `Lower` class."""

    def pre_lower(self) -> None:
        super().pre_lower()
        # A copy would confuse a debugger, and reference counts could not be wound back.
        self.plan_checks(not (self._disable_sroa_like_opt or self.context.enable_nrt))
        self._target = cast(LlvmTarget, self.program.target)
        self.begin_checks(self._target.builder_class(self.builder))
        self._index: Item | None = None
        self._labels = {id(block): label for label, block in self.blocks.items()}
        # Blocks that return an error on purpose.
        self._exits: set[llvm.Block] = set()

    def post_lower(self) -> None:
        super().post_lower()
        self.finish_checks()

    def lower_block(self, block: IrBlock) -> None:
        with self.loops.lowering_block(self._labels[id(block)]) as header:
            super().lower_block(block)
        if header is not None and header in self.builder.block.terminator.operands:
            _forbid_unrolling(self.builder.module, self.builder.block.terminator)

    def lower_expr(self, resty: types.Type, expr: Expr) -> llvm.Value:
        is_next = self.program.checked and expr.op == "iternext"
        if is_next and isinstance(self.typeof(expr.value.name), types.RangeIteratorType):
            return self._next_of_range(expr.value, resty)
        return super().lower_expr(resty, expr)

    def pre_block(self, block: IrBlock) -> None:
        super().pre_block(block)
        self.loc = block.loc
        self.polls.enter_block(self._labels[id(block)])

    def lower_inst(self, inst: Statement) -> None:
        self.examine(inst)
        if isinstance(inst, self.ir.StaticRaise | self.ir.DynamicRaise):
            if self.program.checked:
                return self.stop_at_raise(inst)
            return self.return_exception(inst.exc_class, self.raised_arguments(inst), loc=inst.loc)
        if not self.program.checked or isinstance(inst, self.ir.Return | self.ir.Del):
            return super().lower_inst(inst)
        first_block, known_blocks = self.builder.block, len(self.function.blocks)
        self._index = None
        if (indexed := self.emit_guards(inst)) and indexed[0].subscript:
            self._index = self._joined(indexed[0].given_index, indexed[1])
        super().lower_inst(inst)
        self.emit_optional_checks(inst)
        self._catch_exceptions(inst, [first_block, *self.function.blocks[known_blocks:]])

    def lower_getitem(
        self, resty: types.Type, expr: Expr, value: Var, index: Var, signature: Signature
    ) -> llvm.Value:
        if self._index is None:
            return super().lower_getitem(resty, expr, value, index, signature)
        result = self._subscript(operator.getitem, signature, value)
        return self.context.cast(self.builder, result, signature.return_type, resty)

    def lower_setitem(
        self, target: Var, index: Var, value: Var, signature: Signature
    ) -> llvm.Value:
        if self._index is None:
            return super().lower_setitem(target, index, value, signature)
        return self._subscript(operator.setitem, signature, target, value)

    def lower_call(self, resty: types.Type, expr: Expr) -> llvm.Value:
        if self.program.checked and self.finder.is_grid_sync(expr):
            self.library.use_cooperative = True
            self.polls.sync_grid()
            return self.context.get_constant(resty, 0)
        callee_type = self.typeof(expr.func.name)
        if (callee := callee_of(callee_type)) is None:
            return super().lower_call(resty, expr)
        signature = self.fndesc.calltypes[expr]
        args = list(self.fold_call_args(callee_type, signature, expr.args, expr.vararg, expr.kws))
        if helper := self.unit.helper_of(expr):
            result = self._call_helper(helper, signature, args)
        elif isinstance(callee, WordOperation):
            result = callee.apply(self.words, args)
        else:
            assert isinstance(callee, Primitive)
            result = callee.emit(self.context, self.builder, signature, args)
        return self.context.cast(self.builder, result, signature.return_type, resty)

    def let_integers_wrap(self) -> None:
        for instruction in (each for block in self.function.blocks for each in block.instructions):
            if "nsw" in instruction.flags:
                instruction.flags.remove("nsw")

    def launch_word(self, word: int) -> llvm.Value:
        return self.builder.extract_value(self.fnargs[-2], word)

    @property
    def report(self) -> llvm.Value:
        return self.fnargs[-1]

    @property
    def thread_state(self) -> llvm.Value:
        return self.fnargs[-3]

    def element_pointer(self, array: Var, indices: list[llvm.Value]) -> llvm.Value:
        builder, (array_type, fields, is_flat) = self.builder, self._fields(array)
        if is_flat:
            indices = unravel(self.words, indices[0], cgutils.unpack_tuple(builder, fields.shape))
        return cgutils.get_item_pointer(self.context, builder, array_type, fields, indices)

    def record_pointer(self, record: Var) -> llvm.Value:
        return self._load(record)[1]

    def bits_of(self, number: Var, dtype: types.Type) -> list[llvm.Value]:
        builder = self.builder
        data = self.context.get_value_as_data(builder, dtype, self._cast_var(number, dtype))
        parts = cgutils.unpack_tuple(builder, data, 2) if dtype in types.complex_domain else [data]
        bits = llvm.IntType(8 * self.context.get_abi_sizeof(parts[0].type))
        return [builder.zext(builder.bitcast(part, bits), WORD) for part in parts]

    def zero_if(self, number: Var, flag: llvm.Value) -> None:
        value = self.loadvar(number.name)
        self.storevar(self.builder.select(flag, value.type(None), value), number.name)

    def turns_of_slice(self, array: Var, axis: int, item: Item) -> Turns:
        bounds = self.context.make_helper(self.builder, item.type, item.value)
        slicing.fix_slice(self.builder, bounds, self.tag_and_shape(array)[1][axis])
        return Turns(bounds.start, bounds.step, slicing.get_slice_length(self.builder, bounds))

    def tag_and_shape(self, array: Var) -> tuple[llvm.Value, list[llvm.Value]]:
        builder, (array_type, fields, is_flat) = self.builder, self._fields(array)
        shape = [fields.nitems] if is_flat else cgutils.unpack_tuple(builder, fields.shape)
        # In Numba's other buffers, `parent` is a real pointer or absent.
        is_tagged = isinstance(array_type, types.Array)
        return builder.ptrtoint(fields.parent, WORD) if is_tagged else WORD(0), shape

    def word_of(self, integer: Var) -> llvm.Value:
        return self._cast_var(integer, types.int64)

    def index_items(self, index: Var) -> list[Item]:
        index_type, value = self._load(index)
        if not isinstance(index_type, types.BaseTuple):
            return [self.widen(index_type, value)]
        values = cgutils.unpack_tuple(self.builder, value, len(index_type))
        return list(map(self.widen, index_type, values))

    def converted(self, value: llvm.Value, source: types.Type, target: types.Type) -> llvm.Value:
        return self.context.cast(self.builder, value, source, target)

    def number_in(self, value: llvm.Value, found: types.Type) -> llvm.Value:
        if not isinstance(found, types.Array):
            return value
        data = self.context.make_array(found)(self.context, self.builder, value).data
        return self.context.unpack_value(self.builder, found.dtype, data)

    def checkpoint(self, loop: CountedLoop) -> Callable[[], None]:
        state = self._range_state(loop.iterator)
        names = {
            statement.value if isinstance(statement, self.ir.Del) else statement.target.name
            for label in loop.body
            for statement in self.blocks[label].body
            if isinstance(statement, self.ir.Assign | self.ir.Del)
        }
        # The others live and die within one block, and have no storage.
        stored = sorted(names - self._singly_assigned_vars)
        for name in stored:
            self._alloca_var(name, self.typeof(name))
        pointers = [state.iter, state.count, *(self.varmap[name] for name in stored)]
        values = list(map(self.builder.load, pointers))

        def restore() -> None:
            for value, pointer in zip(values, pointers, strict=True):
                self.builder.store(value, pointer)

        return restore

    def lower_copy(self, blocks: dict[int, llvm.Block]) -> None:
        for label, block in blocks.items():
            self.builder.position_at_end(block)
            super().lower_block(self.blocks[label])

    def call_runtime(
        self, compiled: CompileResult, words: list[llvm.Value], apart: bool
    ) -> llvm.Value:
        if apart:
            # The result goes over the report. A slot of its own would be cleared on the hot path.
            self._target.call_apart(self, compiled, self.report, words)
            return self.builder.load(self.report)
        self.library.add_linking_library(compiled.library)
        return self._target.call(self.builder, compiled.fndesc, words)[1]

    def stop_thread(self) -> None:
        self._exits.add(self.builder.block)
        self._target.stop_thread(self.words)

    def _load(self, variable: Var) -> tuple[types.Type, llvm.Value]:
        plain = self.finder.type_of(variable)
        return plain, self._cast_var(variable, plain)

    def _fields(self, array: Var) -> tuple[types.Type, Any, bool]:
        """The type and the structure of an array, and whether the variable is its `flat`."""
        array_type, value = self._load(array)
        if is_flat := isinstance(array_type, types.NumpyFlatType):
            value = self.context.make_helper(self.builder, array_type, value).array
            array_type = array_type.array_type
        fields = self.context.make_array(array_type)(self.context, self.builder, value)
        return array_type, fields, is_flat

    def _joined(self, index: Var, items: list[Item]) -> Item:
        if not isinstance(self.finder.type_of(index), types.BaseTuple):
            return items[0]
        tuple_type = types.BaseTuple.from_types([item.type for item in items])
        values = [item.value for item in items]
        return Item(tuple_type, self.context.make_tuple(self.builder, tuple_type, values))

    def _subscript(
        self, function: object, signature: Signature, array: Var, *value: Var
    ) -> llvm.Value:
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

    def _call_helper(
        self, callee: Unit, signature: Signature, args: list[llvm.Value]
    ) -> llvm.Value:
        builder, descriptor = self.builder, self.fndesc
        if callee is not self.unit:
            self.library.add_linking_library(callee.result.library)
            descriptor = callee.result.fndesc
        hidden = list(self.fnargs[len(self.unit.args) :])
        if self.program.checked:
            hidden[-2] = builder.insert_value(hidden[-2], self.calls_word(), layout.CALLS)
        status, result = self._target.call(builder, descriptor, args + hidden)
        if not callee.is_pure:
            with cgutils.if_unlikely(builder, status.is_error):
                self._exits.add(builder.block)
                builder.ret(status.code)
        return imputils.fix_returning_optional(self.context, builder, signature, status, result)

    def _catch_exceptions(self, inst: Statement, blocks: list[llvm.Block]) -> None:
        """Only `return` may leave a function, so any other `ret` is one of Numba's exceptions."""
        for block in blocks:
            if not isinstance(block.terminator, llvm.Ret) or block in self._exits:
                continue
            raised = self._target.raised_in(self, block)
            message = "an operation on this line raised an exception"
            if raised == (ValueError, ()) and op_of(inst.value) == "exhaust_iter":
                message = unpack_message(inst.value.count)
            elif raised:
                message = exception_message(*raised)
            block.instructions.pop()
            block.terminator = None
            with self.builder.goto_block(block):
                if self.unit.cannot_raise(inst):
                    self.builder.unreachable()
                else:
                    self.stops.stop(self.stops.site("exception", message=message))

    def _next_of_range(self, iterator: Var, pair_type: types.Type) -> llvm.Value:
        """Numba advances only if there is an item, which hides the counter from LLVM."""
        builder, state = self.builder, self._range_state(iterator)
        count, item = builder.load(state.count), builder.load(state.iter)
        builder.store(builder.sub(count, count.type(1)), state.count)
        builder.store(builder.add(item, state.step), state.iter)
        pair = self.context.make_helper(builder, pair_type)
        pair.first, pair.second = item, builder.icmp_signed(">", count, count.type(0))
        return pair._getvalue()

    def _range_state(self, iterator: Var) -> Any:
        found, value = self.typeof(iterator.name), self.loadvar(iterator.name)
        return self.context.make_helper(self.builder, found, value)


def _forbid_unrolling(module: llvm.Module, back_edge: llvm.Instruction) -> None:
    """The loop as written seldom runs, and copies of its guards take time to compile."""
    option = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = llvm.MDValue(module, [option], name=str(len(module.metadata)))
    loop.operands = (loop, option)
    back_edge.set_metadata("llvm.loop", loop)

"""Gives a counted loop a fast copy. The loop as written stays, and finds every fault.

Affine indices are tested once, before the loop. If the loop is pure, its other indices are
clamped without a branch, so that loads can be issued together; if any was bad, the loop starts
again as written.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils, types

from ...instrument.loops import CountedLoop
from .affine import AffineTest, Turns
from .callees import WORD


class FastCopy:
    """What a guard may assume or do in the fast copy of a loop."""

    def __init__(self, builder: Any, loop: CountedLoop) -> None:
        self._builder, self._loop = builder, loop
        self.was_bad = cgutils.alloca_once_value(builder, cgutils.false_bit)
        self.speculates = loop.is_pure

    def is_proven(self, statement: Any, axis: int) -> bool:
        access = self._loop.accesses.get(id(statement))
        return access is not None and access.terms[axis] is not None

    def is_known_not_empty(self, statement: Any) -> bool:
        return id(statement) in self._loop.accesses

    def clamp(self, index: Any, extent: Any) -> Any:
        builder = self._builder
        is_bad = builder.icmp_unsigned(">=", index, extent)
        builder.store(builder.or_(builder.load(self.was_bad), is_bad), self.was_bad)
        return builder.select(is_bad, WORD(0), index)


class Loops:
    def __init__(self, lowering: Any, loops: list[CountedLoop]) -> None:
        self._lowering = lowering
        self._loop_of = {label: loop for loop in loops for label in loop.body}
        self._headers: dict[int, Any] = {}
        self.fast: FastCopy | None = None

    @contextlib.contextmanager
    def lowering_block(self, label: int) -> Iterator[None]:
        """Around the block as written. Only jumps from outside a loop go through its test."""
        loop, builder = self._loop_of.get(label), self._lowering.builder
        if loop is None:
            yield
            return
        if loop.header not in self._headers:
            self._headers[loop.header] = builder.append_basic_block("loop.checked")
        checked = self._headers[loop.header]
        if label == loop.header:
            self._emit_fast_copy(loop, checked)
            builder.position_at_end(checked)
        with self._redirected({loop.header: checked}):
            yield
        if checked in builder.block.terminator.operands:
            _forbid_unrolling(builder.module, builder.block.terminator)

    def _emit_fast_copy(self, loop: CountedLoop, checked: Any) -> None:
        lowering, builder = self._lowering, self._lowering.builder
        state = _range_state(lowering, loop.iterator)
        fast = FastCopy(builder, loop)
        saved = []
        if fast.speculates:
            pointers = [state.iter, state.count, *self._variables_changed_in(loop)]
            saved = [(builder.load(pointer), pointer) for pointer in pointers]
        blocks = {label: builder.append_basic_block("loop.fast") for label in sorted(loop.body)}
        builder.cbranch(self._test(loop, state), blocks[loop.header], checked)
        again = None
        if fast.speculates:
            again = builder.append_basic_block("loop.again")
            builder.position_at_end(again)
            for value, pointer in saved:
                builder.store(value, pointer)
            builder.branch(checked)
            for label in sorted(self._exits(loop)):
                blocks[label] = builder.append_basic_block("loop.done")
                builder.position_at_end(blocks[label])
                branch = builder.cbranch(builder.load(fast.was_bad), again, lowering.blkmap[label])
                branch.set_weights([1, 99])
        self.fast, lowering.stops.diversion = fast, again
        with self._redirected(blocks):
            for label in sorted(loop.body):
                builder.position_at_end(blocks[label])
                lowering.lower_block_once(lowering.blocks[label])
        self.fast = lowering.stops.diversion = None

    def _test(self, loop: CountedLoop, state: Any) -> Any:
        lowering, builder = self._lowering, self._lowering.builder
        counter_type = lowering.typeof(loop.iterator.name).yield_type
        first, step, count = builder.load(state.iter), state.step, builder.load(state.count)
        first = lowering.context.cast(builder, first, counter_type, types.int64)
        step, count = (builder.sext(value, WORD) for value in (step, count))
        turns = Turns(first, step, count)
        passes = AffineTest(lowering.context, builder, turns, self._load).passes(
            loop.accesses.values()
        )
        if counter_type.bitwidth == 64:
            return passes
        last = builder.add(first, builder.mul(step, builder.sub(count, WORD(1))))
        narrowed = lowering.context.cast(builder, last, types.int64, counter_type)
        widened = lowering.context.cast(builder, narrowed, counter_type, types.int64)
        return builder.and_(passes, builder.icmp_signed("==", last, widened))

    def _load(self, variable: Any) -> tuple[Any, Any]:
        return self._lowering.typeof(variable.name), self._lowering.loadvar(variable.name)

    def _variables_changed_in(self, loop: CountedLoop) -> list[Any]:
        lowering, ir = self._lowering, self._lowering.ir
        names = {
            statement.value if isinstance(statement, ir.Del) else statement.target.name
            for label in loop.body
            for statement in lowering.blocks[label].body
            if isinstance(statement, ir.Assign | ir.Del)
        }
        # The others live and die within one block, and have no storage.
        stored = sorted(names - lowering._singly_assigned_vars)
        for name in stored:
            lowering._alloca_var(name, lowering.typeof(name))
        return [lowering.varmap[name] for name in stored]

    def _exits(self, loop: CountedLoop) -> set[int]:
        blocks = (self._lowering.blocks[label] for label in loop.body)
        return {target for block in blocks for target in block.terminator.get_targets()} - loop.body

    @contextlib.contextmanager
    def _redirected(self, blocks: dict[int, Any]) -> Iterator[None]:
        lowering, plain = self._lowering, self._lowering.blkmap
        lowering.blkmap = plain | blocks
        yield
        lowering.blkmap = plain


def _forbid_unrolling(module: Any, back_edge: Any) -> None:
    """The loop as written seldom runs, and copies of its guards take time to compile."""
    option = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = llvm.MDValue(module, [option], name=str(len(module.metadata)))
    loop.operands = (loop, option)
    back_edge.set_metadata("llvm.loop", loop)


def next_of_range(lowering: Any, iterator: Any, pair_type: Any) -> Any:
    """Numba advances only if there is an item, which hides the counter from LLVM."""
    builder, state = lowering.builder, _range_state(lowering, iterator)
    count, item = builder.load(state.count), builder.load(state.iter)
    builder.store(builder.sub(count, count.type(1)), state.count)
    builder.store(builder.add(item, state.step), state.iter)
    pair = lowering.context.make_helper(builder, pair_type)
    pair.first, pair.second = item, builder.icmp_signed(">", count, count.type(0))
    return pair._getvalue()


def _range_state(lowering: Any, iterator: Any) -> Any:
    found, value = lowering.typeof(iterator.name), lowering.loadvar(iterator.name)
    return lowering.context.make_helper(lowering.builder, found, value)

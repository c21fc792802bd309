"""Emits the quick test in front of each barrier and warp operation. `rule` does the rest."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from ...abi import waiting
from ...abi.machine import MEETING, OWN_INSTRUCTION
from ...interfaces.rewriter import Draft
from ...ptx.flow import Block
from ...ptx.printer import operand_text
from ...ptx.syntax import Instruction
from . import rule
from .survey import WARP, Survey, is_barrier
from .wording import DIVERGENT_BARRIER, WARP_MASK


class QuickTests:
    def __init__(self, kernel: Draft, survey: Survey) -> None:
        self._kernel, self._survey, self._code = kernel, survey, kernel.code
        # The lowest number takes the blame.
        self._sites = {each: kernel.number(each, DIVERGENT_BARRIER) for each in survey.barriers}
        self._sites |= {each: kernel.number(each, WARP_MASK) for each in survey.operations}
        self._spans = survey.divergence.spans(set(survey.operations))
        self._forms = list(dict.fromkeys(each.form for each in survey.operations))
        self._identities = list(dict.fromkeys(map(self._identity, survey.barriers)))

    def emit(self) -> None:
        kernel, survey = self._kernel, self._survey
        with kernel.entering(kernel.body.blocks[0]):
            self._begin_thread()
        for header in dict.fromkeys(survey.spinning_headers()):
            self._join_meetings(header)
        for each in survey.operations:
            # Code that no thread can reach has no span.
            if each in self._spans and (survey.lanes_meet or each.opcode == "shfl"):
                with self._in_place_of(each):
                    self._test_warp(each)
                    self._code.statements.append(replace(each, guard=None))
        for each in survey.barriers if survey.lanes_meet or survey.compares_threads else ():
            with self._in_place_of(each):
                self._emit_barrier(each)

    def _begin_thread(self) -> None:
        code = self._code
        size, number = code.new("mov.b32", 1), code.new("mov.b32", 0)
        for axis in "zyx":
            extent, place = (code.new("mov.u32", f"%{name}.{axis}") for name in ("ntid", "tid"))
            size = code.new("mul.lo.u32", size, extent)
            number = code.new("mad.lo.u32", number, extent, place)
        # How many threads the last barrier had, and the lanes that this thread's warp starts with.
        self._threads = code.new("mov.b32", size)
        rest = code.new("sub.u32", size, code.new("and.b32", number, -WARP))
        self._lanes = code.new("not.b32", code.new("shl.b32", -1, rest))
        self._yes = code.new("setp.ne.u32", size, 0)
        # A bit for each site that has warned, since once is enough; and the turns of all loops.
        self._warned, self._turns = code.new("mov.b32", 0), code.new("mov.b32", 0)

    def _emit_barrier(self, barrier: Instruction) -> None:
        survey = self._survey
        if survey.lanes_meet:
            self._test_warp(barrier)
        if survey.compares_threads:
            self._compare_threads(barrier)
        if "red" in barrier.modifiers or not survey.compares_threads:
            # The lanes of a warp may now arrive apart.
            words = tuple(word for word in barrier.modifiers if word != "aligned")
            self._code.statements.append(
                replace(barrier, opcode="barrier", modifiers=words, guard=None)
            )

    def _compare_threads(self, barrier: Instruction) -> None:
        """For each bit of the barrier's code, all threads must have it or none. These barriers
        count them, and also take the place of the kernel's own.

        A warp that is split between two barriers counts in the routine, where its lanes all run
        the same instruction. If they met at two counting barriers, ptxas would put the count in
        one barrier's register for all of them, and so overwrite another value.
        """
        code, own = self._code, self._identities.index(self._identity(barrier)) + 1
        bits, is_whole = len(self._identities).bit_length(), code.new("mov.pred", self._yes)
        with self._rarely(code.new("setp.ne.u32", code.new("activemask.b32"), self._lanes)):
            lanes, number = code.register("b32"), self._survey.barriers.index(barrier)
            code.emit(f"/* {MEETING} */ match.all.sync.b32 {lanes}|{is_whole}, {number}, -1;")
        problem = code.new("not.pred", is_whole)
        with self._when(is_whole):
            for bit in range(bits):
                has_it, count = own >> bit & 1, code.register("b32")
                code.emit(f"barrier.red.popc.u32 {count}, 0, {'' if has_it else '!'}{self._yes};")
                expected = self._threads if has_it else 0
                code.emit(f"setp.ne.or.u32 {problem}, {count}, {expected}, {problem};")
        with self._rarely(problem):
            uncounted = code.new("cvt.u64.u32", code.new("selp.b32", 0, self._threads, is_whole))
            self._settle(self._threads, barrier, rule.JUDGE_BARRIER, own, bits, uncounted)

    def _identity(self, barrier: Instruction) -> object:
        """A compiler may copy a barrier, so it is known by its line if it has one.

        Threads may meet at different barriers that are not `.aligned`. C++ has `block.sync()`.
        """
        if barrier.opcode == "barrier" and "aligned" not in barrier.modifiers:
            return barrier.form, barrier.operands["red" in barrier.modifiers]
        return self._kernel.site_of(barrier) or barrier, barrier.form

    def _test_warp(self, operation: Instruction) -> None:
        """Nothing more is needed if all lanes of the mask are here together, with that mask."""
        code, survey = self._code, self._survey
        is_full = is_barrier(operation) or survey.names_all_lanes(operation)
        mask = code.new("mov.b32", -1 if is_full else operand_text(operation.operands[-1]))
        present = code.new("activemask.b32") if survey.lanes_meet else self._lanes
        if not is_full:
            present = code.new("match.any.sync.b32", mask, present)
        problem = code.new("setp.ne.u32", present, mask)
        if operation.opcode == "shfl" and not is_full:
            problem = code.new("setp.ne.or.u32", mask, -1, problem)
        with self._rarely(problem):
            if survey.lanes_meet:
                self._meet(operation, mask, present)
            if operation.opcode == "shfl":
                self._test_source(operation, mask, present)

    def _meet(self, operation: Instruction, mask: str, present: str) -> None:
        code, form, span = self._code, rule.BEFORE_BARRIER, range(0)
        if not is_barrier(operation):
            form, span = rule.FIRST_FORM + self._forms.index(operation.form), self._spans[operation]
        with self._when(code.new("setp.ne.u32", present, code.new("and.b32", mask, self._lanes))):
            wide = code.new("cvt.u64.u32", mask)
            self._settle(present, operation, form, wide, span.start, span.stop)

    def _test_source(self, shuffle: Instruction, mask: str, present: str) -> None:
        code, site = self._code, self._sites[shuffle]
        source, bit = self._source_of(shuffle), 1 << site // 2 % 32
        is_absent = code.new(
            "setp.eq.u32", code.new("and.b32", code.new("shr.b32", present, source), 1), 0
        )
        has_warned = code.new("and.b32", self._warned, bit)
        with self._when(code.new("setp.eq.and.u32", has_warned, 0, is_absent)):
            code.emit(f"or.b32 {self._warned}, {self._warned}, {bit};")
            words = (code.new("cvt.u64.u32", each) for each in (mask, source))
            self._kernel.call(rule.settle, site, rule.BAD_SOURCE, *words, 0)

    def _source_of(self, shuffle: Instruction) -> str:
        """The lane that it reads, as PTX defines that. It is the thread's own if out of range."""
        code, modes = self._code, shuffle.modifiers
        amount, limits = (code.new("mov.b32", operand_text(each)) for each in shuffle.operands[2:4])
        lane, amount = code.new("mov.u32", "%laneid"), code.new("and.b32", amount, WARP - 1)
        segment = code.new("and.b32", code.new("shr.b32", limits, 8), WARP - 1)
        first, within = code.new("and.b32", lane, segment), code.new("xor.b32", segment, WARP - 1)
        limit = code.new("or.b32", first, code.new("and.b32", limits, within))
        if "idx" in modes:
            source = code.new("or.b32", first, code.new("and.b32", amount, within))
        else:
            step = "sub.s32" if "up" in modes else "add.s32" if "down" in modes else "xor.b32"
            source = code.new(step, lane, amount)
        is_in_range = code.new(f"setp.{'ge' if 'up' in modes else 'le'}.s32", source, limit)
        return code.new("selp.b32", source, lane, is_in_range)

    def _join_meetings(self, header: Block) -> None:
        code, turns = self._code, self._turns
        with self._kernel.entering(header):
            code.emit(f"/* {OWN_INSTRUCTION} */ add.s32 {turns}, {turns}, 1;")
            is_due = code.new("setp.eq.u32", code.new("and.b32", turns, waiting.POLL_TURNS - 1), 0)
            with self._rarely(is_due):
                alone = code.new("cvt.u64.u32", code.new("mov.u32", "%lanemask_eq"))
                self._kernel.call(rule.settle, 0, rule.SPINNING, alone, 0, 0)

    def _settle(self, result: str, instruction: Instruction, *words: object) -> None:
        code = self._code
        outcome = self._kernel.call(rule.settle, self._sites[instruction], *words)
        code.emit(f"@{code.new('setp.eq.s64', outcome, rule.STOP)} exit;")
        code.emit(f"cvt.u32.u64 {result}, {outcome};")

    @contextlib.contextmanager
    def _in_place_of(self, instruction: Instruction) -> Iterator[None]:
        guard = instruction.guard
        with self._kernel.replacing(instruction), contextlib.ExitStack() as stack:
            if guard:
                stack.enter_context(self._when(operand_text(guard)))
            yield

    @contextlib.contextmanager
    def _when(self, flag: str) -> Iterator[None]:
        end, unless = self._code.label(), flag[1:] if flag.startswith("!") else f"!{flag}"
        self._code.emit(f"@{unless} bra {end};")
        yield
        self._code.place(end)

    @contextlib.contextmanager
    def _rarely(self, flag: str) -> Iterator[None]:
        code = self._code
        cold, back = code.label(), code.label()
        code.emit(f"@{flag} bra {cold};")
        code.place(back)
        with self._kernel.apart():
            code.place(cold)
            yield
            code.emit(f"bra {back};")

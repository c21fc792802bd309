"""What threads do when the quick test before a barrier or a warp operation fails.

No thread may start to wait for one that will never come. So before it waits, it meets the others
in an instruction that all of them are sure to reach, wherever they are in the kernel: a barrier
that is not `.aligned`, or a warp operation that names all lanes. Neither waits for a thread that
has exited. There they compare what each is about to wait for.
"""

from collections.abc import MutableSequence

from ...abi import layout, recorder
from ...abi.machine import MEETING
from ...interfaces.rewriter import InlinePtx

ALL_LANES = 0xFFFFFFFF
# What `settle` returns to a thread that must stop.
STOP = -1
# Its tasks. All numbers from FIRST_FORM on stand for forms of warp operations.
JUDGE_BARRIER, BAD_SOURCE, SPINNING, BEFORE_BARRIER, FIRST_FORM = range(5)

# The first word of the payload, and what the other three hold.
PROBLEM = layout.PAYLOAD
DIVERGED = 1  # The other barrier's site; how many threads are at this one, and how many there.
LEFT = 2  # How many threads have come.
NOT_IN_MASK = 3  # The mask.
ELSEWHERE = 4  # The other site; the mask, with the other's above it; the lanes that are there.
SKIPPED = 5  # The same, for lanes that have gone past this operation to a later one.
NO_SOURCE = 6  # The mask, and the lane that a shuffle reads.


def _warp_operation(instruction: str) -> InlinePtx:
    """Its operands are a mask and two words, which are in `m`, `a` and `b` too. `p` is `a != 0`."""
    words = "cvt.u32.u64 m, $1; cvt.u32.u64 a, $2; cvt.u32.u64 b, $3; setp.ne.u64 p, $2, 0;"
    text = f"{words} /* {MEETING} */ {instruction}; cvt.u64.u32 $0, r;"
    return InlinePtx(f"{{ .reg .b32 m, a, b, r; .reg .pred p; {text} }}")


_ballot = _warp_operation("vote.sync.ballot.b32 r, p, m")
_lanes_with = _warp_operation("match.any.sync.b64 r, $2, m")
_shuffle = _warp_operation("shfl.sync.idx.b32 r, a, b, 31, m")
_count_in_block = InlinePtx(
    "{ .reg .b32 r; .reg .pred p; setp.ne.u64 p, $1, 0; barrier.red.popc.u32 r, 0, p; "
    "cvt.u64.u32 $0, r; }"
)
_own_lane = InlinePtx("{ .reg .b32 r; mov.u32 r, %laneid; cvt.u64.u32 $0, r; }")
_highest_bit = InlinePtx("{ .reg .b32 r; bfind.u64 r, $1; cvt.u64.u32 $0, r; }")


def settle(report: MutableSequence[int], task: int, first: int, second: int, third: int) -> int:
    """One routine serves all tasks, so that a kernel holds only one more copy of the recorder."""
    report[PROBLEM] = outcome = 0
    if task == JUDGE_BARRIER:
        is_settled = third != 0 and _all_have(first, second, third)
        outcome = third if is_settled else _judge_barrier(report, first, second)
    elif task == BAD_SOURCE:
        _find(report, NO_SOURCE, first, second, 0)
    else:
        outcome = _meet(report, task, first)
        if task >= FIRST_FORM and outcome != STOP:
            outcome = _without_skipped(report, first, outcome, second, third)
    if report[PROBLEM]:
        is_warning = outcome != STOP
        report[layout.SITE] += is_warning
        report[layout.TAG] = layout.WARNING if is_warning else 0
        recorder.record(report)
    return outcome


def _find(report: MutableSequence[int], problem: int, first: int, second: int, third: int) -> None:
    report[PROBLEM], report[PROBLEM + 1] = problem, first
    report[PROBLEM + 2], report[PROBLEM + 3] = second, third


def _all_have(code: int, bits: int, threads: int) -> int:
    """The quick test's counts, for lanes that have not made them yet."""
    agree = True
    for bit in range(bits):
        has_it = code >> bit & 1
        agree = _count_in_block(has_it) == has_it * threads and agree
    return agree


def _judge_barrier(report: MutableSequence[int], code: int, bits: int) -> int:
    """All threads that are left in the block run this. Returns how many they are, if they agree."""
    present, agree = _count_in_block(1), True
    for bit in range(bits):
        count = _count_in_block(code >> bit & 1)
        agree = agree and (count == 0 or count == present)
    if agree:
        _find(report, LEFT, present, 0, 0)
        return present
    site = report[layout.SITE]
    is_blamed = code == _lowest(code, site == _lowest(site, True, True), True)
    other = _lowest(site, not is_blamed, True)
    here, there = _count_in_block(is_blamed), _count_in_block(site == other and not is_blamed)
    if is_blamed:
        _find(report, DIVERGED, other, here, there)
    return STOP


def _meet(report: MutableSequence[int], form: int, mask: int) -> int:
    """Waits until each lane of the mask has exited, or has come with the same form and mask.

    Returns those that came. A round ends when the whole warp is here. If no lane can go on then,
    they would wait for each other for ever, and those at the lowest site take the blame.
    """
    lane, site = _own_lane(), report[layout.SITE]
    if not mask >> lane & 1:
        _find(report, NOT_IN_MASK, mask, 0, 0)
        return STOP
    group = 0
    while not group:
        alike = _lanes_with(ALL_LANES, form << 32 | mask, 0)
        absent = mask & _ballot(ALL_LANES, 1, 0) & ~alike
        group = 0 if absent else alike
        if not _ballot(ALL_LANES, group, 0):
            other = _highest_bit(absent & -absent)
            there = _lanes_with(ALL_LANES, site << 32 | mask, 0)
            other_site = _shuffle(ALL_LANES, site, other)
            masks = _shuffle(ALL_LANES, mask, other) << 32 | mask
            _find(report, ELSEWHERE, other_site, masks, _shuffle(ALL_LANES, there, other) & absent)
            if site == _lowest(site, form >= FIRST_FORM, False) and form >= FIRST_FORM:
                return STOP
            report[PROBLEM] = 0
    return group


def _without_skipped(
    report: MutableSequence[int], mask: int, group: int, number: int, end: int
) -> int:
    """Lanes may meet from the two arms of a branch, but not if one has skipped the other's.

    `number` and `end` are the operation's span from `Divergence.spans`.
    """
    together = _lanes_with(group, number, 0)
    if together == group:
        return group
    pending, ahead, other_site = group, 0, 0
    while pending:
        lane = _highest_bit(pending)
        pending ^= 1 << lane
        start, stop = _shuffle(group, number, lane), _shuffle(group, end, lane)
        site, there = _shuffle(group, report[layout.SITE], lane), _shuffle(group, together, lane)
        if start < number < stop:
            ahead, other_site = there, site
    behind = _ballot(group, ahead, 0)
    if ahead:
        _find(report, SKIPPED, other_site, mask << 32 | mask, ahead)
        return STOP
    return group & ~behind


def _lowest(value: int, takes_part: int, in_block: int) -> int:
    """The lowest value among the threads that take part. The whole block or warp must call it."""
    lowest, bit = 0, 1 << layout.SITE_BITS
    while bit:
        lacks_it = takes_part and not value & bit
        if _count_in_block(lacks_it) if in_block else _ballot(ALL_LANES, lacks_it, 0):
            takes_part = lacks_it
        else:
            lowest |= bit
        bit >>= 1
    return lowest

"""Keeps the shadow of shared memory in shared memory, and settles most accesses to it at once.

The cells follow the kernel's own arrays. They mean what they do in `shadow`, which still gets every
access that meets another thread's between two barriers.
"""

from ...abi import machine
from . import rule, shadow

_SIZE = (1 << shadow.SHARED_SHIFT_AT) - 1


def masks(form: int) -> tuple[int, int, int]:
    """Those of a stamp's block clock, of its thread, and of its companion."""
    names = (rule.BLOCK_CLOCK, rule.THREAD, rule.EXTRA)
    clock, thread, extra = (rule.below(form, name + 1) & ~rule.below(form, name) for name in names)
    return clock, thread, extra


def clear(shared: int) -> int:
    """The block does this together. Returns the address of its shared memory."""
    base, size = machine.shared_base(), shared & _SIZE
    if shared & shadow.IS_NEARBY:
        threads = machine.barrier_count(1)
        cells = size >> (shared >> shadow.SHARED_SHIFT_AT & 7)
        for offset in range(8 * machine.thread(), shadow.CELL_BYTES * cells, 8 * threads):
            machine.store_shared(base + size + offset, 0)
        machine.barrier_count(1)
    return base


def is_unsettled(
    shared: int, base: int, address: int, size: int, now: int, clock: int, thread: int, extra: int
) -> int:
    """Leaves the stamp `now` and returns 0, if no other thread has been there since a barrier."""
    offset, shift = address - base, shared >> shadow.SHARED_SHIFT_AT & 7
    if not (shared & shadow.IS_NEARBY and size == 1 << shift and 0 <= offset < shared & _SIZE):
        return 1
    cell = base + (shared & _SIZE) + shadow.CELL_BYTES * (offset >> shift)
    word = shadow.WRITER if now & rule.WRITE else shadow.READERS
    seen = machine.load_shared(cell, word)
    if _has_rival(seen, now, clock, thread, extra):
        return 1
    if machine.swap_shared(cell, word, seen, now) != seen:
        return 1
    return _has_rival(machine.load_shared(cell, 1 - word), now, clock, thread, extra)


def _has_rival(seen: int, now: int, clock: int, thread: int, extra: int) -> int:
    has_companion = (seen & rule.WRITE == 0) & (seen & extra != 0)
    is_others = ((seen ^ now) & thread != 0) | has_companion
    return int((seen != 0) & ((seen ^ now) & clock == 0) & is_others)

"""Judges an access through a pointer of unknown origin, by the allocations that are known.

The table holds a count, and then the start and the state of that many ranges, in order. They cover
all addresses that are not negative, and the last only marks the end.
"""

from collections.abc import Iterable

from . import machine

LIVE, DEAD, UNKNOWN = range(3)
# No memory lies outside these addresses.
_POSSIBLE = range(1 << 16, 1 << 57)


def judge(table: int, address: int, width: int) -> int:
    low, high = 0, machine.load(table, 0) - 1
    if address < 0 or address >= machine.load(table, 1 + 2 * high):
        return DEAD
    while high - low > 1:
        middle = low + high >> 1
        if machine.load(table, 1 + 2 * middle) <= address:
            low = middle
        else:
            high = middle
    state = machine.load(table, 2 + 2 * low)
    if state != DEAD and address + width > machine.load(table, 1 + 2 * high):
        return machine.load(table, 2 + 2 * high)
    return state


def table_of(live: Iterable[range], dead: Iterable[range]) -> list[int]:
    """Where a live range overlaps a dead one, the live one counts."""
    changes = [(0, DEAD, 1), (_POSSIBLE.start, DEAD, -1), (_POSSIBLE.stop, DEAD, 1)]
    for state, ranges in ((LIVE, live), (DEAD, dead)):
        for each in filter(None, ranges):
            changes += [(each.start, state, 1), (each.stop, state, -1)]
    depth, states = {LIVE: 0, DEAD: 0}, {}
    for address, state, change in sorted(changes):
        depth[state] += change
        states[address] = LIVE if depth[LIVE] else DEAD if depth[DEAD] else UNKNOWN
    words: list[int] = []
    for address, state in states.items():
        if not words or words[-1] != state:
            words += [address, state]
    return [len(words) // 2, *words]

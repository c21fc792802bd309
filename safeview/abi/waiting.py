"""Keeps threads from waiting for ever for one that stopped. Compiled into kernels that wait."""

from . import layout, machine

# A loop that may be waiting polls every POLL_TURNS turns, and counts as a wait after WAIT_TURNS.
POLL_TURNS = 256
WAIT_TURNS = 16
PATIENCE_NANOSECONDS = 100_000_000

PASSED, ABANDONED, NO_LEADER = range(3)


def is_stuck(signal: int) -> int:
    """Whether the launch has faulted, and no wait has ended for a long time since."""
    last = machine.load(signal, layout.LAST_PROGRESS)
    return int(last != 0 and machine.nanoseconds() - last > PATIENCE_NANOSECONDS)


def note_fault(signal: int) -> None:
    if not machine.load(signal, layout.LAST_PROGRESS):
        machine.compare_and_swap(signal, layout.LAST_PROGRESS, 0, machine.nanoseconds())


def note_progress(signal: int) -> None:
    if machine.load(signal, layout.LAST_PROGRESS):
        machine.maximum(signal, layout.LAST_PROGRESS, machine.nanoseconds())


def sync_grid(signal: int, thread: int, block_size: int, blocks: int) -> int:
    """A grid barrier that all threads abandon if one stopped before it."""
    present = machine.barrier_count(1)
    passed = 0
    if thread == 0 and (present == block_size or not _has_faulted(signal)):
        machine.fence()
        goal = (machine.add(signal, layout.GRID_ARRIVALS, 1) // blocks + 1) * blocks
        while machine.poll(signal, layout.GRID_ARRIVALS) < goal and not _has_faulted(signal):
            pass
        # The fault may have come after the barrier, in a block that was quicker to leave it.
        machine.fence()
        passed = int(machine.load(signal, layout.GRID_ARRIVALS) >= goal)
        machine.fence()
    if machine.barrier_count(passed):
        return PASSED
    return ABANDONED if _has_faulted(signal) else NO_LEADER


def _has_faulted(signal: int) -> bool:
    return machine.load(signal, layout.LAST_PROGRESS) != 0

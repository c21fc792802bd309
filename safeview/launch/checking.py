"""Turns the optional checks on, and lets them prepare a launch."""

import math
from collections.abc import Hashable, Sequence

from ..abi import intrinsics, layout
from ..abi.arguments import Argument, leaves_of
from ..abi.sites import SiteTable
from ..checks import registry
from ..core.settings import NO_CHECKS, Checks, checks_enabled
from ..devices.placement import device_of
from ..interfaces.check import Passed, Setup
from ..interfaces.device import (
    BLOCKS,
    SHARED_BYTES,
    STREAM,
    THREADS,
    Allocation,
    Device,
    Loaded,
    Shape,
)
from ..runtime import observer
from .values import Values
from .watching import HOST

SHARED_ALIGNMENT = 16


def ask_for(names: str | Sequence[str] | None) -> Checks:
    """The optional checks in a user's `checks=`. SAFEVIEW=off leaves none."""
    checks = registry.parse(names)
    if not checks_enabled():
        return NO_CHECKS
    start(checks)
    return checks


def start(checks: Checks) -> None:
    for check in registry.chosen(checks):
        check.start(device_of)
    for watcher in registry.watchers(checks):
        watcher.start(HOST)


def passed_in(values: Values, table: SiteTable) -> list[Passed]:
    given, spellings = values.source.values, values.source.spellings
    private = {id(values.leaves[at]) for at in table.sharing.private if at >= 0}
    return [
        Passed(array, at, array.name or spellings[at], id(array) in private)
        for at, value in enumerate(given)
        for array in leaves_of(value)
        if type(array) is Argument
    ]


def set_up(
    device: Device,
    kernel: Loaded,
    table: SiteTable,
    shape: Shape,
    arrays: list[Passed],
    held: list[Allocation],
) -> Setup:
    marks = dict.fromkeys((each.array for each in arrays), layout.IS_ARGUMENT)
    # Without a shared array, any shared memory belongs to code that safeview has not compiled.
    has_shared = table.sharing.narrowest_shared is not None
    shared = -(-(kernel.shared_bytes + shape[SHARED_BYTES]) // SHARED_ALIGNMENT)
    shared *= SHARED_ALIGNMENT * has_shared
    sizes = (math.prod(shape[BLOCKS]), math.prod(shape[THREADS]), shared)
    # More shared memory would lengthen a dynamic array, or let fewer blocks run at once.
    is_fixed = table.sharing.has_dynamic_shared or intrinsics.GRID in table.sharing.barriers
    spare = 0 if is_fixed else kernel.most_shared_bytes - shared - SHARED_ALIGNMENT
    return Setup(device, shape[STREAM], table, *sizes, spare, arrays, marks, held)


def prepare_checks(
    checks: Checks, setup: Setup
) -> tuple[list[int], tuple[tuple[str, Hashable], ...]]:
    """Returns the checks' launch words, and their notes."""
    words, notes = [setup.shared_bytes], []
    for check in registry.chosen(checks):
        own_words, note = check.prepare(setup)
        words += own_words
        notes.append((check.name, note))
    for unchecked in setup.unchecked:
        observer.current.unchecked(setup.table.whole_kernel(unchecked))
    return words, tuple(notes)


def marked(leaves: Sequence[object], setup: Setup) -> list[object]:
    """The leaves with the tags that the checks have given them."""
    return [each.marked(setup.marks[each]) if type(each) is Argument else each for each in leaves]


def with_taken_memory(shape: Shape, setup: Setup) -> Shape:
    """Adds the shared memory that the checks have taken to the launch's."""
    if not setup.taken_shared_bytes:
        return shape
    total = shape[SHARED_BYTES] + SHARED_ALIGNMENT + setup.taken_shared_bytes
    return (*shape[:SHARED_BYTES], total, *shape[STREAM:])

"""Lays out and allocates the shadow memory of one launch."""

from collections import defaultdict
from dataclasses import dataclass, field

from ...abi.intrinsics import BLOCK, GRID, WARP
from ...interfaces.build import SIMULATED
from ...interfaces.check import Passed, Setup
from . import cells, rule, shadow

CLOCKS = {WARP: rule.WARP_CLOCK, BLOCK: rule.BLOCK_CLOCK, GRID: rule.GRID_CLOCK}
# The most bytes for the shadows of shared memory. Blocks take turns at its slots, which is safe
# because blocks that are so far apart do not run at the same time.
MOST_BYTES_FOR_BLOCKS = 1 << 30


def plan_shadow(setup: Setup) -> tuple[int, int, int]:
    """Returns the launch words. The address is 0 if the launch is not checked for races."""
    if setup.device.architecture == SIMULATED:
        setup.held.append(made := cells.Cells())
        form = rule.choose_format(cells.MOST_SITES, setup.threads, setup.blocks, [rule.BLOCK_CLOCK])
        return made.address, form, 0
    sharing = setup.table.sharing
    for array in setup.marks:
        setup.marks[array] |= shadow.UNWATCHED
    if sharing.hand_over is not None:
        return 0, 0, 0
    plan, clocks = _Plan(setup), [CLOCKS[scope] for scope in sharing.barriers]
    form = rule.choose_format(len(sharing.accesses), setup.threads, setup.blocks, clocks)
    if not (plan.cells or plan.shared_word & shadow.IS_NEARBY):
        return 0, form, plan.shared_word
    if not form:
        setup.unchecked.append("races, in so large a launch of so large a kernel")
        return 0, form, plan.shared_word
    # Without cells in global memory, the address only says that the check is on.
    return plan.allocate() if plan.cells else 1, form, plan.shared_word


@dataclass
class _Region:
    """Arrays that overlap share one shadow."""

    low: int
    high: int
    arrays: list[Passed] = field(default_factory=list)


class _Plan:
    def __init__(self, setup: Setup) -> None:
        self._setup, self._sharing = setup, setup.table.sharing
        self.cells, self.shared_word = 0, setup.shared_bytes
        # The bytes of shadow for each array, by its name.
        self._sizes: defaultdict[str, int] = defaultdict(int)
        if self._sharing.narrowest_shared is not None and setup.shared_bytes:
            self._add_shared_memory(self._sharing.narrowest_shared)
        for region in _regions(setup.arrays):
            if any(
                position in self._sharing.written and not (array.kind.readonly or is_private)
                for array, position, _, is_private in region.arrays
            ):
                self._add_region(region)

    def allocate(self) -> int:
        setup, size = self._setup, shadow.CELL_BYTES * self.cells
        fits_tags = self.cells <= 1 << shadow.CELL_BITS
        if fits_tags and (memory := setup.device.allocate_zeroed(size, setup.stream)):
            setup.held.append(memory)
            return memory.address
        parts = ", ".join(f"{_mebibytes(part)} for {name}" for name, part in self._sizes.items())
        setup.unchecked.append(
            f"races, since {_mebibytes(size)} of shadow memory does not fit ({parts}); to narrow "
            "the check, pass slices or subviews of the arrays that are written, or use less data"
        )
        return 0

    def _add_shared_memory(self, itemsize: int) -> None:
        shift = self._shift(itemsize)
        count = self._setup.shared_bytes >> shift
        if (size := shadow.CELL_BYTES * count) <= self._setup.spare_shared_bytes:
            self._setup.taken_shared_bytes = size
            self.shared_word |= shift << shadow.SHARED_SHIFT_AT | shadow.IS_NEARBY
            return
        slot_bits = (MOST_BYTES_FOR_BLOCKS // (shadow.CELL_BYTES * count)).bit_length() - 1
        self.shared_word |= (
            shift << shadow.SHARED_SHIFT_AT | slot_bits << shadow.SHARED_SLOT_BITS_AT
        )
        self._add_cells("shared memory", count * min(self._setup.blocks, 1 << slot_bits))

    def _add_region(self, region: _Region) -> None:
        dtypes = [each.array.kind.dtype for each in region.arrays]
        if self._sharing.narrowest_view is None and all(each.names for each in dtypes):
            return  # A record is not checked, but an array of one of its fields is.
        shift = self._shift(min(dtype.itemsize for dtype in dtypes))
        first = region.low >> shift
        delta = (self.cells - first) % (1 << shadow.CELL_BITS)
        for array, *_ in region.arrays:
            self._setup.marks[array] &= ~shadow.UNWATCHED
            self._setup.marks[array] |= shift << shadow.SHIFT_AT | delta << shadow.CELL_AT
        self._add_cells(repr(region.arrays[0].name), (region.high - 1 >> shift) + 1 - first)

    def _shift(self, itemsize: int) -> int:
        return min(itemsize, self._sharing.narrowest_view or 16).bit_length() - 1

    def _add_cells(self, name: str, count: int) -> None:
        self.cells += count
        self._sizes[name] += shadow.CELL_BYTES * count


def _regions(arrays: list[Passed]) -> list[_Region]:
    regions: list[_Region] = []
    for passed in sorted(arrays, key=lambda each: each.array.memory.span):
        low, high = passed.array.memory.span
        if low == high or passed.array.kind.null:
            continue
        if not regions or regions[-1].high <= low:
            regions.append(_Region(low, high))
        regions[-1].high = max(regions[-1].high, high)
        regions[-1].arrays.append(passed)
    return regions


def _mebibytes(size: int) -> str:
    return f"{-(-size // 2**20):,} MiB"

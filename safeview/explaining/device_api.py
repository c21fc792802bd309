"""What `cuda` means in a replayed thread. It needs no compiler, and has warp operations."""

import importlib
import math
import sys
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from ..abi import intrinsics
from ..abi.origin import unravel
from ..libraries.compilers import COMPILERS, imported
from ..simulator import atomics
from ..simulator.monitor import Dims
from .block import Block
from .copies import CannotReplay
from .library import Followed, FollowedModule, dtype_of
from .numbers import named, result_of, traced

WARP = 32
_SHUFFLES: dict[str, Callable[[int, int], int]] = {
    "shfl_sync": lambda lane, source: source % WARP,
    "shfl_up_sync": lambda lane, delta: lane - delta,
    "shfl_down_sync": lambda lane, delta: lane + delta,
    "shfl_xor_sync": lambda lane, mask: lane ^ mask,
}
_ARITHMETIC: dict[str, Callable[..., object]] = {
    "brev": lambda x: x.dtype.type(int(np.binary_repr(x, 8 * x.itemsize)[::-1], 2)),
    "cbrt": np.cbrt,
    "clz": lambda x: (np.binary_repr(x, 8 * x.itemsize) + "1").index("1"),
    "ffs": lambda x: (int(x) & -int(x)).bit_length(),
    "fma": lambda a, b, c: a * b + c,
    "popc": lambda x: np.binary_repr(x, 8 * x.itemsize).count("1"),
}


class _Namespace:
    def __init__(self, look_up: Callable[[str], object]) -> None:
        self._look_up = look_up

    def __getattr__(self, name: str) -> Any:
        return self._look_up(name)


class ReplayedApi:
    """`declare` takes new memory and whether it is shared, and gives the kernel's array."""

    atomic = atomics.NAMESPACE
    warpsize = WARP

    def __init__(
        self,
        block: Block,
        place: tuple[Dims, Dims, Dims],
        shared_bytes: int,
        declare: Callable[[np.ndarray, bool], object],
    ) -> None:
        """`place` has the block's coordinates, and the sizes of the grid and the block."""
        self._block, self._declare = block, declare
        self._corner, self._grid, self._size = place
        self._dynamic = np.zeros(shared_bytes, np.uint8)
        self._shared: dict[Hashable, np.ndarray] = {}
        self.threadIdx = self._axes("threadIdx", lambda: unravel(block.current, self._size))
        self.blockIdx = self._axes("blockIdx", lambda: self._corner)
        self.blockDim = _Namespace(lambda axis: traced(self._size["xyz".index(axis)]))
        self.gridDim = _Namespace(lambda axis: traced(self._grid["xyz".index(axis)]))
        self.local = _Namespace({"array": self.local_array}.__getitem__)
        self.shared = _Namespace({"array": self.shared_array}.__getitem__)
        self.const = _Namespace({"array_like": lambda array: array}.__getitem__)
        self.has_synced_grid = False
        grid = _Namespace({"sync": self._sync_grid}.__getitem__)
        self.cg = _Namespace({"this_grid": lambda: grid}.__getitem__)
        members = vars(self)
        members |= {name: Followed(function) for name, function in _ARITHMETIC.items()}
        members |= {name: self._shuffle(source) for name, source in _SHUFFLES.items()}
        for name in intrinsics.names_in(intrinsics.FENCE) + intrinsics.names_in(intrinsics.SLEEP):
            members[name] = lambda *args: None
        for name in intrinsics.names_in(intrinsics.LOAD):
            members[name] = lambda array, index: array.read(sys._getframe(1), index)
        for name in intrinsics.names_in(intrinsics.STORE):
            members[name] = lambda array, *rest: array.write(sys._getframe(1), *rest)

    def __getattr__(self, name: str) -> Any:
        if name != "libdevice":
            raise CannotReplay(f"a second run of the thread lacks cuda.{name}")
        module = importlib.import_module(f"{imported()[0].cuda}.{name}")
        return FollowedModule(module, Followed)

    def resolve(self, value: object) -> object:
        for cuda in filter(None, (sys.modules.get(each.cuda) for each in COMPILERS)):
            if value is cuda:
                return self
            for name, member in vars(cuda).items() if not isinstance(value, int | None) else ():
                if member is value and not name.startswith("_") and name in dir(self):
                    return getattr(self, name)
        return value

    @property
    def laneid(self) -> object:
        return named("cuda.laneid", self._block.current % WARP, is_threads=True)

    def grid(self, rank: int) -> object:
        axes = zip(self._corner, self._size, unravel(self._block.current, self._size), strict=True)
        numbers = [corner * size + thread for corner, size, thread in axes]
        if rank == 1:
            return named("cuda.grid(1)", numbers[0], is_threads=True)
        return tuple(named(f"cuda.grid({rank})[{at}]", numbers[at], True) for at in range(rank))

    def gridsize(self, rank: int) -> object:
        sizes = tuple(traced(self._grid[at] * self._size[at]) for at in range(rank))
        return sizes[0] if rank == 1 else sizes

    def selp(self, test: object, first: object, second: object) -> object:
        return first if test else second

    def local_array(self, shape: Any, dtype: object, alignment: object = None) -> object:
        return self._declare(np.zeros(shape, dtype_of(dtype)), False)

    def shared_array(self, shape: Any, dtype: object, alignment: object = None) -> object:
        self._block.require_others()
        caller, array = sys._getframe(1), np.zeros(shape, dtype_of(dtype))
        if array.shape == (0,):
            size = self._dynamic.size // array.itemsize * array.itemsize
            return self._declare(self._dynamic[:size].view(array.dtype), True)
        return self._declare(self._shared.setdefault((caller.f_code, caller.f_lasti), array), True)

    def syncthreads(self) -> None:
        self._block.meet("barrier", range(math.prod(self._size)), None)

    def _sync_grid(self) -> None:
        """What the other blocks wrote is in the arrays already."""
        self.has_synced_grid = True
        self.syncthreads()

    def syncthreads_count(self, test: object) -> object:
        return traced(sum(self._votes_of_block(test)))

    def syncthreads_and(self, test: object) -> object:
        return traced(int(all(self._votes_of_block(test))))

    def syncthreads_or(self, test: object) -> object:
        return traced(int(any(self._votes_of_block(test))))

    def syncwarp(self, mask: int = -1) -> None:
        self._meet_lanes(mask, None)

    def ballot_sync(self, mask: int, test: object) -> object:
        votes = self._offers_of_warp(mask, test).items()
        return traced(np.uint32(sum(1 << lane for lane, vote in votes if vote)))

    def all_sync(self, mask: int, test: object) -> object:
        return traced(all(self._offers_of_warp(mask, test).values()))

    def any_sync(self, mask: int, test: object) -> object:
        return traced(any(self._offers_of_warp(mask, test).values()))

    def _shuffle(self, source: Callable[[int, int], int]) -> Callable[..., object]:
        def shuffle(mask: int, value: object, amount: int) -> object:
            lane = source(self._block.current % WARP, int(amount))
            found = self._offers_of_warp(mask, value).get(lane, value)
            return result_of(found, (found,), "{}")

        return shuffle

    def _votes_of_block(self, test: object) -> list[bool]:
        self._block.require_others()
        votes = self._block.meet("vote", range(math.prod(self._size)), test)
        return list(map(bool, votes.values()))

    def _offers_of_warp(self, mask: int, offer: object) -> dict[int, object]:
        self._block.require_others()
        return {number % WARP: each for number, each in self._meet_lanes(mask, offer).items()}

    def _meet_lanes(self, mask: int, offer: object) -> dict[int, object]:
        first = self._block.current // WARP * WARP
        members = tuple(first + lane for lane in range(WARP) if int(mask) >> lane & 1)
        return self._block.meet(members, members, offer)

    def _axes(self, name: str, numbers: Callable[[], Dims]) -> _Namespace:
        return _Namespace(lambda x: named(f"cuda.{name}.{x}", numbers()["xyz".index(x)], True))

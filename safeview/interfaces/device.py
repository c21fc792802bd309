"""A device allocates memory, loads and launches builds, and holds the log that they write to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from ..abi.origin import Origin
from ..core.memory import Memory
from ..libraries.compilers import Compiler
from .build import Architecture, Compiled
from .front_end import Source

# A launch's configuration: the grid's x, y and z, the block's, the dynamic shared bytes and the
# stream; then the cluster's x, y and z, if it has one. The driver takes them in this order.
Shape = tuple[int, ...]
BLOCKS, THREADS, SHARED_BYTES, STREAM, CLUSTER = slice(0, 3), slice(3, 6), 6, 7, 8
# Has CuPy or Triton launch a function, given its handle and the bytes of safeview's parameters.
Starter = Callable[[int, bytes], None]


@dataclass(slots=True)
class Grid:
    """A launch's configuration, as the user gives it."""

    # The x, y and z of the grid, and then of the block. It is empty if `tasks` is given instead.
    dims: tuple[int, ...]
    shared_bytes: int
    # None for the stream on which the arrays' library is working.
    stream: int | None
    cluster: tuple[int, ...] = ()
    # For `forall` and `for_each`: how many threads in all, and how many in a block, or 0 for any.
    tasks: int | None = None
    block: int = 0


class Allocation(Protocol):
    address: int

    def free(self) -> None:
        """Work that is already queued on its stream can still use it."""


class Loaded:
    """A build that is ready to run on one device. The defaults suit a device without blocks."""

    # The size of the kernel's static shared arrays, and the most that a block can have.
    shared_bytes = most_shared_bytes = 0

    def dims_for(self, tasks: int, block: int, shared_bytes: int) -> tuple[int, ...]:
        """Chooses the grid and the block, for a `Grid` that has `tasks`."""
        return tasks, 1, 1, 1, 1, 1


Kernel = TypeVar("Kernel", bound=Loaded)


class Device(Protocol[Kernel]):
    architecture: Architecture
    # Equal for devices that share their memory. The host's is 0.
    context_id: int

    def is_current(self) -> bool:
        """Whether work on device arrays would go to this device now."""

    def allocate(self, size: int, stream: int) -> Allocation: ...

    def allocate_zeroed(self, size: int, stream: int | None) -> Allocation | None:
        """Returns None if there is no room. Without a stream, the memory lasts for good."""

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        """Between any two addresses. It may return before the end if the host's side is pinned."""

    def read(self, address: int, size: int) -> bytes | None:
        """Waits for no kernel. Returns None if the memory is gone."""

    def is_pinned(self, memory: Memory) -> bool: ...

    def fill(self, memory: Memory, pattern: int, at_once: bool) -> bool:
        """Repeats 32 bits, on the stream of the memory's array. Returns whether it did.

        `at_once` waits for the end, and does nothing while that stream is captured into a graph.
        """

    def join_streams(
        self, source: Source, owners: list[object], stream: int | None, compiler: Compiler | None
    ) -> tuple[int, int | None]:
        """Orders a launch after the work on its arrays, as `compiler` would if one is given.

        Returns the launch's stream, and any other that must be ordered after the launch.
        """

    def order(self, earlier: int, later: int) -> None:
        """Makes the work that goes to one stream from now on follow what another holds now."""

    def wait_for(self, stream: int) -> None: ...

    def load(self, compiled: Compiled) -> Kernel: ...

    def launch(
        self,
        kernel: Kernel,
        shape: Shape,
        parameters: bytes,
        values: Sequence[object],
        origin: Origin | None,
        kept_alive: list[object],
        start: Starter | None,
    ) -> None:
        """Adds its log's launch words to `parameters`, which are `values` packed, and launches.

        `origin` is None under SAFEVIEW=off. The faults go to `runtime.ledger`: before this
        returns, or later if the device is among `ledger.devices`. Only a GPU is given `start`,
        which it calls in place of its own launch.
        """

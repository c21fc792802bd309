"""A front end turns a user's kernel into a build with checks."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ..core.settings import Checks
from ..core.suppressions import Suppression, Wrapping
from ..prover.conditions import Facts
from ..prover.proof import Proof
from .build import Architecture, Build, Compiled


class Function(Protocol):
    """A front end's own description of a kernel's code."""

    name: str
    # Equal for functions that compile to the same code.
    key: Hashable

    @property
    def comments(self) -> tuple[Suppression, ...]:
        """The ignore comments in the function and its helpers that let a negative index wrap."""


@dataclass(slots=True)
class Source:
    """A kernel, with the values that one launch gives it."""

    function: Function
    # Its arguments, and then the values that it captures, each with its name in the user's code.
    values: Sequence[object]
    spellings: Sequence[str]
    captured: int


class Space(NamedTuple):
    """The traits of a `for_each`'s index space that its code depends on."""

    rank: int
    is_strided: bool
    takes_tuple: bool


class Variant(NamedTuple):
    """All that a build depends on, beside the function and any frozen values."""

    architecture: Architecture
    # Equal for values of the same types.
    kinds: Hashable
    space: Space | None
    # The setting `negative`, and the places at which suppressions override it.
    negative: str
    wrapping: Wrapping
    # Whether it is checked only because the whole program is. It must then behave as if unchecked.
    is_implicit: bool
    checks: Checks
    # Whether a check on the host needs `SiteTable.uses`. It does not change the code.
    lists_uses: bool = False


@dataclass(slots=True)
class Request:
    # Each array among its values has become an `Argument`.
    source: Source
    # The same values, with tuples flattened.
    leaves: Sequence[object]
    variant: Variant
    # With these, the build leaves out the guards that this launch is proved not to need.
    # To compile a stored build again, its proof stands in for them.
    facts: Facts | Proof | None = None


class Storage(Protocol):
    """What the disk cache needs of a front end. Each method may raise `Uncacheable`."""

    def key(self, request: Request) -> str:
        """Covers all that the build depends on, except frozen values and safeview itself."""

    def key_of_values(self, values: Sequence[object]) -> str:
        """For the values that a build has frozen."""

    def notes(self, compiled: Compiled) -> object:
        """Plain data, beside the build, that `revive` will need."""

    def detached(self, request: Request) -> Request:
        """One that will still compile to the same code after the program has moved on."""

    def revive(
        self, request: Request, build: Build, notes: Any, fresh: Callable[[], Compiled]
    ) -> Compiled:
        """`fresh` compiles the kernel after all, for the rare things that only a compiler knows.

        The linker need not relink, since `launch.stored` does that.
        """


class FrontEnd(Protocol):
    def recognises(self, kernel: object) -> bool: ...

    def examine(self, kernel: object, args: Sequence[object]) -> Source:
        """Runs at every launch, and so must be quick. Raises TypeError for a bad call."""

    def key(self, request: Request) -> Hashable:
        """Equal for requests that can share a build; None if this one must not be kept."""

    def compile(self, request: Request, frozen: tuple[int, ...]) -> Compiled:
        """`frozen` is that of the last build with this key. Raises `Failure` for a bad kernel."""

    def storage(self) -> Storage:
        """It is asked for only if the disk cache is on, and `key` gives a key."""

"""One call of a function, as every kind of launch prepares and finishes it."""

import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

from ..errors import KernelError
from ..instrument.closures import Closure
from ..instrument.problems import Failure
from ..labels import current_label
from ..memory import is_array
from ..runtime import layout, ledger, shutdown
from ..runtime.log import Origin
from ..settings import checks_enabled
from ..viewers import Argument, Viewer, as_argument
from .captures import Captures, thaw

if TYPE_CHECKING:
    from ..backends.llvm.build import Build, Space

_OUR_FRAMES = ("safeview.", "numba.cuda.dispatcher")
_INT64 = range(-(1 << 63), 1 << 63)


class _Builds:
    """The builds of one function and set of types, by the values of its frozen slots."""

    def __init__(self) -> None:
        self.state: tuple[tuple[int, ...], dict[Hashable, Build]] = ((), {})


_builds: dict[Hashable, _Builds] = {}
_build_lock = threading.RLock()


class Call:
    def __init__(
        self,
        closure: Closure,
        captures: Captures,
        args: Sequence[Any] = (),
        names: Sequence[str] = (),
    ) -> None:
        self.closure = closure
        self._slots = captures.values
        self.spellings = [*names, *captures.spellings]
        # Arrays and numbers, with tuples flattened, and the name of the value that each is in.
        self.leaves: list[Any] = []
        self.leaf_spellings: list[str] = []
        self._types: list[Any] = []
        values = zip((*args, *captures.values), self.spellings, strict=True)
        self._values = [self._add(value, spelling) for value, spelling in values]
        if len(self.leaves) >= 1 << layout.ARGUMENT_BITS:
            raise ValueError(f"{closure.name!r} takes {len(self.leaves)} values, which is too many")

    def arrays(self) -> list[tuple[str, Argument]]:
        pairs = zip(self.leaf_spellings, self.leaves, strict=True)
        return [(spelling, leaf) for spelling, leaf in pairs if isinstance(leaf, Argument)]

    def build(self, target: Any, space: "Space | None" = None) -> "Build":
        key = (self.closure.key, tuple(self._types), space, target)
        builds = _builds.get(key) or _builds.setdefault(key, _Builds())
        return self._find(builds) or self._compile(builds, target, space)

    def origin(self, build: "Build", space_rank: int = 0) -> Origin | None:
        if not checks_enabled():
            return None
        frame = sys._getframe(1)
        while frame.f_back and str(frame.f_globals.get("__name__")).startswith(_OUR_FRAMES):
            frame = frame.f_back
        names = tuple([leaf.name if isinstance(leaf, Argument) else None for leaf in self.leaves])
        place = frame.f_code.co_filename, frame.f_lineno
        return Origin(
            build.table, current_label(), *place, names, space_rank, ledger.current_owner()
        )

    def _add(self, value: Any, spelling: str) -> Any:
        if isinstance(value, tuple):
            self._types.append((type(value), len(value)))
            items = [self._add(item, spelling) for item in value]
            return tuple.__new__(type(value), items)
        if isinstance(value, Viewer | Argument) or is_array(value):
            try:
                value = as_argument(value)
            except (TypeError, ValueError) as error:
                raise TypeError(
                    f"cannot pass {spelling!r} to {self.closure.name!r}: {error}"
                ) from None
            self._types.append((type(value), value.kind))
        elif type(value) is int and value not in _INT64:
            self._types.append((int, value >> 63))
        else:
            self._types.append((type(value), getattr(value, "dtype", None)))
        self.leaves.append(value)
        self.leaf_spellings.append(spelling)
        return value

    def _find(self, builds: _Builds) -> "Build | None":
        frozen, by_value = builds.state
        return by_value.get(tuple([self._slots[at] for at in frozen]))

    def _compile(self, builds: _Builds, target: Any, space: "Space | None") -> "Build":
        from ..backends.llvm.build import Request, build

        with _build_lock:
            if found := self._find(builds):
                return found
            request = Request(
                self.closure, self._values, self.spellings, len(self._slots), self.leaves, space
            )
            try:
                made = build(target, request, builds.state[0])
            except Failure:
                thaw(self.closure)
                raise
            if made.frozen != builds.state[0]:
                builds.state = (made.frozen, {})
            builds.state[1][tuple(self._slots[at] for at in made.frozen)] = made
            return made


def run(launch: Callable[[], None], waits: bool) -> KernelError | None:
    """Makes a launch. One that waits takes its host thread's faults, and no other thread may."""
    owner = ledger.current_owner()
    owner.waiting = waits
    try:
        launch()
        return ledger.collect(owner) if waits else None
    finally:
        owner.waiting = False
        shutdown.expect_faults()

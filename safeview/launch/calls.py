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
from ..runtime import layout, ledger, observer, shutdown
from ..runtime.decode import Origin
from ..runtime.sites import SiteTable
from ..settings import checks_enabled
from ..viewers import Argument, Viewer, as_argument
from .captures import Captures, thaw

if TYPE_CHECKING:
    from ..backends.llvm.build import Build, Space

_OUR_FRAMES = ("safeview.", "numba.cuda.dispatcher", "numba.cuda.simulator")
_INT64 = range(-(1 << 63), 1 << 63)


class _Builds:
    """The builds of one function and set of types, by the values of its frozen slots."""

    def __init__(self) -> None:
        self.state: tuple[tuple[int, ...], dict[Hashable, Build]] = ((), {})
        self.failure: Failure | None = None


_builds: dict[Hashable, _Builds] = {}
_build_lock = threading.RLock()


class Call:
    def __init__(
        self,
        closure: Closure,
        captures: Captures,
        args: Sequence[Any] = (),
        names: Sequence[str] = (),
        is_implicit: bool = False,
    ) -> None:
        """A call `is_implicit` if it is only checked because the whole program is."""
        self.closure = closure
        self.is_implicit = is_implicit
        self.negative = observer.current.negative or ("warn" if is_implicit else "error")
        self._slots = captures.values
        self.spellings = [*names, *captures.spellings]
        # Arrays and numbers, with tuples flattened, and the name of the value that each is in.
        self.leaves: list[Any] = []
        self.leaf_spellings: list[str] = []
        self._types: list[Any] = []
        values = zip((*args, *captures.values), self.spellings, strict=True)
        self.values = [self._add(value, spelling) for value, spelling in values]
        if len(self.leaves) >= 1 << layout.ARGUMENT_BITS:
            raise ValueError(f"{closure.name!r} takes {len(self.leaves)} values, which is too many")

    def arrays(self) -> list[tuple[str, Argument]]:
        pairs = zip(self.leaf_spellings, self.leaves, strict=True)
        return [(spelling, leaf) for spelling, leaf in pairs if isinstance(leaf, Argument)]

    def build(self, target: Any, space: "Space | None" = None) -> "Build":
        key = (self.closure.key, tuple(self._types), space, target, self.negative, self.is_implicit)
        builds = _builds.get(key) or _builds.setdefault(key, _Builds())
        return self._find(builds) or self._compile(builds, target, space)

    def origin(self, table: SiteTable, space_rank: int = 0) -> Origin | None:
        if not checks_enabled():
            return None
        frame = sys._getframe(1)
        while frame.f_back and str(frame.f_globals.get("__name__")).startswith(_OUR_FRAMES):
            frame = frame.f_back
        names = tuple([leaf.name if isinstance(leaf, Argument) else None for leaf in self.leaves])
        place = frame.f_code.co_filename, frame.f_lineno
        return Origin(table, current_label(), *place, names, space_rank, ledger.current_owner())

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
            # The program goes on unchecked after such a failure, and will launch again.
            if builds.failure and self.is_implicit:
                raise builds.failure.with_traceback(None)
            values = (self.values, self.spellings, len(self._slots), self.leaves)
            request = Request(self.closure, *values, space, self.negative, self.is_implicit)
            try:
                made = build(target, request, builds.state[0])
            except Failure as failure:
                builds.failure = Failure(failure.reason, failure.places, None)
                thaw(self.closure)
                raise
            announce(self.closure, made.table)
            if made.frozen != builds.state[0]:
                builds.state = (made.frozen, {})
            builds.state[1][tuple(self._slots[at] for at in made.frozen)] = made
            return made


def announce(closure: Closure, table: SiteTable) -> None:
    """Says what is checked in a kernel, and what is not."""
    code = closure.code.code
    sites = {(site.file, site.line, site.columns) for site in table.sites if site.access}
    observer.current.checked((code.co_filename, code.co_firstlineno, closure.name), sites)
    for item in dict.fromkeys(table.unchecked):
        observer.current.unchecked(item)


def run(launch: Callable[[], None], waits: bool) -> KernelError | None:
    """Makes a launch. One that waits takes its host thread's faults, and no other thread may."""
    owner = ledger.current_owner()
    owner.waiting = waits
    try:
        launch()
        observer.current.launched()
        return ledger.collect(owner) if waits else None
    finally:
        owner.waiting = False
        shutdown.expect_faults(is_pending=not waits)

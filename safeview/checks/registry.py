"""The optional checks that a user can ask for. Bounds are always checked."""

import functools
import importlib
import re
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from ..core.faults import ARGUMENT_MISMATCH, CRASHING_KINDS, STOPPING_KINDS, Fault
from ..core.settings import NO_CHECKS, Checks, require_one_of, uses_simulator

# pytest imports this module in every project, and that one would import NumPy.
if TYPE_CHECKING:
    from ..interfaces.check import Check
    from ..interfaces.rewriter import Rewriter
    from ..interfaces.watcher import Watcher

# What a check looks at: each access of a thread, as a `Check`; a kernel's PTX, as a `Rewriter`; or
# each launch, as a `Watcher`.
ACCESSES, PTX, LAUNCHES = "accesses", "PTX", "launches"


class Entry(NamedTuple):
    """The check `x` is the class `XCheck` in `x/check.py`. It is imported at first use."""

    name: str
    # The `kind` of its faults.
    kind: str
    # Other names that turn it on, in a form that it reads from `Check.asked`.
    variants: tuple[str, ...] = ()
    sees: str = ACCESSES
    further_kinds: tuple[str, ...] = ()

    @property
    def kinds(self) -> tuple[str, ...]:
        return self.kind, *self.further_kinds


# Their code is emitted in this order.
ENTRIES = (
    Entry("race", "race"),
    Entry("init", "uninitialized-read"),
    Entry("nan", "non-finite", variants=("inf",)),
    Entry("sync", "divergent-barrier", sees=PTX, further_kinds=("warp-mask",)),
    Entry("freed", "use-after-free", sees=LAUNCHES),
    Entry("streams", "stream-race", sees=LAUNCHES),
)

# Every kind of fault: the built-in ones, and then those of the optional checks.
KINDS: tuple[str, ...] = (*STOPPING_KINDS, ARGUMENT_MISMATCH, *CRASHING_KINDS)
KINDS += tuple(kind for each in ENTRIES for kind in each.kinds)


def meanings() -> dict[str, tuple[str, ...]]:
    """For each name that a user can give, the names that it turns on."""
    own = {name: (each.name, name) for each in ENTRIES for name in (each.name, *each.variants)}
    # The simulator has no PTX.
    possible = (each for each in ENTRIES if not (each.sees == PTX and uses_simulator()))
    return {"bounds": (), **own, "all": tuple(each.name for each in possible)}


def parse(names: str | Iterable[str] | None) -> Checks:
    if names is None:
        return NO_CHECKS
    if not isinstance(names, str | list | tuple | set | frozenset):
        raise TypeError(f"checks must be a string such as 'init,race', or a list, not {names!r}")
    asked: set[str] = set()
    known = meanings()
    texts = [names] if isinstance(names, str) else map(str, names)
    for name in (name for text in texts for name in re.split(r"[,\s]+", text.strip())):
        require_one_of(name, list(known), "check")
        asked.update(known[name])
    return frozenset(asked)


@functools.cache
def chosen(asked: Checks) -> tuple["Check", ...]:
    return tuple(_make(entry, asked) for entry in _among(asked, ACCESSES))


@functools.cache
def rewriters(asked: Checks) -> tuple["Rewriter", ...]:
    return tuple(_class_of(entry)(entry.name, entry.kinds) for entry in _among(asked, PTX))


@functools.cache
def watchers(asked: Checks) -> tuple["Watcher", ...]:
    return tuple(map(_watcher, _among(asked, LAUNCHES)))


@functools.cache
def compiled_in(asked: Checks) -> Checks:
    """Those that a build depends on."""
    return asked - {entry.name for entry in _among(asked, LAUNCHES)}


def reporting(kinds: Collection[str]) -> Checks:
    """The names of the checks that report faults of these kinds."""
    return frozenset(each.name for each in ENTRIES if any(kind in kinds for kind in each.kinds))


def of_kind(kind: str) -> "Check | Rewriter | None":
    """The check that decodes a thread's faults of this kind, if it is an optional one."""
    asked = reporting([kind])
    found: list[Check | Rewriter] = [*chosen(asked), *rewriters(asked)]
    return found[0] if found else None


def hints(fault: Fault) -> Iterable[str]:
    check = of_kind(fault.kind) or next(iter(watchers(reporting([fault.kind]))), None)
    return check.hints(fault) if check else ()


def _among(asked: Checks, sees: str) -> Iterator[Entry]:
    return (entry for entry in ENTRIES if entry.name in asked and entry.sees == sees)


def _make(entry: Entry, asked: Checks) -> "Check":
    return _class_of(entry)(entry.name, entry.kind, asked)


@functools.cache
def _watcher(entry: Entry) -> "Watcher":
    """A process has one of each, since it remembers earlier launches."""
    return _class_of(entry)(entry.name, entry.kind)


def _class_of(entry: Entry) -> Any:
    module = importlib.import_module(f".{entry.name}.check", __package__)
    return getattr(module, f"{entry.name.title()}Check")

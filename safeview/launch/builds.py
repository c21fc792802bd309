"""Keeps each build that a front end has compiled, and where it is loaded."""

import threading
from collections.abc import Hashable, Sequence

from ..abi.parameters import Packer
from ..core.problems import Failure, UnsupportedCompiler
from ..interfaces.build import Compiled
from ..interfaces.device import Device, Loaded
from ..interfaces.front_end import FrontEnd, Request
from ..runtime import observer
from .stored import StoredBuilds

_lock = threading.RLock()


class Kept:
    def __init__(self, compiled: Compiled) -> None:
        self.compiled, self.build = compiled, compiled.build
        self.packer = Packer(self.build.parameters, self.build.words)
        self._loaded: dict[Device, Loaded] = {}

    def on(self, device: Device) -> Loaded:
        if device not in self._loaded:
            with _lock:
                if device not in self._loaded:
                    self._loaded[device] = device.load(self.compiled)
        return self._loaded[device]


class _Family:
    """The builds with one key. They differ in the values that are compiled in."""

    def __init__(self) -> None:
        # The positions of those values, and a build for each tuple of them. One tuple holds both,
        # so that a thread without the lock cannot see one change before the other.
        self.state: tuple[tuple[int, ...], dict[Hashable, Kept]] = ((), {})
        self.failure: Failure | None = None

    def find(self, values: Sequence[object]) -> Kept | None:
        frozen, by_value = self.state
        return by_value.get(tuple([values[at] for at in frozen]) if frozen else ())


_families: dict[Hashable, _Family] = {}


def build_for(front_end: FrontEnd, request: Request) -> Kept:
    if (key := front_end.key(request)) is None:
        return Kept(front_end.compile(request, ()))
    family = _families.get(key) or _families.setdefault(key, _Family())
    return family.find(request.source.values) or _compile(front_end, request, family)


def _compile(front_end: FrontEnd, request: Request, family: _Family) -> Kept:
    values = request.source.values
    with _lock:
        if found := family.find(values):
            return found
        # The program goes on unchecked after such a failure, and will launch again.
        if family.failure and request.variant.is_implicit:
            raise family.failure.with_traceback(None)
        try:
            disk = StoredBuilds(front_end, request)
            stored = next(iter(disk.load()), None)
            kept = Kept(stored or disk.store(lambda: front_end.compile(request, family.state[0])))
        except UnsupportedCompiler:
            raise
        except Exception as error:
            # Only its text is kept, since its traceback holds this launch's arrays.
            family.failure = Failure(str(error) or type(error).__name__, [], None)
            raise
        observer.announce(kept.build.table, request.variant.checks)
        if (frozen := kept.build.frozen) != family.state[0]:
            family.state = (frozen, {})
        family.state[1][tuple(values[at] for at in frozen)] = kept
        return kept

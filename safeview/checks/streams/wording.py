"""The words of a report."""

import sys
from collections.abc import Iterator
from typing import Any

from ...abi.origin import Origin
from ...abi.pointers import Pointee
from ...abi.sites import Site
from ...core import wording
from ...core.faults import Fault, Place, Unchecked
from ...core.labels import current_label, is_library
from .asking import LEGACY_HANDLES, PER_THREAD
from .boxes import box_of, span_of
from .history import Access
from .parts import Meeting
from .work import Work

_DROPPED = "its array was dropped, and CuPy's pool has handed the memory out again"
_MOST_ITEMS = 64
# For each library: how a stream waits for another, the attribute that has a stream's handle, and
# its default stream.
_NUMBA = (
    "event = cuda.event(); event.record({earlier}); event.wait({later})",
    "handle",
    "cuda.default_stream()",
)
_LIBRARIES = {
    "numba": _NUMBA,
    "numba_cuda_mlir": _NUMBA,
    "cupy": ("{later}.wait_event({earlier}.record())", "ptr", "cupy.cuda.Stream.null"),
    "torch": ("{later}.wait_stream({earlier})", "cuda_stream", "torch.cuda.default_stream()"),
    "cuda": ("{later}.wait({earlier})", "handle", "device.default_stream"),
}


def fault(kind: str, earlier: Access, later: Access, meeting: Meeting, advice: str) -> Fault:
    here, there = map(_place, (later, earlier), meeting.sites[::-1])
    launch, other_launch, name = later.work.place, earlier.work.place, _name(earlier, later)
    named = later if later.array.name else earlier
    index = _index(named, meeting.address) if name else None
    other_kind, own_kind = meeting.kinds
    action = wording.action(own_kind, name, index) if name else wording.NOUNS[own_kind]
    noun = wording.NOUNS[other_kind]
    article = "an" if noun[0] == "a" else "a"
    related = [Place(f"the other {noun} is at", there.file, there.line, there.function)]
    if earlier.work.call and (there.file, there.line) != (other_launch.file, other_launch.line):
        related.append(_noted("which was launched at", other_launch))
    if earlier.spot.owner.is_dropped:
        related.append(_noted(f"{_DROPPED}, since", other_launch))
    related.append(_noted(f"the missing wait is `{advice}`, before", launch))
    return Fault(
        kind=kind,
        message=f"{action} races with {article} {noun} by {other_launch.note!r} on another stream",
        access=own_kind,
        array=name or None,
        label=current_label(),
        kernel=launch.note,
        function=here.function,
        file=here.file,
        line=here.line,
        launch_file=launch.file,
        launch_line=launch.line,
        index=index,
        shape=named.array.shape if name else None,
        threads=None,
        related=tuple(related),
    )


def unjudged(earlier: Access, later: Access, reason: str) -> Unchecked:
    here, there, name = later.work.place, earlier.work.place, _name(earlier, later)
    what = f"its use of {name!r}" if name else "it"
    other = f"{there.note!r} at {wording.path(there.file)}:{there.line}"
    note = f"whether {what} races with {other} on another stream ({reason})"
    return Unchecked(note, here.file, here.line, here.function, here.note)


def missing_wait(earlier: Work, later: Work) -> str:
    """In the words of the library that made the streams, and with the program's names for them."""
    handles = (later.mark.stream.handle, earlier.mark.stream.handle)
    known = {handle: (library, name) for handle, library, name in reversed(list(_named_streams()))}
    libraries = [known[each][0] for each in handles if each in known]
    guess = next((each for each in ("torch", "cupy") if each in sys.modules), "numba")
    pattern, _, default = _LIBRARIES[libraries[0] if libraries else guess]
    fallbacks = dict.fromkeys(LEGACY_HANDLES, default) | {PER_THREAD: "per_thread_stream"}
    names = [
        known[handle][1] if handle in known else fallbacks.get(handle, nameless)
        for handle, nameless in zip(handles, ("this_stream", "that_stream"), strict=True)
    ]
    return pattern.format(later=names[0], earlier=names[1])


def _named_streams() -> Iterator[tuple[int, str, str]]:
    """The handle, the library and the spelling of each stream that the calling code can name."""
    frame: Any = sys._getframe(1)
    while frame:
        if not is_library(frame.f_globals.get("__name__")):
            for name, value in _variables({**frame.f_globals, **frame.f_locals}):
                library = str(type(value).__module__).partition(".")[0]
                if library in _LIBRARIES and type(value).__name__.endswith("Stream"):
                    handle = getattr(value, _LIBRARIES[library][1], None)
                    if hasattr(handle, "__int__") and not getattr(value, "is_closed", False):
                        yield int(handle or 0), library, name
        frame = frame.f_back


def _variables(scope: dict[str, Any]) -> Iterator[tuple[str, object]]:
    yield from scope.items()
    for name, value in scope.items():
        if type(value) in (list, tuple):
            yield from ((f"{name}[{at}]", item) for at, item in enumerate(value[:_MOST_ITEMS]))
        elif name == "self":
            yield from ((f"self.{n}", item) for n, item in getattr(value, "__dict__", {}).items())


def _name(earlier: Access, later: Access) -> str:
    """Only a kernel has a name for the array."""
    return later.array.name or earlier.array.name


def _index(access: Access, address: int | None) -> tuple[int, ...] | None:
    array, (low, high) = access.array, span_of(box_of(access.array))
    if address is None or not low <= address < high:
        return None
    return Pointee(array.shape, array.strides, array.dtype).index_at(address - array.address)


def _place(access: Access, site: int | None) -> Place:
    origin, call = access.work.source, access.work.call
    if not isinstance(origin, Origin) or site is None or call is None or call.uses is None:
        return access.work.place
    _, file, line, function, _ = call.uses.sites[site]
    return origin.places(Site("access", file, line, None, function, ()))[0]


def _noted(note: str, place: Place) -> Place:
    """A launch does not know which function of the host it is in."""
    return Place(note, place.file, place.line, "")

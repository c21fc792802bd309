"""Examines the values of a launch, for all that a build and its parameters depend on."""

from ..abi import layout
from ..abi.arguments import Argument, View, as_argument
from ..core.memory import Memory, is_array, may_overlap_itself
from ..core.suppressions import Wrapping
from ..interfaces.build import Architecture
from ..interfaces.front_end import Request, Source, Variant
from ..runtime import observer
from .description import Launch

_WRAPPED = (View, Argument)
_NO_WRAPPING = Wrapping()


class Values:
    def __init__(self, source: Source) -> None:
        self._function = source.function.name
        # Arrays and numbers, with tuples flattened, and the name of each that is a named viewer.
        self.leaves: list[object] = []
        self.names: list[str | None] = []
        # The leaves that are arrays, each after the name of the value that holds it.
        self.named_arrays: list[tuple[str, Memory]] = []
        # The shape of each leaf, which is empty for a number.
        self.extents: list[tuple[int, ...]] = []
        self._kinds: list[object] = []
        values = list(map(self._add, source.values, source.spellings))
        self.source = Source(source.function, values, source.spellings, source.captured)
        if len(self.leaves) >= 1 << layout.ARGUMENT_BITS:
            raise ValueError(
                f"{self._function!r} takes {len(self.leaves)} values, which is too many"
            )

    def request(self, launch: Launch, architecture: Architecture) -> Request:
        negative = observer.current.negative or ("warn" if launch.is_implicit else "error")
        wrapping = _NO_WRAPPING
        comments = self.source.function.comments if negative == "error" else ()
        if negative == "error" and (suppressions := observer.current.suppressions + comments):
            # A comment covers every array, so the build need not know which ones have names.
            names = [name or "" for name in self.names] if comments else self.names
            wrapping = Wrapping.of_launch(suppressions, self._function, names)
        kinds, is_implicit = tuple(self._kinds), launch.is_implicit
        fields = (architecture, kinds, launch.space, negative, wrapping, is_implicit)
        variant = tuple.__new__(Variant, (*fields, launch.checks, launch.lists_uses))
        return Request(self.source, self.leaves, variant)

    def overlap(self, one: int, other: int) -> bool:
        """As in `Facts`."""
        first, second = (as_argument(self.leaves[at]).memory for at in (one, other))
        return may_overlap_itself(first) if one == other else first.may_overlap(second)

    def _add(self, value: object, spelling: str) -> object:
        if isinstance(value, tuple):
            self._kinds += type(value), len(value)
            return tuple.__new__(type(value), [self._add(item, spelling) for item in value])
        name = None
        shape: tuple[int, ...] = ()
        detail: object
        if isinstance(value, _WRAPPED) or is_array(value):
            try:
                value = as_argument(value)
            except (TypeError, ValueError) as error:
                raise type(error)(
                    f"cannot pass {spelling!r} to {self._function!r}: {error}"
                ) from None
            name, detail, shape = value.name, value.kind, value.memory.shape
            self.named_arrays.append((spelling, value.memory))
        else:
            # An integer that needs more than 63 bits has another type, or none.
            detail = value >> 63 or -1 if type(value) is int else getattr(value, "dtype", None)
        self._kinds += type(value), detail
        self.names.append(name)
        self.leaves.append(value)
        self.extents.append(shape)
        return value
